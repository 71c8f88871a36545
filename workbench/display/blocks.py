"""Walking a tensor of any size in blocks that fit the processor's cache, and pooling them."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from workbench.display.snapshot import Array, Block

BLOCK_SIZE = 1 << 18


@dataclass(frozen=True)
class Pooling:
    """How elements map to the cells of a picture, per dimension.

    The first `extent` positions are covered, `factor` positions to a cell.
    """

    factors: tuple[int, ...]
    extents: tuple[int, ...]

    @property
    def grid(self) -> tuple[int, ...]:
        pairs = zip(self.extents, self.factors, strict=True)
        return tuple(-(-extent // factor) for extent, factor in pairs)

    def cells_under(self, block: Block) -> Block:
        """The part of the grid that a block falls in; empty if the picture leaves it out."""
        return tuple(
            slice(min(part.start // factor, cells), min(-(-part.stop // factor), cells))
            for part, factor, cells in zip(block, self.factors, self.grid, strict=True)
        )


def split(
    shape: tuple[int, ...], factors: tuple[int, ...], order: list[int], room: int | None = None
) -> list[Block]:
    """Blocks that tile a tensor whose dimensions lie in memory in `order`, outermost first.

    Along each dimension a block starts where a cell starts, or else stays inside one cell.
    It has about `room` elements.
    """
    pieces: list[list[slice]] = [[] for _ in shape]
    room = room or BLOCK_SIZE
    for axis in reversed(order):
        size, factor = shape[axis], factors[axis]
        if size <= room:
            starts = [0]
        elif factor <= room:
            starts = list(range(0, size, room // factor * factor))
        else:
            step = -(-factor // -(-factor // room))  # equal shares of a cell
            cells = range(0, size, factor)
            starts = [at for cell in cells for at in range(cell, min(cell + factor, size), step)]
        pieces[axis] = [slice(*ends) for ends in zip(starts, [*starts[1:], size], strict=True)]
        room = max(1, room // size)
    return list(product(*pieces))


def pool(operation: np.ufunc, values: Array, factors: list[int]) -> Array:
    """Shrink each axis by its factor, keeping the minimum or the maximum of each cell."""
    for axis, factor in enumerate(factors):
        size, before, after = values.shape[axis], values.shape[:axis], values.shape[axis + 1 :]
        if factor == 1 or size == 1:
            continue
        outer, inner = math.prod(before), math.prod(after)
        values = values.reshape(outer, size, inner)
        whole = size // factor * factor
        parts = []
        if whole:
            parts.append(_reduce(operation, values[:, :whole].reshape(outer, -1, factor, inner)))
        if whole < size:
            parts.append(_reduce(operation, values[:, None, whole:]))
        values = np.concatenate(parts, axis=1).reshape(*before, -1, *after)
    return values


def _reduce(operation: np.ufunc, values: Array) -> Array:
    """[outer, cells, factor, inner] to [outer, cells, inner]."""
    # NumPy is slow when its inner loop is short. Folding the halves of an axis onto each other
    # keeps that loop long, and halves that overlap do no harm to a minimum or a maximum.
    while 1 < values.shape[3] < 128 and values.shape[2] > 2:
        half = (values.shape[2] + 1) // 2
        values = operation(values[:, :, :half], values[:, :, -half:])
    return np.asarray(operation.reduce(values, axis=2))
