"""Running sums and products."""

from __future__ import annotations

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.formula import RowOp
from workbench.core.primitive import Primitive
from workbench.kernels import rows
from workbench.spec.dtypes import DTypeLike
from workbench.spec.spec import Dim

__all__ = ["cumprod", "cumprod_", "cumsum", "cumsum_"]

# A running value's gradient runs the other way, which no formula can say: these are wrapped below.
_RUNNING_SUM = RowOp(
    "cumsum", promotion.int_to_long, lambda x: rows.SUM.running(x), contiguous=True
)
_RUNNING_PRODUCT = RowOp(
    "cumprod", promotion.int_to_long, lambda x: rows.PRODUCT.running(x), contiguous=True
)


def _sums_from_the_end(values: Tensor, dim: int) -> Tensor:
    return CUMSUM(values.flip(dim), dim).flip(dim)


def _cumprod_gradient(grad: Tensor, x: Tensor, dim: int) -> Tensor:
    """Element i gets the product before it, times s[i] = grad[i] + x[i + 1] * s[i + 1].

    Doubling the reach of that recurrence takes log n steps and never divides, so zeros are safe.
    """
    if not x.ndim or not x.numel():
        return grad
    size, x = x.shape[dim], x.conj()

    def shifted(values: Tensor, by: int, fill: int) -> Tensor:
        result, kept = values.new_full(values.shape, fill), size - abs(by)
        result.narrow(dim, max(-by, 0), kept).copy_(values.narrow(dim, max(by, 0), kept))
        return result

    total, factor, reach = grad, shifted(x, 1, 0), 1
    while reach < size:
        total = total + factor * shifted(total, reach, 0)
        factor, reach = factor * shifted(factor, reach, 0), 2 * reach
    return total * shifted(CUMPROD(x, dim), -1, 1)


CUMSUM: Primitive[Tensor] = Primitive(
    "cumsum",
    lambda x, dim: _RUNNING_SUM((dim,), True, x)[0],
    x=lambda grad, dim: _sums_from_the_end(grad, dim),
)
CUMPROD: Primitive[Tensor] = Primitive(
    "cumprod", lambda x, dim: _RUNNING_PRODUCT((dim,), True, x)[0], x=_cumprod_gradient
)


def _scan(
    op: Primitive[Tensor], input: Tensor, dim: Dim, dtype: DTypeLike | None, out: Tensor | None
) -> Tensor:
    at = expect_tensor(input, op.name).dim(dim)
    dtype = dtype or (None if out is None else out.dtype)
    return mutation.deliver(op(input.to(dtype=dtype), at).to(dtype=dtype), out)


def cumsum(
    input: Tensor, dim: Dim, *, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """The running sum along `dim`."""
    return _scan(CUMSUM, input, dim, dtype, out)


def cumsum_(self: Tensor, dim: Dim) -> Tensor:
    """In-place `cumsum`."""
    return mutation.apply_in_place(cumsum, self, dim)


def cumprod(
    input: Tensor, dim: Dim, *, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """The running product along `dim`."""
    return _scan(CUMPROD, input, dim, dtype, out)


def cumprod_(self: Tensor, dim: Dim) -> Tensor:
    """In-place `cumprod`."""
    return mutation.apply_in_place(cumprod, self, dim)
