"""The bell curve, and its exponential."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.distributions import constraints
from workbench.distributions.distribution import Distribution, broadcast_all
from workbench.distributions.exp_family import ExponentialFamily
from workbench.tensor import Tensor

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class LocationScale(Distribution):
    """A fixed shape, moved by `loc` and stretched by `scale`."""

    has_rsample = True
    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}  # noqa: RUF012
    support = constraints.real

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The centre, `loc`."""
        return self.loc

    @property
    def mode(self) -> Tensor:
        """The centre, `loc`."""
        return self.loc

    def _standardised(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        return (value - self.loc) / self.scale


class Normal(LocationScale, ExponentialFamily):
    """The Gaussian distribution with mean `loc` and standard deviation `scale`."""

    _mean_carrier_measure = 0

    @property
    def variance(self) -> Tensor:
        """The square of `scale`."""
        return self.scale.square()

    @property
    def stddev(self) -> Tensor:
        """The same as `scale`."""
        return self.scale

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """`loc + scale * noise`, through which gradients flow."""
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + self.scale * noise

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at `value`."""
        return -0.5 * self._standardised(value).square() - self.scale.log() - _LOG_ROOT_TAU

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of an outcome up to `value`."""
        return 0.5 * (self._standardised(value) * -math.sqrt(0.5)).erfc()

    def icdf(self, value: Tensor) -> Tensor:
        """The outcome at which `cdf` reaches `value`."""
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        return self.scale.log() + (0.5 + _LOG_ROOT_TAU)

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        return self.loc / self.variance, -0.5 / self.variance

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return 0.5 * (-math.pi / y).log() - x.square() / (4 * y)


class LogNormal(LocationScale):
    """The distribution of `exp(x)` for `x` from `Normal(loc, scale)`."""

    support = constraints.positive

    @property
    def base_dist(self) -> Normal:
        """The distribution of the logarithm."""
        return Normal(self.loc, self.scale, validate_args=False)

    @property
    def mean(self) -> Tensor:
        """The expected outcome."""
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        """The outcome of the highest density."""
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        return self.scale.square().expm1() * self.mean.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes through which gradients flow."""
        return self.base_dist.rsample(sample_shape).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at `value`."""
        value = self._checked(value)
        return self.base_dist.log_prob(value.log()) - value.log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of an outcome up to `value`."""
        value = self._checked(value)
        return self.base_dist.cdf(value.log())

    def icdf(self, value: Tensor) -> Tensor:
        """The outcome at which `cdf` reaches `value`."""
        return self.base_dist.icdf(value).exp()

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        return self.base_dist.entropy() + self.loc
