"""The normal distribution's tails and quantiles, by way of the error function."""

from __future__ import annotations

import math

from workbench.kernels import scalar as s
from workbench.kernels.expression import Expr, cast, where
from workbench.kernels.special.routines import in_double
from workbench.spec.dtypes import float64

ROOT_PI, ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)


def _inverse_erf(y: Expr, complement: Expr) -> Expr:
    """The x >= 0 with `erf(x) = y`. In the tail, only `complement = 1 - y` has the digits."""
    # A guess, from Taylor's series or Hastings's fit to the tail, and two steps of Halley's method.
    t = s.sqrt(-2 * (s.log(complement) - math.log(2)))
    top = 2.515517 + t * (0.802853 + t * 0.010328)
    bottom = 1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    near = ROOT_PI / 2 * y * (1 + math.pi / 12 * y * y)
    x = where(y < 0.5, near, (t - top / bottom) / ROOT_TWO)
    for _ in range(2):
        excess = where(y < 0.5, s.erf(x) - y, complement - s.erfc(x))
        half_growth = s.exp(x * x / 2)  # The whole of it could overflow.
        step = excess * half_growth * half_growth * (ROOT_PI / 2)
        x = x - step / (1 + x * step)
    return where(complement == 0, math.inf, x)


@in_double
def erfinv(y: Expr) -> Expr:
    return s.copysign(_inverse_erf(abs(y), 1 - abs(y)), y)


@in_double
def ndtri(p: Expr) -> Expr:
    size = _inverse_erf(abs(2 * p - 1), 2 * s.minimum(p, 1 - p))
    return s.copysign(ROOT_TWO * size, p - 0.5)


@in_double
def ndtr(x: Expr) -> Expr:
    return 0.5 * s.erfc(-x / ROOT_TWO)


@in_double
def erfcx(x: Expr) -> Expr:
    # Beyond 25 the two factors leave the range of a float64, and the asymptotic series takes over.
    series = cast(1, float64)
    for k in range(7, 0, -1):
        series = 1 - series * ((k - 0.5) / (x * x))
    return where(x > 25, series / x / ROOT_PI, s.exp(x * x) * s.erfc(x))


@in_double
def log_ndtr(x: Expr) -> Expr:
    t = x / ROOT_TWO
    return where(x < -1, s.log(erfcx(-t) / 2) - t * t, s.log1p(-s.erfc(t) / 2))
