"""The bell curve."""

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


def __getattr__(name: str) -> type:
    """Older files name `LogNormal` here."""
    if name != "LogNormal":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from workbench.distributions.transformed_distribution import LogNormal

    return LogNormal
