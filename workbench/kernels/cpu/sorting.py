"""Bind the kernels that sort and that compact to a tensor's shape and strides."""

import math
from typing import Literal, NamedTuple

import numpy as np

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import pool
from workbench.kernels.geometry import Axis, simplify
from workbench.kernels.interrupts import uninterrupted
from workbench.spec import dtypes
from workbench.spec.devices import device
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec, contiguous_spec


class Ranks(NamedTuple):
    """Which part of each row's stable order is wanted: its start, or one element of it."""

    count: int  # type: ignore[assignment]
    first: int | Literal["median", "nanmedian"] = 0
    descending: bool = False


def can_rank(type: dtypes.dtype) -> bool:
    return not type.is_complex and type not in dtypes.RARE


@uninterrupted()  # It may be the first to import the compiler.
def rank(source: Spec, dim: int, ranks: Ranks, result: Spec, with_values: bool) -> Launch:
    """`run(source, indices)`, or `run(source, indices, values)`. Both are laid out as `result`."""
    from workbench.kernels.cpu import loader

    type, length, bits = source.dtype, source.shape[dim], 8 * source.dtype.itemsize
    infinity = np.array(np.inf, type.numpy).view(f"i{bits // 8}") if type.is_floating_point else 0
    # Keys are signed. An unsigned one has its top bit flipped, and a descending one every bit.
    flip = (0 if type.is_signed else -(2 ** (bits - 1))) ^ -ranks.descending
    is_median, first = isinstance(ranks.first, str), ranks.first
    layout = [length, source.strides[dim], result.strides[dim]]
    layout += [0 if isinstance(first, str) else first, ranks.count, is_median, first == "nanmedian"]
    rows = [
        Axis(size, (source.strides[each], result.strides[each]))
        for each, size in enumerate(source.shape)
        if each != dim
    ]
    axes = simplify(rows, [0])
    layout += [int(infinity), flip, with_values, len(axes)]
    for size, strides in axes:
        layout += [size, *strides]
    kernel = loader.handwritten("radix_sort", "make_sort", bits, length >= 2**31)
    work = source.numel * (32 if 2 * ranks.count > length else 4)
    operands = [False] * (2 + with_values)
    return Launch(pool.bind(kernel, layout, operands, source.numel // length, work))


@uninterrupted()
def compact(shape: Shape) -> Launch:
    """`run(mask, table, count)` lists the coordinates of the `count` true elements."""
    from workbench.kernels.cpu import loader

    kernel = loader.handwritten("compaction", "make_compact")
    return Launch(pool.bind(kernel, [len(shape), *shape], [False] * 3, 1, math.prod(shape)))


def sort(place: device, rows: int, length: int) -> Launch:
    keys = contiguous_spec((rows, length), dtypes.int64, place)
    return rank(keys, 1, Ranks(length), keys, with_values=False)
