"""The Gaussian distribution of vectors whose elements are correlated."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from workbench import linalg
from workbench.core.dispatch import admitted
from workbench.distributions import constraints
from workbench.distributions.distribution import Distribution
from workbench.ops.shapes.views import broadcast_shapes
from workbench.ops.tensors.factories import eye
from workbench.tensor import Tensor


class MultivariateNormal(Distribution):
    """`loc + scale_tril @ noise`. Give the covariance, its inverse or its Cholesky factor."""

    has_rsample = True
    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        offered = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(name, matrix) for name, matrix in offered.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"Exactly one of {', '.join(offered)} must be specified")
        ((name, matrix),) = given
        admitted((loc, matrix), "MultivariateNormal")
        if not loc.ndim or matrix.shape[-2:] != (loc.shape[-1],) * 2:
            raise ValueError(f"loc must be a vector that suits {name}: {loc._spec}, {matrix._spec}")
        batch_shape = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand((*batch_shape, -1))
        vars(self)[name] = matrix.expand((*batch_shape, -1, -1))
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        # Not expanded, so that a batch with one covariance needs one factorisation.
        if scale_tril is None:
            matrix = linalg.cholesky(matrix if precision_matrix is None else linalg.inv(matrix))
        self._unbroadcasted_scale_tril = matrix

    @cached_property
    def _factor(self) -> Tensor:
        """A subclass written for PyTorch may compute it late, under PyTorch's name."""
        return self._unbroadcasted_scale_tril

    @cached_property
    def scale_tril(self) -> Tensor:
        """The lower-triangular Cholesky factor of the covariance."""
        return self._factor.expand((*self.batch_shape, -1, -1))

    @cached_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return (self._factor @ self._factor.mT).expand((*self.batch_shape, -1, -1))

    @cached_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return linalg.inv(self._factor @ self._factor.mT).expand((*self.batch_shape, -1, -1))

    @property
    def mean(self) -> Tensor:
        """The centre, `loc`."""
        return self.loc

    @property
    def mode(self) -> Tensor:
        """The centre, `loc`."""
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The diagonal of the covariance."""
        return self._factor.square().sum(-1).expand(self.loc.shape)

    def _log_volume(self) -> Tensor:
        """The negative logarithm of the density at the centre."""
        return (self._factor.diagonal(0, -2, -1).log() + math.log(math.tau) / 2).sum(-1)

    def _squared_lengths(self, columns: Tensor) -> Tensor:
        """Their sum, measured in standard deviations."""
        factor = self._factor
        identity = eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
        whitening = linalg.solve_triangular(factor, identity, upper=False)
        return (whitening @ columns).square().sum((-2, -1))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random vectors through which gradients flow."""
        noise = self.loc.new_empty((*self._extended_shape(sample_shape), 1)).normal_()
        return self.loc + (self._factor @ noise).squeeze(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at each vector of `value`."""
        value = self._checked(value)
        return -self._squared_lengths((value - self.loc).unsqueeze(-1)) / 2 - self._log_volume()

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        return (self._log_volume() + self.event_shape[0] / 2).expand(self.batch_shape)
