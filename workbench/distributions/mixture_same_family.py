"""A weighted choice among several distributions of one class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from workbench.distributions.constraints import Constraint
from workbench.distributions.discrete import Categorical
from workbench.distributions.distribution import Distribution
from workbench.ops.shapes.views import broadcast_shapes
from workbench.tensor import Tensor


class MixtureSameFamily(Distribution):
    """A `Categorical` picks one of the components, which lie along their last batch dimension."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        choice, parts = mixture_distribution, component_distribution
        if not isinstance(choice, Categorical) or not isinstance(parts, Distribution):
            raise ValueError("a mixture takes a Categorical and a Distribution")
        if parts.batch_shape[-1:] != choice.param_shape[-1:]:
            raise ValueError(
                f"the mixture has {choice.param_shape[-1]} weights, but the components have the "
                f"batch shape {list(parts.batch_shape)}"
            )
        self.mixture_distribution, self.component_distribution = choice, parts
        self._dim = -1 - len(parts.event_shape)  # Of the components, in a sample of them all.
        batch_shape = broadcast_shapes(choice.batch_shape, parts.batch_shape[:-1])
        super().__init__(batch_shape, parts.event_shape, validate_args)

    @property
    def support(self) -> Constraint:
        each, dim = self.component_distribution.support, self._dim
        return Constraint(
            f"{each} for some component",
            lambda x: each.check(x.unsqueeze(dim)).any(-1),
            each.event_dim,
            each.is_discrete,
        )

    def _weighted(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs[(..., *[None] * len(self.event_shape))]
        return (weights * values).sum(self._dim)

    @property
    def mean(self) -> Tensor:
        return self._weighted(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._weighted(
            parts.variance + (parts.mean - self.mean.unsqueeze(self._dim)).square()
        )

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        whole = self.expand(self.batch_shape)  # Each of the batch makes its own choice.
        chosen = whole.mixture_distribution.sample(sample_shape)[(..., *[None] * -self._dim)]
        outcomes = whole.component_distribution.sample(sample_shape)
        return outcomes.take_along_dim(chosen, self._dim).squeeze(self._dim)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._dim))
        return (each + self.mixture_distribution.logits).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._weighted(self.component_distribution.cdf(value.unsqueeze(self._dim)))

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        result, parts = super().expand(batch_shape, _instance), self.component_distribution
        if self.mixture_distribution.batch_shape != result.batch_shape:
            result.mixture_distribution = self.mixture_distribution.expand(batch_shape)
        if parts.batch_shape[:-1] != result.batch_shape:
            result.component_distribution = parts.expand((*batch_shape, parts.batch_shape[-1]))
        return result

    def __repr__(self) -> str:
        return f"MixtureSameFamily({self.mixture_distribution}, {self.component_distribution})"
