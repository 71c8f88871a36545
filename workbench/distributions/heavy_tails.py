"""Distributions with heavier tails than the normal one."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.distributions import constraints
from workbench.distributions.distribution import Distribution, broadcast_all
from workbench.distributions.gamma import Chi2, Gamma
from workbench.distributions.normal import LocationScale
from workbench.ops.pointwise.conditionals import where
from workbench.ops.tensors.factories import full_like
from workbench.spec.limits import finfo
from workbench.tensor import Tensor

EULER = 0.5772156649015329


class Cauchy(LocationScale):
    """A density that falls off as `1 / (1 + x ** 2)`, too slowly to have a mean."""

    @property
    def mean(self) -> Tensor:
        return full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return full_like(self.loc, math.inf)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).cauchy_()
        return self.loc + self.scale * noise

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardised(value).square().log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._standardised(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (math.pi * (value - 0.5)).tan()

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()


class Gumbel(LocationScale):
    """The largest of many outcomes. Added to logits, it makes their `argmax` a fair draw."""

    @property
    def mean(self) -> Tensor:
        return self.loc + EULER * self.scale

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale).square() / 6

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise, limits = (
            self.loc.new_empty(self._extended_shape(sample_shape)),
            finfo(self.loc.dtype),
        )
        return self.icdf(noise.uniform_().clamp(limits.tiny, 1 - limits.eps))

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._standardised(value)
        return -distance - (-distance).exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (-(-self._standardised(value)).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + EULER)


class StudentT(LocationScale):
    """From `Cauchy` at one degree of freedom, `df`, to `Normal` at many."""

    arg_constraints = {"df": constraints.positive, **LocationScale.arg_constraints}  # noqa: RUF012

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, loc, scale = broadcast_all(df, loc, scale)
        super().__init__(loc, scale, validate_args)

    @property
    def mean(self) -> Tensor:
        return where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        spread = self.scale.square() * self.df / (self.df - 2).clamp(min=0)
        return where(self.df > 1, spread, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        spread = Chi2(self.df, False).rsample(sample_shape) / self.df
        return self.loc + self.scale * noise * spread.rsqrt()

    def _log_volume(self) -> Tensor:
        ratio = (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()
        return ratio + (math.pi * self.df).log() / 2 + self.scale.log()

    def log_prob(self, value: Tensor) -> Tensor:
        falling = (self._standardised(value).square() / self.df).log1p()
        return -(self.df + 1) / 2 * falling - self._log_volume()

    def entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        return half * (half.digamma() - (self.df / 2).digamma()) + self._log_volume()


class GeneralizedPareto(LocationScale):
    """How far outcomes exceed a threshold, `loc`. A negative `concentration` bounds them."""

    arg_constraints = {**LocationScale.arg_constraints, "concentration": constraints.real}  # noqa: RUF012

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        loc, scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(loc, scale, validate_args)

    @property
    def support(self) -> constraints.Constraint:  # type: ignore[override]
        end = where(self.concentration < 0, self.loc - self.scale / self.concentration, math.inf)
        return constraints.interval(self.loc, end)

    @property
    def mean(self) -> Tensor:
        return where(
            self.concentration < 1, self.loc + self.scale / (1 - self.concentration), math.nan
        )

    @property
    def variance(self) -> Tensor:
        shape = self.concentration
        return where(shape < 0.5, (self.scale / (1 - shape)).square() / (1 - 2 * shape), math.nan)

    def _hazard(self, value: Tensor) -> Tensor:
        """`-log(1 - cdf)`. Its series at a concentration of 0 keeps the gradient there."""
        x, is_zero = self._standardised(value), self.concentration == 0
        safe = where(is_zero, 1, self.concentration)
        return where(is_zero, x - self.concentration * x.square() / 2, (safe * x).log1p() / safe)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        return -(1 + self.concentration) * self._hazard(value) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self._hazard(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        hazard, is_zero = -(-value).log1p(), self.concentration == 0
        safe, series = where(is_zero, 1, self.concentration), 1 + self.concentration * hazard / 2
        return self.loc + self.scale * where(
            is_zero, hazard * series, (safe * hazard).expm1() / safe
        )

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of two estimates of a variance."""

    has_rsample = True
    arg_constraints = dict.fromkeys(("df1", "df2"), constraints.positive)
    support = constraints.positive

    def __init__(
        self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return where(self.df2 > 2, self.df2 / (self.df2 - 2), math.nan)

    @property
    def mode(self) -> Tensor:
        return where(self.df1 > 2, (1 - 2 / self.df1) * self.df2 / (self.df2 + 2), math.nan)

    @property
    def variance(self) -> Tensor:
        spread = 2 * self.mean.square() * (self.df1 + self.df2 - 2) / (self.df1 * (self.df2 - 4))
        return where(self.df2 > 4, spread, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        top, bottom = (Gamma(x / 2, x, False).rsample(sample_shape) for x in (self.df1, self.df2))
        return (top / bottom).clamp(min=finfo(top.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        value, a, b = self._checked(value), self.df1 / 2, self.df2 / 2
        constant = (a + b).lgamma() - a.lgamma() - b.lgamma() + a * (a / b).log()
        return constant + (a - 1) * value.log() - (a + b) * (a / b * value).log1p()
