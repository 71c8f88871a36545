"""The special functions that are also at the top level. `workbench.special` has the rest."""

from __future__ import annotations

import math
from collections.abc import Callable

from workbench.core import mutation, promotion
from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, where
from workbench.kernels.special import bessel, normal
from workbench.ops.pointwise import gamma_functions
from workbench.ops.pointwise.function_pairs import unary


@public
def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The `n`-th derivative of `digamma` at each element."""
    return mutation.deliver(gamma_functions.polygamma(input, n), out)


def _erfinv_gradient(grad: Expr, out: Expr, x: Expr) -> Expr:
    again = normal.erfinv(x * 1)  # Not `out`, which a program may go on to scale in place.
    return grad * (normal.ROOT_PI / 2) * scalar.exp(again * again)


ERFINV = Pointwise("erfinv", promotion.int_to_real_float, normal.erfinv, _erfinv_gradient)
erfinv, erfinv_ = unary(ERFINV, "The inverse of `erf`.")


I0 = Pointwise(
    "i0", promotion.int_to_real_float, bessel.i0, gradient=lambda grad, out, x: grad * bessel.i1(x)
)
i0, i0_ = unary(I0, "The modified Bessel function of the first kind and order 0.")


def sine_ratio(angle: Expr) -> Expr:
    """`sin(angle) / angle`. Near 0 the quotient's derivative cancels, so a series stands in."""
    square = angle * angle
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))
    return where(abs(angle) < 0.1, series, scalar.sin(angle) / angle)


SINC = Pointwise("sinc", promotion.int_to_float, lambda x: sine_ratio(math.pi * x))
sinc, sinc_ = unary(SINC, "`sin(pi * x) / (pi * x)` of each element, and 1 at 0.")


def _logit(x: Expr) -> Expr:
    return scalar.log(x / (1 - x))


LOGIT = Pointwise(
    "logit",
    promotion.int_to_real_float,
    _logit,
    gradient=lambda grad, out, x: where((x < 0) | (x > 1), math.nan, grad / (x * (1 - x))),
)
CLAMPED_LOGIT = Pointwise(
    "logit",
    promotion.int_to_real_float,
    lambda x, eps: _logit(where(x < eps, eps, where(x > 1 - eps, 1 - eps, x))),
    gradient=lambda grad, out, x, eps: where((x < eps) | (x > 1 - eps), 0, grad / (x * (1 - x))),
    settings=["eps"],
)


@public
def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `sigmoid`, after clamping to `[eps, 1 - eps]` if `eps` is given."""
    if eps is None or eps < 0:
        return LOGIT.unary(input, out)
    return CLAMPED_LOGIT.binary(input, eps, out)


@public
def logit_(input: Tensor, eps: float | None = None) -> Tensor:
    """In-place `logit`."""
    return LOGIT.in_place(input) if eps is None or eps < 0 else CLAMPED_LOGIT.in_place(input, eps)


def times_logarithm(name: str, log: Callable[[Expr], Expr], pole: int) -> Pointwise:
    """`x * log(y)`, where `log` is infinite at `pole`, but 0 wherever `x` is."""
    return Pointwise(
        name,
        promotion.int_to_real_float,
        lambda x, y: where((x == 0) & ~scalar.isnan(y), 0, x * log(y)),
        gradient=lambda grad, out, x, y: (
            where((x == 0) & (y <= pole), 0, where(grad == 0, 0, grad * log(y))),
            grad * x / (y - pole),
        ),
    )


XLOGY = times_logarithm("xlogy", scalar.log, pole=0)


@public
def xlogy(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input * log(other)`, and 0 where `input` is 0."""
    return XLOGY.binary(input, other, out)


@public
def xlogy_(input: Tensor, other: Operand) -> Tensor:
    """In-place `xlogy`."""
    return XLOGY.in_place(input, other)


def _log_of_sum(
    name: str, rule: promotion.DTypeRule, exp: Callable[[Expr], Expr], scale: float
) -> Pointwise:
    def formula(a: Expr, b: Expr) -> Expr:
        is_first = scalar.real(a) > scalar.real(b)
        high, low = where(is_first, a, b), where(is_first, b, a)
        # Two equal infinities have no difference, but their sum is plain.
        gap = where(high == low, 0, low - high)
        return high + scalar.scale(scalar.log1p(exp(gap)), scale)

    def gradient(grad: Expr, out: Expr, a: Expr, b: Expr) -> tuple[Expr, Expr]:
        return grad / scalar.conj(1 + exp(b - a)), grad / scalar.conj(1 + exp(a - b))

    return Pointwise(name, rule, formula, gradient)


LOGADDEXP = _log_of_sum("logaddexp", promotion.floats_or_complex, scalar.exp, 1)


@public
def logaddexp(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`log(exp(input) + exp(other))` without overflow on the way."""
    return LOGADDEXP.binary(input, other, out)


LOGADDEXP2 = _log_of_sum("logaddexp2", promotion.floats, scalar.exp2, 1 / math.log(2))


@public
def logaddexp2(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`log2(2**input + 2**other)` without overflow on the way."""
    return LOGADDEXP2.binary(input, other, out)
