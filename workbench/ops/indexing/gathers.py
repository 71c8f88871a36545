"""Copies of the elements that an index points at: gathers, flips and rolls."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from workbench.core import mutation
from workbench.core.base import Tensor, aligned, expect_tensor, restride
from workbench.core.dispatch import public
from workbench.core.execution import common_device, duplicate
from workbench.core.views import recording_edges
from workbench.ops.composites import (
    expect_values,
    length_along,
    named,
    paired,
    paired_except,
    unnamed,
)
from workbench.ops.indexing.binary_search import bisect
from workbench.ops.indexing.selection import Carried, Selection, checked_index, taker
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import arange, counting
from workbench.spec import dtypes, names as name_rules, shapes, strides
from workbench.spec.caching import plan_cache
from workbench.spec.devices import META
from workbench.spec.names import Names
from workbench.spec.shapes import ShapeLike
from workbench.spec.spec import Dim, Dims, Spec
from workbench.spec.strides import contiguous_format

GATHER, INDEX_SELECT, FLAT_TAKE = taker("gather"), taker("index_select"), taker("take")


def elementwise_selection(
    spec: Spec, dim: Dim, index: Tensor, function: str, wraps: bool = False
) -> Selection:
    """The selection of `gather` and `scatter`: one index for each element."""
    at = spec.dim(dim)
    index = index if spec.names is None else paired_except(index, spec, function, at)
    given = expect_tensor(index, function, "index")
    carried = _elementwise_layout(spec, at, given, function)
    checked = checked_index(index, spec, at, wraps=wraps, error=RuntimeError)
    return Selection((checked,), (at,), given.shape, carried)


@plan_cache
def _elementwise_layout(spec: Spec, at: int, index: Spec, function: str) -> Carried:
    sizes, room = index.shape or (1,), spec.shape or (1,)
    if index.numel and (
        len(sizes) != len(room) or any(sizes[d] > room[d] for d in range(len(room)) if d != at)
    ):
        raise RuntimeError(
            f"{function}: the index {index} must have the dimensions of {spec}, "
            f"and be no larger apart from dimension {at}"
        )
    return tuple(None if d == at or d >= spec.ndim else d for d in range(index.ndim))


def _check_index_dtype(index: Tensor, function: str) -> Spec:
    spec = expect_tensor(index, function, "index")
    if spec.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"{function}: expected an index of dtype int64 or int32, got {spec}")
    return spec


def slab_selection(
    spec: Spec, dim: Dim, index: Tensor, function: str, wraps: bool = False
) -> Selection:
    """The selection of `index_select` and `index_add`: one index for each whole slice."""
    at, given = spec.dim(dim), _check_index_dtype(index, function)
    shape, carried = _slab_layout(spec, at, given, function)
    checked = checked_index(index, spec, at, wraps=wraps, trailing=max(spec.ndim - at - 1, 0))
    return Selection((checked if spec.ndim else restride(checked, (), ()),), (at,), shape, carried)


@plan_cache
def _slab_layout(spec: Spec, at: int, index: Spec, function: str) -> tuple[shapes.Shape, Carried]:
    if index.ndim > 1 or (not spec.ndim and index.numel != 1):
        raise IndexError(f"{function}: Index is supposed to be a vector, got {index} for {spec}")
    shape = tuple(index.numel if d == at else size for d, size in enumerate(spec.shape))
    return shape, tuple(None if d == at else d for d in range(spec.ndim))


def flat_selection(flat: Spec, index: Tensor, function: str) -> Selection:
    """The selection of `take` and `put`: any number of indices into a vector."""
    shape = _check_index_dtype(index, function).shape
    return Selection(
        (checked_index(index, flat, 0, wraps=True),), (0,), shape, (None,) * len(shape)
    )


def with_names_of(result: Tensor, input: Tensor) -> Tensor:
    """Give a new tensor the names of `input`, whose dimensions it has in other sizes."""
    if input._spec.names and result.ndim == input.ndim:
        result._spec = result._spec.with_names(input._spec.names)
    return result


def check_source(target: Spec, source: Tensor, function: str) -> Spec:
    spec = expect_tensor(source, function, "source")
    if spec.device is not target.device:
        common_device([target, spec], function)
    if spec.dtype is not target.dtype:
        raise RuntimeError(f"{function}: the source {spec} must have the dtype of {target}")
    return spec


def paired_source(
    source: Tensor, target: Spec, selection: Selection, index_names: Names, function: str
) -> Tensor:
    """`source`, lined up by name with the elements that are selected in `target`.

    `index_names` are the names that the indices give to the dimensions of the selection.
    """
    if not isinstance(source, Tensor) or source._spec.names is None:
        return source
    own = target.names or (None,) * target.ndim
    pairs = zip(selection.carried, index_names or (None,) * len(selection.shape), strict=True)
    names = [name if dim is None else own[dim] or name for dim, name in pairs]
    if len(selection.dims) == 1 and 0 < len(names) == target.ndim:
        # What was read from `target` has the indexed dimension's name, and may be written back.
        (at,) = selection.dims
        names[at] = own[at] if own[at] and own[at] in source._spec.names else names[at]
    return paired(source, target.with_shape(selection.shape, name_rules.tidy(names)), function)


@public
def gather(input: Tensor, dim: Dim, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """For `dim=1`, `result[i, j] = input[i, index[i, j]]`, and likewise for other dimensions."""
    selection = elementwise_selection(expect_tensor(input, "gather"), dim, index, "gather")
    return mutation.deliver(with_names_of(GATHER(input, selection), input), out)


def gather_own(input: Tensor, at: int, index: Tensor) -> Tensor:
    """`gather` for new int64 indices that an op has found in `input`, and so need no check."""
    carried = _elementwise_layout(input._spec, at, index._spec, "gather")
    # The caller hands the indices on to the user, so a backward pass needs its own.
    index = duplicate(index) if recording_edges([input]) else index
    selection = Selection((index,), (at,), index._spec.shape, carried)
    return with_names_of(GATHER(input, selection), input)


@public
def index_select(input: Tensor, dim: Dim, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The slices at the positions `index` along `dim`."""
    selection = slab_selection(expect_tensor(input, "index_select"), dim, index, "index_select")
    return mutation.deliver(with_names_of(INDEX_SELECT(input, selection), input), out)


@public
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements at positions of the flattened `input`, with the shape and names of `index`."""
    flat = input.reshape(expect_tensor(input, "take").numel)
    result = FLAT_TAKE(flat, flat_selection(flat._spec, index, "take"))
    return mutation.deliver(with_names_of(result, index), out)


@public
def take_along_dim(
    input: Tensor, indices: Tensor, dim: Dim | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`gather`, where the other dimensions broadcast. Without `dim`, both are flattened."""
    spec = expect_tensor(input, "take_along_dim")
    indices = aligned(indices, spec.names)
    given = expect_tensor(indices, "take_along_dim", "indices")
    if dim is None:
        return take(input, unnamed(indices).flatten(), out=out)
    if spec.ndim != given.ndim:
        raise RuntimeError(f"take_along_dim: {spec} and {given} must have as many dimensions")
    at = spec.dim(dim)
    rest = shapes.broadcast((*each.shape[:at], 1, *each.shape[at + 1 :]) for each in (spec, given))
    sizes = (*rest[:at], -1, *rest[at + 1 :])[: spec.ndim]
    source = input.expand(sizes)
    selection = elementwise_selection(
        source._spec, at, indices.expand(sizes), "take_along_dim", wraps=True
    )
    return mutation.deliver(with_names_of(GATHER(source, selection), input), out)


def _repeated_positions(counts: Tensor, output_size: int | None) -> Tensor:
    """`[2, 0, 1]` gives `[0, 0, 2]`: each position as often as its count says."""
    spec = counts._spec
    if spec.ndim != 1 or spec.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"repeat_interleave: repeats must be a vector of int64, got {spec}")
    ends = unnamed(counts).cumsum(0)
    if output_size is None or spec.device is not META:
        expect_values(spec, "repeat_interleave")
        if (counts < 0).any():
            raise RuntimeError("repeat_interleave: repeats can not be negative")
        output_size = _checked_size(ends[-1].item() if spec.numel else 0, output_size)
    return bisect(ends, arange(output_size, device=spec.device), right=True)


def _checked_size(size: int, output_size: int | None) -> int:
    if output_size not in (None, size):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, but should be {size}")
    return size


@public
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: Dim | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each slice along `dim`, or each element, repeated in a row: `[1, 2]` to `[1, 1, 2, 2]`.

    `repeats` is one count, or one for each slice. Given only counts, it repeats their positions.
    """
    spec = expect_tensor(input, "repeat_interleave")
    if repeats is None:
        return _repeated_positions(input, output_size).to(spec.dtype)
    source, at = (input.flatten(), 0) if dim is None or not spec.ndim else (input, spec.dim(dim))
    shape, length = source._spec.shape, length_along(source._spec, at)
    if isinstance(repeats, Tensor):
        if repeats.ndim > 1 or repeats.numel() not in (1, length):
            raise RuntimeError(
                f"repeat_interleave: {repeats._spec} is not one count, or one for each position "
                f"along dimension {at} of {source._spec}"
            )
        counts = paired(repeats, source._spec, "repeat_interleave", [at]).expand(length)
        return index_select(source, at, _repeated_positions(counts, output_size))
    count = operator.index(repeats)
    if count < 0:
        raise RuntimeError(f"repeat_interleave: repeats can not be negative, got {count}")
    size = _checked_size(length * count, output_size)
    spread = source.unsqueeze(at + 1).expand(*shape[: at + 1], count, *shape[at + 1 :])
    result = spread.clone(memory_format=contiguous_format).view(*shape[:at], size, *shape[at + 1 :])
    return named(result, source._spec.names)


FLIP = taker("flip")


@public
def flip(input: Tensor, *order: Dim | Sequence[Dim], dims: Sequence[Dim] | None = None) -> Tensor:
    """A copy in which the given dimensions are reversed."""
    spec = expect_tensor(input, "flip")
    if dims is None and not order:
        raise TypeError("flip() needs the dimensions to reverse")
    flipped = spec.dims(dims if dims is not None else order[0] if len(order) == 1 else order)
    if not spec.ndim or not flipped:
        return input.clone()
    if (reordering := _reordering(spec)) is None:
        return _reversed(input, flipped)
    # The result keeps the input's order in memory, so that `channels_last` survives.
    slowest_first, positions = reordering
    result = _reversed(input.permute(slowest_first), tuple(positions[dim] for dim in flipped))
    return result.permute(positions)


@plan_cache
def _reordering(spec: Spec) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The permutation into memory order and its inverse, or None if the tensor is in that order."""
    slowest_first = tuple(strides.memory_order(spec.shape, [spec.strides])[::-1])
    if spec.is_contiguous or slowest_first == tuple(range(spec.ndim)):
        return None
    return slowest_first, tuple(map(slowest_first.index, range(spec.ndim)))


def _reversed(input: Tensor, dims: tuple[int, ...]) -> Tensor:
    spec, shape, indices = input._spec, input._spec.shape, []
    carried: list[int | None] = [*range(spec.ndim)]
    for at in dims:
        along = (shape[at],) + (1,) * (spec.ndim - at - 1)
        indices.append(counting(along, spec.device, shape[at] - 1, -1))
        carried[at] = None
    return with_names_of(FLIP(input, Selection(tuple(indices), dims, shape, tuple(carried))), input)


def _flip_existing(input: Tensor, dim: int, function: str) -> Tensor:
    if expect_tensor(input, function).ndim <= dim:
        raise RuntimeError(f"{function}: Input must be >= {dim + 1}-d, got {input._spec}")
    return flip(input, dim)


@public
def fliplr(input: Tensor) -> Tensor:
    """A copy with the columns, dimension 1, reversed."""
    return _flip_existing(input, 1, "fliplr")


@public
def flipud(input: Tensor) -> Tensor:
    """A copy with the rows, dimension 0, reversed."""
    return _flip_existing(input, 0, "flipud")


@public
def roll(input: Tensor, shifts: ShapeLike, dims: Dims = None) -> Tensor:
    """A copy shifted along `dims`, where what leaves at the end comes in at the start.

    Without `dims` the flattened tensor is rolled, and gets its shape back.
    """
    spec, amounts = expect_tensor(input, "roll"), shapes.integers(shifts)
    listed = () if dims is None else [dims] if isinstance(dims, int | str) else dims
    if not listed and len(amounts) == 1:
        return named(roll(input.flatten(), amounts, 0).view(spec.shape), spec.names)
    if len(listed) != len(amounts) or not amounts:
        raise RuntimeError(f"roll: shifts {list(amounts)} and dims {list(listed)} must align")
    if not spec.numel:
        return input.clone()
    for amount, dim in zip(amounts, listed, strict=True):
        size = input.size(dim)
        first, second = input.split([size - amount % size, amount % size], dim)
        input = cat([second, first], dim)
    return input


@public
def rot90(input: Tensor, k: int = 1, dims: Sequence[Dim] = (0, 1)) -> Tensor:
    """A copy turned `k` times by 90 degrees, from the first of `dims` toward the second."""
    spec = expect_tensor(input, "rot90")
    if len(dims) != 2 or spec.ndim < 2:
        raise RuntimeError(f"rot90: expected two dimensions to turn, got {list(dims)} for {spec}")
    first, second = spec.dims(dims)
    turns = operator.index(k) % 4
    if turns % 2:
        return flip(input, second if turns == 1 else first).transpose(first, second)
    if turns:
        return flip(input, first, second)
    return input.clone(memory_format=strides.contiguous_format)
