"""Counts of successes and failures in repeated trials."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.distributions import constraints
from workbench.distributions.discrete import Chance
from workbench.distributions.distribution import broadcast_all
from workbench.distributions.gamma import Gamma
from workbench.ops.pointwise.conditionals import where
from workbench.ops.randomness.samplers import binomial, poisson
from workbench.ops.tensors.factories import arange, zeros_like
from workbench.spec.limits import finfo
from workbench.tensor import Tensor


class Geometric(Chance):
    """The number of failures before the first success."""

    arg_constraints = Chance.arg_constraints | {
        "probs": constraints.Bounded("above 0 and at most 1", 0, 1, "low")
    }
    support = constraints.nonnegative_integer

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.probs.new_empty(self._extended_shape(sample_shape)).uniform_()
        failing = (-self.probs.detach()).log1p()
        return (noise.clamp(min=finfo(noise.dtype).tiny).log() / failing).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(1, self._checked(value))

    def entropy(self) -> Tensor:
        return -self._log_chance(1, self.mean)


class _Counted(Chance):
    def __init__(
        self,
        total_count: Tensor | float = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("Either `probs` or `logits` must be specified, but not both.")
        given, count = broadcast_all(logits if probs is None else probs, total_count)
        self.total_count = count.type_as(given)
        probs, logits = (None, given) if probs is None else (given, None)
        super().__init__(probs, logits, validate_args)


class Binomial(_Counted):
    """The number of successes in `total_count` trials."""

    has_enumerate_support = True
    arg_constraints = {"total_count": constraints.nonnegative_integer} | Chance.arg_constraints

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return binomial(self.total_count.detach().expand(shape), self.probs.detach().expand(shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - value
        orders = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return orders + self._log_chance(value, failures)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob(self._checked(value))

    def entropy(self) -> Tensor:
        log_prob = self._log_prob(self.enumerate_support(False))
        return -(log_prob.exp() * log_prob.clamp(min=finfo(log_prob.dtype).min)).sum(0)

    def _outcomes(self) -> Tensor:
        count = self.total_count
        if count.min() != count.max():
            raise NotImplementedError("the outcomes can be listed only for one total_count")
        return arange(int(count.max()) + 1, dtype=count.dtype, device=count.device)


class NegativeBinomial(_Counted):
    """The number of successes before `total_count` failures."""

    arg_constraints = {  # noqa: RUF012
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rates = Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape)
        return poisson(where(self.total_count > 0, rates, 0))

    def log_prob(self, value: Tensor) -> Tensor:
        value, count = self._checked(value), self.total_count
        orders = (count + value).lgamma() - (value + 1).lgamma() - count.lgamma()
        return where(count + value == 0, 0, orders) + self._log_chance(value, count)
