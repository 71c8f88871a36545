"""Running sums, products and extremes."""

from __future__ import annotations

import math

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.core.primitive import Primitive
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.ops.extremes import ValuesAndIndices, deliver_pair
from workbench.ops.reductions import required_dim
from workbench.spec import dtypes
from workbench.spec.dtypes import DTypeLike
from workbench.spec.spec import Dim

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


@public
def cumsum(
    input: Tensor,
    dim: Dim | None = None,
    *,
    dtype: DTypeLike | None = None,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The running sum along `dim`."""
    return _scan(CUMSUM, input, required_dim(dim, axis, "cumsum"), dtype, out)


@public
def cumsum_(self: Tensor, dim: Dim, *, dtype: DTypeLike | None = None) -> Tensor:
    """In-place `cumsum`."""
    return mutation.apply_in_place(cumsum, self, dim, dtype=_own_dtype(self, dtype))


@public
def cumprod(
    input: Tensor,
    dim: Dim | None = None,
    *,
    dtype: DTypeLike | None = None,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The running product along `dim`."""
    return _scan(CUMPROD, input, required_dim(dim, axis, "cumprod"), dtype, out)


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
    op: RowOp, input: Tensor, dim: Dim, out: tuple[Tensor, Tensor] | None
) -> ValuesAndIndices:
    at, values = expect_tensor(input, op.__name__).dim(dim), input.detach()
    indices = _LAST_RECORD((at,), True, values, op((at,), True, values)[0])[0]
    return deliver_pair(input.gather(at, indices), indices, out)


@public
def cummax(
    input: Tensor, dim: Dim, *, out: tuple[Tensor, Tensor] | None = None
) -> ValuesAndIndices:
    """The largest element so far along `dim`, and where it last occurred."""
    return _records(_RUNNING_MAX, input, dim, out)


@public
def cummin(
    input: Tensor, dim: Dim, *, out: tuple[Tensor, Tensor] | None = None
) -> ValuesAndIndices:
    """The smallest element so far along `dim`, and where it last occurred."""
    return _records(_RUNNING_MIN, input, dim, out)
