"""The diagonals and the triangles of matrices."""

from __future__ import annotations

import operator
from collections.abc import Callable

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public, public_partial
from workbench.core.formula import Pointwise, RowOp
from workbench.kernels.expression import Expr, where
from workbench.kernels.rows import position
from workbench.modes import on_ops
from workbench.ops.composites import named, unnamed
from workbench.ops.shapes.concatenation import stack
from workbench.ops.tensors.factories import arange, counting
from workbench.spec import dtypes, names as name_rules, shapes
from workbench.spec.caching import PlanTable
from workbench.spec.devices import CPU, DeviceLike
from workbench.spec.dtypes import DTypeLike, Number


@public
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices in `dim1` and `dim2`, with the last dimension of `input` on a diagonal."""
    spec = expect_tensor(input, "diag_embed")
    size = input.size(-1) + abs(operator.index(offset))
    pair = [shapes.wrap_dim(dim, spec.ndim + 1) for dim in (dim1, dim2)]
    if pair[0] == pair[1]:
        raise RuntimeError(f"diagonal dimensions cannot be identical, got {dim1} and {dim2}")
    batch = iter(range(spec.ndim - 1))
    sources = [None if dim in pair else next(batch) for dim in range(spec.ndim + 1)]
    result = input.new_zeros([size if dim is None else spec.shape[dim] for dim in sources])
    result.diagonal(offset, *pair).copy_(unnamed(input))
    return named(result, name_rules.follow(spec.names, sources))


@public
def diag(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """From a vector, the matrix with it on a diagonal; from a matrix, a copy of that diagonal."""
    spec = expect_tensor(input, "diag")
    if spec.ndim not in (1, 2):
        raise RuntimeError(f"diag expects a vector or a matrix, got {spec}")
    result = diag_embed(input, diagonal) if spec.ndim == 1 else input.diagonal(diagonal).clone()
    return mutation.deliver(result, out)


@public
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with all the elements of `input` on a diagonal."""
    expect_tensor(input, "diagflat")
    return diag_embed(input.flatten(), offset)


@public
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if expect_tensor(input, "trace").ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but got {input._spec}")
    return input.diagonal().sum()


@public
def fill_diagonal_(self: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    """Set the elements whose indices are all equal.

    With `wrap`, the diagonal of a tall matrix skips a row at its end and starts again.
    """
    spec = self._spec
    if spec.ndim < 2 or (spec.ndim > 2 and len(set(spec.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_ expects a matrix, or equal dimensions, got {spec}")
    height, width = spec.shape[:2]
    for top in range(0, height, width + 1) if wrap else [0]:
        part = self[top:]
        while part.ndim > 1:
            part = part.diagonal()
        part.fill_(fill_value)
    return self


def _lower(x: Expr, row: Expr, column: Expr) -> Expr:
    return where(column <= row, x, 0)


def _upper(x: Expr, row: Expr, column: Expr) -> Expr:
    return where(column >= row, x, 0)


def _forms(name: str, formula: Callable[..., Expr]) -> tuple[RowOp, Pointwise]:
    """A row op knows its columns without a tensor of them, but cannot write in place."""
    by_row = RowOp(
        name,
        promotion.any_dtype,
        lambda x, row: formula(x, row, position()),
        own_dtype=["row"],
        per_row=["row"],
        contiguous=True,
    )
    return by_row, Pointwise(name, promotion.any_dtype, formula, own_dtype=["row", "column"])


TRIL, TRIL_IN_PLACE = _forms("tril", _lower)
TRIU, TRIU_IN_PLACE = _forms("triu", _upper)


_short_rows: PlanTable[Tensor] = PlanTable(lambda key: counting((key[0], 1), CPU, key[1]))


def _rows(input: Tensor, diagonal: int, function: str) -> Tensor:
    """For each row, the column at which the diagonal crosses it."""
    spec = expect_tensor(input, function)
    if spec.ndim < 2:
        raise RuntimeError(f"{function}: input tensor must have at least 2 dimensions, got {spec}")
    rows, columns = spec.shape[-2:]
    start = max(-rows, min(operator.index(diagonal), columns))
    # A mode must see every launch. Otherwise a short table is kept, since nothing writes to it.
    if rows <= 1024 and spec.device is CPU and not on_ops:
        return _short_rows[rows, start]
    return counting((rows, 1), spec.device, start)


@public
def tril(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """`input` with zeros above the given diagonal of its last two dimensions."""
    rows = _rows(input, diagonal, "tril")
    return mutation.deliver(TRIL((input._spec.ndim - 1,), True, input, rows)[0], out)


@public
def tril_(self: Tensor, diagonal: int = 0) -> Tensor:
    """In-place `tril`."""
    rows = _rows(self, diagonal, "tril_")
    return TRIL_IN_PLACE.in_place(self, rows, counting(self._spec.shape[-1:], self.device))


@public
def triu(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """`input` with zeros below the given diagonal of its last two dimensions."""
    rows = _rows(input, diagonal, "triu")
    return mutation.deliver(TRIU((input._spec.ndim - 1,), True, input, rows)[0], out)


@public
def triu_(self: Tensor, diagonal: int = 0) -> Tensor:
    """In-place `triu`."""
    rows = _rows(self, diagonal, "triu_")
    return TRIU_IN_PLACE.in_place(self, rows, counting(self._spec.shape[-1:], self.device))


def _triangle_indices(
    upper: bool,
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DTypeLike = dtypes.int64,
    device: DeviceLike | None = None,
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


tril_indices = public_partial(
    "tril_indices",
    _triangle_indices,
    False,
    "The rows, then the columns, of the elements that `tril` keeps of a `row` by `col` matrix.",
)
triu_indices = public_partial(
    "triu_indices",
    _triangle_indices,
    True,
    "The rows, then the columns, of the elements that `triu` keeps of a `row` by `col` matrix.",
)
