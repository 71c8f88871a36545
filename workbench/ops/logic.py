"""Logic on truth values and on the bits of integers."""

from __future__ import annotations

from workbench.core import promotion
from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels.expression import Expr, cast, where

LOGICAL_NOT = Pointwise("logical_not", promotion.any_dtype, lambda x: x == 0)


@public
def logical_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements are zero."""
    return LOGICAL_NOT.unary(input, out)


@public
def logical_not_(input: Tensor) -> Tensor:
    """In-place `logical_not`."""
    return LOGICAL_NOT.in_place(input)


LOGICAL_AND = Pointwise("logical_and", promotion.any_dtype, lambda a, b: (a != 0) & (b != 0))


@public
def logical_and(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Where both elements are non-zero."""
    return LOGICAL_AND.binary(input, other, out)


@public
def logical_and_(self: Tensor, other: Operand) -> Tensor:
    """In-place `logical_and`."""
    return LOGICAL_AND.in_place(self, other)


LOGICAL_OR = Pointwise("logical_or", promotion.any_dtype, lambda a, b: (a != 0) | (b != 0))


@public
def logical_or(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Where either element is non-zero."""
    return LOGICAL_OR.binary(input, other, out)


@public
def logical_or_(self: Tensor, other: Operand) -> Tensor:
    """In-place `logical_or`."""
    return LOGICAL_OR.in_place(self, other)


LOGICAL_XOR = Pointwise("logical_xor", promotion.any_dtype, lambda a, b: (a != 0) ^ (b != 0))


@public
def logical_xor(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Where exactly one element is non-zero."""
    return LOGICAL_XOR.binary(input, other, out)


@public
def logical_xor_(self: Tensor, other: Operand) -> Tensor:
    """In-place `logical_xor`."""
    return LOGICAL_XOR.in_place(self, other)


BITWISE_NOT = Pointwise("bitwise_not", promotion.bits, lambda x: ~x)


@public
def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`~input`: every bit flipped."""
    return BITWISE_NOT.unary(input, out)


@public
def bitwise_not_(input: Tensor) -> Tensor:
    """In-place `bitwise_not`."""
    return BITWISE_NOT.in_place(input)


BITWISE_AND = Pointwise("bitwise_and", promotion.bits, lambda a, b: a & b)


@public
def bitwise_and(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input & other`."""
    return BITWISE_AND.binary(input, other, out)


@public
def bitwise_and_(self: Tensor, other: Operand) -> Tensor:
    """In-place `bitwise_and`."""
    return BITWISE_AND.in_place(self, other)


BITWISE_OR = Pointwise("bitwise_or", promotion.bits, lambda a, b: a | b)


@public
def bitwise_or(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input | other`."""
    return BITWISE_OR.binary(input, other, out)


@public
def bitwise_or_(self: Tensor, other: Operand) -> Tensor:
    """In-place `bitwise_or`."""
    return BITWISE_OR.in_place(self, other)


BITWISE_XOR = Pointwise("bitwise_xor", promotion.bits, lambda a, b: a ^ b)


@public
def bitwise_xor(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input ^ other`."""
    return BITWISE_XOR.binary(input, other, out)


@public
def bitwise_xor_(self: Tensor, other: Operand) -> Tensor:
    """In-place `bitwise_xor`."""
    return BITWISE_XOR.in_place(self, other)


def _is_valid_shift(count: Expr) -> Expr:
    """Processors disagree about shifts by the whole width or more; here all bits fall out."""
    width: int = 8 * count.dtype.itemsize
    return (count >= 0) & (count < width)


BITWISE_LEFT_SHIFT = Pointwise(
    "bitwise_left_shift", promotion.integers, lambda a, b: where(_is_valid_shift(b), a << b, 0)
)


@public
def bitwise_left_shift(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input << other`."""
    return BITWISE_LEFT_SHIFT.binary(input, other, out)


@public
def bitwise_left_shift_(self: Tensor, other: Operand) -> Tensor:
    """In-place `bitwise_left_shift`."""
    return BITWISE_LEFT_SHIFT.in_place(self, other)


BITWISE_RIGHT_SHIFT = Pointwise(
    "bitwise_right_shift",
    promotion.integers,
    lambda a, b: where(_is_valid_shift(b), a >> b, -cast(a < 0, a.dtype)),
)


@public
def bitwise_right_shift(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input >> other`, keeping the sign."""
    return BITWISE_RIGHT_SHIFT.binary(input, other, out)


@public
def bitwise_right_shift_(self: Tensor, other: Operand) -> Tensor:
    """In-place `bitwise_right_shift`."""
    return BITWISE_RIGHT_SHIFT.in_place(self, other)
