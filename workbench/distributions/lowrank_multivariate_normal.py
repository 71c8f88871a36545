"""A Gaussian of long vectors, whose covariance is a diagonal plus a few outer products."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench import linalg
from workbench.distributions import constraints
from workbench.distributions.distribution import Distribution
from workbench.ops.shapes.views import broadcast_shapes
from workbench.tensor import Tensor


class LowRankMultivariateNormal(Distribution):
    """Its covariance is `cov_factor @ cov_factor.T + diag(cov_diag)`, never built to score."""

    has_rsample = True
    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real_vector,
        "cov_factor": constraints.real,
        "cov_diag": constraints.positive,
    }
    support = constraints.real_vector

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        size = loc.shape[-1:]
        if not size or cov_factor.shape[-2:-1] != size or cov_diag.shape[-1:] != size:
            raise ValueError(
                f"expected shapes [n], [n, rank] and [n], got {loc._spec}, {cov_factor._spec} and "
                f"{cov_diag._spec}"
            )
        shape = broadcast_shapes(loc.shape, cov_factor.shape[:-1], cov_diag.shape)
        self.loc, self.cov_diag = loc.expand(shape), cov_diag.expand(shape)
        self.cov_factor = cov_factor.expand((*shape, -1))
        super().__init__(shape[:-1], size, validate_args)
        # Woodbury's identity needs only this small matrix to be factorised.
        inner = cov_factor.mT @ (cov_factor / cov_diag[..., None])
        self._capacitance = linalg.cholesky(inner + inner.new_ones(inner.shape[-1]).diag())

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.cov_factor.square().sum(-1) + self.cov_diag

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self.cov_factor @ self.cov_factor.mT + self.cov_diag.diag_embed()

    @property
    def scale_tril(self) -> Tensor:
        """The lower-triangular Cholesky factor of the covariance."""
        return linalg.cholesky(self.covariance_matrix)

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return (1 / self.cov_diag).diag_embed() - self._correction().mT @ self._correction()

    def _correction(self) -> Tensor:
        scaled = (self.cov_factor / self.cov_diag[..., None]).mT
        return linalg.solve_triangular(self._capacitance, scaled, upper=False)

    def _log_volume(self) -> Tensor:
        inner = self._capacitance.diagonal(0, -2, -1).log().sum(-1)
        return inner + (math.tau * self.cov_diag).log().sum(-1) / 2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = self.loc.new_empty((*shape[:-1], self.cov_factor.shape[-1], 1)).normal_()
        own = self.loc.new_empty(shape).normal_()
        return self.loc + (self.cov_factor @ shared).squeeze(-1) + self.cov_diag.sqrt() * own

    def log_prob(self, value: Tensor) -> Tensor:
        offset = self._checked(value) - self.loc
        explained = (self._correction() @ offset[..., None]).square().sum((-2, -1))
        return (explained - (offset.square() / self.cov_diag).sum(-1)) / 2 - self._log_volume()

    def entropy(self) -> Tensor:
        return self._log_volume() + self.event_shape[0] / 2
