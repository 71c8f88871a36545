"""The gamma distribution, and those of proportions, which are gamma draws over their sum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from workbench.autograd.function import Function
from workbench.distributions import constraints
from workbench.distributions.distribution import broadcast_all
from workbench.distributions.exp_family import ExponentialFamily
from workbench.ops.composites import without_derivative
from workbench.ops.pointwise.conditionals import where
from workbench.ops.pointwise.special_functions import xlogy
from workbench.ops.randomness.drawing import LOG_GAMMAS, as_it_is, draw
from workbench.ops.randomness.random_tensors import rand_like, randn_like
from workbench.ops.shapes.concatenation import stack
from workbench.ops.tensors.factories import zeros_like
from workbench.spec.limits import finfo
from workbench.tensor import Tensor


def _log_gamma_draws(concentration: Tensor, shape: Sequence[int]) -> Tensor:
    """The float64 logarithms of gamma draws of rate 1, by Marsaglia and Tsang's rejection method.

    It needs a concentration of at least 1, so it draws for one more and then shrinks the result.
    For a small concentration that gives numbers which only their logarithms can hold.
    """
    wanted = concentration.detach().double().expand(shape)
    if wanted.is_cpu:  # One element after another, in a kernel.
        return draw(wanted.new_empty(shape), LOG_GAMMAS, as_it_is, None, wanted)
    centre, draws = wanted + 2 / 3, zeros_like(wanted)
    is_open = centre.isfinite() & (wanted > 0)
    draws.masked_fill_(~is_open, math.nan)
    while not draws.is_meta and is_open.any():
        noise = randn_like(draws)
        log_ratio = 3 * (noise * (9 * centre).rsqrt()).log1p()  # NaN is never accepted.
        log_chance = noise.square() / 2 + centre * (log_ratio - log_ratio.expm1())
        is_accepted = is_open & (rand_like(draws).log() < log_chance)
        draws, is_open = where(is_accepted, log_ratio, draws), is_open & ~is_accepted
    return draws + centre.log() + (-rand_like(draws)).log1p() / wanted


def _log_gamma_slope(concentration: Tensor, log_draw: Tensor) -> Tensor:
    """How fast the logarithm of a draw moves with the concentration, if its `cdf` stays put."""
    draw, step = log_draw.exp(), 1e-4 * concentration.minimum(concentration.sqrt())
    is_high = draw > concentration

    def tail(shape: Tensor) -> Tensor:  # The smaller one, which has all its digits.
        return where(is_high, -shape.igammac(draw), shape.igamma(draw))

    change = (tail(concentration + step) / tail(concentration - step)).log() / (2 * step)
    density = (concentration * log_draw - draw - concentration.lgamma()).exp()
    # So near 0 that the draw may underflow, the `cdf` is a plain power.
    near_zero = ((concentration + 1).digamma() - log_draw) / concentration
    return where(log_draw < -30, near_zero, -change * tail(concentration) / density)


class _LogGammaDraws(Function):
    """Gives draws the gradient of implicit reparameterization."""

    @staticmethod
    def forward(concentration: Tensor, draws: Tensor) -> Tensor:
        return draws.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        concentration, draws = ctx.saved_tensors
        slope = _log_gamma_slope(concentration.detach(), draws)
        return grad * without_derivative(slope, "the gradient of rsample", concentration), None


class _GammaCdf(Function):
    """`igamma`, whose gradient is the density."""

    @staticmethod
    def forward(concentration: Tensor, value: Tensor) -> Tensor:
        return concentration.igamma(value)

    setup_context = staticmethod(_LogGammaDraws.setup_context)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        if ctx.needs_input_grad[0]:
            raise NotImplementedError("Gamma.cdf has no derivative by the concentration")
        shape, value = ctx.saved_tensors
        return None, grad * (xlogy(shape - 1, value) - value - shape.lgamma()).exp()


def _differentiable_draws(concentration: Tensor, shape: Sequence[int]) -> Tensor:
    draws = _log_gamma_draws(concentration, shape)
    result: Tensor = _LogGammaDraws.apply(concentration.double().expand(shape), draws)
    return result


def _inside_unit_interval(shares: Tensor, like: Tensor) -> Tensor:
    """Rounding must not reach 0 or 1, where the density may be infinite."""
    limits = finfo(like.dtype)
    return shares.type_as(like).clamp(limits.tiny, 1 - limits.eps / 2)


class Gamma(ExponentialFamily):
    """Positive numbers, with a density that follows `x ** (concentration - 1) / exp(rate * x)`."""

    has_rsample = True
    arg_constraints = dict.fromkeys(("concentration", "rate"), constraints.positive)
    support = constraints.nonnegative
    _mean_carrier_measure = 0

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """`concentration / rate`."""
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        """The outcome of the highest density."""
        return (self.concentration - 1).clamp(min=0) / self.rate

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        return self.mean / self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes, through which no gradient flows."""
        draws = _log_gamma_draws(self.concentration, self._extended_shape(sample_shape)).exp()
        return (draws / self.rate.detach()).type_as(self.rate).clamp(finfo(self.rate.dtype).tiny)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes through which gradients flow."""
        draws = _differentiable_draws(self.concentration, self._extended_shape(sample_shape)).exp()
        return (draws / self.rate).type_as(self.rate).clamp(finfo(self.rate.dtype).tiny)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of an outcome up to `value`."""
        operands = broadcast_all(self.concentration, self.rate * self._checked(value))
        shares: Tensor = _GammaCdf.apply(*operands)
        return shares

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at `value`."""
        value = self._checked(value)
        shape, rate = self.concentration, self.rate
        return shape * rate.log() - shape.lgamma() + xlogy(shape - 1, value) - rate * value

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        shape = self.concentration
        return shape + shape.lgamma() + (1 - shape) * shape.digamma() - self.rate.log()

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return (x + 1).lgamma() - (x + 1) * (-y).log()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(broadcast_all(df)[0] / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return 2 * self.concentration


def log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of the constant that makes a Dirichlet density add up to 1."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


def expected_log(concentration: Tensor) -> Tensor:
    """The expectation of the logarithm of each share of a Dirichlet outcome."""
    return concentration.digamma() - concentration.sum(-1, keepdim=True).digamma()


class Dirichlet(ExponentialFamily):
    """Vectors of shares that add up to 1. A larger `concentration` keeps them nearer the mean."""

    has_rsample = True
    arg_constraints = {"concentration": constraints.positive}  # noqa: RUF012
    support = constraints.simplex

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        (self.concentration,) = broadcast_all(concentration)
        shape = self.concentration.shape
        if not shape:
            raise ValueError("`concentration` parameter must be at least one-dimensional.")
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        """Each concentration's share of their sum."""
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        """The variance of each share."""
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes, through which no gradient flows."""
        draws = _log_gamma_draws(self.concentration, self._extended_shape(sample_shape))
        return _inside_unit_interval(draws.softmax(-1), self.concentration)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes through which gradients flow."""
        draws = _differentiable_draws(self.concentration, self._extended_shape(sample_shape))
        return _inside_unit_interval(draws.softmax(-1), self.concentration)

    @property
    def mode(self) -> Tensor:
        """The outcome of the highest density; a corner if all concentrations are below 1."""
        excess = (self.concentration - 1).clamp(min=0)
        corner = zeros_like(excess).scatter(-1, excess.argmax(-1, keepdim=True), 1)
        is_hollow = (self.concentration < 1).all(-1, keepdim=True)
        return where(is_hollow, corner, excess / excess.sum(-1, keepdim=True))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at `value`."""
        value = self._checked(value)
        return xlogy(self.concentration - 1, value).sum(-1) - log_beta(self.concentration)

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        concentration = self.concentration
        return log_beta(concentration) - ((concentration - 1) * expected_log(concentration)).sum(-1)

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        return (self.concentration,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return log_beta(x)


class Beta(ExponentialFamily):
    """A number between 0 and 1: the first share of a Dirichlet distribution of two."""

    has_rsample = True
    arg_constraints = dict.fromkeys(("concentration1", "concentration0"), constraints.positive)
    support = constraints.unit_interval

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, validate_args=validate_args)

    @property
    def _pair(self) -> Dirichlet:
        return Dirichlet(stack([self.concentration1, self.concentration0], -1), False)

    @property
    def mean(self) -> Tensor:
        """The share of `concentration1` in the sum of both."""
        return self._pair.mean.select(-1, 0)

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        return self._pair.variance.select(-1, 0)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes, through which no gradient flows."""
        return self._pair.sample(sample_shape).select(-1, 0)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes through which gradients flow."""
        return self._pair.rsample(sample_shape).select(-1, 0)

    @property
    def mode(self) -> Tensor:
        """The outcome of the highest density."""
        return self._pair.mode.select(-1, 0)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density at `value`."""
        value = self._checked(value)
        return self._pair.log_prob(stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        return self._pair.entropy()

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        return self.concentration1, self.concentration0

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return log_beta(stack([x, y], -1))
