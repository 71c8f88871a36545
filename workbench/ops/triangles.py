"""The upper and lower triangles of matrices."""

from __future__ import annotations

import operator

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.formula import Pointwise
from workbench.kernels.expression import where
from workbench.ops.creation import arange, counting
from workbench.ops.joining import stack
from workbench.spec import dtypes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike

__all__ = ["tril", "tril_", "tril_indices", "triu", "triu_", "triu_indices"]

_INDICES = ["row", "column"]
TRIL = Pointwise(
    "tril",
    promotion.any_dtype,
    lambda x, row, column: where(column <= row, x, 0),
    own_dtype=_INDICES,
)
TRIU = Pointwise(
    "triu",
    promotion.any_dtype,
    lambda x, row, column: where(column >= row, x, 0),
    own_dtype=_INDICES,
)


def _coordinates(input: Tensor, diagonal: int, function: str) -> tuple[Tensor, Tensor]:
    spec = expect_tensor(input, function)
    if spec.ndim < 2:
        raise RuntimeError(f"{function}: input tensor must have at least 2 dimensions, got {spec}")
    rows, columns = spec.shape[-2:]
    shift = max(-rows, min(operator.index(diagonal), columns))
    return counting((rows, 1), spec.device, shift), counting((columns,), spec.device)


def tril(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """`input` with zeros above the given diagonal of its last two dimensions."""
    return mutation.deliver(TRIL(input, *_coordinates(input, diagonal, "tril")).contiguous(), out)


def tril_(self: Tensor, diagonal: int = 0) -> Tensor:
    """In-place `tril`."""
    return TRIL.in_place(self, *_coordinates(self, diagonal, "tril_"))


def triu(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """`input` with zeros below the given diagonal of its last two dimensions."""
    return mutation.deliver(TRIU(input, *_coordinates(input, diagonal, "triu")).contiguous(), out)


def triu_(self: Tensor, diagonal: int = 0) -> Tensor:
    """In-place `triu`."""
    return TRIU.in_place(self, *_coordinates(self, diagonal, "triu_"))


def _triangle_indices(
    row: int, col: int, offset: int, upper: bool, dtype: DTypeLike, device: DeviceLike | None
) -> Tensor:
    if operator.index(row) < 0 or operator.index(col) < 0:
        raise RuntimeError(f"a matrix cannot have {row} rows and {col} columns")
    if dtypes.as_dtype(dtype) not in (dtypes.int32, dtypes.int64):
        raise NotImplementedError(f"indices have the dtype int32 or int64, not {dtype}")
    # Each row holds one run of columns, so the work follows the size of the result.
    shift = max(-row - 1, min(operator.index(offset), col)) + (not upper)
    borders = arange(shift, row + shift).clamp_(0, col)
    counts = col - borders if upper else borders
    rows = counts.repeat_interleave()
    ends = counts.cumsum(0) - (col if upper else counts)
    return stack([rows, arange(len(rows)) - ends.take(rows)]).to(device, dtype=dtype)


def tril_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DTypeLike = dtypes.int64,
    device: DeviceLike | None = None,
) -> Tensor:
    """The rows, then the columns, of the elements that `tril` keeps of a `row` by `col` matrix."""
    return _triangle_indices(row, col, offset, False, dtype, device)


def triu_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DTypeLike = dtypes.int64,
    device: DeviceLike | None = None,
) -> Tensor:
    """The rows, then the columns, of the elements that `triu` keeps of a `row` by `col` matrix."""
    return _triangle_indices(row, col, offset, True, dtype, device)
