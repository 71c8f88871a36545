"""Softmax and its logarithms, shifted by each row's maximum so that nothing overflows."""

from __future__ import annotations

from workbench.core import mutation, promotion
from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, where
from workbench.ops.reductions import reduce, required_dim
from workbench.spec.dtypes import DTypeLike
from workbench.spec.spec import Dim, Dims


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


@public
def softmax(
    input: Tensor,
    dim: Dim | None = None,
    dtype: DTypeLike | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Exponentials, scaled to sum to 1 along `dim`."""
    return reduce(SOFTMAX, input, [required_dim(dim, axis, "softmax")], True, dtype, out)


@public
def log_softmax(
    input: Tensor,
    dim: Dim | None = None,
    dtype: DTypeLike | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The logarithm of `softmax`, accurate where that would round to 0."""
    return reduce(LOG_SOFTMAX, input, [required_dim(dim, axis, "log_softmax")], True, dtype, out)


@public
def logsumexp(
    input: Tensor, dim: Dims, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """`log(sum(exp(input)))` over `dim`."""
    return mutation.deliver(reduce(LOGSUMEXP, input, dim, keepdim), out)
