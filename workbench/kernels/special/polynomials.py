"""Orthogonal polynomials. Each family obeys a recurrence between three neighbouring degrees."""

from __future__ import annotations

import math

from workbench.kernels import scalar as s
from workbench.kernels.expression import Expr, Scalar, cast, where
from workbench.kernels.faults import Fault
from workbench.kernels.special.routines import in_double
from workbench.spec.dtypes import float64

# The time grows with the degree, and a running kernel cannot be interrupted.
_HIGHEST_DEGREE = 1e7


def _polynomial(
    n: float, first: float, a: float, a_k: float, b: float, b_k: float, c_k: float
) -> float:
    """P(n), where P(0) = 1, P(1) = first, and the loop gives each further one."""
    if n < 1.0:
        return 0.0 if n < 0.0 else 1.0
    before, current, k = 1.0, first, 1.0
    while k < n and current == current:
        following = ((a + a_k * k) * current - (b + b_k * k) * before) / (1.0 + c_k * k)
        before, current, k = current, following, k + 1.0
    return current


def _recur(n: Expr, *coefficients: Scalar) -> Expr:
    degree = s.require(~(n > _HIGHEST_DEGREE), Fault.VALUE, s.trunc(n))
    value = s.call(_polynomial, float64, degree, *(cast(each, float64) for each in coefficients))
    return where(s.isnan(n), math.nan, value)


@in_double
def chebyshev_t(x: Expr, n: Expr) -> Expr:
    return _recur(n, x, 2 * x, 0, 1, 0, 0)


@in_double
def chebyshev_u(x: Expr, n: Expr) -> Expr:
    return _recur(n, 2 * x, 2 * x, 0, 1, 0, 0)


@in_double
def hermite_h(x: Expr, n: Expr) -> Expr:
    return _recur(n, 2 * x, 2 * x, 0, 0, 2, 0)


@in_double
def hermite_he(x: Expr, n: Expr) -> Expr:
    return _recur(n, x, x, 0, 0, 1, 0)


@in_double
def laguerre(x: Expr, n: Expr) -> Expr:
    return _recur(n, 1 - x, 1 - x, 2, 0, 1, 1)


@in_double
def legendre(x: Expr, n: Expr) -> Expr:
    return _recur(n, x, x, 2 * x, 0, 1, 1)
