"""Comparisons, tests of single values, and logic on truth values and bits."""

from __future__ import annotations

import math

from workbench.core import promotion
from workbench.core.base import Tensor, aligned, expect_tensor
from workbench.core.dispatch import public
from workbench.core.execution import common_device
from workbench.core.formula import Pointwise, RowOp
from workbench.core.host import to_number
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.ops.composites import paired
from workbench.ops.pointwise.function_pairs import binary, unary
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind

EQ = Pointwise("eq", promotion.any_dtype, lambda a, b: a == b)
eq, eq_ = binary(EQ, "Which elements of `input` equal those of `other`.")


NE = Pointwise("ne", promotion.any_dtype, lambda a, b: a != b)
ne, ne_ = binary(NE, "Which elements of `input` differ from those of `other`.")


LT = Pointwise("lt", promotion.ordered, lambda a, b: a < b)
lt, lt_ = binary(LT, "Which elements of `input` are less than those of `other`.")


LE = Pointwise("le", promotion.ordered, lambda a, b: a <= b)
le, le_ = binary(LE, "Which elements of `input` are at most those of `other`.")


GT = Pointwise("gt", promotion.ordered, lambda a, b: a > b)
gt, gt_ = binary(GT, "Which elements of `input` are greater than those of `other`.")


GE = Pointwise("ge", promotion.ordered, lambda a, b: a >= b)
ge, ge_ = binary(GE, "Which elements of `input` are at least those of `other`.")


ISNAN = Pointwise("isnan", promotion.any_dtype, scalar.isnan)


@public
def isnan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements are NaN."""
    return ISNAN.unary(input, out)


ISINF = Pointwise("isinf", promotion.any_dtype, scalar.isinf)


@public
def isinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements are infinite."""
    return ISINF.unary(input, out)


ISFINITE = Pointwise(
    "isfinite", promotion.any_dtype, lambda x: ~(scalar.isnan(x) | scalar.isinf(x))
)


@public
def isfinite(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements are neither NaN nor infinite."""
    return ISFINITE.unary(input, out)


def _is_close(a: Expr, b: Expr, rtol: Expr, atol: Expr, equal_nan: Expr) -> Expr:
    same = (a == b) | (equal_nan & scalar.isnan(a) & scalar.isnan(b))
    if a.dtype.kind < Kind.FLOAT:
        a, b = cast(a, dtypes.get_default_dtype()), cast(b, dtypes.get_default_dtype())
    error = abs(a - b)
    allowed = cast(atol, error.dtype) + cast(rtol, error.dtype) * abs(b)
    # Without any tolerance, integers that round to one float must still differ.
    return same | ((error < math.inf) & (error <= allowed) & ((rtol > 0) | (atol > 0)))


ISCLOSE = Pointwise(
    "isclose", promotion.any_dtype, _is_close, own_dtype=["rtol", "atol", "equal_nan"]
)


@public
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    """Where `abs(input - other) <= atol + rtol * abs(other)`."""
    a, b = expect_tensor(input, "isclose"), expect_tensor(other, "isclose", "other")
    if a.dtype is not b.dtype:
        raise RuntimeError(f"isclose: the dtype of {a} did not match that of {b}")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"rtol and atol must not be negative, got {rtol} and {atol}")
    return ISCLOSE(input, other, float(rtol), float(atol), bool(equal_nan))


@public
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


_ALL_EQUAL = RowOp("equal", promotion.any_dtype, lambda a, b: rows.count(a != b) == 0)


@public
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same values."""
    a, b = expect_tensor(input, "equal"), expect_tensor(other, "equal", "other")
    if a.device is not b.device:
        common_device([a, b], "equal")
    other = aligned(other, a.names)
    if a.shape != other._spec.shape:
        return False
    (is_equal,) = _ALL_EQUAL(tuple(range(a.ndim)), False, input, paired(other, a, "equal"))
    return bool(to_number(is_equal))


greater, greater_, greater_equal, greater_equal_ = gt, gt_, ge, ge_
less, less_, less_equal, less_equal_ = lt, lt_, le, le_
not_equal, not_equal_ = ne, ne_


LOGICAL_NOT = Pointwise("logical_not", promotion.any_dtype, lambda x: x == 0)
logical_not, logical_not_ = unary(LOGICAL_NOT, "Which elements are zero.")


LOGICAL_AND = Pointwise("logical_and", promotion.any_dtype, lambda a, b: (a != 0) & (b != 0))
logical_and, logical_and_ = binary(LOGICAL_AND, "Where both elements are non-zero.")


LOGICAL_OR = Pointwise("logical_or", promotion.any_dtype, lambda a, b: (a != 0) | (b != 0))
logical_or, logical_or_ = binary(LOGICAL_OR, "Where either element is non-zero.")


LOGICAL_XOR = Pointwise("logical_xor", promotion.any_dtype, lambda a, b: (a != 0) ^ (b != 0))
logical_xor, logical_xor_ = binary(LOGICAL_XOR, "Where exactly one element is non-zero.")


BITWISE_NOT = Pointwise("bitwise_not", promotion.bits, lambda x: ~x)
bitwise_not, bitwise_not_ = unary(BITWISE_NOT, "`~input`: every bit flipped.")


BITWISE_AND = Pointwise("bitwise_and", promotion.bits, lambda a, b: a & b)
bitwise_and, bitwise_and_ = binary(BITWISE_AND, "`input & other`.")


BITWISE_OR = Pointwise("bitwise_or", promotion.bits, lambda a, b: a | b)
bitwise_or, bitwise_or_ = binary(BITWISE_OR, "`input | other`.")


BITWISE_XOR = Pointwise("bitwise_xor", promotion.bits, lambda a, b: a ^ b)
bitwise_xor, bitwise_xor_ = binary(BITWISE_XOR, "`input ^ other`.")


def _is_valid_shift(count: Expr) -> Expr:
    """Processors disagree about shifts by the whole width or more; here all bits fall out."""
    width: int = 8 * count.dtype.itemsize
    return (count >= 0) & (count < width)


BITWISE_LEFT_SHIFT = Pointwise(
    "bitwise_left_shift", promotion.integers, lambda a, b: where(_is_valid_shift(b), a << b, 0)
)
bitwise_left_shift, bitwise_left_shift_ = binary(BITWISE_LEFT_SHIFT, "`input << other`.")


BITWISE_RIGHT_SHIFT = Pointwise(
    "bitwise_right_shift",
    promotion.integers,
    lambda a, b: where(_is_valid_shift(b), a >> b, -cast(a < 0, a.dtype)),
)
bitwise_right_shift, bitwise_right_shift_ = binary(
    BITWISE_RIGHT_SHIFT, "`input >> other`, keeping the sign."
)
