"""The distribution of a function of another's outcomes, and the classes that are made that way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self, cast

from workbench.core.grad_mode import no_grad
from workbench.core.other_libraries import refuse_foreign
from workbench.distributions import constraints
from workbench.distributions.continuous import Exponential, Uniform
from workbench.distributions.distribution import Distribution, broadcast_all, sum_rightmost
from workbench.distributions.gamma import Gamma
from workbench.distributions.heavy_tails import EULER, Cauchy
from workbench.distributions.independent import Independent
from workbench.distributions.normal import Normal
from workbench.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    PowerTransform,
    StickBreakingTransform,
    Transform,
)
from workbench.ops.pointwise.conditionals import where
from workbench.ops.tensors.factories import ones_like, zeros_like
from workbench.tensor import Tensor


class TransformedDistribution(Distribution):
    """The distribution of `transforms`, in turn, of the outcomes of `base_distribution`."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        refuse_foreign(base_distribution, "TransformedDistribution")
        self.transforms = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError("transforms must be a Transform or a list of Transforms")
        whole, base = ComposeTransform(self.transforms), base_distribution
        shape, rank = base._extended_shape(), max(len(base.event_shape), whole.domain.event_dim)
        if len(shape) < rank:
            raise ValueError(f"the transforms need {rank} dimensions, and {base} has {len(shape)}")
        image = whole.forward_shape(shape)
        if (needed := whole.inverse_shape(image)) != shape:  # A transform may have a batch too.
            base = base.expand(needed[: len(needed) - len(base.event_shape)])
        more = rank - len(base.event_shape)
        self.base_dist = Independent(base, more) if more else base
        self.has_rsample = base.has_rsample
        kept = len(self.base_dist.batch_shape)
        super().__init__(image[:kept], image[kept:], validate_args)

    def _names(self) -> Sequence[str | None]:
        return self.base_dist._names()

    @property
    def support(self) -> constraints.Constraint:
        last = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        more = len(self.event_shape) - last.event_dim
        return constraints.independent(last, more) if more > 0 else last

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        value, rank, stretches = self._checked(value), len(self.event_shape), []
        for each in reversed(self.transforms):
            value, image = each._inv_call(value), value
            rank -= each.codomain.event_dim
            stretches.append(sum_rightmost(each.log_abs_det_jacobian(value, image), rank))
            rank += each.domain.event_dim
        return self.base_dist.log_prob(value) - sum(stretches)

    def _rising(self, share: Tensor) -> Tensor:
        """Where the transforms fall, a share of outcomes from below is one from above."""
        sign = ComposeTransform(self.transforms).sign
        result: Tensor = sign * share + (1 - sign) / 2
        return result

    def cdf(self, value: Tensor) -> Tensor:
        origin = ComposeTransform(self.transforms).inv(self._checked(value))
        return self._rising(self.base_dist.cdf(origin))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._rising(value)))

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        result = super().expand(batch_shape, _instance)
        result.base_dist = self.base_dist.expand(batch_shape)
        return result


class LogNormal(TransformedDistribution):
    """The distribution of `exp(x)` for `x` from `Normal(loc, scale)`."""

    arg_constraints, has_rsample, support = Normal.arg_constraints, True, constraints.positive
    # A subclass may set only the base, and older files hold only the parameters.
    loc: Any = cached_property(lambda self: self.base_dist.loc)
    scale: Any = cached_property(lambda self: self.base_dist.scale)
    base_dist: Any = cached_property(lambda self: Normal(vars(self)["loc"], self.scale, False))
    transforms: Any = (ExpTransform(),)

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(Normal(self.loc, self.scale, False), ExpTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return cast(Tensor, self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return cast(Tensor, self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return cast(Tensor, self.scale.square().expm1() * self.mean.square())

    def entropy(self) -> Tensor:
        return cast(Tensor, self.base_dist.entropy() + self.loc)


class _Folded(TransformedDistribution):
    """The magnitude of an outcome of a distribution that is symmetric about 0."""

    arg_constraints = {"scale": constraints.positive}  # noqa: RUF012
    support = constraints.nonnegative
    _unfolded: type[Normal | Cauchy]

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        (self.scale,) = broadcast_all(scale)
        super().__init__(self._unfolded(0, self.scale, False), AbsTransform(), validate_args)

    @property
    def mode(self) -> Tensor:
        return zeros_like(self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        return where(value >= 0, self.base_dist.log_prob(value) + math.log(2), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """The magnitude of an outcome of `Normal(0, scale)`."""

    _unfolded = Normal

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)


class HalfCauchy(_Folded):
    """The magnitude of an outcome of `Cauchy(0, scale)`."""

    _unfolded = Cauchy

    @property
    def mean(self) -> Tensor:
        return self.base_dist.variance

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance


class Pareto(TransformedDistribution):
    """Numbers from `scale` up, beyond `x` with probability `(scale / x) ** alpha`."""

    arg_constraints = dict.fromkeys(("alpha", "scale"), constraints.positive)

    def __init__(
        self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, False), steps, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return self.scale * self.alpha / (self.alpha - 1).clamp(min=0)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.mean.square() / (self.alpha * (self.alpha - 2).clamp(min=0))

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha


class Weibull(TransformedDistribution):
    """Lifetimes, beyond `x` with probability `exp(-(x / scale) ** concentration)`."""

    arg_constraints = dict.fromkeys(("scale", "concentration"), constraints.positive)
    support = constraints.positive

    def __init__(
        self,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        steps = [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)]
        super().__init__(Exponential(ones_like(self.scale), False), steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * (1 + 1 / self.concentration).lgamma().exp()

    @property
    def mode(self) -> Tensor:
        return self.scale * (1 - 1 / self.concentration).clamp(min=0) ** (1 / self.concentration)

    @property
    def variance(self) -> Tensor:
        return (
            self.scale.square() * (1 + 2 / self.concentration).lgamma().exp() - self.mean.square()
        )

    def entropy(self) -> Tensor:
        return EULER * (1 - 1 / self.concentration) + (self.scale / self.concentration).log() + 1


class Kumaraswamy(TransformedDistribution):
    """Like `Beta`, but with a simple `cdf`: `1 - (1 - x ** concentration1) ** concentration0`."""

    arg_constraints = dict.fromkeys(("concentration1", "concentration0"), constraints.positive)
    support = constraints.unit_interval

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        a, b = self.concentration1, self.concentration0 = broadcast_all(
            concentration1, concentration0
        )
        steps = [PowerTransform(1 / b), AffineTransform(1.0, -1.0), PowerTransform(1 / a)]
        super().__init__(Uniform(zeros_like(a), 1, False), steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        a, b = 1 + order / self.concentration1, self.concentration0
        return b * (a.lgamma() + b.lgamma() - (a + b).lgamma()).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return where((a < 1) | (b < 1), math.nan, ((a - 1) / (a * b - 1)) ** (1 / a))

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + EULER) - (a * b).log()


class InverseGamma(TransformedDistribution):
    """The reciprocal of an outcome of `Gamma(concentration, rate)`."""

    arg_constraints = dict.fromkeys(("concentration", "rate"), constraints.positive)

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        reciprocal = PowerTransform(-self.rate.new_ones(()))
        super().__init__(Gamma(self.concentration, self.rate, False), reciprocal, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate / (self.concentration - 1).clamp(min=0)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        return self.mean.square() / (self.concentration - 2).clamp(min=0)

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape + self.rate.log() + shape.lgamma() - (1 + shape) * shape.digamma()


class LogisticNormal(TransformedDistribution):
    """Shares, by stick-breaking from `Normal(loc, scale)`. They have one more element."""

    arg_constraints = Normal.arg_constraints

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = (x if x.ndim else x[None] for x in broadcast_all(loc, scale))
        super().__init__(
            Normal(self.loc, self.scale, False), StickBreakingTransform(), validate_args
        )
