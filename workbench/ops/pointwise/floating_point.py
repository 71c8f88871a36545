"""Ops on the parts of a floating-point number: its sign, its exponent and its special values."""

from __future__ import annotations

import math

from workbench.core import mutation, promotion, return_types
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.core.return_types import Parts
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, cast, encode, node, where
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import Kind
from workbench.spec.limits import finfo

SIGNBIT = Pointwise(
    "signbit",
    promotion.ordered,
    lambda x: (scalar.copysign(1, x) if x.dtype.is_floating_point else x) < 0,
)


@public
def signbit(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element has its sign bit set, as -0.0 does."""
    return SIGNBIT.unary(input, out)


ISPOSINF = Pointwise("isposinf", promotion.ordered, lambda x: x == math.inf)


@public
def isposinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is positive infinity."""
    return ISPOSINF.unary(input, out)


ISNEGINF = Pointwise("isneginf", promotion.ordered, lambda x: x == -math.inf)


@public
def isneginf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is negative infinity."""
    return ISNEGINF.unary(input, out)


def _replace_special(x: Expr, nan: Expr, high: Expr, low: Expr) -> Expr:
    if x.dtype.is_complex:
        parts = (_replace_special(part(x), nan, high, low) for part in (scalar.real, scalar.imag))
        return scalar.make_complex(*parts)
    if x.dtype.kind < Kind.FLOAT:
        return x
    nan, high, low = (cast(each, x.dtype) for each in (nan, high, low))
    return where(scalar.isnan(x), nan, where(x == math.inf, high, where(x == -math.inf, low, x)))


NAN_TO_NUM = Pointwise(
    "nan_to_num", promotion.any_dtype, _replace_special, own_dtype=["nan", "high", "low"]
)


def _replacements(input: Tensor, *given: float | None) -> list[float]:
    type = expect_tensor(input, "nan_to_num").dtype.to_real()
    largest = finfo(type).max if type.is_floating_point else 0.0
    defaults = (0.0, largest, -largest)
    return [
        usual if each is None else float(each) for each, usual in zip(given, defaults, strict=True)
    ]


@public
def nan_to_num(
    input: Tensor,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Replace NaN and the infinities, by default with 0 and the dtype's finite extremes."""
    return NAN_TO_NUM(input, *_replacements(input, nan, posinf, neginf), out=out)


@public
def nan_to_num_(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """In-place `nan_to_num`."""
    return NAN_TO_NUM.in_place(input, *_replacements(input, nan, posinf, neginf))


@plan_cache
def _next_after(type: dtypes.dtype) -> Pointwise:
    def in_half(a: Expr, b: Expr) -> Expr:
        # Within one sign, neighbouring floats are neighbouring integers.
        a, b = cast(a, type), cast(b, type)
        is_growing = (a == 0) | ((a < b) == (a > 0))
        bits = encode(abs(a), type) + cast(where(is_growing, 1, -1), dtypes.int16)
        moved = scalar.copysign(node("decode", a.dtype, bits, detail=type), where(a == 0, b, a))
        return where(scalar.isnan(a) | scalar.isnan(b), math.nan, where(a == b, b, moved))

    return Pointwise(
        "nextafter",
        promotion.floats,
        in_half if type in dtypes.HALVES else lambda a, b: scalar.nextafter(a, b),
        gradient=lambda grad, out, a, b: where(a == b, 0, grad),
    )


@public
def nextafter(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The float next to `input`, on the side of `other`."""
    specs = [expect_tensor(input, "nextafter"), expect_tensor(other, "nextafter", "other")]
    return _next_after(promotion.common_dtype(specs)).binary(input, other, out)


@public
def nextafter_(self: Tensor, other: Tensor) -> Tensor:
    """In-place `nextafter`."""
    return mutation.apply_in_place(nextafter, self, other)


def _times_power_of_two(x: Expr, exponent: Expr) -> Expr:
    if exponent.dtype.is_complex:
        return x * scalar.exp2(exponent)
    # In thirds, because the power may be out of range when the result is not.
    type = x.dtype.to_real()
    exponent, reach = cast(exponent, type), 3 * (math.frexp(finfo(type).max)[1] - 2)
    third = scalar.detach(scalar.trunc(scalar.minimum(scalar.maximum(exponent, -reach), reach) / 3))
    for part in (third, third, exponent - 2 * third):
        x = scalar.scale(x, scalar.exp2(part))
    return x


LDEXP = Pointwise("ldexp", promotion.int_to_float, _times_power_of_two)


@public
def ldexp(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`input * 2**other`."""
    return LDEXP.binary(input, other, out)


@public
def ldexp_(input: Tensor, other: Tensor) -> Tensor:
    """In-place `ldexp`."""
    return LDEXP.in_place(input, other)


def _split_exponent(x: Expr) -> tuple[Expr, Expr]:
    is_ordinary = (x != 0) & (abs(x) < math.inf)
    guess = scalar.detach(scalar.floor(scalar.log2(where(is_ordinary, abs(x), 0.5)))) + 1
    # The logarithm of a number just beside a power of two may round to the wrong side.
    size = abs(_times_power_of_two(x, -guess))
    exponent = where(is_ordinary, guess + cast(size >= 1, x.dtype) - cast(size < 0.5, x.dtype), 0)
    return _times_power_of_two(x, -exponent), cast(exponent, dtypes.int32)


FREXP = Pointwise("frexp", promotion.floats, _split_exponent)


@public
def frexp(input: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> Parts:
    """Split each element into `mantissa * 2**exponent`, with `0.5 <= abs(mantissa) < 1`."""
    expect_tensor(input, "frexp")
    pairs = zip(FREXP.all_outputs(input), out or (None, None), strict=True)
    return return_types.frexp(*(mutation.deliver(result, target) for result, target in pairs))
