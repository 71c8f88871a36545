"""How indices map onto memory. Strides count elements, and are never negative."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import TypeAlias

from workbench.spec.caching import plan_cache
from workbench.spec.shapes import Shape

Strides: TypeAlias = tuple[int, ...]


class memory_format(Enum):
    """An order in which to lay out a new tensor's dimensions."""

    contiguous_format = 0
    preserve_format = 1
    channels_last = 2
    channels_last_3d = 3

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__
    __hash__ = object.__hash__  # An enum's own is written in Python, and plans are keyed on these.


contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format
channels_last = memory_format.channels_last
channels_last_3d = memory_format.channels_last_3d


def packed(shape: Shape, fastest_first: Iterable[int]) -> Strides:
    """Strides that leave no gaps, with the dimensions in the given order."""
    strides = [0] * len(shape)
    step = 1
    for dim in fastest_first:
        strides[dim] = step
        step *= shape[dim] or 1
    return tuple(strides)


def contiguous(shape: Shape) -> Strides:
    """Row-major strides: the last index moves fastest."""
    return packed(shape, reversed(range(len(shape))))


def format_order(ndim: int, layout: memory_format) -> tuple[int, ...]:
    """The dimensions from fastest to slowest in a memory format."""
    if layout is contiguous_format:
        return tuple(reversed(range(ndim)))
    if layout is preserve_format:
        raise RuntimeError("preserve_format needs a tensor whose format it could preserve")
    if not isinstance(layout, memory_format):
        raise TypeError(f"expected a memory format such as wb.contiguous_format, got {layout!r}")
    needed = 4 if layout is channels_last else 5
    if ndim != needed:
        raise RuntimeError(f"required rank {needed} tensor to use {layout.name} format")
    return (1, *range(ndim - 1, 1, -1), 0)


def is_packed(shape: Shape, strides: Strides, fastest_first: Iterable[int]) -> bool:
    expected = packed(shape, fastest_first)
    return 0 in shape or all(
        size == 1 or a == b for size, a, b in zip(shape, strides, expected, strict=True)
    )


@plan_cache
def suggested_format(shape: Shape, strides: Strides) -> memory_format:
    """The format that a layer's result takes from its input: channels last if it clearly is."""
    if len(shape) not in (4, 5) or 0 in shape or strides[1] == 0:
        return contiguous_format
    layout = channels_last if len(shape) == 4 else channels_last_3d
    reach = 0
    for dim in format_order(len(shape), layout):
        if strides[dim] < reach or (dim == 0 and reach == strides[1]):
            return contiguous_format
        reach = strides[dim] * shape[dim]
    return layout


def is_dense(shape: Shape, strides: Strides) -> bool:
    """Whether the elements fill a block of memory exactly, in some order of the dimensions."""
    return is_packed(shape, strides, sorted(range(len(shape)), key=strides.__getitem__))


def span(shape: Shape, strides: Strides) -> int:
    """The number of slots from the first element to the last, gaps included."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def may_overlap(shape: Shape, strides: Strides) -> bool:
    """False if no two indices can share a slot, because each stride clears all smaller ones."""
    reach = 0
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride <= reach:
            return 0 not in shape
        reach += (size - 1) * stride
    return False


def stretch(shape: Shape, strides: Strides, target: Shape) -> Strides:
    """Strides that broadcast to `target`: a stride of 0 repeats an element."""
    added = len(target) - len(shape)
    kept = zip(shape, strides, target[added:], strict=True)
    return (0,) * added + tuple(stride if size == wanted else 0 for size, stride, wanted in kept)


def memory_order(shape: Shape, operands: Sequence[Strides]) -> list[int]:
    """The dimensions from fastest to slowest in the operands; earlier operands decide first."""

    def compare(first: int, second: int) -> int:
        for strides in operands:
            if strides[first] == 0 or strides[second] == 0:
                continue
            if strides[first] != strides[second]:
                return strides[first] - strides[second]
            if shape[first] > shape[second]:
                return 1
        return 0

    # Broadcast dimensions compare with nothing, so this is no total order and `sorted` would
    # not give PyTorch's result. An insertion sort can step over the undecided pairs.
    order = list(reversed(range(len(shape))))
    for start in range(1, len(order)):
        moving = start
        for earlier in reversed(range(start)):
            verdict = compare(order[earlier], order[moving])
            if verdict < 0:
                break
            if verdict > 0:
                order[earlier], order[moving] = order[moving], order[earlier]
                moving = earlier
    return order


def for_reshape(shape: Shape, strides: Strides, new_shape: Shape) -> Strides | None:
    """Strides that show the same elements in `new_shape`, or None if that takes a copy."""
    if 0 in shape and shape == new_shape:
        return strides
    if 0 in shape or not shape:
        return contiguous(new_shape)
    # Merge neighbours that step evenly into runs; a new dimension may not straddle two runs.
    runs = [[shape[-1], strides[-1]]]
    for size, stride in zip(shape[-2::-1], strides[-2::-1], strict=True):
        if size == 1 or stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= size
        else:
            runs.append([size, stride])
    result: list[int] = []
    waiting = list(new_shape)
    for length, step in runs:
        covered = 1
        while waiting and (covered < length or waiting[-1] == 1):
            result.append(covered * step)
            covered *= waiting.pop()
        if covered != length:
            return None
    return tuple(reversed(result))
