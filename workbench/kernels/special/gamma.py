"""The derivatives of log-gamma, the zeta function, and the incomplete gamma functions."""

from __future__ import annotations

import math

from workbench.kernels import scalar as s
from workbench.kernels.expression import Expr, cast, where
from workbench.kernels.special.routines import ROUTINE_PARTIALS, in_double
from workbench.spec.dtypes import float64

# The Bernoulli numbers B(2), B(4), ..., B(14).
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _is_whole(x: Expr) -> Expr:
    return x == s.floor(x)


@in_double
def digamma(x: Expr) -> Expr:
    # Reflect a negative argument, then step up by psi(z) = psi(z + 1) - 1 / z to where Stirling's
    # series is accurate.
    z = where(x < 0, 1 - x, x)
    far, series = z + 10, cast(0, float64)
    for k, bernoulli in reversed(list(enumerate(_BERNOULLI, 1))):
        series = (series + bernoulli / (2 * k)) * (1 / (far * far))
    result = s.log(far) - 0.5 / far - series
    for k in range(9, 0, -1):
        result = result - 1 / (z + k)
    result = result - 1 / z
    # Not by way of tan, whose pole at a half-integer would ruin the higher derivatives.
    angle = math.pi * (x - s.rint(x))
    reflected = result - math.pi * s.cos(angle) / s.sin(angle)
    return where(x < 0, reflected + where(_is_whole(x), math.nan, 0.0), result)


def _hurwitz_sum(power: float, start: float) -> float:
    """The sum of `(start + k) ** -power` over all k >= 0, by the Euler-Maclaurin formula."""
    if not (power > 1.0 and start > 0.0):
        return math.nan
    total, at = 0.0, start
    while at < 12.0 + power:
        term = at**-power
        total += term
        at += 1.0
        if not term > 1e-18 * total:
            return float(total)
    first = at**-power
    total += at ** (1.0 - power) / (power - 1.0) + 0.5 * first
    factor, k = first * power / (2.0 * at), 2.0
    # The Bernoulli numbers take turns in `a`. A loop over a tuple could raise, as no kernel may.
    a, b, c, d = 1 / 6, -1 / 30, 1 / 42, -1 / 30
    e, f, g, h = 5 / 66, -691 / 2730, 7 / 6, -3617 / 510
    while k <= 16.0:
        total += a * factor
        a, b, c, d, e, f, g = b, c, d, e, f, g, h
        factor *= (power + k - 1.0) / at * (power + k) / at / ((k + 1.0) * (k + 2.0))
        k += 2.0
    return float(total)


def _hurwitz(power: Expr, start: Expr) -> Expr:
    return s.call(_hurwitz_sum, float64, power, start)


# `zeta` sees to it that no derivative by the power is asked for.
ROUTINE_PARTIALS[_hurwitz_sum] = lambda out, power, start: [0, -power * _hurwitz(power + 1, start)]


def _zeta_exponent(power: float) -> float:
    """Does nothing, but has no derivative, so that asking for one raises."""
    return power


@in_double
def zeta(x: Expr, q: Expr) -> Expr:
    power = s.call(_zeta_exponent, float64, x)
    # The terms left of zero are a difference of two sums to the right, which saves a long loop.
    fraction = q - s.floor(q)
    mirrored = where(q < 0, power, math.nan)
    left = _hurwitz(mirrored, 1 - fraction) - _hurwitz(mirrored, 1 - q)
    left = where(_is_whole(x), where(_is_whole(x / 2), left, -left), math.nan)
    total = _hurwitz(power, where(q < 0, fraction, q)) + where(q < 0, left, 0)
    return where((x == 1) | (~(x < 1) & (q <= 0) & _is_whole(q)), math.inf, total)


@in_double
def polygamma(n: Expr, x: Expr) -> Expr:
    """For n >= 1."""
    return where(_is_whole(n / 2), -1.0, 1.0) * s.exp(s.lgamma(n + 1)) * zeta(n + 1, x)


def _incomplete_gamma_function(a: float, x: float) -> float:
    """The smaller of the two tails, over `x**a * exp(-x) / gamma(a)`."""
    if not (0.0 < a <= 1e5 and 0.0 < x < 1e300):
        return 0.0
    if x < a + 1.0:  # The lower tail, as a power series.
        term = total = 1.0 / a
        while term > 1e-17 * total:
            a += 1.0
            term *= x / a
            total += term
        return total
    # The upper tail, as a continued fraction worked from the top by Lentz's method.
    b = x + 1.0 - a
    c, d = 1e300, 1.0 / b
    total = d
    for k in range(1, 5000):
        b += 2.0
        c, d = b + k * (a - k) / c, 1.0 / (b + k * (a - k) * d)
        total *= c * d
        if abs(c * d - 1.0) < 3e-16:
            break
    return total


def _tail_for_large_a(a: Expr, x: Expr, sign: int) -> Expr:
    """The first terms of Temme's expansion about the normal distribution."""
    gap = (x - a) / a
    is_near = abs(gap) < 1e-3
    series = gap * gap * (1 / 2 - gap * (1 / 3 - gap * (1 / 4 - gap / 5)))
    half_square = where(is_near, series, gap - s.log1p(gap))
    eta = s.copysign(s.sqrt(2 * half_square), gap)
    first = where(is_near, -1 / 3 + eta * (1 / 12 - eta * 2 / 135), 1 / gap - 1 / eta)
    correction = s.exp(-a * half_square) / s.sqrt(2 * math.pi * a) * (first - 1 / 540 / a)
    return 0.5 * s.erfc(sign * eta * s.sqrt(a / 2)) + sign * correction


def _tail(a: Expr, x: Expr, is_upper: bool) -> Expr:
    small = s.call(_incomplete_gamma_function, float64, a, x) * x * gamma_density(a, x)
    is_small = x >= a + 1 if is_upper else x < a + 1
    regular = where(is_small, small, 1 - small)
    regular = where(a > 1e5, _tail_for_large_a(a, x, 1 if is_upper else -1), regular)
    all_below, all_above = (a == 0) | (x == math.inf), (x == 0) | (a == math.inf)
    result = where(all_below, int(not is_upper), where(all_above, int(is_upper), regular))
    is_undefined = (a < 0) | (x < 0) | (all_below & all_above) | ((a == 0) & s.isnan(x))
    return where(is_undefined, math.nan, result)


@in_double
def gamma_density(a: Expr, x: Expr) -> Expr:
    return s.exp((a - 1) * s.log(x) - x - s.lgamma(a))


@in_double
def lower_gamma(a: Expr, x: Expr) -> Expr:
    return _tail(a, x, is_upper=False)


@in_double
def upper_gamma(a: Expr, x: Expr) -> Expr:
    return _tail(a, x, is_upper=True)
