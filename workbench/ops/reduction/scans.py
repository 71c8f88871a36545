"""Running sums, products and extremes; differences and integrals of sampled functions."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from workbench.core import mutation, promotion, return_types
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public, public_partial
from workbench.core.formula import Pointwise, RowOp
from workbench.core.primitive import Primitive
from workbench.core.return_types import ValuesAndIndices
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.ops.composites import laid_along, paired, unnamed
from workbench.ops.reduction.extremes import Pair, deliver_pair
from workbench.ops.reduction.sums import required_dim
from workbench.ops.shapes.concatenation import cat
from workbench.spec import dtypes
from workbench.spec.dtypes import DTypeLike, Number
from workbench.spec.spec import Dim, Dims, Spec

# A running value's gradient runs the other way, which no formula can say: these are wrapped below.
RUNNING_SUM = RowOp("cumsum", promotion.int_to_long, lambda x: rows.SUM.running(x), contiguous=True)
_RUNNING_PRODUCT = RowOp(
    "cumprod", promotion.int_to_long, lambda x: rows.PRODUCT.running(x), contiguous=True
)


def _sums_from_the_end(values: Tensor, dim: int) -> Tensor:
    return CUMSUM(values.flip(dim), dim).flip(dim)


def _shifted(values: Tensor, dim: int, by: int, fill: float) -> Tensor:
    """`result[i] = values[i + by]` along `dim`, or `fill` where there is no such element."""
    result, kept = values.new_full(values.shape, fill), values.shape[dim] - abs(by)
    result.narrow(dim, max(-by, 0), kept).copy_(values.narrow(dim, max(by, 0), kept))
    return result


def _discounted_sums(terms: Tensor, factors: Tensor, dim: int) -> Tensor:
    """Solve `s[i] = terms[i] + factors[i] * s[i + 1]` from the end.

    Doubling the reach of the recurrence takes log n steps and never divides, so zeros are safe.
    """
    reach = 1
    while reach < terms.shape[dim]:
        terms = terms + factors * _shifted(terms, dim, reach, 0)
        factors, reach = factors * _shifted(factors, dim, reach, 0), 2 * reach
    return terms


def _cumprod_gradient(grad: Tensor, x: Tensor, dim: int) -> Tensor:
    """An element gets the product before it, times each later gradient and the factors between."""
    if not x.ndim or not x.numel():
        return grad
    grad, x = (each.to(dtypes.in_registers(x.dtype)) for each in (grad, x.conj()))
    before = _shifted(CUMPROD(x, dim), dim, -1, 1)
    return before * _discounted_sums(grad, _shifted(x, dim, 1, 0), dim)


def _log_add_exp(a: rows.Values, b: rows.Values) -> list[Expr]:
    high, low = scalar.maximum(a[0], b[0]), scalar.minimum(a[0], b[0])
    return [where(scalar.isinf(high), high, high + scalar.log1p(scalar.exp(low - high)))]


_LOG_SUM = rows.Fold("log_sum", lambda type: [-math.inf], _log_add_exp)
_RUNNING_LOG_SUM = RowOp(
    "logcumsumexp",
    promotion.floats,
    # In float32, a long row's small terms would each round away to nothing.
    lambda x: cast(_LOG_SUM.running(cast(x, dtypes.float64)), x.dtype),
    contiguous=True,
)


def _logcumsumexp_gradient(grad: Tensor, out: Tensor, x: Tensor, dim: int) -> Tensor:
    """Element i gets `grad[j] * exp(x[i] - out[j])` from each j >= i. No factor here exceeds 1."""
    if not x.ndim or not x.numel():
        return grad
    grad, out, x = (each.to(dtypes.in_registers(x.dtype)) for each in (grad, out, x))
    shares, factors = (x - out).exp(), (out - _shifted(out, dim, 1, math.inf)).exp()
    # The shares of each j add up to 1 only as far as `out` is exact: 1e8 + log(2) rounds to 1e8.
    backwards = shares.flip(dim), _shifted(factors, dim, -1, 0).flip(dim)
    totals = _discounted_sums(*backwards, dim).flip(dim)
    return shares * _discounted_sums(grad / totals.nan_to_num(1), factors, dim)


CUMSUM: Primitive[Tensor] = Primitive(
    "cumsum",
    lambda x, dim: RUNNING_SUM((dim,), True, x)[0],
    x=lambda grad, dim: _sums_from_the_end(grad, dim),
)
CUMPROD: Primitive[Tensor] = Primitive(
    "cumprod", lambda x, dim: _RUNNING_PRODUCT((dim,), True, x)[0], x=_cumprod_gradient
)
LOGCUMSUMEXP: Primitive[Tensor] = Primitive(
    "logcumsumexp", lambda x, dim: _RUNNING_LOG_SUM((dim,), True, x)[0], x=_logcumsumexp_gradient
)


def _scan(
    op: Primitive[Tensor],
    input: Tensor,
    dim: Dim,
    dtype: DTypeLike | None,
    out: Tensor | None,
) -> Tensor:
    at = expect_tensor(input, op.name).dim(dim)
    dtype = dtype or (None if out is None else out.dtype)
    if dtype is None:
        return op(input, at)
    return mutation.deliver(op(input.to(dtype=dtype), at).to(dtype=dtype), out)


def _own_dtype(tensor: Tensor, dtype: DTypeLike | None) -> dtypes.dtype:
    if dtype is not None and dtypes.as_dtype(dtype) is not tensor._spec.dtype:
        raise RuntimeError(f"an in-place scan of {tensor._spec} cannot have the dtype {dtype}")
    return tensor._spec.dtype


def _running(
    op: Primitive[Tensor],
    input: Tensor,
    dim: Dim | None = None,
    *,
    dtype: DTypeLike | None = None,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    return _scan(op, input, required_dim(dim, axis, op.name), dtype, out)


cumsum = public_partial("cumsum", _running, CUMSUM, "The running sum along `dim`.")
cumprod = public_partial("cumprod", _running, CUMPROD, "The running product along `dim`.")


@public
def cumsum_(self: Tensor, dim: Dim, *, dtype: DTypeLike | None = None) -> Tensor:
    """In-place `cumsum`."""
    return mutation.apply_in_place(cumsum, self, dim, dtype=_own_dtype(self, dtype))


@public
def cumprod_(self: Tensor, dim: Dim, *, dtype: DTypeLike | None = None) -> Tensor:
    """In-place `cumprod`."""
    return mutation.apply_in_place(cumprod, self, dim, dtype=_own_dtype(self, dtype))


@public
def logcumsumexp(input: Tensor, dim: Dim, *, out: Tensor | None = None) -> Tensor:
    """`log(cumsum(exp(input)))` along `dim`, without overflow."""
    return _scan(LOGCUMSUMEXP, input, dim, None, out)


_RUNNING_MAX = RowOp("cummax", promotion.ordered, lambda x: rows.MAX.running(x))
_RUNNING_MIN = RowOp("cummin", promotion.ordered, lambda x: rows.MIN.running(x))
_LAST_RECORD = RowOp(
    "cummax",
    promotion.ordered,
    lambda x, record: rows.MAX.running(where(rows.is_chosen(x, record), rows.position(), 0)),
    contiguous=True,
)


def _records(
    kind: type[ValuesAndIndices], op: RowOp, input: Tensor, dim: Dim, out: Pair | None
) -> ValuesAndIndices:
    at, values = expect_tensor(input, op.__name__).dim(dim), input.detach()
    indices = _LAST_RECORD((at,), True, values, op((at,), True, values)[0])[0]
    return deliver_pair(kind, input.gather(at, indices), indices, out)


@public
def cummax(
    input: Tensor, dim: Dim, *, out: tuple[Tensor, Tensor] | None = None
) -> ValuesAndIndices:
    """The largest element so far along `dim`, and where it last occurred."""
    return _records(return_types.cummax, _RUNNING_MAX, input, dim, out)


@public
def cummin(
    input: Tensor, dim: Dim, *, out: tuple[Tensor, Tensor] | None = None
) -> ValuesAndIndices:
    """The smallest element so far along `dim`, and where it last occurred."""
    return _records(return_types.cummin, _RUNNING_MIN, input, dim, out)


def _part(tensor: Tensor, dim: int, start: int | None, stop: int | None) -> Tensor:
    return tensor[(slice(None),) * dim + (slice(start, stop),)]


@public
def diff(
    input: Tensor,
    n: int = 1,
    dim: Dim = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Each element along `dim` less the one before it, `n` times over, after adding any ends."""
    spec = expect_tensor(input, "diff")
    if not spec.ndim or operator.index(n) < 0:
        raise RuntimeError(f"diff needs at least one dimension and n >= 0, got {spec} and n={n}")
    at = spec.dim(dim)
    pieces = [paired(each, spec, "diff") for each in (prepend, input, append) if each is not None]
    result = input.clone() if n == 0 else input if len(pieces) == 1 else cat(pieces, at)
    for _ in range(min(n, result.shape[at] + 1)):
        later, earlier = _part(result, at, 1, None), _part(result, at, None, -1)
        result = later ^ earlier if result.dtype is dtypes.bool else later - earlier
    return mutation.deliver(result, out)


def _as_fractions(values: Tensor) -> Tensor:
    """Integers could overflow in a sum or a difference."""
    return values.to(promotion.int_to_float(values._spec.dtype))


def _widths(coordinates: Tensor, dim: int) -> Tensor:
    """Integers stay integers, since float32 cannot tell large timestamps apart."""
    return diff(coordinates.to(promotion.int_to_long(coordinates._spec.dtype)), dim=dim)


def _area(left: Expr, right: Expr, width: Expr) -> Expr:
    return (left / 2 + right / 2) * width


_AREA = Pointwise("trapezoid", promotion.int_to_float, _area)
_SUM_OF_AREAS = RowOp(
    "trapezoid",
    promotion.int_to_float,
    lambda left, right, width: rows.sum(_area(left, right, width)),
)


def _heights(y: Tensor, at: int) -> tuple[Tensor, Tensor]:
    return _part(y, at, None, -1), _part(y, at, 1, None)


def _total_area(y: Tensor, width: Number, at: int) -> Tensor:
    return _SUM_OF_AREAS((at,), False, *_heights(y, at), width)[0]


def _total_area_gradient(grad: Tensor, y_spec: Spec, width: Number, at: int) -> Tensor:
    """A sample gets half the width of the trapezoid on either side of it."""
    sides = grad.new_zeros(y_spec.shape[at])
    sides[:-1] += 0.5
    sides[1:] += 0.5
    return (grad * width.conjugate()).unsqueeze(at) * laid_along(sides, at, y_spec.ndim)


# The two heights are views of one tensor, whose gradient is made whole and not as their sum.
_TOTAL_AREA = Primitive("trapezoid", _total_area, y=_total_area_gradient)


def _trapezoids(
    y: Tensor, x: Tensor | None, dx: Number | None, dim: Dim, function: str
) -> tuple[Tensor, Operand, int]:
    """The samples, the trapezoids' widths, and the position of `dim`."""
    spec = expect_tensor(y, function, "y")
    if x is not None and dx is not None:
        raise TypeError(f"{function}() takes either x or dx, but not both")
    if spec.dtype is dtypes.bool or (x is not None and x.dtype is dtypes.bool):
        raise RuntimeError(f"{function} is not defined for bool values")
    at, length = spec.dim(dim), y.size(dim)
    y = _as_fractions(y)
    widths: Operand = 1 if dx is None else dx
    if x is not None:
        x = paired(x, spec, function, [at] if x.ndim == 1 else None)
        if x.ndim == 1:
            x = laid_along(x, at, spec.ndim)
        elif x.ndim < spec.ndim:
            x = x[(None,) * (spec.ndim - x.ndim)]
        if x.shape[at] != length:
            raise RuntimeError(f"{function}: {x._spec} is not one x for each sample of {spec}")
        widths = _widths(x, at)
    return y, widths, at


@public
def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: Dim = -1
) -> Tensor:
    """The integral of `y` along `dim` by the trapezoid rule, at the points `x` or `dx` apart."""
    y, widths, at = _trapezoids(y, x, dx, dim, "trapezoid")
    if isinstance(widths, Tensor):  # It may have more rows than `y`.
        return _AREA(*_heights(y, at), widths).sum(at)
    return _TOTAL_AREA(y, widths, at)


@public
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: Dim = -1
) -> Tensor:
    """`trapezoid` from the first sample up to each later one."""
    y, widths, at = _trapezoids(y, x, dx, dim, "cumulative_trapezoid")
    return _AREA(*_heights(y, at), widths).cumsum(at)


def _slopes(y: Tensor, at: int, spacing: Operand, edge_order: int) -> Tensor:
    """The slope at each sample of the parabola through it and its two neighbours."""
    length = y.shape[at]
    if length <= edge_order:
        raise RuntimeError(f"gradient: dimension {at} of {y._spec} needs {edge_order + 1} samples")
    y = _as_fractions(y)
    if isinstance(spacing, Tensor) and spacing.ndim:
        if spacing.shape != (length,):
            raise RuntimeError(f"gradient: {spacing._spec} is no coordinate for {at} of {y._spec}")
        widths = _widths(unnamed(paired(spacing, y._spec, "gradient", [at])), 0)
    else:
        widths = y.new_ones(length - 1) * spacing
    widths = laid_along(widths, at, y.ndim)
    secants = diff(y, dim=at) / widths
    left, right = _part(widths, at, None, -1), _part(widths, at, 1, None)
    before, after = _part(secants, at, None, -1), _part(secants, at, 1, None)
    first, last = _part(secants, at, None, 1), _part(secants, at, -1, None)
    if edge_order == 2:
        bends = (after - before) / (left + right)
        first = first - _part(bends * left, at, None, 1)
        last = last + _part(bends * right, at, -1, None)
    return cat([first, (before * right + after * left) / (left + right), last], at)


@public
def gradient(
    samples: Tensor,
    /,
    *,
    spacing: Operand | Sequence[Operand] | None = None,
    dim: Dims = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    """Estimate the derivative of a sampled function along each of `dim`, or along all.

    `spacing` is one distance, or for each dimension a distance or a vector of coordinates.
    """
    spec = expect_tensor(samples, "gradient")
    dims = tuple(range(spec.ndim)) if dim is None else spec.dims(dim)
    spacing = 1 if spacing is None else spacing
    each: Any = spacing if isinstance(spacing, Sequence) else [spacing] * len(dims)
    if len(each) != len(dims):
        raise RuntimeError(f"gradient: expected {len(dims)} spacings for {spec}, got {len(each)}")
    if edge_order not in (1, 2) or spec.dtype is dtypes.uint8:
        raise RuntimeError(
            f"gradient takes signed numbers and edge_order 1 or 2, got {spec} and {edge_order}"
        )
    return tuple(
        _slopes(samples, at, step, edge_order) for at, step in zip(dims, each, strict=True)
    )


trapz = trapezoid
