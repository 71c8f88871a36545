"""Comparisons, and tests of single values."""

from __future__ import annotations

import math

from workbench.core import promotion
from workbench.core.base import Operand, Tensor, aligned, expect_tensor
from workbench.core.dispatch import public
from workbench.core.execution import common_device
from workbench.core.formula import Pointwise, RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast
from workbench.ops.pairing import paired
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind

EQ = Pointwise("eq", promotion.any_dtype, lambda a, b: a == b)


@public
def eq(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Which elements of `input` equal those of `other`."""
    return EQ.binary(input, other, out)


@public
def eq_(self: Tensor, other: Operand) -> Tensor:
    """In-place `eq`."""
    return EQ.in_place(self, other)


NE = Pointwise("ne", promotion.any_dtype, lambda a, b: a != b)


@public
def ne(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Which elements of `input` differ from those of `other`."""
    return NE.binary(input, other, out)


@public
def ne_(self: Tensor, other: Operand) -> Tensor:
    """In-place `ne`."""
    return NE.in_place(self, other)


LT = Pointwise("lt", promotion.ordered, lambda a, b: a < b)


@public
def lt(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Which elements of `input` are less than those of `other`."""
    return LT.binary(input, other, out)


@public
def lt_(self: Tensor, other: Operand) -> Tensor:
    """In-place `lt`."""
    return LT.in_place(self, other)


LE = Pointwise("le", promotion.ordered, lambda a, b: a <= b)


@public
def le(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Which elements of `input` are at most those of `other`."""
    return LE.binary(input, other, out)


@public
def le_(self: Tensor, other: Operand) -> Tensor:
    """In-place `le`."""
    return LE.in_place(self, other)


GT = Pointwise("gt", promotion.ordered, lambda a, b: a > b)


@public
def gt(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Which elements of `input` are greater than those of `other`."""
    return GT.binary(input, other, out)


@public
def gt_(self: Tensor, other: Operand) -> Tensor:
    """In-place `gt`."""
    return GT.in_place(self, other)


GE = Pointwise("ge", promotion.ordered, lambda a, b: a >= b)


@public
def ge(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Which elements of `input` are at least those of `other`."""
    return GE.binary(input, other, out)


@public
def ge_(self: Tensor, other: Operand) -> Tensor:
    """In-place `ge`."""
    return GE.in_place(self, other)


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
    return bool(_ALL_EQUAL(tuple(range(a.ndim)), False, input, paired(other, a, "equal"))[0])


greater, greater_, greater_equal, greater_equal_ = gt, gt_, ge, ge_
less, less_, less_equal, less_equal_ = lt, lt_, le, le_
not_equal, not_equal_ = ne, ne_
