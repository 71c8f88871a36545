"""Sums, products, quotients and powers of elements."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

from workbench.core import promotion
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, cast, steps, where
from workbench.ops.pointwise.function_pairs import binary, unary
from workbench.ops.pointwise.rounding import FLOOR_DIVIDE, TRUNC_DIVIDE
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind, Number


def _subtract(a: Expr, b: Expr) -> Expr:
    if any(x.dtype is dtypes.bool for x in steps([a, b]) if x.op == "operand"):
        raise NotImplementedError("`-` is not supported on bool tensors; use `^` or `~` instead")
    return a - b


ADD = Pointwise("add", promotion.any_dtype, lambda a, b: a + b)
SUB = Pointwise("sub", promotion.any_dtype, _subtract)
ADD_SCALED = Pointwise(
    "add", promotion.any_dtype, lambda a, b, alpha: a + alpha * b, settings=["alpha"]
)
SUB_SCALED = Pointwise(
    "sub", promotion.any_dtype, lambda a, b, alpha: _subtract(a, alpha * b), settings=["alpha"]
)


@public
def add(input: Operand, other: Operand, *, alpha: Number = 1, out: Tensor | None = None) -> Tensor:
    """`input + alpha * other`."""
    return ADD.binary(input, other, out) if alpha == 1 else ADD_SCALED(input, other, alpha, out=out)


@public
def add_(self: Tensor, other: Operand, *old: Any, alpha: Number = 1) -> Tensor:
    """In-place `add`. Older programs write `add_(alpha, other)`."""
    if old:
        alpha, (other,) = other, old  # type: ignore[assignment]
    return ADD.in_place(self, other) if alpha == 1 else ADD_SCALED.in_place(self, other, alpha)


@public
def sub(input: Operand, other: Operand, *, alpha: Number = 1, out: Tensor | None = None) -> Tensor:
    """`input - alpha * other`."""
    return SUB.binary(input, other, out) if alpha == 1 else SUB_SCALED(input, other, alpha, out=out)


@public
def sub_(self: Tensor, other: Operand, *old: Any, alpha: Number = 1) -> Tensor:
    """In-place `sub`. Older programs write `sub_(alpha, other)`."""
    if old:
        alpha, (other,) = other, old  # type: ignore[assignment]
    return SUB.in_place(self, other) if alpha == 1 else SUB_SCALED.in_place(self, other, alpha)


@public
def rsub(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`other - alpha * input`."""
    return RSUB.binary(input, other) if alpha == 1 else SUB_SCALED(other, input, alpha)


RSUB = Pointwise("rsub", promotion.any_dtype, lambda a, b: _subtract(b, a), node="RsubBackward1")
MUL = Pointwise("mul", promotion.any_dtype, lambda a, b: a * b)
mul, mul_ = binary(MUL, "The product of each pair of elements.")


DIV = Pointwise("div", promotion.int_to_float, lambda a, b: a / b)
_DIVISIONS = {None: DIV, "floor": FLOOR_DIVIDE, "trunc": TRUNC_DIVIDE}


def _division(rounding_mode: str | None) -> Pointwise:
    if rounding_mode not in _DIVISIONS:
        raise RuntimeError(f"rounding_mode must be None, 'trunc' or 'floor', got {rounding_mode!r}")
    return _DIVISIONS[rounding_mode]


@public
def div(
    input: Operand, other: Operand, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    """`input / other`: true division, unless `rounding_mode` is "floor" or "trunc"."""
    return _division(rounding_mode).binary(input, other, out)


@public
def div_(self: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """In-place `div`."""
    return _division(rounding_mode).in_place(self, other)


NEG = Pointwise("neg", promotion.numbers, lambda x: -x)
neg, neg_ = unary(NEG, "Each element with its sign flipped.")


@public
def positive(input: Tensor) -> Tensor:
    """The tensor itself: `+input`."""
    if expect_tensor(input, "positive").dtype is dtypes.bool:
        raise RuntimeError("`+` is not supported on bool tensors")
    return input


ABS = Pointwise("abs", promotion.numbers, lambda x: builtins.abs(x))
abs, abs_ = unary(ABS, "The magnitude of each element.")


SIGN = Pointwise("sign", promotion.ordered, scalar.sign)
sign, sign_ = unary(SIGN, "-1, 0 or 1 for each element.")


SGN = Pointwise("sgn", promotion.any_dtype, scalar.sign)
sgn, sgn_ = unary(SGN, "`sign`, extended to complex numbers as `z / abs(z)`.")


RECIPROCAL = Pointwise(
    "reciprocal",
    promotion.int_to_float,
    lambda x: 1 / x,
    gradient=lambda grad, out, x: -grad * scalar.conj(out * out),
)
reciprocal, reciprocal_ = unary(RECIPROCAL, "`1 / x` of each element.")


COPYSIGN = Pointwise("copysign", promotion.int_to_real_float, lambda a, b: scalar.copysign(a, b))
copysign, copysign_ = binary(COPYSIGN, "The magnitudes of `input` with the signs of `other`.")


def _integer_power(base: Any, exponent: Any) -> Any:
    # Unsigned, so that overflow wraps. `uint64` is a name that every kernel has.
    result, square = uint64(1), uint64(base)  # type: ignore[name-defined]  # noqa: F821
    while exponent > 0:
        if exponent & 1:
            result *= square
        square *= square
        exponent >>= 1
    return result


def _power(base: Expr, exponent: Expr) -> Expr:
    if base.dtype.kind >= Kind.FLOAT:
        return scalar.pow(base, exponent)
    wide = cast(base, dtypes.int64), cast(exponent, dtypes.int64)
    whole = cast(scalar.call(_integer_power, dtypes.int64, *wide), base.dtype)
    # A negative power rounds to 0, unless the base is 1 or -1.
    unit = where((exponent & 1) == 0, 1, base)
    return where(exponent < 0, where(builtins.abs(base) == 1, unit, 0), whole)


POW = Pointwise("pow", promotion.numbers, _power, node="PowBackward1")
POW_BY_NUMBER = Pointwise("pow", promotion.numbers, _power)


def _fixed_power(formula: Callable[[Expr], Expr], slope: Callable[[Expr], Expr]) -> Pointwise:
    def gradient(grad: Expr, out: Expr, x: Expr, exponent: Expr) -> Expr:
        # The choice changes no value. It keeps `x` in each further derivative, so that the one
        # after a constant is zero, and not an error that nothing requires a gradient.
        value = grad * scalar.conj(slope(x))
        return where(scalar.isnan(x), value, value)

    # The exponent stays an operand because its type takes part in promotion.
    return Pointwise("pow", promotion.numbers, lambda x, exponent: formula(x), gradient)


_COMMON_POWERS: dict[Number, Pointwise] = {
    1: _fixed_power(lambda x: x * 1, lambda x: cast(1, x.dtype)),
    2: _fixed_power(lambda x: x * x, lambda x: 2 * x),
    3: _fixed_power(lambda x: x * x * x, lambda x: 3 * x * x),
    # Scaled by 1 so that the slope is not read from the result, which a program may overwrite.
    0.5: _fixed_power(scalar.sqrt, lambda x: 0.5 / scalar.sqrt(scalar.scale(x, 1))),
    # One division at a time: the derivative of a product in the divisor would be inf * 0 at 0.
    -0.5: _fixed_power(lambda x: 1 / scalar.sqrt(x), lambda x: -0.5 / x / scalar.sqrt(x)),
    -1: _fixed_power(lambda x: 1 / x, lambda x: -1 / x / x),
    -2: _fixed_power(lambda x: 1 / (x * x), lambda x: -2 / x / x / x),
}


def _power_op(base: Operand, exponent: Operand) -> Pointwise:
    if not isinstance(exponent, int | float) or not isinstance(base, Tensor):
        return POW
    if isinstance(exponent, int) and exponent < 0 and base.dtype.kind < Kind.FLOAT:
        raise RuntimeError(f"Integers to negative integer powers are not allowed: {base.dtype}")
    return _COMMON_POWERS.get(exponent, POW_BY_NUMBER)


@public
def pow(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input` to the power of `exponent`."""
    return _power_op(input, exponent).binary(input, exponent, out)


@public
def pow_(self: Tensor, exponent: Operand) -> Tensor:
    """In-place `pow`."""
    return _power_op(self, exponent).in_place(self, exponent)


FLOAT_POWER = Pointwise(
    "float_power",
    lambda common: dtypes.promote_types(common, dtypes.float64),
    _power,
    node="PowBackward1",
)


@public
def float_power(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    """`pow` in float64, or in complex128."""
    return FLOAT_POWER.binary(input, exponent, out)


@public
def float_power_(self: Tensor, exponent: Operand) -> Tensor:
    """In-place `float_power`, for a tensor that has its dtype already."""
    if self.dtype.to_real() is not dtypes.float64:
        raise RuntimeError(f"float_power_ needs a float64 or complex128 base, got {self._spec}")
    return FLOAT_POWER.in_place(self, exponent)


@public
def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element times itself."""
    expect_tensor(input, "square")
    return pow(input, 2, out=out)


@public
def square_(input: Tensor) -> Tensor:
    """In-place `square`."""
    return pow_(input, 2)


ADDCMUL = Pointwise(
    "addcmul", promotion.numbers, lambda x, a, b, value: x + value * a * b, settings=["value"]
)
ADDCDIV = Pointwise(
    "addcdiv",
    promotion.floats_or_complex,
    lambda x, a, b, value: x + value * a / b,
    settings=["value"],
)


@public
def addcmul(
    input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1, out: Tensor | None = None
) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return ADDCMUL(input, tensor1, tensor2, value, out=out)


@public
def addcmul_(
    self: Tensor, tensor1: Tensor, tensor2: Tensor, *old: Any, value: Number = 1
) -> Tensor:
    """In-place `addcmul`. Older programs write `addcmul_(value, tensor1, tensor2)`."""
    if old:
        value, tensor1, (tensor2,) = tensor1, tensor2, old  # type: ignore[assignment]
    return ADDCMUL.in_place(self, tensor1, tensor2, value)


@public
def addcdiv(
    input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1, out: Tensor | None = None
) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return ADDCDIV(input, tensor1, tensor2, value, out=out)


@public
def addcdiv_(
    self: Tensor, tensor1: Tensor, tensor2: Tensor, *old: Any, value: Number = 1
) -> Tensor:
    """In-place `addcdiv`. Older programs write `addcdiv_(value, tensor1, tensor2)`."""
    if old:
        value, tensor1, (tensor2,) = tensor1, tensor2, old  # type: ignore[assignment]
    return ADDCDIV.in_place(self, tensor1, tensor2, value)


def _lerp(a: Expr, b: Expr, weight: Expr) -> Expr:
    def between(a: Expr, b: Expr) -> Expr:
        # From the nearer end, so that weights of 0 and 1 give the ends exactly.
        is_near_start = builtins.abs(weight) < 0.5
        return where(is_near_start, a, b) + where(is_near_start, weight, weight - 1) * (b - a)

    # From -3e38 to 3e38 is too far for float32, but half of that is not.
    plain, halved = between(a, b), between(scalar.scale(a, 0.5), scalar.scale(b, 0.5))
    return where(scalar.isinf(plain) | scalar.isnan(plain), scalar.scale(halved, 2), plain)


LERP = Pointwise(
    "lerp",
    promotion.floats_or_complex,
    _lerp,
    gradient=lambda grad, out, a, b, weight: (
        grad * scalar.conj(1 - weight),
        grad * scalar.conj(weight),
        grad * scalar.conj(b - a),
    ),
)


@public
def lerp(input: Tensor, end: Tensor, weight: Operand, *, out: Tensor | None = None) -> Tensor:
    """The point a fraction `weight` of the way from `input` to `end`."""
    return LERP(input, end, weight, out=out)


@public
def lerp_(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """In-place `lerp`."""
    return LERP.in_place(self, end, weight)


absolute, absolute_ = abs, abs_
divide, divide_ = div, div_
multiply, multiply_ = mul, mul_
negative, negative_ = neg, neg_
subtract, subtract_ = sub, sub_
true_divide, true_divide_ = div, div_
