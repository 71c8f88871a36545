"""From masks to positions: finding, reading and replacing the elements that a mask marks."""

from __future__ import annotations

import math
import operator
from typing import Literal, overload

import numpy as np

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, alias, aligned, allocate, expect_tensor, restride
from workbench.core.dispatch import public
from workbench.core.execution import contiguous_values, execute, launch
from workbench.core.formula import Pointwise
from workbench.core.host import to_array
from workbench.core.op import routine
from workbench.core.primitive import Primitive
from workbench.core.views import recording_edges
from workbench.kernels import scalar
from workbench.kernels.backend import Launch
from workbench.kernels.cpu import sorting
from workbench.kernels.expression import Expr, operand, where
from workbench.kernels.program import Output, Program
from workbench.kernels.work import OpaqueWork
from workbench.modes import on_ops
from workbench.ops.composites import every_example, expect_values, unnamed
from workbench.ops.indexing.binary_search import bisect
from workbench.ops.indexing.gathers import check_source, take
from workbench.ops.indexing.packing import PACK, UNPACK
from workbench.ops.indexing.selection import TAKE, Selection
from workbench.ops.reduction.scans import RUNNING_SUM
from workbench.ops.shapes.concatenation import stack
from workbench.ops.tensors.factories import arange, ones_like
from workbench.spec import dtypes, shapes
from workbench.spec.caching import plan_cache
from workbench.spec.devices import CPU, META
from workbench.spec.dtypes import Kind
from workbench.spec.shapes import Shape, ShapeLike
from workbench.spec.spec import Spec, contiguous_spec

# Each true element stores its position at its rank among them; the others go to a spare slot.
_SLOT = where(operand(0, dtypes.bool), operand(1, dtypes.int64) - 1, operand(2, dtypes.int64))
_COMPACT = Program(
    "nonzero",
    (dtypes.bool, dtypes.int64, dtypes.int64, dtypes.int64),
    (Output(scalar.element_index(), dtypes.int64, into=3, offset=_SLOT),),
)


def _flat_mask(input: Tensor) -> Tensor:
    spec = input._spec
    if spec.is_contiguous:
        flat = alias(input, spec.with_shape((spec.numel,)))
    else:
        flat = unnamed(input.detach()).reshape(spec.numel)
    return flat if flat._spec.dtype is dtypes.bool else flat.ne(0)


@plan_cache
def _compactor(shape: Shape) -> Launch:
    return Launch(sorting.compact(shape).run, OpaqueWork("nonzero", (1,)))


def _count(mask: Tensor) -> int:
    return int(np.count_nonzero(to_array(mask)))


@routine("nonzero")
def _true_places(input: Tensor, function: str, is_flat: bool) -> Tensor:
    """The positions of the non-zero elements in the flattened tensor, or their coordinates."""
    spec = expect_tensor(input, function)
    expect_values(spec, function)
    mask = input if spec.is_contiguous and spec.dtype is dtypes.bool else _flat_mask(input)
    if spec.device is not CPU:
        flat = _by_running_count(_flat_mask(mask))
        return flat if is_flat else stack(_coordinates(flat, spec.shape), 1)
    mask = contiguous_values(mask)  # A vector may still be strided, or expanded.
    count, shape = _count(mask), (spec.numel,) if is_flat else spec.shape
    whole, result = _table_specs(count, 0 if is_flat else spec.ndim)
    table = allocate(whole)
    if count:
        launch(_compactor(shape), mask, table, count)
    return alias(table, result)


@plan_cache
def _table_specs(count: int, columns: int) -> tuple[Spec, Spec]:
    """A table with the spare row that the kernel needs, and without. A vector has no columns."""
    row = (columns,) if columns else ()
    whole = contiguous_spec((count + 1, *row), dtypes.int64, CPU)
    return whole, whole.with_shape((count, *row))


def _by_running_count(mask: Tensor) -> Tensor:
    (ranks,) = RUNNING_SUM((0,), True, mask)
    count = ranks[-1].item() if mask._spec.numel else 0
    flat = allocate(contiguous_spec((count + 1,), dtypes.int64, mask._spec.device))
    execute(_COMPACT, mask._spec.shape, mask, ranks, count, restride(flat, (), ()))
    return restride(flat, (count,), (1,))


def true_positions(input: Tensor, function: str) -> Tensor:
    """Where the non-zero elements are in the flattened tensor."""
    return _true_places(input, function, True)


def _split_position(flat: Expr, size: Expr) -> tuple[Expr, Expr]:
    outer = scalar.quotient(flat, size)
    return outer, flat - outer * size


_SPLIT_POSITION = Pointwise("unravel_index", promotion.int_to_long, _split_position)


def _coordinates(flat: Tensor, shape: Shape) -> list[Tensor]:
    """One index tensor for each dimension, from positions in the flattened tensor."""
    positions = []
    for size in reversed(shape[1:]):
        flat, inner = _SPLIT_POSITION.all_outputs(flat, size or 1)
        positions.append(inner)
    return [flat, *reversed(positions)]


@overload
def nonzero(
    input: Tensor, *, as_tuple: Literal[False] = False, out: Tensor | None = None
) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@public
def nonzero(
    input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None
) -> Tensor | tuple[Tensor, ...]:
    """The indices of the non-zero elements: one row each, or one tensor for each dimension."""
    if as_tuple and out is not None:
        raise TypeError("nonzero() does not take `out` together with as_tuple=True")
    if as_tuple:
        return tuple(_coordinates(true_positions(input, "nonzero"), input._spec.shape))
    if not expect_tensor(input, "nonzero").ndim:
        return mutation.deliver(true_positions(input, "nonzero").unsqueeze(1)[:, :0].detach(), out)
    table = _true_places(input, "nonzero", False)
    return table if out is None else mutation.deliver(table, out)


@public
def argwhere(input: Tensor) -> Tensor:
    """The indices of the non-zero elements, one row each."""
    return nonzero(input)


@public
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """`nonzero` with exactly `size` rows: cut short, or padded with `fill_value`."""
    spec = expect_tensor(input, "nonzero_static")
    if operator.index(size) < 0:
        raise RuntimeError(f"nonzero_static: size must not be negative, got {size}")
    flat = bisect(_flat_mask(input).cumsum(0), arange(size, device=spec.device), right=True)
    table = stack(_coordinates(flat, spec.shape), 1)[:, : spec.ndim]
    return table.masked_fill((flat == spec.numel).unsqueeze(1), fill_value)


@public
def unravel_index(indices: Tensor, shape: ShapeLike) -> tuple[Tensor, ...]:
    """Positions in a flattened tensor of this shape, as one index tensor for each dimension."""
    spec, sizes = expect_tensor(indices, "unravel_index", "indices"), shapes.integers(shape)
    if spec.dtype.kind is not Kind.INTEGER:
        raise TypeError(f"unravel_index: expected integer indices, got {spec}")
    if any(size < 0 for size in sizes):
        raise ValueError(f"unravel_index: a shape cannot have negative sizes, got {list(sizes)}")
    return tuple(_coordinates(indices.long() % math.prod(sizes), sizes)[: len(sizes)])


def _lined_up(input: Tensor, mask: Tensor, function: str) -> tuple[Tensor, Tensor]:
    """Both at their common shape. As in arithmetic, fully named ones pair by name."""
    spec, given = expect_tensor(input, function), expect_tensor(mask, function, "mask")
    if given.dtype is not dtypes.bool:
        raise RuntimeError(f"{function}: expected a mask of dtype bool, got {given}")
    if given.names is not None or spec.names is not None:
        mask = ones_like(input, dtype=dtypes.bool) & mask
        if spec.names is not None and None not in mask.names + spec.names:
            input = input.align_as(mask)
    if input._spec.shape == mask._spec.shape:
        return input, mask
    shape = shapes.broadcast([input._spec.shape, mask._spec.shape])
    return input.expand(shape), mask.expand(shape)


def _kept(mask: Tensor, *operands: Tensor) -> Tensor:
    """A backward pass gets a mask of its own, so that the user may go on to change theirs."""
    return unnamed(mask).clone() if recording_edges(operands) else mask


def marked_elements(input: Tensor, mask: Tensor, op: Primitive[Tensor]) -> Tensor:
    """The elements under a bool mask of the same shape. `op` is the `packer` for the CPU."""
    spec, place = input._spec, mask._spec.device
    if spec.device is place is CPU:
        return op.apply((input, _kept(mask, input), _count(mask)))
    positions = true_positions(mask, "selecting by a mask")
    positions = positions.to(spec.device) if place is CPU else positions
    selection = Selection((positions,), (0,), positions._spec.shape, (None,))
    return TAKE(input.reshape(spec.numel), selection)


@public
def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements where `mask` is true. The two broadcast."""
    return mutation.deliver(marked_elements(*_lined_up(input, mask, "masked_select"), PACK), out)


def _check_enough(needed: int, source: Spec) -> None:
    if needed > source.numel:
        raise RuntimeError(f"masked_scatter: the mask marks {needed} elements, more than {source}")


@public
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy of `input` whose elements under `mask` are those of `source`, taken in order."""
    target, marks = _lined_up(input, mask, "masked_scatter")
    given = check_source(input._spec, source, "masked_scatter")
    source = aligned(source, target._spec.names)
    # Unpacking takes least memory, but a mode may not be able to count the marks.
    if given.device is marks._spec.device is CPU and not (on_ops or marks._spec.names):
        count = _count(marks)
        _check_enough(count, given)
        return UNPACK(unnamed(source).reshape(-1)[:count], _kept(marks, source, target), target)
    ranks = _flat_mask(marks).cumsum(0)
    counts = every_example(ranks)[..., -1:]
    _check_enough(counts.max().item() if counts.numel() and given.device is not META else 0, given)
    if not given.numel:
        source = source.sum().to(given.dtype)
    values = take(source, ranks.sub_(1).clamp_(min=0).view(marks.shape))
    return values.where(marks, target).contiguous()


@public
def masked_scatter_(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """In-place `masked_scatter`."""
    return mutation.apply_in_place(masked_scatter, self, mask, source)
