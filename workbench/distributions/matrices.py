"""Distributions of covariance and correlation matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from workbench import linalg
from workbench.distributions import constraints
from workbench.distributions.distribution import Distribution, broadcast_all
from workbench.distributions.exp_family import ExponentialFamily
from workbench.distributions.gamma import Beta, Chi2
from workbench.distributions.multivariate_normal import MultivariateNormal
from workbench.nn import functional as F
from workbench.ops.shapes.views import broadcast_shapes
from workbench.ops.tensors.factories import arange
from workbench.spec.limits import finfo
from workbench.tensor import Tensor


def _counting(size: int, like: Tensor) -> Tensor:
    return arange(size, dtype=like.dtype, device=like.device)


def _log_diagonal(matrix: Tensor) -> Tensor:
    return matrix.diagonal(0, -2, -1).log()


class Wishart(ExponentialFamily):
    """The sum of the outer products of `df` Gaussian vectors, whose covariance is given."""

    has_rsample = True
    arg_constraints = {"df": constraints.positive}  # noqa: RUF012
    support = constraints.positive_definite
    _mean_carrier_measure = 0

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        offered = covariance_matrix, precision_matrix, scale_tril
        matrix = next((each for each in offered if each is not None), None)
        if matrix is None or matrix.ndim < 2:
            raise ValueError("a covariance_matrix, precision_matrix or scale_tril is needed")
        size, df = matrix.shape[-1], broadcast_all(df, matrix.new_ones(()))[0]
        self.df = df.expand(broadcast_shapes(df.shape, matrix.shape[:-2]))
        centre = matrix.new_zeros((*self.df.shape, size))
        self._vectors = MultivariateNormal(centre, *offered, validate_args)
        super().__init__(self.df.shape, (size, size), validate_args)
        self._require(constraints.greater_than(size - 1), self.df, "df")

    @property
    def scale_tril(self) -> Tensor:
        """The Cholesky factor of the vectors' covariance."""
        return self._vectors.scale_tril

    @property
    def covariance_matrix(self) -> Tensor:
        """The vectors' covariance."""
        return self._vectors.covariance_matrix

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the vectors' covariance."""
        return self._vectors.precision_matrix

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self.event_shape[0] - 1
        return excess.masked_fill(excess <= 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        each = self._vectors.variance
        products = self.covariance_matrix.square() + each[..., None] * each[..., None, :]
        return self.df[..., None, None] * products

    def _degrees(self) -> Tensor:
        return self.df[..., None] - _counting(self.event_shape[0], self.df)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """By Bartlett's decomposition of a sample into its Cholesky factor."""
        lengths = Chi2(self._degrees(), False).rsample(sample_shape).sqrt()
        noise = self.df.new_empty(self._extended_shape(sample_shape)).normal_().tril(-1)
        factor = self.scale_tril @ (noise + lengths.diag_embed())
        product = factor @ factor.mT
        # Rounding can leave a nearly singular one outside the support.
        margin = 2 * self.event_shape[0] * finfo(product.dtype).eps * product.diagonal(0, -2, -1)
        return (product + product.mT) / 2 + margin.diag_embed()

    def _log_volume(self) -> Tensor:
        size = self.event_shape[0]
        spread = _log_diagonal(self.scale_tril).sum(-1) + size * math.log(2) / 2
        return self.df * spread + (self.df / 2).mvlgamma(size)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        trace = (self.precision_matrix * value).sum((-2, -1))
        growth = (self.df - self.event_shape[0] - 1) * linalg.slogdet(value)[1]
        return (growth - trace) / 2 - self._log_volume()

    def _expected_log_determinant(self) -> Tensor:
        terms = (self._degrees() / 2).digamma() + math.log(2)
        return (terms + 2 * _log_diagonal(self.scale_tril)).sum(-1)

    def entropy(self) -> Tensor:
        size, expected = self.event_shape[0], self._expected_log_determinant()
        return self._log_volume() - ((self.df - size - 1) * expected - self.df * size) / 2

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        result = super().expand(batch_shape, _instance)
        result._vectors = self._vectors.expand(batch_shape)
        return result

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        return -self.precision_matrix / 2, (self.df - self.event_shape[0] - 1) / 2

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        half_df = y + (x.shape[-1] + 1) / 2
        return half_df.mvlgamma(x.shape[-1]) - half_df * linalg.slogdet(-x)[1]


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices, weighted by `det ** (concentration - 1)`."""

    arg_constraints = {"concentration": constraints.positive}  # noqa: RUF012
    support = constraints.corr_cholesky

    def __init__(
        self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"dim must be at least 2, got {dim}")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _rows(self) -> tuple[Tensor, Tensor]:
        """For each row but the first: the `Beta` of its squared length left of the diagonal."""
        half_counts = (_counting(self.dim - 1, self.concentration) + 1) / 2
        return half_counts, self.concentration[..., None] + (self.dim - 1) / 2 - half_counts

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """By the onion method: each row has a random direction and length."""
        shares = F.pad(Beta(*self._rows(), False).sample(sample_shape), (1, 0))
        noise = shares.new_empty(self._extended_shape(sample_shape)).normal_().tril(-1)
        return (
            F.normalize(noise, dim=-1) * shares[..., None].sqrt() + (1 - shares).sqrt().diag_embed()
        )

    def log_prob(self, value: Tensor) -> Tensor:
        (a, b), diagonal = self._rows(), self._checked(value).diagonal(0, -2, -1)[..., 1:]
        volumes = a * math.log(math.pi) + b.lgamma() - (a + b).lgamma()
        return (2 * (b - 1) * diagonal.log() - volumes).sum(-1)
