"""Bessel functions of order 0 and 1: a power series near zero, and Hankel's expansion beyond."""

from __future__ import annotations

import math

from workbench.kernels import scalar as s
from workbench.kernels.expression import Expr, cast, where
from workbench.kernels.special.routines import ROUTINE_PARTIALS, in_double
from workbench.spec import dtypes
from workbench.spec.dtypes import float64

_EULER = 0.5772156649015329
# Where the expansion takes over. It diverges, and its smallest term is about exp(-2 x).
_FAR_FOR_WAVES = 12.5


def _scaled_bessel_i(order: float, x: float) -> float:
    """`exp(-x) * I(order, x)`, for x >= 0."""
    if x < 20.0:
        term = total = 0.5 * x if order else 1.0
        k = 1.0
        while term > 1e-17 * total:
            term *= 0.25 * x * x / (k * (k + order))
            total += term
            k += 1.0
        return total * math.exp(-x)
    term = total = 1.0
    for n in range(1, 30):
        term *= ((2.0 * n - 1.0) * (2.0 * n - 1.0) - 4.0 * order) / (8.0 * n * x)
        total += term
    return total / math.sqrt(x) / math.sqrt(2.0 * math.pi)


def _scaled_i(order: int, x: Expr) -> Expr:
    return s.call(_scaled_bessel_i, float64, cast(order, float64), x)


def _scaled_i_partials(out: Expr, order: Expr, x: Expr) -> list[Expr | int]:
    if order.detail == 0:
        return [0, _scaled_i(1, x) - out]
    return [0, _scaled_i(0, x) - out - where(x == 0, 0.5 - x / 2, out / x)]


ROUTINE_PARTIALS[_scaled_bessel_i] = _scaled_i_partials


def _magnitude(x: Expr) -> Expr:
    """`abs(x)`, but with a slope of 1 at zero, which an odd function needs there."""
    return where(x < 0, -x, x)


@in_double
def i0e(x: Expr) -> Expr:
    return _scaled_i(0, abs(x))


@in_double
def i1e(x: Expr) -> Expr:
    return where(x < 0, -1.0, 1.0) * _scaled_i(1, _magnitude(x))


def _unscaled(scaled: Expr, x: Expr) -> Expr:
    half_growth = s.exp(abs(x) / 2)  # The whole of it overflows before the result does.
    return scaled * half_growth * half_growth


@in_double
def i0(x: Expr) -> Expr:
    return _unscaled(i0e(x), x)


@in_double
def i1(x: Expr) -> Expr:
    return _unscaled(i1e(x), x)


def _bessel_series(order: float, square: float, is_weighted: bool) -> float:
    """The sum of `square**k / (k! (k + order)!)`, perhaps weighted by two harmonic numbers."""
    term, total, harmonics = 1.0, 0.0, order
    for k in range(1, 40):
        total += term * harmonics if is_weighted else term
        term *= square / (k * (k + order))
        harmonics += 1.0 / k + 1.0 / (k + order)
    return total


def _series(order: int, x: Expr, sign: int, is_weighted: bool) -> Expr:
    square, flag = sign * x * x / 4, cast(is_weighted, dtypes.bool)
    total = s.call(_bessel_series, float64, cast(order, float64), square, flag)
    return total * x / 2 if order else total


def _with_logarithm(order: int, x: Expr, sign: int) -> Expr:
    """The part that Y and K have in common near zero."""
    logarithm = s.log(x / 2) + _EULER
    return logarithm * _series(order, x, sign, False) - _series(order, x, sign, True) / 2


def _waves(order: int, x: Expr) -> tuple[Expr, Expr]:
    """J and Y far from zero."""
    parts, term = [cast(1, float64), cast(0, float64)], cast(1, float64)
    for k in range(1, 25):
        term = term * ((4 * order - (2 * k - 1) ** 2) / (8 * k) * (-1) ** (k + 1)) * (1 / x)
        parts[k % 2] = parts[k % 2] + term
    # The phase is x - pi / 4 - order * pi / 2. Subtracting would lose the digits of a large x.
    plus, minus = s.sin(x) + s.cos(x), s.sin(x) - s.cos(x)
    cosine, sine = (minus, -plus) if order else (plus, minus)
    size, (p, q) = 1 / s.sqrt(math.pi * x), parts
    return size * (p * cosine - q * sine), size * (p * sine + q * cosine)


def first_kind(order: int, x: Expr) -> Expr:
    wide = cast(x, float64)
    far = _waves(order, abs(wide))[0] * (s.sign(wide) if order else 1)
    return cast(where(abs(x) > _FAR_FOR_WAVES, far, _series(order, wide, -1, False)), x.dtype)


def second_kind(order: int, x: Expr) -> Expr:
    wide = cast(x, float64)
    near = 2 / math.pi * (_with_logarithm(order, wide, -1) - order / wide)
    result = where(x > _FAR_FOR_WAVES, _waves(order, wide)[1], near)
    return cast(where(x == 0, -math.inf, result), x.dtype)


def _scaled_bessel_k(order: float, x: float) -> float:
    """`exp(x) * K(order, x)` for x >= 1, by the trapezoid rule on an integral that dies quickly."""
    total = 0.5
    for k in range(1, 36):
        u = 0.2 * k
        t = u * u / x
        total += math.exp(-u * u) * (1.0 + order * t) / math.sqrt(1.0 + 0.5 * t)
    return total * 0.2 * math.sqrt(2.0 / x)


def decaying(order: int, x: Expr, *, is_scaled: bool) -> Expr:
    """K, or `exp(x)` times it."""
    wide = cast(x, float64)
    near = _with_logarithm(order, wide, 1)
    near = near + 1 / wide if order else -near
    far = s.call(_scaled_bessel_k, float64, cast(order, float64), s.maximum(wide, 1))
    near, far = (near * s.exp(wide), far) if is_scaled else (near, far * s.exp(-wide))
    return cast(where(x == 0, math.inf, where(x > 2, far, near)), x.dtype)
