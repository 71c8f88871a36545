"""The compressed sparse layouts: CSR, CSC, and their forms with blocks, BSR and BSC.

CSR lists its entries row by row. It keeps each entry's column, and for the rows only where each
one starts in that list. CSC does the same for columns. Arithmetic is done in coordinate form.
"""

# Its methods take fewer options than the dense ones that they replace, such as no `out=`.
# mypy: disable-error-code="assignment, override"

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from workbench.core.mutation import check_writable, read_only_copy
from workbench.inspection.snapshots import snapshot_of
from workbench.kinds import coordinates, printing, sparse_ops, sparse_shapes
from workbench.kinds.base import CompoundTensor
from workbench.kinds.sparse_creation import sparse_coo_tensor
from workbench.kinds.sparse_tensor import SparseTensor
from workbench.ops.shapes.concatenation import cat, stack
from workbench.ops.tensors.factories import arange
from workbench.ops.tensors.from_data import as_tensor
from workbench.spec import dtypes, shapes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.kinds import layout as Layout, sparse_bsc, sparse_bsr, sparse_csc, sparse_csr
from workbench.spec.shapes import ShapeLike
from workbench.tensor import Tensor

_BY_ROWS, _IN_BLOCKS = (sparse_csr, sparse_bsr), (sparse_bsr, sparse_bsc)
_TRANSPOSED = {
    sparse_csr: sparse_csc,
    sparse_csc: sparse_csr,
    sparse_bsr: sparse_bsc,
    sparse_bsc: sparse_bsr,
}
# By `id`. Views share values but each has its own coordinates, so `copy_` must know of them.
_living: weakref.WeakValueDictionary[int, CompressedTensor] = weakref.WeakValueDictionary()


def _in_coordinates(function: Callable[..., Tensor]) -> Any:
    """An op of COO tensors, for compressed ones. A sparse result has the first one's layout."""

    @functools.wraps(function)
    def op(*args: Any, **kwargs: Any) -> Tensor:
        first = next(x for x in (*args, *kwargs.values()) if isinstance(x, CompressedTensor))
        result = function(*map(_expanded, args), **{k: _expanded(x) for k, x in kwargs.items()})
        if result is first._coo:
            return first
        if isinstance(result, SparseTensor) and result.shape == first.shape:
            return compress(result, first.layout, first._blocksize)
        return result

    return op


def _expanded(value: Any) -> Any:
    return value._coo if isinstance(value, CompressedTensor) else value


class CompressedTensor(CompoundTensor):
    """A sparse matrix, or a batch of them. Make one with `wb.sparse_csr_tensor` and its kin."""

    _kind, _way_out = "sparse", "to_dense()"

    def __init__(
        self,
        starts: Tensor,
        places: Tensor,
        coo: SparseTensor,
        layout: Layout,
        block: Any,
        is_turned: bool = False,
    ) -> None:
        """From parts that are known to fit. `coo` has the entries in the order of `places`.

        Those of a block are row by row, or column by column if it `is_turned`.
        """
        self._starts, self._places, self._coo, self._is_turned = starts, places, coo, is_turned
        self._layout, self._blocksize, self._spec = layout, block, coo._spec
        _living[id(self)] = self

    def _with(self, coo: SparseTensor) -> CompressedTensor:
        starts, places = self._starts.to(coo.device), self._places.to(coo.device)
        return CompressedTensor(starts, places, coo, self._layout, self._blocksize, self._is_turned)

    @property
    def layout(self) -> Layout:
        """`wb.sparse_csr`, `wb.sparse_csc`, `wb.sparse_bsr` or `wb.sparse_bsc`."""
        return self._layout

    @property
    def is_sparse_csr(self) -> bool:
        """Whether the layout is `wb.sparse_csr`."""
        return self._layout is sparse_csr

    # Its parts

    def crow_indices(self) -> Tensor:
        """Where each row starts in `values()`, and where the last one ends."""
        return self._part(self._starts, "crow_indices", by_rows=True)

    def col_indices(self) -> Tensor:
        """The column of each of `values()`."""
        return self._part(self._places, "col_indices", by_rows=True)

    def ccol_indices(self) -> Tensor:
        """Where each column starts in `values()`, and where the last one ends."""
        return self._part(self._starts, "ccol_indices", by_rows=False)

    def row_indices(self) -> Tensor:
        """The row of each of `values()`."""
        return self._part(self._places, "row_indices", by_rows=False)

    def _part(self, indices: Tensor, name: str, by_rows: bool) -> Tensor:
        if by_rows != (self._layout in _BY_ROWS):
            raise RuntimeError(f"a tensor with the layout {self._layout} has no {name}")
        return indices.clone()  # A write to it would not reach the coordinates.

    def values(self) -> Tensor:
        """The stored elements, or blocks."""
        entries, block, at = self._coo._entries, self._blocksize or (), self._places.ndim
        if not self._is_turned:
            return entries.view(*self._places.shape, *block, *entries.shape[1:])
        stored = entries.view(*self._places.shape, *block[::-1], *entries.shape[1:])
        return stored.transpose(at, at + 1)

    def _nnz(self) -> int:
        return self._places.shape[-1]

    def sparse_dim(self) -> int:
        """2: rows and columns."""
        return 2

    def dense_dim(self) -> int:
        """How many dimensions each stored element has."""
        return self._coo.dense_dim()

    def to_dense(self, dtype: None = None, *, masked_grad: bool | None = None) -> Tensor:
        """An ordinary tensor with every element, zeros included."""
        return self._coo.to_dense(dtype, masked_grad=masked_grad)

    def to_sparse(
        self,
        sparse_dim: int | None = None,
        *,
        layout: Layout | None = None,
        blocksize: Any = None,
        dense_dim: int | None = None,
    ) -> Tensor:
        """The same values in another sparse layout; COO unless `layout` is given."""
        if layout is self._layout and blocksize in (None, self._blocksize):
            return self
        coo = self._coo.clone().coalesce()
        return coo.to_sparse(sparse_dim, layout=layout, blocksize=blocksize, dense_dim=dense_dim)

    is_contiguous = SparseTensor.is_contiguous
    stride = CompoundTensor._refuse
    nbytes = property(CompoundTensor._refuse)

    # Autograd follows the values.

    requires_grad = property(lambda self: self._coo.requires_grad, SparseTensor.requires_grad.fset)  # type: ignore[attr-defined]
    is_leaf = property(lambda self: self._coo.is_leaf)
    grad_fn = property(lambda self: self._coo.grad_fn)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Start or stop recording ops on this tensor."""
        self._coo.requires_grad_(requires_grad)
        return self

    @property
    def _grad(self) -> Tensor | None:
        grad = self._coo._grad
        return None if grad is None else compress(grad, self._layout, self._blocksize)

    @_grad.setter
    def _grad(self, value: Tensor | None) -> None:
        if "_coo" in vars(self):  # `__new__` clears it before there are any parts.
            self._coo.grad = _expanded(value)

    grad = _grad

    # Copies

    def detach(self) -> CompressedTensor:
        """The same values, cut off from the autograd graph."""
        return self._with(self._coo.detach())

    def clone(self) -> CompressedTensor:
        """A copy in memory of its own. Gradients flow through it."""
        return self._with(self._coo.clone())

    def to(self, *args: Any, **kwargs: Any) -> CompressedTensor:
        """This tensor with another dtype or device; itself if it has them."""
        values = self._coo._entries.to(*args, **kwargs)
        return self if values is self._coo._entries else self._with(self._coo._with_values(values))

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        """Overwrite this tensor with another of the same layout. Its views follow."""
        if not isinstance(src, CompressedTensor) or src.layout is not self._layout:
            self._refuse()
        src = src.to(self._coo)
        if self._has_positions_of(src):
            self.values().copy_(src.values())
            return self
        check_writable(self._coo._entries, "copy_", is_fill=True)
        memory = self._coo._entries._storage
        if any(x is not self and x._coo._entries._storage is memory for x in _living.values()):
            raise RuntimeError(
                f"copy_: the sparse {self._spec} shares its values with another, such as a "
                "transpose or a detach(), so its indices cannot change. Write to a clone()."
            )
        self._coo.copy_(src._coo)
        self._starts, self._places = src._starts, src._places
        self._blocksize, self._is_turned = src._blocksize, src._is_turned
        return self

    def _has_positions_of(self, other: CompressedTensor) -> bool:
        return (
            (self.shape, self._blocksize) == (other.shape, other._blocksize)
            and self._starts.long().equal(other._starts.long())
            and self._places.long().equal(other._places.long())
        )

    cpu, type_as = SparseTensor.cpu, SparseTensor.type_as

    def cuda(self, device: Any = None, non_blocking: bool = False) -> CompressedTensor:
        """This tensor on a GPU."""
        return self._with(self._coo.cuda(device))

    def rename(self, /, *names: Any, **changes: str | None) -> CompressedTensor:
        """The same values with other dimension names."""
        return self._with(self._coo.rename(*names, **changes))

    def rename_(self, /, *names: Any, **changes: str | None) -> Self:
        """In-place `rename`."""
        self._spec = self._coo.rename_(*names, **changes)._spec
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        parts = self._starts, self._places, self._coo, self._layout, self._blocksize
        return CompressedTensor, (*parts, self._is_turned)

    def __repr__(self) -> str:
        line, place = ("row", "col") if self._layout in _BY_ROWS else ("col", "row")
        indices = {f"c{line}_indices": self._starts, f"{place}_indices": self._places}
        made_by = snapshot_of(self._coo._entries).grad_fn
        values = replace(snapshot_of(self.values()), grad_fn=made_by)
        return printing.sparse_repr(self, indices, values)

    def _repr_html_(self) -> str:
        return printing.sparse_card(self._coo, self._layout)

    # Arithmetic

    add, sub = _in_coordinates(sparse_ops.add), _in_coordinates(sparse_ops.sub)
    mul, div = _in_coordinates(sparse_ops.mul), _in_coordinates(sparse_ops.div)
    neg, sum = _in_coordinates(sparse_ops.neg), _in_coordinates(sparse_ops.sum)
    matmul, addmm = _in_coordinates(sparse_ops.matmul), _in_coordinates(sparse_ops.addmm)
    mm, mv = _in_coordinates(sparse_ops.mm), _in_coordinates(sparse_ops.mv)
    pow, sparse_mask = _in_coordinates(sparse_ops.pow), _in_coordinates(sparse_ops.sparse_mask)
    _functions = {"linear": _in_coordinates(sparse_ops.linear), "relu": sparse_ops.relu}  # noqa: RUF012
    __getitem__, unbind = sparse_shapes.get_item, sparse_shapes.unbind

    def select(self, dim: Any, index: int) -> Tensor:
        """The slice at one `index`: a view if it still has rows and columns, or else COO."""
        part, at, batch = self._coo.select(dim, index), self._spec.dim(dim), self._places.shape[:-1]
        if at - len(batch) in (0, 1):
            return part
        assert isinstance(part, SparseTensor)
        starts, places, entries = self._starts, self._places, self._coo._entries
        if at < len(batch):
            starts, places = starts.select(at, index), places.select(at, index)
            each = len(entries) // batch.numel()
            chosen = entries.unflatten(0, (*batch, each)).select(at, index)
            entries = chosen.reshape(part._entries.shape)
            if entries._storage is not chosen._storage:  # No one stride leads through them.
                entries = read_only_copy(entries)
            part = part._with_values(entries, "SelectBackward0")
        layout = self._layout, self._blocksize, self._is_turned
        return CompressedTensor(starts, places, part, *layout)

    def transpose(self, dim0: Any, dim1: Any) -> Tensor:
        """A view with rows and columns swapped, so that CSR becomes CSC."""
        swapped, rows = self._coo.transpose(dim0, dim1), self._places.ndim - 1
        if swapped is self._coo:
            return self
        if {self._spec.dim(dim0), self._spec.dim(dim1)} != {rows, rows + 1}:
            self._refuse()
        assert isinstance(swapped, SparseTensor)
        coo = swapped._with_values(self._coo._entries, "TransposeBackward0")
        blocks = (self._blocksize[::-1], not self._is_turned) if self._blocksize else (None, False)
        return CompressedTensor(self._starts, self._places, coo, _TRANSPOSED[self._layout], *blocks)

    def t(self) -> Tensor:
        """The transpose of a matrix."""
        return self.transpose(0, 1) if self.ndim == 2 else self._refuse()

    T = property(t)


for _name in sparse_ops.KEEPING_ZEROS:
    setattr(CompressedTensor, _name, _in_coordinates(getattr(SparseTensor, _name)))


def compress(sparse: Tensor, layout: Layout, blocksize: Any) -> CompressedTensor:
    """From a COO tensor, whose last two sparse dimensions are the rows and the columns."""
    assert isinstance(sparse, SparseTensor)
    if layout not in _TRANSPOSED or sparse.sparse_dim() < 2:
        raise RuntimeError(f"to_sparse: {sparse._spec} cannot have the layout {layout}")
    *batch, height, width = sparse.shape[: sparse.sparse_dim()]
    block = (1, 1) if blocksize is None else shapes.integers(blocksize)
    is_valid = (blocksize is not None) == (layout in _IN_BLOCKS) and len(block) == 2
    if not is_valid or min(block) < 1 or height % block[0] or width % block[1]:
        raise RuntimeError(f"the blocksize {blocksize} does not suit {layout} of {sparse._spec}")
    *matrix, row, column = sparse._positions
    order = slice(None, None, 1 if layout in _BY_ROWS else -1)
    line, place = [row // block[0], column // block[1]][order]
    lines, length = [height // block[0], width // block[1]][order]
    positions = stack([*matrix, line, place])
    chosen, groups = coordinates.distinct(positions, (*batch, lines, length))

    which = coordinates.flat_positions(positions[:-1, chosen], (*batch, lines))
    counts = which.bincount(minlength=math.prod(batch) * lines).view(*batch, lines)
    starts = cat([counts.new_zeros((*batch, 1)), counts.cumsum(-1)], -1)
    count = len(chosen) // max(math.prod(batch), 1)
    if (starts[..., -1] != count).any():
        raise RuntimeError(f"each matrix of {sparse._spec} must store the same number of elements")

    slots = (groups * block[0] + row % block[0]) * block[1] + column % block[1]
    values = coordinates.added_up(sparse._entries, slots, len(chosen) * math.prod(block))
    values = values.view(*batch, count, *(block if blocksize else ()), *values.shape[1:])
    places = place[chosen].view(*batch, count)
    result = sparse_compressed_tensor(starts, places, values, sparse.shape, layout=layout)
    return result.rename_(*sparse.names)


def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    check_invariants: bool | None = None,
) -> CompressedTensor:
    """A tensor in a compressed `layout`. Without `size`, it is just large enough.

    Row (or column) `i` holds the `values` from `compressed_indices[i]` up to the next of those, at
    their `plain_indices`. The indices are always checked, whatever `check_invariants` says.
    """
    if layout not in _TRANSPOSED:
        raise RuntimeError(f"expected the layout sparse_csr, _csc, _bsr or _bsc, got {layout}")
    values = as_tensor(values, dtype, device).rename(None)
    starts, places = (_as_indices(each, values) for each in (compressed_indices, plain_indices))
    rank = places.ndim + 2 * (layout in _IN_BLOCKS)
    is_aligned = starts.shape[:-1] == places.shape[:-1] and starts.ndim == places.ndim > 0
    if not is_aligned or values.ndim < rank or values.shape[: places.ndim] != places.shape:
        raise RuntimeError(
            f"{layout}: the indices {starts._spec} and {places._spec} do not suit the values "
            f"{values._spec}"
        )
    batch = list(places.shape[:-1])
    block = tuple(values.shape[places.ndim : rank]) or (1, 1)
    positions = _positions(starts, places, block, layout in _BY_ROWS)
    entries = values.reshape(positions.shape[1], *values.shape[rank:])

    major = 0 if layout in _BY_ROWS else 1
    needed = [(int(places.max()) + 1 if places.numel() else 0) * each for each in block]
    needed[major] = (starts.shape[-1] - 1) * block[major]
    shape = (*batch, *needed, *entries.shape[1:]) if size is None else shapes.integers(size)
    coo = sparse_coo_tensor(positions, entries, shape, requires_grad=requires_grad)
    if list(shape[: len(batch)]) != batch or shape[len(batch) + major] != needed[major]:
        raise RuntimeError(f"size {list(shape)} does not suit compressed indices {starts._spec}")
    return CompressedTensor(starts, places, coo, layout, block if layout in _IN_BLOCKS else None)


def _as_indices(data: Any, values: Tensor) -> Tensor:
    given = as_tensor(data).detach().rename(None)
    type = dtypes.int32 if given.dtype is dtypes.int32 else dtypes.int64
    return given.to(values.device, type, copy=True)


def _positions(starts: Tensor, places: Tensor, block: tuple[int, ...], by_rows: bool) -> Tensor:
    """The coordinates of each stored element, in the order in which they are stored."""
    count = places.shape[-1]
    lengths = starts.diff().long() if starts.shape[-1] else None
    if (
        lengths is None
        or ((starts[..., 0] != 0) | (starts[..., -1] != count)).any()
        or ((starts < 0).any() | (lengths < 0).any())
    ):
        raise RuntimeError(f"compressed indices must rise from 0 to {count}, the number of values")
    # Lines are counted through all the matrices, then split into the matrix and the line in it.
    rest, leading = lengths.flatten().repeat_interleave().view(-1, 1, 1), list[Tensor]()
    for length in reversed(lengths.shape):
        leading.insert(0, rest % max(length, 1))
        rest = rest // max(length, 1)
    line, place = leading.pop(), places.long().reshape(-1, 1, 1)
    row, column = (line, place) if by_rows else (place, line)
    down, across = (arange(each, device=places.device) for each in block)
    parts = [*leading, row * block[0] + down[:, None], column * block[1] + across]
    return stack([part.expand(len(place), *block).flatten() for part in parts])


def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: ShapeLike | None = None, **options: Any
) -> CompressedTensor:
    """A matrix stored row by row. The options are those of `sparse_compressed_tensor`."""
    options = {**options, "layout": sparse_csr}
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, **options)


def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: ShapeLike | None = None, **options: Any
) -> CompressedTensor:
    """A matrix stored column by column. The options are those of `sparse_compressed_tensor`."""
    options = {**options, "layout": sparse_csc}
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, **options)


def sparse_bsr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: ShapeLike | None = None, **options: Any
) -> CompressedTensor:
    """`sparse_csr_tensor` whose values are blocks."""
    options = {**options, "layout": sparse_bsr}
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, **options)


def sparse_bsc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: ShapeLike | None = None, **options: Any
) -> CompressedTensor:
    """`sparse_csc_tensor` whose values are blocks."""
    options = {**options, "layout": sparse_bsc}
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, **options)
