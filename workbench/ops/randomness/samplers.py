"""Draws from named distributions, each a formula that turns uniform numbers into its own."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from ctypes import addressof
from typing import Any

from workbench.core import mutation, promotion
from workbench.core.base import Operand, Tensor, allocate
from workbench.core.dispatch import public
from workbench.core.execution import common_device
from workbench.core.formula import Pointwise, RowOp
from workbench.core.generator import Generator, default_generator
from workbench.kernels import noise, rows, scalar
from workbench.kernels.expression import Expr, Scalar, cast, where
from workbench.kernels.faults import Fault
from workbench.kernels.twister_state import FEW_WEIGHTS
from workbench.modes import on_ops
from workbench.ops.composites import expect_floats, holds, named, unnamed, with_zero_derivative
from workbench.ops.indexing.binary_search import bisect
from workbench.ops.randomness.drawing import NORMALS, PAIRS, Source, draw, fill, plans_by_parameter
from workbench.ops.randomness.random_tensors import normal_, rand
from workbench.ops.tensors.factories import blank, blank_like, finish
from workbench.spec import dtypes, names as name_rules
from workbench.spec.caching import PlanTable
from workbench.spec.devices import CPU, DeviceLike
from workbench.spec.dtypes import DTypeLike, Kind, float64
from workbench.spec.kinds import layout as Layout
from workbench.spec.names import NamesLike
from workbench.spec.shapes import ShapeLike
from workbench.spec.spec import Spec, contiguous_spec
from workbench.spec.strides import contiguous_format, preserve_format


def _positive(value: float, argument: str, function: str) -> float:
    if not value > 0:
        raise RuntimeError(f"{function} expects {argument} > 0.0, but found {argument}={value}")
    return float(value)


def _exponential(bits: Expr, type: dtypes.dtype, rate: Scalar) -> Expr:
    # Never exactly 0, since callers divide by it and take its logarithm.
    value = -scalar.log1p(-scalar.maximum(noise.fraction(bits), 2.0**-54)) / rate
    return (
        where(value > 0, scalar.maximum(value, 2.0**-24), value)
        if type is dtypes.float16
        else value
    )


@public
def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with waiting times between events that occur at the rate `lambd`."""
    expect_floats(self, "exponential_")
    return draw(self, PAIRS, _exponential, generator, _positive(lambd, "lambd", "exponential_"))


def _geometric(bits: Expr, type: dtypes.dtype, log_failure: Expr) -> Expr:
    return scalar.ceil(scalar.log(scalar.maximum(noise.fraction(bits), 2.0**-54)) / log_failure)


@public
def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with the number of trials up to the first success, each with probability `p`."""
    if self._spec.dtype.kind not in (Kind.INTEGER, Kind.FLOAT):
        raise NotImplementedError(f"geometric_ is not implemented for {self._spec}")
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_ expects p to be in (0, 1), but got p={p}")
    return draw(self, PAIRS, _geometric, generator, math.log1p(-p))


def _cauchy(bits: Expr, type: dtypes.dtype, median: Expr, sigma: Expr) -> Expr:
    return median + sigma * scalar.tan(math.pi * (noise.fraction(bits) - 0.5))


@public
def cauchy_(
    self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill from the Cauchy distribution, half of which lies within `sigma` of `median`."""
    expect_floats(self, "cauchy_")
    return draw(
        self, PAIRS, _cauchy, generator, float(median), _positive(sigma, "sigma", "cauchy_")
    )


def _log_normal(z: Expr, type: dtypes.dtype, mean: Expr, std: Expr) -> Expr:
    return scalar.exp(mean + std * z)


@public
def log_normal_(
    self: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers whose logarithms are normal, with this `mean` and `std`."""
    expect_floats(self, "log_normal_")
    spread = _positive(std, "std", "log_normal_")
    return draw(self, NORMALS, _log_normal, generator, float(mean), spread)


@public
def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
    generator: Generator | None = None,
) -> Tensor:
    """Normally distributed numbers: `size` of them, or one for each element of `mean` and `std`.

    No gradient reaches `mean` or `std`. For that, write `mean + std * wb.randn_like(mean)`.
    """
    if not isinstance(mean, Tensor) and not isinstance(std, Tensor):
        result = blank(() if size is None else (size,), dtype, device, names, out)
        return finish(
            normal_(result, mean.real, std.real, generator=generator), requires_grad, out, layout
        )
    if any(each is not None for each in (size, dtype, layout, device, names)) or requires_grad:
        raise TypeError("normal() takes its size, dtype and device from a tensor mean or std")
    centre, spread = (each.detach() if isinstance(each, Tensor) else each for each in (mean, std))
    if isinstance(spread, Tensor):
        if spread.is_complex() or not holds(spread >= 0):
            raise RuntimeError(f"normal expects all elements of std >= 0.0, in {spread._spec}")
    elif not spread.real >= 0:
        raise RuntimeError(f"normal expects std >= 0.0, but found std {spread}")
    both: Any = centre + spread  # For its shape and names.
    first: Any = centre if isinstance(centre, Tensor) else spread
    result = normal_(blank_like(both, first.dtype, None, contiguous_format), generator=generator)
    result = result.mul_(spread).add_(centre)
    return mutation.deliver(with_zero_derivative(result, "normal", [mean, std]), out)


def _walk_from_mode(u: Any, mode: Any, peak: Any, a: Any, b: Any) -> Any:
    """The count that `u` falls on, where P(k + 1) / P(k) = (a - b * k) / (k + 1).

    Counts get their share of `[0, 1)` from the likeliest outward, so that the walk is short.
    """
    low = high = mode
    below = above = peak
    u -= peak
    while u >= 0.0 and below + above > 1e-20:
        above *= (a - b * high) / (high + 1.0)
        high += 1.0
        u -= above
        if u < 0.0:
            return high
        below = below * low / (a - b * (low - 1.0)) if low > 0.0 else 0.0
        low -= 1.0
        u -= below
        if u < 0.0:
            return low
    return mode


# Beyond this variance the walk is long, and a normal number corrected for skew is as good.
_WIDE = 1e5


def _count(
    key: Expr, mean: Expr, variance: Expr, skew: Scalar, mode: Expr, log_peak: Expr, *ratio: Expr
) -> Expr:
    is_narrow = (variance > 0) & (variance <= _WIDE)
    peak = where(is_narrow, scalar.exp(log_peak), 1)
    share, z = noise.fraction(noise.bits(key)), noise.normal(key)
    exact = scalar.call(_walk_from_mode, float64, share, mode, peak, *ratio)
    approximate = scalar.rint(mean + scalar.sqrt(variance) * z + skew * (z * z - 1) / 6)
    return where(is_narrow, exact, where(variance > 0, approximate, mean))


def _poisson(count: Expr, type: dtypes.dtype, rate: Expr) -> Expr:
    return scalar.require((rate >= 0) & (rate < math.inf), Fault.VALUE, count)


def _keyed_poisson(key: Expr, given: Expr) -> Expr:
    rate = where((given >= 0) & (given < math.inf), cast(given, float64), 0)
    mode = scalar.floor(rate)
    log_peak = mode * scalar.log(rate) - rate - scalar.lgamma(mode + 1)
    return _count(key, rate, rate, 1, mode, log_peak, rate, cast(0, float64))


_POISSON = Source("poisson", float64, _keyed_poisson, None, 1)
_poisson_plans = plans_by_parameter(lambda rates: (_POISSON, _poisson))


@public
def poisson(rates: Tensor, /, generator: Generator | None = None) -> Tensor:
    """For each rate, how many events occur when that many are expected."""
    is_plain = isinstance(rates, Tensor) and not (on_ops or rates._node) and rates._base is None
    if is_plain and (plan := _poisson_plans[rates._spec]):
        return plan.new(generator, (rates._address,))
    expect_floats(rates, "poisson")
    result = blank_like(rates, None, None, contiguous_format)
    fill(result, _POISSON, _poisson, generator, (rates,))
    return with_zero_derivative(result, "poisson", [rates])


def _is_binomial(count: Expr, chance: Expr) -> Expr:
    return (count >= 0) & (count < math.inf) & (chance >= 0) & (chance <= 1)


def _binomial(successes: Expr, type: dtypes.dtype, count: Expr, chance: Expr) -> Expr:
    return scalar.require(_is_binomial(count, chance), Fault.VALUE, successes)


def _keyed_binomial(key: Expr, count: Expr, chance: Expr) -> Expr:
    n = where(_is_binomial(count, chance), scalar.floor(cast(count, float64)), 0)
    # Count the rarer outcome, whose odds are at most 1.
    p = scalar.minimum(cast(chance, float64), 1 - cast(chance, float64))
    mode, odds = scalar.floor((n + 1) * p), p / (1 - p)
    ways = scalar.lgamma(n + 1) - scalar.lgamma(mode + 1) - scalar.lgamma(n - mode + 1)
    log_peak = ways + mode * scalar.log(p) + (n - mode) * scalar.log1p(-p)
    rare = _count(key, n * p, n * p * (1 - p), 1 - 2 * p, mode, log_peak, n * odds, odds)
    return where(chance > 0.5, n - rare, rare)


_BINOMIAL = Source("binomial", float64, _keyed_binomial, None, 2)


@public
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """For each pair, the number of successes in `count` trials that each have chance `prob`."""
    common_device([expect_floats(each, "binomial") for each in (count, prob)], "binomial")
    zeros = count.detach().clone().zero_() + prob.detach().clone().zero_()
    result = blank_like(zeros, count.dtype, None, contiguous_format)
    draw(result, _BINOMIAL, _binomial, generator, zeros + count, zeros + prob)
    return with_zero_derivative(result, "binomial", [count, prob])


def _ends_by(fold: rows.Fold) -> RowOp:
    def ends(weight: Expr) -> Expr:
        return fold.running(scalar.require(weight >= 0, Fault.VALUE, weight))

    return RowOp("multinomial", promotion.floats, ends, contiguous=True)


def _add_in_float32(a: rows.Values, b: rows.Values) -> rows.Values:
    return [cast(cast(a[0] + b[0], dtypes.float32), float64)]


_WEIGHT_ENDS = _ends_by(rows.SUM)
_FLOAT32_WEIGHT_ENDS = _ends_by(rows.Fold("rounded_sum", rows.SUM.identity, _add_in_float32))
_USABLE_TOTAL = Pointwise(
    "multinomial",
    promotion.floats,
    lambda total: scalar.require((total > 0) & (total < math.inf), Fault.VALUE, total),
)


def _plan_choices(key: tuple[Spec, int]) -> tuple[Spec, Callable[..., int]]:
    """The same draw as one kernel, for so few weights that Python would take most of the time."""
    from workbench.kernels.cpu import random_stream

    (*rows, length), count = key[0].shape, key[1]
    result = contiguous_spec((*rows, count), dtypes.int64, CPU)
    return result, random_stream.choices(math.prod(rows), length, count)


_few_choices: PlanTable[tuple[Spec, Callable[..., int]]] = PlanTable(_plan_choices)


@public
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Draw positions along the last dimension, each as likely as its weight is large."""
    spec, count = expect_floats(input, "multinomial"), operator.index(num_samples)
    if spec.ndim not in (1, 2):
        raise RuntimeError(f"multinomial: the weights must be a vector or a matrix, got {spec}")
    if count <= 0 or not spec.shape[-1] or (count > spec.shape[-1] and not replacement):
        how = "with" if replacement else "without"
        raise RuntimeError(
            f"multinomial: cannot draw {count} samples {how} replacement from {spec}"
        )
    is_few = 0 < spec.numel <= FEW_WEIGHTS and count <= FEW_WEIGHTS and (replacement or count == 1)
    is_plain = spec.device is CPU and spec.dtype is dtypes.float32 and not (on_ops or spec.names)
    if is_few and is_plain and spec.is_contiguous:
        result_spec, run = _few_choices[spec, count]
        result = allocate(result_spec)
        state = addressof((generator or default_generator)._twister)
        if not run(state, result._address, input._address):  # If it fails, what follows says why.
            return mutation.deliver(result, out)
    rates = unnamed(input.detach())
    # PyTorch's rounding decides some draws. It has none for more positions than float32 can count.
    is_single = spec.dtype is dtypes.float32 and spec.device is CPU and spec.shape[-1] <= 2**24
    weights, ends_of = rates.double(), _FLOAT32_WEIGHT_ENDS if is_single else _WEIGHT_ENDS
    try:
        (ends,) = ends_of((spec.ndim - 1,), True, weights)
        totals = _USABLE_TOTAL.unary(ends.narrow(-1, spec.shape[-1] - 1, 1))
    except RuntimeError as error:
        raise RuntimeError(
            f"multinomial: the weights {spec} must be finite, none negative, and not all zero"
        ) from error
    if replacement and count > 1:
        # Lay the weights end to end, and see where random points land.
        shape = (*spec.shape[:-1], count)
        points = rand(shape, dtype=float64, device=spec.device, generator=generator)
        shares = ends / totals
        result = bisect(shares.float().double() if is_single else shares, points, right=True)
    else:
        # A race: each position arrives after a waiting time, with its weight as the rate.
        times = exponential_(blank_like(rates, None, None, preserve_format), generator=generator)
        speeds = weights / times
        result = speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count).indices
    names = name_rules.follow(spec.names, [*range(spec.ndim - 1), None])
    return mutation.deliver(named(result, names), out)
