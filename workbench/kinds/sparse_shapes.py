"""Parts and rearrangements of sparse tensors. They share values where PyTorch's do."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from workbench.core.base import Tensor
from workbench.core.execution import common_device
from workbench.kinds import coordinates
from workbench.ops.composites import named
from workbench.ops.shapes import concatenation
from workbench.ops.tensors.factories import arange, empty
from workbench.spec import names as name_rules, shapes
from workbench.spec.shapes import ShapeLike
from workbench.spec.spec import Dim, describe

if TYPE_CHECKING:
    from workbench.kinds.sparse_tensor import SparseTensor


def _outline(input: Tensor) -> Tensor:
    """A dense tensor without values. An op on it checks arguments, and gives a shape and names."""
    return empty(input.shape, device="meta", names=input._spec.names)


def _like(
    outline: Tensor, source: SparseTensor, indices: Tensor, values: Tensor, is_sorted: bool = True
) -> SparseTensor:
    """From the entries of `source`, which may be `is_sorted` as they were there."""
    is_coalesced = is_sorted and source._is_coalesced
    return type(source)(indices, values, outline.shape, is_coalesced, outline._spec.names)


def _in_values(input: SparseTensor, at: int) -> int:
    """The dimension of the values that is the dense dimension `at`."""
    return at - input.sparse_dim() + 1


def select(input: SparseTensor, dim: Dim, index: int) -> Tensor:
    """The slice at one `index` of a dimension: dense if no sparse dimension is left."""
    outline, at = _outline(input).select(dim, index), input._spec.dim(dim)
    indices, values = input._positions, input._entries
    if at >= input.sparse_dim():
        return _like(outline, input, indices, values.select(_in_values(input, at), index))
    is_kept = indices[at] == operator.index(index) % input.shape[at]
    if input.sparse_dim() == 1:
        return named(values[is_kept].sum(0, dtype=values.dtype), outline._spec.names)
    others = concatenation.cat([indices[:at], indices[at + 1 :]])
    return _like(outline, input, others[:, is_kept], values[is_kept])


def unbind(input: Tensor, dim: Dim = 0) -> tuple[Tensor, ...]:
    """The slices at each index of a dimension."""
    return tuple(input.select(dim, index) for index in range(input.size(dim)))


def get_item(input: Tensor, key: Any) -> Tensor:
    """Subscripts of integers, `:`, `...` and `None`; and any others once the result is dense."""
    parts, at = list(key) if isinstance(key, tuple) else [key], 0
    while parts:
        if not input._is_compound:
            return input[(*[slice(None)] * at, *parts)]
        part = parts.pop(0)
        if part is ... and not any(each is ... for each in parts):
            at = max(at, input.ndim - sum(each is not None for each in parts))
        elif part is None:
            input, at = input.unsqueeze(at), at + 1
        elif at >= input.ndim:
            raise IndexError(f"too many indices for the sparse tensor {input._spec}")
        elif isinstance(part, slice) and part == slice(None):
            at += 1
        elif _is_integer(part):
            input = input.select(at, operator.index(part))
        else:
            raise NotImplementedError(
                f"the sparse tensor {input._spec} takes no subscript {part!r}; use index_select() "
                "or narrow_copy(), or call to_dense() first"
            )
    return input


def _is_integer(part: Any) -> bool:
    number = part.item() if getattr(part, "ndim", None) == 0 else part
    return isinstance(number, int) and not isinstance(number, bool)


def index_select(input: SparseTensor, dim: Dim, index: Tensor) -> Tensor:
    """The slices at `index` along a dimension."""
    at = input._spec.dim(dim)
    size = input.shape[at]
    if at < input.sparse_dim():
        index = index + size * (index < 0).to(index.dtype)
    slices = arange(size, device=input.device).index_select(0, index)
    outline = _outline(input).index_select(at, empty(len(slices), dtype=index.dtype, device="meta"))
    if at >= input.sparse_dim():
        values = input._entries.index_select(_in_values(input, at), slices)
        return _like(outline, input, input._positions, values)
    places, entries = coordinates.equal_pairs(slices, input._positions[at])
    indices = input._positions[:, entries]
    indices[at] = places
    return _like(outline, input, indices, input._entries[entries], is_sorted=False)


def narrow_copy(input: SparseTensor, dim: Dim, start: int, length: int) -> Tensor:
    """`length` positions of a dimension, from `start`."""
    outline, at = _outline(input).narrow(dim, start, length), input._spec.dim(dim)
    indices, values = input._positions, input._entries
    if at >= input.sparse_dim():
        values = values.narrow_copy(_in_values(input, at), start, length)
        return _like(outline, input, indices, values)
    indices = indices.clone()
    indices[at] -= start + input.shape[at] * (start < 0)
    is_kept = (indices[at] >= 0) & (indices[at] < length)
    return _like(outline, input, indices[:, is_kept], values[is_kept])


def unsqueeze(input: SparseTensor, dim: int) -> Tensor:
    """With a new dimension of size 1, which is sparse unless it follows a dense one."""
    outline = _outline(input).unsqueeze(dim)
    at, indices, values = dim % outline.ndim, input._positions, input._entries
    if at > input.sparse_dim():
        return _like(outline, input, indices, values.unsqueeze(_in_values(input, at)))
    rows = [indices[:at], indices.new_zeros(1, len(values)), indices[at:]]
    return _like(outline, input, concatenation.cat(rows), values)


def permute(input: SparseTensor, *order: ShapeLike, dims: ShapeLike | None = None) -> Tensor:
    """The dimensions in another order, in which the sparse ones still come first."""
    given = shapes.parse_sizes(order if dims is None else (dims,))
    outline, count = _outline(input).permute(given), input.sparse_dim()
    places = [input._spec.dim(each) for each in given]
    if any(each >= count for each in places[:count]):
        raise RuntimeError(f"the sparse dimensions of {input._spec} must stay before the dense")
    indices = input._positions[input._positions.new_tensor(places[:count])]
    values = input._entries.permute(0, *(_in_values(input, at) for at in places[count:]))
    return _like(outline, input, indices, values, places[:count] == [*range(count)])


def transpose(input: SparseTensor, dim0: Dim, dim1: Dim) -> Tensor:
    """The tensor with two sparse dimensions swapped."""
    first, second = input._spec.dim(dim0), input._spec.dim(dim1)
    if first == second:
        return input
    if max(first, second) >= input.sparse_dim():
        raise RuntimeError(f"transpose: only sparse dimensions of {input._spec} can be swapped")
    order = list(range(input.ndim))
    order[first], order[second] = second, first
    indices, shape = input._positions[order[: input.sparse_dim()]], [input.shape[d] for d in order]
    names = name_rules.follow(input._spec.names, order)
    return type(input)(indices, input._entries.clone(), shape, False, names, "TransposeBackward0")


def t(input: SparseTensor) -> Tensor:
    """The transpose of a matrix."""
    if input.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with at most 2 dimensions, got {input._spec}")
    return transpose(input, 0, -1)


def _alike(tensors: Sequence[SparseTensor], function: str) -> list[Tensor]:
    """The outlines of tensors that can be joined."""
    specs = [each._spec for each in tensors]
    common_device(specs, function)
    if len({(each.is_sparse, each.sparse_dim(), each.dense_dim()) for each in tensors}) > 1:
        raise RuntimeError(
            f"{function}: all must be sparse, with the same sparse_dim() and dense_dim(); got "
            + describe(specs)
        )
    name_rules.pair_from_right([spec.names for spec in specs], specs[0].ndim)
    return [_outline(each) for each in tensors]


def cat(tensors: Sequence[SparseTensor], dim: Dim = 0, *, axis: Dim | None = None) -> Tensor:
    """Sparse tensors joined end to end along a dimension."""
    outline = concatenation.cat(_alike(tensors, "cat"), dim, axis=axis)
    at, start = outline._spec.dim(dim if axis is None else axis), 0
    all_indices, all_values = [], []
    for each in tensors:
        indices, values = each._positions.clone(), each._entries
        if at < each.sparse_dim():
            indices[at] += start
        else:
            values = values.new_zeros(len(values), *outline.shape[each.sparse_dim() :])
            values.narrow(_in_values(each, at), start, each.shape[at]).copy_(each._entries)
        all_indices.append(indices)
        all_values.append(values)
        start += each.shape[at]
    indices, values = concatenation.cat(all_indices, 1), concatenation.cat(all_values)
    return _like(outline, tensors[0], indices, values, is_sorted=False)


def stack(tensors: Sequence[SparseTensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Sparse tensors of one shape, joined along a new dimension."""
    at = dim if axis is None else axis
    concatenation.stack(_alike(tensors, "stack"), at)
    return cat([each.unsqueeze(at) for each in tensors], at)  # type: ignore[misc]
