"""The loops that a kernel runs, reduced to as few as the operands' strides allow."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from workbench.kernels.lowering import Body
from workbench.spec.dtypes import dtype
from workbench.spec.strides import memory_order


class Axis(NamedTuple):
    """One loop: its length, and each operand's stride along it in elements."""

    size: int
    strides: tuple[int, ...]


# The innermost axis comes first.
Axes: TypeAlias = tuple[Axis, ...]


class Loop(NamedTuple):
    """A body that runs for each `kept` position; its rows run along the `reduced` axes."""

    body: Body
    kept: Axes
    reduced: Axes
    # Whether it is known to run often, so that a kernel is worth compiling however small it is.
    is_hot: bool = False


class Contraction(NamedTuple):
    """`out[batch, row, column] = bias[batch, column] + sum(a[batch, row, k] * b[batch, k, column])`

    Each index may stand for several axes, which is how a convolution is a matrix product too.
    Strides and launch arguments are in the order a, b, bias, out; without a bias its address is 0.
    The strides of `b` may be negative.
    """

    dtype: dtype
    batch: Axes
    rows: Axes
    columns: Axes
    depth: Axes
    has_bias: bool


def count(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def simplify(axes: Sequence[Axis], by_operands: Sequence[int]) -> Axes:
    """Order axes, given outermost first, to walk some operands' memory forward, and merge them.

    A contiguous tensor of any shape becomes a single axis.
    """
    axes = [axis for axis in axes if axis.size != 1]
    sizes = tuple(axis.size for axis in axes)
    guides = [tuple(axis.strides[operand] for axis in axes) for operand in by_operands]
    merged: list[Axis] = []
    for axis in (axes[dim] for dim in memory_order(sizes, guides)):
        if merged and axis.strides == tuple(merged[-1].size * step for step in merged[-1].strides):
            merged[-1] = Axis(merged[-1].size * axis.size, merged[-1].strides)
        else:
            merged.append(axis)
    return tuple(merged)


def is_across_memory(body: Body, along_row: Axis, between_rows: Axis) -> bool:
    """Whether neighbouring rows are closer together than the elements of one row are."""
    for slot in body.memory_slots:
        along, between = abs(along_row.strides[slot]), abs(between_rows.strides[slot])
        if along and between:
            return between < along
    return False


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def at_least(axes: Axes, length: int, operands: int) -> Axes:
    """Pad with loops that run once."""
    return axes + (Axis(1, (0,) * operands),) * (length - len(axes))
