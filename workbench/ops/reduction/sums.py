"""Sums, products and truth tests over dimensions, and softmax."""

from __future__ import annotations

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public, public_partial
from workbench.core.formula import RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.ops import rescaling
from workbench.spec import dtypes, shapes
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import DTypeLike
from workbench.spec.shapes import ShapeLike, parse_sizes
from workbench.spec.spec import Dim, Dims, Spec


def reduced_dims(input: Tensor, dim: Dims, function: str) -> tuple[int, ...]:
    """The dimensions that `dim` stands for. None, or an empty list, means all."""
    spec = expect_tensor(input, function)
    if type(dim) is int and 0 <= dim < spec.ndim:
        return (dim,)
    return (() if dim is None else spec.dims(dim)) or tuple(range(spec.ndim))


def required_dim(dim: Dim | None, axis: Dim | None, function: str) -> Dim:
    """A dimension that has no default, given as `dim` or under NumPy's name for it."""
    if axis is not None:
        return axis
    if dim is None:
        raise TypeError(f"{function}() needs the dimension to work along, as `dim`")
    return dim


def reduce(
    op: RowOp,
    input: Tensor,
    dim: Dims,
    keepdim: bool,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Call a reduction with PyTorch's usual arguments: it works in `dtype`, or in that of `out`."""
    dims = reduced_dims(input, dim, op.name)
    if dtype is None and out is None:
        return op.unary(dims, keepdim, input)
    if dtype is None and out is not None and dtypes.can_cast(input._spec.dtype, out._spec.dtype):
        dtype = out._spec.dtype
    if dtype is None:
        return mutation.deliver(op(dims, keepdim, input)[0], out)
    return mutation.deliver(op(dims, keepdim, input.to(dtype))[0].to(dtype), out)


SUM = RowOp("sum", promotion.int_to_long, lambda x: rows.sum(x))
MEAN = RowOp(
    "mean",
    promotion.floats_or_complex,
    lambda x: rescaling.mean(x, rows.length(x)),
    gradient=lambda grad, out, x: rescaling.over(grad, rows.length(x)),
)
PROD = RowOp("prod", promotion.int_to_long, lambda x: rows.product(x))
ALL = RowOp("all", promotion.any_dtype, lambda x: rows.min(cast(x != 0, dtypes.uint8)) != 0)
ANY = RowOp("any", promotion.any_dtype, lambda x: rows.max(cast(x != 0, dtypes.uint8)) != 0)
COUNT_NONZERO = RowOp("count_nonzero", promotion.any_dtype, lambda x: rows.count(x != 0))


def _without_nan(x: Expr) -> Expr:
    return where(scalar.isnan(x), 0, x)


def _count_numbers(x: Expr) -> Expr:
    return cast(rows.count(~scalar.isnan(x)), x.dtype.to_real())


NANSUM = RowOp("nansum", promotion.int_to_long, lambda x: rows.sum(_without_nan(x)))
NANMEAN = RowOp(
    "nanmean",
    promotion.floats_or_complex,
    lambda x: rescaling.mean(_without_nan(x), _count_numbers(x)),
    gradient=lambda grad, out, x: where(
        scalar.isnan(x), 0, rescaling.over(grad, _count_numbers(x))
    ),
)


def _reduction(
    op: RowOp,
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    dim = dim if axis is None else axis
    result = reduce(op, input, dim, keepdim or keepdims, dtype, out)
    if dim is not None and (node := result._node) is not None and node.name == op.node_name:
        node.name = f"{op.node_name[:-1]}1"  # PyTorch numbers the form with `dim` apart.
    return result


sum = public_partial(
    "sum",
    _reduction,
    SUM,
    "The sum over `dim`, or of everything. Integers and bools are summed as int64.",
)
mean = public_partial("mean", _reduction, MEAN, "The mean over `dim`, or of everything.")
prod = public_partial("prod", _reduction, PROD, "The product over `dim`, or of everything.")


@public
def nansum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The `sum` of the elements that are not NaN."""
    if dtype is not None and dtypes.as_dtype(dtype).kind < dtypes.Kind.FLOAT:
        input = input.masked_fill(input.isnan(), 0)  # An integer would not show that it was NaN.
    return reduce(NANSUM, input, dim, keepdim, dtype, out)


@public
def nanmean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The `mean` of the elements that are not NaN."""
    return reduce(NANMEAN, input, dim, keepdim, dtype, out)


def _test(
    op: RowOp,
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    dim = dim if axis is None else axis
    dims = () if dim in ((), []) else reduced_dims(input, dim, op.__name__)
    result = op(dims, keepdim or keepdims, input)[0]
    return mutation.deliver(result.byte() if input._spec.dtype is dtypes.uint8 else result, out)


all = public_partial(
    "all", _test, ALL, "Whether every element over `dim`, or of the whole tensor, is non-zero."
)
any = public_partial(
    "any", _test, ANY, "Whether some element over `dim`, or of the whole tensor, is non-zero."
)


@public
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are non-zero, over `dim` or in all."""
    return reduce(COUNT_NONZERO, input, dim, False)


@public
def sum_to_size(self: Tensor, *sizes: ShapeLike, size: ShapeLike | None = None) -> Tensor:
    """Undo a broadcast by summing, to a shape that expands to this tensor's."""
    shape = parse_sizes(sizes if size is None else (size,))
    leading, dims = _broadcast_dims(self._spec, shape)
    if not dims:
        return self
    if len(dims) == leading:
        return SUM.unary(dims, False, self)
    result = SUM(dims, True, self)[0]
    return result.view(shape) if leading else result


@plan_cache
def _broadcast_dims(spec: Spec, shape: shapes.Shape) -> tuple[int, tuple[int, ...]]:
    if not shapes.can_expand(shape, spec.shape):
        raise RuntimeError(f"size {list(shape)} is not expandable to {spec}")
    leading = spec.ndim - len(shape)
    stretched = [dim for dim, size in enumerate(shape, leading) if size != spec.shape[dim]]
    return leading, (*range(leading), *stretched)


def _shifted(x: Expr) -> Expr:
    # The shift cancels, so it needs no derivative.
    return x - scalar.detach(rows.max(x))


def _softmax(x: Expr) -> Expr:
    return scalar.exp(_shifted(x)) * (1 / rows.sum(scalar.exp(_shifted(x))))


def log_softmax_of(x: Expr) -> Expr:
    return _shifted(x) - scalar.log(rows.sum(scalar.exp(_shifted(x))))


def _logsumexp(x: Expr) -> Expr:
    peak = scalar.detach(rows.max(scalar.real(x)))
    shift = where(scalar.isinf(peak), 0, peak)
    return scalar.log(rows.sum(scalar.exp(x - shift))) + shift


def _logsumexp_gradient(grad: Expr, out: Expr, x: Expr) -> Expr:
    # The shares add up to 1 only as far as `out` is exact, and 1e8 + log(2) rounds to 1e8.
    share = scalar.exp(x - out)
    total = rows.sum(share)
    return scalar.conj(share) * (grad / scalar.conj(where(scalar.isnan(total), 1, total)))


def softmax_gradient(grad: Expr, out: Expr, *operands: Expr) -> Expr:
    return out * (grad - rows.sum(grad * out))


SOFTMAX = RowOp("softmax", promotion.floats, _softmax, softmax_gradient, contiguous=True)
LOG_SOFTMAX = RowOp(
    "log_softmax",
    promotion.floats,
    log_softmax_of,
    gradient=lambda grad, out, x: grad - scalar.exp(out) * rows.sum(grad),
    contiguous=True,
)
LOGSUMEXP = RowOp("logsumexp", promotion.int_to_float, _logsumexp, _logsumexp_gradient)


def _normalized(
    op: RowOp,
    input: Tensor,
    dim: Dim | None = None,
    dtype: DTypeLike | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    return reduce(op, input, [required_dim(dim, axis, op.name)], True, dtype, out)


softmax = public_partial(
    "softmax", _normalized, SOFTMAX, "Exponentials, scaled to sum to 1 along `dim`."
)
log_softmax = public_partial(
    "log_softmax",
    _normalized,
    LOG_SOFTMAX,
    "The logarithm of `softmax`, accurate where that would round to 0.",
)


@public
def logsumexp(
    input: Tensor, dim: Dims, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """`log(sum(exp(input)))` over `dim`."""
    return mutation.deliver(reduce(LOGSUMEXP, input, dim, keepdim), out)
