"""Rounding to whole numbers, division that leaves a remainder, and common divisors."""

from __future__ import annotations

import operator
from collections.abc import Callable

from workbench.core import mutation, promotion
from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.ops.pointwise.function_pairs import binary, unary
from workbench.spec import dtypes


def _on_floats(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: function(x) if x.dtype.is_floating_point else x


FLOOR = Pointwise("floor", promotion.real_numbers, _on_floats(scalar.floor))
floor, floor_ = unary(FLOOR, "The largest whole number that is not above each element.")


CEIL = Pointwise("ceil", promotion.real_numbers, _on_floats(scalar.ceil))
ceil, ceil_ = unary(CEIL, "The smallest whole number that is not below each element.")


TRUNC = Pointwise("trunc", promotion.real_numbers, _on_floats(scalar.trunc))
trunc, trunc_ = unary(TRUNC, "Each element rounded toward zero.")


FRAC = Pointwise("frac", promotion.floats, lambda x: x - scalar.trunc(x))
frac, frac_ = unary(FRAC, "What is left of each element after `trunc`.")


ROUND = Pointwise("round", promotion.real_numbers, _on_floats(scalar.rint))
ROUND_FINER = Pointwise(
    "round", promotion.floats, lambda x, unit: scalar.rint(x * unit) / unit, settings=["unit"]
)
ROUND_COARSER = Pointwise(
    "round", promotion.floats, lambda x, unit: scalar.rint(x / unit) * unit, settings=["unit"]
)


@public
def round(input: Tensor, *, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Each element rounded to `decimals` places, with ties going to the even neighbour."""
    if decimals == 0:
        return ROUND.unary(input, out)
    unit = float(f"1e{abs(operator.index(decimals))}")  # Infinite where `10.0 ** n` would raise.
    return (ROUND_FINER if decimals > 0 else ROUND_COARSER).binary(input, unit, out)


@public
def round_(input: Tensor, *, decimals: int = 0) -> Tensor:
    """In-place `round`."""
    return mutation.apply_in_place(round, input, decimals=decimals)


def _fmod(a: Expr, b: Expr) -> Expr:
    return scalar.fmod(a, b) if a.dtype.is_floating_point else a - scalar.quotient(a, b) * b


def _has_wrong_sign(a: Expr, b: Expr) -> Expr:
    """Whether rounding `a / b` toward zero went up, leaving a remainder unlike `b` in sign."""
    return (_fmod(a, b) != 0) & ((_fmod(a, b) < 0) != (b < 0))


def _floor_divide(a: Expr, b: Expr) -> Expr:
    went_up = cast(_has_wrong_sign(a, b), a.dtype)
    if not a.dtype.is_floating_point:
        return scalar.quotient(a, b) - went_up
    # As Python does it. `floor(a / b)` would be one too high where the division rounds up.
    whole = scalar.rint((a - _fmod(a, b)) / b - went_up)
    return scalar.detach(where(b == 0, a / b, where(whole == 0, scalar.copysign(0, a / b), whole)))


TRUNC_DIVIDE = Pointwise(
    "div",
    promotion.real_numbers,
    lambda a, b: scalar.trunc(a / b) if a.dtype.is_floating_point else scalar.quotient(a, b),
    node="DivBackward2",
)
FLOOR_DIVIDE = Pointwise("floor_divide", promotion.real_numbers, _floor_divide)
floor_divide, floor_divide_ = binary(FLOOR_DIVIDE, "`input / other`, rounded down.")


FMOD = Pointwise("fmod", promotion.real_numbers, _fmod)
fmod, fmod_ = binary(FMOD, "The remainder that has the sign of `input`, as in C.")


REMAINDER = Pointwise(
    "remainder",
    promotion.real_numbers,
    lambda a, b: where(_has_wrong_sign(a, b), _fmod(a, b) + b, _fmod(a, b)),
    gradient=lambda grad, out, a, b: (grad, -grad * _floor_divide(a, b)),
)
remainder, remainder_ = binary(
    REMAINDER, "The remainder that has the sign of `other`, as with Python's `%`."
)


def _euclid(a: int, b: int) -> int:
    while b != 0:
        a, b = b, a % b
    return a


def _gcd(a: Expr, b: Expr) -> Expr:
    # With both made negative, the most negative integer needs no special care.
    wide = (-abs(cast(each, dtypes.int64)) for each in (a, b))
    return cast(-scalar.call(_euclid, dtypes.int64, *wide), a.dtype)


GCD = Pointwise("gcd", promotion.integers, _gcd)


@public
def gcd(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The greatest common divisor of each pair of integers."""
    return GCD.binary(input, other, out)


@public
def gcd_(input: Tensor, other: Tensor) -> Tensor:
    """In-place `gcd`."""
    return GCD.in_place(input, other)


LCM = Pointwise(
    "lcm",
    promotion.integers,
    lambda a, b: abs(scalar.quotient(a, where(a == 0, 1, _gcd(a, b))) * b),
)


@public
def lcm(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The least common multiple of each pair of integers."""
    return LCM.binary(input, other, out)


@public
def lcm_(input: Tensor, other: Tensor) -> Tensor:
    """In-place `lcm`."""
    return LCM.in_place(input, other)


fix, fix_ = trunc, trunc_
