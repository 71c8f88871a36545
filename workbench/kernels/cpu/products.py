"""The native matrix product, which serves matmul and every direction of convolution.

Its items are blocks of the result. Each is summed a slab of the depth at a time, in strips of rows
and panels of columns. All blocks have the same offsets from their corners, so `tables.py` has
listed those beforehand, with the moves that copy operands into an order that suits the tiles.
"""

from typing import Any

from numba import types

from workbench.kernels.cpu import abi
from workbench.kernels.cpu.abi import BIAS, CORNER_WORDS, MAX_ARGUMENTS, OUT, STRIP_ROWS, A, B
from workbench.kernels.cpu.compiler import routine
from workbench.kernels.cpu.intrinsics import (
    address_of,
    advance,
    call_kernel,
    external,
    pointer,
    stack,
)
from workbench.kernels.faults import Fault

int64, uint64 = types.int64, types.uint64
allocate, release = external("malloc", int64), external("free", int64)
OUT_OF_MEMORY = int(Fault.MEMORY)
STACK_BYTES = 16 << 10


@routine
def _locate(corner: Any, origin: Any, axes: Any, number: int) -> None:
    """Go from `origin` by the steps along `axes` that are the digits of `number`."""
    for word in range(CORNER_WORDS):
        corner[word] = origin[word]
    rest = uint64(number)
    for axis in range(axes[0]):
        entry = advance(axes, 1 + axis * (1 + CORNER_WORDS))
        digit, rest = int64(rest % uint64(entry[0])), rest // uint64(entry[0])
        for word in range(CORNER_WORDS):
            corner[word] += digit * entry[1 + word]


@routine
def _move(
    layout: Any, which: int, source: int, target: int, first: int, stop: int, others: int
) -> int:
    """Copy positions `first` to `stop` of one side, by some of the other, if the plan says so.

    Returns where the values are now.
    """
    if not layout[which]:
        return source
    move, job = advance(layout, layout[which]), stack(int64, 6)
    job[0], job[1], job[2], job[3], job[4], job[5] = source, target, first, stop, 0, others
    along = 2 * move[abi.ALONG]
    call_kernel(move[abi.MOVE_KERNEL], move, job, abi.RANGES + along, abi.RANGES + 2 - along)
    return target


def make_epilogue() -> Any:
    """Run a pointwise loop on some rows of a block of the result, which is one dense matrix."""

    def epilogue(layout: Any, job: Any, first: int, stop: int) -> int:
        loop, operands = advance(layout, layout[abi.EPILOGUE]), pointer(job[A], int64)
        slots, axes = loop[abi.SLOTS], advance(loop, abi.AXES)
        element = (job[OUT] - operands[OUT]) // layout[abi.ITEMSIZE]
        row, column = first + element // axes[0], element % axes[0]
        corner = stack(int64, MAX_ARGUMENTS)
        for slot in range(slots):
            moved = column * axes[1 + slot] + row * axes[slots + 2 + slot]
            corner[slot] = operands[OUT + 1 + slot] + moved
        width, height = job[abi.WIDTH], stop - first
        if width == axes[0] and loop[abi.KEPT_AXES] == 1:  # Each row follows on the last.
            width, height = width * height, 1
        return int(call_kernel(loop[abi.BLOCK_KERNEL], axes, corner, width, height))

    return epilogue


def make_blocks() -> Any:
    def blocks(layout: Any, operands: Any, start: int, stop: int) -> int:
        needed = layout[abi.SCRATCH_BYTES] + 64
        small = address_of(stack(types.uint8, STACK_BYTES))
        memory = small if needed <= STACK_BYTES else allocate(needed)
        if memory == 0:
            return OUT_OF_MEMORY
        scratch, swapped = (memory + 63) & -64, layout[abi.IS_SWAPPED]
        origin, block = stack(int64, CORNER_WORDS), stack(int64, CORNER_WORDS)
        slab, job = stack(int64, CORNER_WORDS), stack(int64, CORNER_WORDS)
        origin[A], origin[B] = operands[swapped], operands[1 - swapped]
        origin[BIAS], origin[OUT] = operands[BIAS], operands[OUT]
        origin[abi.TOP] = origin[abi.LEFT] = origin[abi.FRONT] = 0
        status = b = last_b = last_columns = 0

        for item in range(start, stop):
            _locate(block, origin, advance(layout, layout[abi.BLOCK_AXES]), item)
            rows = min(layout[abi.BLOCK_ROWS], layout[abi.ROWS] - block[abi.TOP])
            columns = min(layout[abi.BLOCK_COLUMNS], layout[abi.COLUMNS] - block[abi.LEFT])
            spare = scratch + layout[abi.SCRATCH_BIAS]
            bias = _move(
                layout, abi.PACK_BIAS, block[BIAS], spare, 0, rows if swapped else columns, 1
            )
            out = scratch + layout[abi.SCRATCH_OUT] if layout[abi.UNPACK] else block[OUT]

            for number in range(layout[abi.SLABS]):
                _locate(slab, block, advance(layout, layout[abi.SLAB_AXES]), number)
                depth = min(layout[abi.SLAB_DEPTH], layout[abi.DEPTH] - slab[abi.FRONT])
                # A block below the last one can use the same panels.
                if (slab[B] != last_b) | (columns != last_columns) | (layout[abi.SLABS] > 1):
                    b = _move(layout, abi.PACK_B, slab[B], scratch, 0, columns, depth)
                    last_b, last_columns = slab[B], columns

                for top in range(0, rows, STRIP_ROWS):
                    bottom, spare = min(top + STRIP_ROWS, rows), scratch + layout[abi.SCRATCH_A]
                    job[A] = _move(layout, abi.PACK_A, slab[A], spare, top, bottom, depth)
                    job[abi.FIRST_ROW], left = top, 0
                    job[abi.ACCUMULATES] = number + layout[abi.ADDS]
                    while left < columns:
                        width = min(layout[layout[abi.PANEL_WIDTHS] + left], columns - left)
                        job[B] = b + layout[layout[abi.COLUMN_OFFSETS_B] + left]
                        job[OUT] = out + layout[layout[abi.COLUMN_OFFSETS_OUT] + left]
                        job[BIAS], job[abi.WIDTH] = bias + left * layout[abi.BIAS_STEP], width
                        tile = layout[layout[abi.TILE_KERNELS] + width]
                        call_kernel(tile, layout, job, bottom, depth)
                        left += width
                    if number + 1 == layout[abi.SLABS]:
                        _move(layout, abi.UNPACK, out, block[OUT], top, bottom, columns)
                        if layout[abi.EPILOGUE]:
                            job[A], job[OUT] = address_of(operands), block[OUT]
                            job[abi.WIDTH] = columns
                            epilogue = layout[abi.EPILOGUE_KERNEL]
                            status |= call_kernel(epilogue, layout, job, top, bottom)
        if memory != small:
            release(memory)
        return status

    return blocks
