"""Stand-ins for discrete distributions, through whose samples gradients flow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from workbench.distributions import constraints
from workbench.distributions.discrete import Chance, Choice, OneHotCategorical, off_the_ends
from workbench.distributions.distribution import broadcast_all
from workbench.distributions.exp_family import ExponentialFamily
from workbench.distributions.transformed_distribution import TransformedDistribution
from workbench.distributions.transforms import ExpTransform, SigmoidTransform
from workbench.nn import functional as F
from workbench.ops.pointwise.conditionals import where
from workbench.tensor import Tensor


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, whose `rsample` has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


def _noise(source: Chance | Choice, sample_shape: Sequence[int]) -> Tensor:
    return off_the_ends(source._param.new_empty(source._extended_shape(sample_shape)).uniform_())


class _Tempered:
    """Puts a temperature before the arguments of a `Chance` or a `Choice`."""

    _param: Tensor

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)  # type: ignore[call-arg]
        self.temperature = broadcast_all(temperature, self._param.new_ones(()))[0]


class LogitRelaxedBernoulli(_Tempered, Chance):
    """The logit of an outcome of `RelaxedBernoulli`."""

    has_rsample = True
    support = constraints.real

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return (self.logits + _noise(self, sample_shape).logit()) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        gap = self.logits - self.temperature * self._checked(value)
        return self.temperature.log() + F.logsigmoid(gap) + F.logsigmoid(-gap)


class ExpRelaxedCategorical(_Tempered, Choice):
    """The logarithm of an outcome of `RelaxedOneHotCategorical`."""

    has_rsample, has_enumerate_support, _gives_vectors = True, False, True
    support = constraints.real_vector

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        scores = self.logits - (-_noise(self, sample_shape).log()).log()
        return (scores / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        gaps = (self.logits - self.temperature * self._checked(value)).log_softmax(-1)
        return (
            gaps.sum(-1) + math.lgamma(self._classes) + (self._classes - 1) * self.temperature.log()
        )

    def entropy(self) -> Tensor:
        raise self._missing("entropy")


class _Relaxed(TransformedDistribution):
    base_dist: LogitRelaxedBernoulli | ExpRelaxedCategorical
    _base: Any
    _transform: Any

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        base = self._base(temperature, probs, logits, validate_args)
        super().__init__(base, self._transform(), validate_args)

    @property
    def temperature(self) -> Tensor:
        """The lower it is, the nearer the outcomes are to 0 and 1."""
        return self.base_dist.temperature

    @property
    def probs(self) -> Tensor:
        """Those of the discrete distribution."""
        return self.base_dist.probs

    @property
    def logits(self) -> Tensor:
        """Those of the discrete distribution."""
        return self.base_dist.logits


class RelaxedBernoulli(_Relaxed):
    """Numbers between 0 and 1 that tend to `Bernoulli`'s as the temperature falls."""

    _base, _transform = LogitRelaxedBernoulli, SigmoidTransform


class RelaxedOneHotCategorical(_Relaxed):
    """The Gumbel-softmax distribution: shares that tend to be one-hot as the temperature falls."""

    support = constraints.simplex
    _base, _transform = ExpRelaxedCategorical, ExpTransform


class ContinuousBernoulli(Chance, ExponentialFamily):
    """Numbers from 0 to 1, with a density that follows `exp(logits * x)`."""

    has_rsample = True
    support = constraints.unit_interval
    _mean_carrier_measure = 0

    def _by_slope(self, formula: Any, series: Any) -> Tensor:
        """Each formula is 0 / 0 at a slope of 0, and loses digits near it."""
        slope = self.logits.double()
        is_flat = slope.abs() < 1e-3
        exact = formula(where(is_flat, 1, slope))
        return where(is_flat, series(slope), exact).type_as(self._param)

    def _log_volume(self) -> Tensor:
        return self._by_slope(
            lambda t: t.clamp(min=0) + (-(-t.abs()).expm1() / t.abs()).log(),
            lambda t: t / 2 + t * t / 24,
        )

    @property
    def mean(self) -> Tensor:
        return self._by_slope(lambda t: 0.5 + 0.5 / (t / 2).tanh() - 1 / t, lambda t: 0.5 + t / 12)

    @property
    def variance(self) -> Tensor:
        return self._by_slope(
            lambda t: t**-2 - (2 * (t / 2).sinh()) ** -2, lambda t: 1 / 12 - t * t / 240
        )

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._param.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        return self.logits * self._checked(value) - self._log_volume()

    def cdf(self, value: Tensor) -> Tensor:
        x = self._checked(value).clamp(0, 1)
        return self._by_slope(
            lambda t: (
                (t.clamp(min=0) * (x - 1)).exp() * (-t.abs() * x).expm1() / (-t.abs()).expm1()
            ),
            lambda t: x - t * x * (1 - x) / 2,
        )

    def icdf(self, value: Tensor) -> Tensor:
        def formula(t: Tensor) -> Tensor:
            # From the denser end, where nothing overflows.
            distance = (where(t > 0, 1 - value, value) * (-t.abs()).expm1()).log1p() / -t.abs()
            return where(t > 0, 1 - distance, distance).clamp(0, 1)

        return self._by_slope(formula, lambda t: value + t * value * (1 - value) / 2)

    def entropy(self) -> Tensor:
        return self._log_volume() - self.logits * self.mean

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return ContinuousBernoulli(logits=x, validate_args=False)._log_volume()
