"""Copies of the elements that an index points at: gathers, flips and rolls."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, aligned, allocate, expect_tensor, restride
from workbench.core.dispatch import public
from workbench.core.execution import common_device, duplicate, launch
from workbench.core.primitive import Primitive
from workbench.core.views import recording_edges
from workbench.kernels import rows, scalar
from workbench.kernels.backend import Launch
from workbench.kernels.expression import operand
from workbench.kernels.prepare import NOTHING, prepare_loop
from workbench.kernels.program import Output, Program
from workbench.ops.composites import (
    expect_values,
    length_along,
    named,
    paired,
    paired_except,
    unnamed,
)
from workbench.ops.indexing.binary_search import bisect
from workbench.ops.indexing.selection import (
    Carried,
    Check,
    Selection,
    can_lend,
    check_in_kernel,
    checked_index,
    offset_of,
    taker,
)
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import arange, counting
from workbench.spec import dtypes, names as name_rules, shapes, strides
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import META
from workbench.spec.names import Names
from workbench.spec.shapes import ShapeLike
from workbench.spec.spec import Dim, Dims, Spec, spec_like
from workbench.spec.strides import contiguous_format

GATHER, INDEX_SELECT, FLAT_TAKE = taker("gather"), taker("index_select"), taker("take")


def elementwise_selection(
    spec: Spec, dim: Dim, index: Tensor, function: str, is_lent: bool, wraps: bool = False
) -> Selection:
    """The selection of `gather` and `scatter`: one index for each element.

    A copy of so many indices is costly, so it is spared if the index `is_lent`: see `can_lend`.
    """
    at = spec.dim(dim)
    index = index if spec.names is None else paired_except(index, spec, function, at)
    given = expect_tensor(index, function, "index")
    carried, check = _elementwise_plans[spec, at, given, function, wraps]
    if check is not None and is_lent:
        return Selection((index,), (at,), given.shape, carried, check)
    checked = checked_index(index, spec, at, wraps=wraps, error=RuntimeError, narrows=True)
    return Selection((checked,), (at,), given.shape, carried)


def _plan_elementwise(key: tuple[Spec, int, Spec, str, bool]) -> tuple[Carried, Check | None]:
    spec, at, index, function, wraps = key
    sizes, room = index.shape or (1,), spec.shape or (1,)
    if index.numel and (
        len(sizes) != len(room) or any(sizes[d] > room[d] for d in range(len(room)) if d != at)
    ):
        raise RuntimeError(
            f"{function}: the index {index} must have the dimensions of {spec}, "
            f"and be no larger apart from dimension {at}"
        )
    carried = tuple(None if d == at or d >= spec.ndim else d for d in range(index.ndim))
    return carried, check_in_kernel(index, spec, at, wraps, RuntimeError)


_elementwise_plans = PlanTable(_plan_elementwise)


def _check_index_dtype(spec: Spec, function: str) -> Spec:
    if spec.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"{function}: expected an index of dtype int64 or int32, got {spec}")
    return spec


def slab_selection(
    spec: Spec, dim: Dim, index: Tensor, function: str, wraps: bool = False
) -> Selection:
    """The selection of `index_select` and `index_add`: one index for each whole slice."""
    at = spec.dim(dim)
    shape, carried, trailing = _slab_plans[
        spec, at, expect_tensor(index, function, "index"), function
    ]
    checked = checked_index(index, spec, at, wraps=wraps, trailing=trailing)
    return Selection((checked if spec.ndim else restride(checked, (), ()),), (at,), shape, carried)


def _plan_slabs(key: tuple[Spec, int, Spec, str]) -> tuple[shapes.Shape, Carried, int]:
    spec, at, index, function = key
    _check_index_dtype(index, function)
    if index.ndim > 1 or (not spec.ndim and index.numel != 1):
        raise IndexError(f"{function}: Index is supposed to be a vector, got {index} for {spec}")
    shape = tuple(index.numel if d == at else size for d, size in enumerate(spec.shape))
    carried = tuple(None if d == at else d for d in range(spec.ndim))
    return shape, carried, max(spec.ndim - at - 1, 0)


_slab_plans = PlanTable(_plan_slabs)


def flat_selection(flat: Spec, index: Tensor, function: str, is_lent: bool = False) -> Selection:
    """The selection of `take` and `put`: any number of indices into a vector."""
    given = _check_index_dtype(expect_tensor(index, function, "index"), function)
    check = check_in_kernel(given, flat, 0, True, IndexError) if is_lent else None
    if check is None:
        index = checked_index(index, flat, 0, wraps=True, narrows=True)
    return Selection((index,), (0,), given.shape, (None,) * given.ndim, check)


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
    spec = expect_tensor(input, "gather")
    selection = elementwise_selection(spec, dim, index, "gather", can_lend(input))
    result = with_names_of(GATHER.apply((input, selection)), input)
    return result if out is None else mutation.deliver(result, out)


def gather_own(input: Tensor, at: int, index: Tensor) -> Tensor:
    """`gather` for new int64 indices that an op has found in `input`, and so need no check."""
    carried, _ = _elementwise_plans[input._spec, at, index._spec, "gather", False]
    # The caller hands the indices on to the user, so a backward pass needs its own.
    index = duplicate(index) if recording_edges([input]) else index
    selection = Selection((index,), (at,), index._spec.shape, carried)
    return with_names_of(GATHER.apply((input, selection)), input)


@public
def index_select(input: Tensor, dim: Dim, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The slices at the positions `index` along `dim`."""
    selection = slab_selection(expect_tensor(input, "index_select"), dim, index, "index_select")
    return mutation.deliver(with_names_of(INDEX_SELECT.apply((input, selection)), input), out)


@public
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements at positions of the flattened `input`, with the shape and names of `index`."""
    flat = input.reshape(expect_tensor(input, "take").numel)
    result = FLAT_TAKE(flat, flat_selection(flat._spec, index, "take", can_lend(input)))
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
        source._spec, at, indices.expand(sizes), "take_along_dim", can_lend(input), wraps=True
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


@plan_cache
def _flip_program(type: dtypes.dtype, others: int, is_dense: bool) -> Program:
    """A row is read backwards, and each of the `others` dimensions through a table of positions."""
    last, step = (operand(2 * others + each, dtypes.int64) for each in (1, 2))
    back = last - rows.position()
    offset = offset_of((dtypes.int64,) * others) + (back if is_dense else back * step)
    value = scalar.gather(operand(0, type), offset)
    return Program("flip", (type, *[dtypes.int64] * (2 * others + 2)), (Output(value, type),))


@plan_cache
def _flip_plan(spec: Spec, dims: tuple[int, ...]) -> tuple[Spec, Launch, int, list[int]]:
    # The result keeps the input's order in memory, so that `channels_last` survives.
    result = spec_like(spec, spec.dtype, spec.device, strides.preserve_format)
    row, *others = sorted(dims, key=result.strides.__getitem__)
    every = range(spec.ndim)
    steps: list[Any] = [tuple(0 if dim in dims else spec.strides[dim] for dim in every)]
    for other in others:
        steps += tuple(int(dim == other) for dim in every), None
    program = _flip_program(spec.dtype, len(others), spec.strides[row] == 1)
    steps += None, None, result.strides
    kernel = prepare_loop(spec.device, program, spec.shape, steps, [row]) if spec.numel else NOTHING
    return result, kernel, row, others


def _flip(input: Tensor, dims: tuple[int, ...]) -> Tensor:
    spec = input._spec
    flipped, kernel, row, others = _flip_plan(spec, dims)
    result, tables = allocate(flipped), list[Operand]()
    for dim in others:
        size = spec.shape[dim]
        tables += counting((size,), spec.device, size - 1, -1), spec.strides[dim]
    launch(kernel, input, *tables, spec.shape[row] - 1, spec.strides[row], result)
    return result


FLIP: Primitive[Tensor] = Primitive("flip", _flip, input=lambda grad, dims: FLIP(grad, dims))


@public
def flip(input: Tensor, *order: Dim | Sequence[Dim], dims: Sequence[Dim] | None = None) -> Tensor:
    """A copy in which the given dimensions are reversed."""
    spec = expect_tensor(input, "flip")
    if dims is None and not order:
        raise TypeError("flip() needs the dimensions to reverse")
    flipped = spec.dims(dims if dims is not None else order[0] if len(order) == 1 else order)
    return FLIP.apply((input, flipped)) if spec.ndim and flipped else input.clone()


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
