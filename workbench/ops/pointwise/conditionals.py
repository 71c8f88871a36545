"""Ops that choose between values, element by element."""

from __future__ import annotations

from typing import overload

from workbench.core import promotion
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels import expression, scalar
from workbench.kernels.expression import Expr
from workbench.ops.pointwise.function_pairs import unary
from workbench.ops.tensors.copies import check_fill_value
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind

MAXIMUM = Pointwise("maximum", promotion.ordered, scalar.maximum)


@public
def maximum(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The larger of each pair of elements; NaN if either is."""
    return MAXIMUM.binary(input, other, out)


MINIMUM = Pointwise("minimum", promotion.ordered, scalar.minimum)


@public
def minimum(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair of elements; NaN if either is."""
    return MINIMUM.binary(input, other, out)


def _first_unless(loses: Expr, a: Expr, b: Expr) -> Expr:
    return expression.where(loses | (scalar.isnan(a) & ~scalar.isnan(b)), b, a)


FMAX = Pointwise("fmax", promotion.ordered, lambda a, b: _first_unless(a < b, a, b))


@public
def fmax(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The larger of each pair, ignoring a NaN beside a number."""
    return FMAX.binary(input, other, out)


FMIN = Pointwise("fmin", promotion.ordered, lambda a, b: _first_unless(a > b, a, b))


@public
def fmin(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair, ignoring a NaN beside a number."""
    return FMIN.binary(input, other, out)


HEAVISIDE = Pointwise(
    "heaviside",
    promotion.ordered,
    lambda x, at_zero: expression.where(x == 0, at_zero, expression.cast(x > 0, x.dtype)),
)


def _check_step(input: Tensor, values: Tensor) -> None:
    a, b = expect_tensor(input, "heaviside"), expect_tensor(values, "heaviside", "values")
    if a.dtype is not b.dtype:
        raise RuntimeError(f"heaviside needs one dtype, got {a} and {b}")


@public
def heaviside(input: Tensor, values: Tensor, *, out: Tensor | None = None) -> Tensor:
    """0 where `input` is negative, 1 where it is positive, and `values` where it is 0."""
    _check_step(input, values)
    return HEAVISIDE.binary(input, values, out)


@public
def heaviside_(self: Tensor, values: Tensor) -> Tensor:
    """In-place `heaviside`."""
    _check_step(self, values)
    return HEAVISIDE.in_place(self, values)


RELU = Pointwise(
    "relu",
    promotion.real_numbers,
    lambda x: expression.where(x < 0, 0, x),
    gradient=lambda grad, out, x: expression.where(out <= 0, 0, grad),
)
relu, relu_ = unary(RELU, "`max(x, 0)` of each element.")


def _only_where(condition: Expr, grad: Expr) -> Expr:
    return expression.where(condition, grad, 0)


# Unlike `maximum`, a clamp passes the whole gradient to an input that is exactly at a bound.
CLAMP = Pointwise(
    "clamp",
    promotion.ordered,
    lambda x, low, high: scalar.minimum(scalar.maximum(x, low), high),
    gradient=lambda grad, out, x, low, high: (
        _only_where((x >= low) & (x <= high), grad),
        _only_where((x < low) & (low < high), grad),
        _only_where((x > high) | (high < low), grad),
    ),
    node="ClampBackward1",
)
CLAMP_MIN = Pointwise(
    "clamp_min",
    promotion.ordered,
    scalar.maximum,
    gradient=lambda grad, out, x, low: (_only_where(x >= low, grad), _only_where(x < low, grad)),
    node="ClampBackward1",
)
CLAMP_MAX = Pointwise(
    "clamp_max",
    promotion.ordered,
    scalar.minimum,
    gradient=lambda grad, out, x, high: (_only_where(x <= high, grad), _only_where(x > high, grad)),
    node="ClampBackward1",
)


def _clamp_op(
    input: Tensor, low: Operand | None, high: Operand | None
) -> tuple[Pointwise, list[Operand]]:
    bounds = [bound for bound in (low, high) if bound is not None]
    if not bounds:
        raise RuntimeError("clamp: At least one of 'min' or 'max' must not be None")
    for bound in bounds:
        if isinstance(bound, int) and expect_tensor(input, "clamp").dtype.kind is Kind.INTEGER:
            check_fill_value(bound, input.dtype, wraps_negative=False)
    return CLAMP_MAX if low is None else CLAMP_MIN if high is None else CLAMP, bounds


@public
def clamp(
    input: Tensor,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Each element moved into the range from `min` to `max`."""
    op, bounds = _clamp_op(input, min, max)
    return op(input, *bounds, out=out)


@public
def clamp_(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """In-place `clamp`."""
    op, bounds = _clamp_op(input, min, max)
    return op.in_place(input, *bounds)


@public
def clamp_min(input: Tensor, min: Operand, *, out: Tensor | None = None) -> Tensor:
    """Each element raised to at least `min`."""
    return clamp(input, min=min, out=out)


@public
def clamp_min_(input: Tensor, min: Operand) -> Tensor:
    """In-place `clamp_min`."""
    return clamp_(input, min=min)


@public
def clamp_max(input: Tensor, max: Operand, *, out: Tensor | None = None) -> Tensor:
    """Each element lowered to at most `max`."""
    return clamp(input, max=max, out=out)


@public
def clamp_max_(input: Tensor, max: Operand) -> Tensor:
    """In-place `clamp_max`."""
    return clamp_(input, max=max)


def _choose(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    if condition.dtype not in (dtypes.bool, dtypes.uint8):
        raise RuntimeError("expected the condition to be a boolean tensor")
    return expression.where(condition, if_true, if_false)


WHERE = Pointwise("where", promotion.any_dtype, _choose, own_dtype=["condition"])


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(
    condition: Tensor, input: Operand, other: Operand, *, out: Tensor | None = None
) -> Tensor: ...
@public
def where(
    condition: Tensor,
    input: Operand | None = None,
    other: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """`input` where `condition` holds and `other` elsewhere; alone, the indices where it holds."""
    expect_tensor(condition, "where", "condition")
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if input is None or other is None:
        raise TypeError("where() takes a condition alone, or with both input and other")
    return WHERE(condition, input, other, out=out)


def _fill_masked(x: Expr, mask: Expr, value: Expr) -> Expr:
    if mask.dtype is not dtypes.bool:
        raise RuntimeError("only boolean masks are supported")
    return expression.where(mask, expression.cast(value, x.dtype), x)


MASKED_FILL = Pointwise(
    "masked_fill", promotion.any_dtype, _fill_masked, own_dtype=["mask", "value"]
)


@public
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input` with `value` wherever `mask` is true."""
    expect_tensor(mask, "masked_fill", "mask")
    return MASKED_FILL(input, mask, check_fill_value(value, input._spec.dtype)).contiguous()


@public
def masked_fill_(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """In-place `masked_fill`."""
    expect_tensor(mask, "masked_fill_", "mask")
    return MASKED_FILL.in_place(self, mask, check_fill_value(value, self._spec.dtype))


clip, clip_ = clamp, clamp_
