"""Products of a few rows with the rows of a large matrix, as in decoding one token at a time.

Each weight is used so little that only reading it counts. So nothing is packed, and the vectors
lie along the sum, which is the order of the memory.
"""

from __future__ import annotations

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import pool
from workbench.kernels.cpu.abi import COLUMNS_AT_ONCE, A, B
from workbench.kernels.cpu.arrangement import lanes, swapped
from workbench.kernels.geometry import Contraction, at_least, count
from workbench.spec.dtypes import in_registers

_MOST_ROWS = 4
_SHORTEST, _LONGEST = 32, 1 << 14  # A longer sum would drift in float32.
_FEWEST_WEIGHTS = 1 << 12


def suits(work: Contraction) -> bool:
    axes = work.batch, work.rows, work.columns, work.depth
    if max(map(len, axes)) > 1 or not work.depth or not work.dtype.is_floating_point:
        return False
    (depth, strides), (few, many) = work.depth[0], sorted(map(count, axes[1:3]))
    is_thin = few <= _MOST_ROWS < many and many * depth >= _FEWEST_WEIGHTS
    return is_thin and strides[A] == strides[B] == 1 and _SHORTEST <= depth <= _LONGEST


def bind(work: Contraction) -> Launch:
    """`dots_kernel.py` describes the layout."""
    from workbench.kernels.cpu import loader

    is_swapped = count(work.rows) > count(work.columns)
    work = swapped(work) if is_swapped else work
    (rows,), (columns,), (batch,) = (
        at_least(x, 1, 4) for x in (work.rows, work.columns, work.batch)
    )
    depth, size, groups = (
        count(work.depth),
        work.dtype.itemsize,
        -(-columns.size // COLUMNS_AT_ONCE),
    )
    layout = [is_swapped, work.has_bias, columns.size, depth]
    layout += [stride * size for axis in (rows, columns, batch) for stride in axis.strides]
    types = work.dtype.name, in_registers(work.dtype).name
    width = lanes(work) * (2 if rows.size == 1 else 1)  # One row leaves registers to spare.
    kernel = loader.handwritten("dots_kernel", "make_dots", *types, size, rows.size, width)
    items = batch.size * groups
    return Launch(pool.bind(kernel, layout, [False] * 4, items, items * depth * 2))
