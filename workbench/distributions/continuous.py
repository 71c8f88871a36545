"""Distributions of one number, whose `cdf` and `icdf` are simple formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.distributions import constraints
from workbench.distributions.distribution import Distribution, broadcast_all
from workbench.distributions.exp_family import ExponentialFamily
from workbench.distributions.normal import LocationScale
from workbench.ops.tensors.factories import zeros_like
from workbench.spec.limits import finfo
from workbench.tensor import Tensor


class Uniform(Distribution):
    """Every number in `[low, high)` is as likely as any other."""

    has_rsample = True
    arg_constraints = {"low": constraints.real, "high": constraints.real}  # noqa: RUF012

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)
        if self._validate_args:
            self._require(constraints.positive, self.high - self.low, "high - low")

    @property
    def support(self) -> constraints.Constraint:
        """The interval from `low` to `high`."""
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        """The middle of the interval."""
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        """NaN, as no outcome is the most likely."""
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        """A twelfth of the squared width."""
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes through which gradients flow."""
        return self.icdf(self.low.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at `value`."""
        value = self._checked(value)
        is_inside = (self.low <= value) & (self.high > value)
        return is_inside.type_as(self.low).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of an outcome up to `value`."""
        value = self._checked(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        """The outcome at which `cdf` reaches `value`."""
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        """The logarithm of the width."""
        return (self.high - self.low).log()


class Exponential(ExponentialFamily):
    """The waiting time for an event that happens `rate` times in a unit of time."""

    has_rsample = True
    arg_constraints = {"rate": constraints.positive}  # noqa: RUF012
    support = constraints.nonnegative
    _mean_carrier_measure = 0

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The reciprocal of `rate`."""
        return self.rate.reciprocal()

    @property
    def mode(self) -> Tensor:
        """Zero."""
        return zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        """The square of the mean."""
        return self.mean.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes through which gradients flow."""
        return self.rate.new_empty(self._extended_shape(sample_shape)).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at `value`."""
        value = self._checked(value)
        return self.rate.log() - self.rate * value

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of an outcome up to `value`."""
        value = self._checked(value)
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """The outcome at which `cdf` reaches `value`."""
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        return 1 - self.rate.log()

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        return (-self.rate,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return -(-x).log()


class Laplace(LocationScale):
    """A density that falls off as `exp(-|x - loc| / scale)`."""

    @property
    def variance(self) -> Tensor:
        """Twice the square of `scale`."""
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes through which gradients flow."""
        noise = self.loc.new_empty(self._extended_shape(sample_shape))
        noise.uniform_(finfo(noise.dtype).eps - 1, 1)  # At -1 it would be infinite.
        return self.loc - self.scale * noise.sign() * (-noise.abs()).log1p()

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at `value`."""
        return -self._standardised(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of an outcome up to `value`."""
        distance = self._standardised(value)
        return 0.5 - 0.5 * distance.sign() * (-distance.abs()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """The outcome at which `cdf` reaches `value`."""
        excess = value - 0.5
        return self.loc - self.scale * excess.sign() * (-2 * excess.abs()).log1p()

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        return 1 + (2 * self.scale).log()
