"""Several distributions side by side, taken as one over vectors or images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from workbench.core.other_libraries import refuse_foreign
from workbench.distributions.constraints import Constraint, independent
from workbench.distributions.distribution import Distribution, sum_rightmost
from workbench.tensor import Tensor


class Independent(Distribution):
    """Count the last `reinterpreted_batch_ndims` batch dimensions as part of one outcome.

    `Independent(Normal(loc, scale), 1)` is a Gaussian over vectors, with one `log_prob` for each.
    """

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        refuse_foreign(base_distribution, "Independent")
        shape = base_distribution.batch_shape
        if not 0 <= reinterpreted_batch_ndims <= len(shape):
            raise ValueError(
                f"cannot reinterpret {reinterpreted_batch_ndims} dimensions of {list(shape)}"
            )
        self.base_dist, self.has_rsample = base_distribution, base_distribution.has_rsample
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        kept = len(shape) - reinterpreted_batch_ndims
        super().__init__(shape[:kept], shape[kept:] + base_distribution.event_shape, validate_args)

    def _names(self) -> Sequence[str | None]:
        return self.base_dist._names()

    def _total(self, terms: Tensor) -> Tensor:
        return sum_rightmost(terms, self.reinterpreted_batch_ndims)

    @property
    def support(self) -> Constraint:
        """The outcomes whose every part is possible."""
        return independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        """The mean of each part."""
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        """The mode of each part."""
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        """The variance of each part."""
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes, through which no gradient flows."""
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes through which gradients flow."""
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        """The sum of the parts' `log_prob`."""
        return self._total(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        """The sum of the parts' entropies."""
        return self._total(self.base_dist.entropy())

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distribution repeated to a larger batch."""
        result, count = super().expand(batch_shape, _instance), self.reinterpreted_batch_ndims
        result.base_dist = self.base_dist.expand((*batch_shape, *self.event_shape[:count]))
        return result

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"
