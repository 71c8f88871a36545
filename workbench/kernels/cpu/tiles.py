"""The native matrix product, which serves matmul and every direction of convolution.

The innermost kernel keeps a tile of the result, 6 rows by a few vectors, in registers. Around it,
`b` is copied block by block into panels that the tile reads straight through. Operands are
addressed through tables of offsets, so any strides will do, overlapping windows included.
"""

from typing import Any

from numba import types

from workbench.kernels.cpu import abi, vectors
from workbench.kernels.cpu.abi import AXIS_WORDS, STRIP_ROWS, TILE_ROWS
from workbench.kernels.cpu.compiler import positive, routine
from workbench.kernels.cpu.intrinsics import (
    address_of,
    advance,
    call_kernel,
    external,
    pointer,
    stack,
)
from workbench.kernels.cpu.vectors import add, load, multiply_add, store, transpose_8x8
from workbench.kernels.faults import Fault

int64 = types.int64
allocate, release = external("malloc", int64), external("free", int64)
OUT_OF_MEMORY = int(Fault.MEMORY)

A, B, BIAS, OUT = range(4)
# What the tile kernel is given: offsets of rows and of steps in depth, and where things start.
A_ROWS, A_STEPS, OUT_ROWS, ADDEND_ROWS = range(4)
A_START, PANEL, OUT_START, ADDEND_START = range(4)


def make_tile(type_name: str, width: int) -> Any:
    """`out = addend + a @ panel` for `rows` rows, rounded up to whole tiles."""
    element = getattr(types, type_name)

    def tile(tables: Any, starts: Any, rows: int, depth: int) -> int:
        a, panel = pointer(starts[A_START], element), pointer(starts[PANEL], element)
        out, addend = pointer(starts[OUT_START], element), pointer(starts[ADDEND_START], element)
        steps = pointer(tables[A_STEPS], int64)
        for row in range(0, rows, TILE_ROWS):
            at = advance(pointer(tables[A_ROWS], int64), row)
            a0, a1, a2 = advance(a, at[0]), advance(a, at[1]), advance(a, at[2])
            a3, a4, a5 = advance(a, at[3]), advance(a, at[4]), advance(a, at[5])
            c0 = c1 = c2 = c3 = c4 = c5 = vectors.zeros_like(load(panel, 0, width))
            for k in range(depth):
                b, step = load(panel, k * width, width), steps[k]
                c0 = multiply_add(a0[step], b, c0)
                c1 = multiply_add(a1[step], b, c1)
                c2 = multiply_add(a2[step], b, c2)
                c3 = multiply_add(a3[step], b, c3)
                c4 = multiply_add(a4[step], b, c4)
                c5 = multiply_add(a5[step], b, c5)
            to = advance(pointer(tables[OUT_ROWS], int64), row)
            plus = advance(pointer(tables[ADDEND_ROWS], int64), row)
            # Rows past the end repeat the last one, so read all before writing any.
            c0, c1 = add(c0, load(addend, plus[0], width)), add(c1, load(addend, plus[1], width))
            c2, c3 = add(c2, load(addend, plus[2], width)), add(c3, load(addend, plus[3], width))
            c4, c5 = add(c4, load(addend, plus[4], width)), add(c5, load(addend, plus[5], width))
            store(out, to[0], c0)
            store(out, to[1], c1)
            store(out, to[2], c2)
            store(out, to[3], c3)
            store(out, to[4], c4)
            store(out, to[5], c5)
        return 0

    return tile


@routine
def _offset(group: Any, operand: int, position: int) -> int:
    offset = 0
    for axis in range(group[1]):
        entry = advance(group, 2 + axis * AXIS_WORDS)
        offset += position % entry[0] * entry[1 + operand]
        position //= entry[0]
    return offset


@routine
def _list_offsets(table: Any, group: Any, operand: int, first: int, count: int) -> None:
    """Fill `table` for `count` positions; those past the group's end repeat its last."""
    size, stride = group[2], group[3 + operand]
    done = 0
    while done < count:
        position = min(first + done, group[0] - 1)
        offset, run = _offset(group, operand, position), min(size - position % size, count - done)
        step = stride
        if position == group[0] - 1:
            step, run = 0, count - done
        for index in range(run):
            table[done + index] = offset + index * step
        done += run


@routine
def _is_run(offsets: Any, count: int) -> bool:
    mismatch = 0
    for index in range(count):
        mismatch |= offsets[index] - offsets[0] - index
    return mismatch == 0


@routine
def _pack(panel: Any, source: Any, steps: Any, depth: int, across: Any, width: int) -> None:
    """`panel[k, j] = source[steps[k] + across[j]]`, for a width that is a multiple of 8."""
    if _is_run(across, width):
        for k in range(depth):
            for j in range(0, width, 8):
                store(panel, k * width + j, load(source, steps[k] + across[0] + j, 8))
        return
    panel_rows = stack(int64, 8)
    for k in range(8):
        panel_rows[k] = k * width
    for j in range(0, width, 8):
        for first in range(0, depth, 8):
            corner = advance(panel, first * width + j)
            if first + 8 <= depth and _is_run(advance(steps, first), 8):
                transpose_8x8(corner, panel_rows, advance(source, steps[first]), advance(across, j))
                continue
            for k in range(min(8, depth - first)):
                for lane in range(8):
                    corner[k * width + lane] = source[steps[first + k] + across[j + lane]]


@routine
def _unpack(
    out: Any, down: Any, rows: int, across: Any, columns: int, strip: Any, at: Any, adds: bool
) -> None:
    """`out[down[i] + across[j]] = strip[at[i] + j]`, or `+=`, where `out` has no vector rows."""
    for first in range(0, rows, 8):
        if not adds and first + 8 <= rows and _is_run(advance(down, first), 8):
            for j in range(0, columns, 8):
                target = advance(out, down[first])
                transpose_8x8(target, advance(across, j), advance(strip, j), advance(at, first))
            continue
        for i in range(first, min(first + 8, rows)):
            for j in range(columns):
                place = down[i] + across[j]
                out[place] = out[place] + strip[at[i] + j] if adds else strip[at[i] + j]


def make_blocks(type_name: str) -> Any:
    """The kernel whose items are blocks of the result, each worked through a slab at a time."""
    element = getattr(types, type_name)
    itemsize = element.bitwidth // 8

    def blocks(layout: Any, operands: Any, start: int, stop: int) -> int:
        width, block_depth = positive(layout[abi.TILE_COLUMNS]), positive(layout[abi.BLOCK_DEPTH])
        block_rows, block_columns = layout[abi.BLOCK_ROWS], layout[abi.BLOCK_COLUMNS]
        batch, rows = advance(layout, layout[abi.GROUPS]), advance(layout, layout[abi.GROUPS + 1])
        columns = advance(layout, layout[abi.GROUPS + 2])
        depth = advance(layout, layout[abi.GROUPS + 3])
        row_blocks, column_blocks = -(-rows[0] // block_rows), -(-columns[0] // block_columns)

        values = (block_depth + 2) * block_columns + (block_depth + width) * STRIP_ROWS
        memory = allocate(values * itemsize + 8 * (3 * block_depth + 2 * block_columns) + 64)
        if memory == 0:
            return OUT_OF_MEMORY
        panels = pointer((memory + 63) & -64, element)
        biases = advance(panels, block_depth * block_columns)
        zeros = advance(biases, block_columns)
        strip = advance(zeros, block_columns)
        packed_a = advance(strip, width * STRIP_ROWS)
        a_steps = pointer(address_of(advance(panels, values)), int64)
        b_steps, packed_steps = advance(a_steps, block_depth), advance(a_steps, 2 * block_depth)
        b_columns = advance(packed_steps, block_depth)
        out_columns = advance(b_columns, block_columns)
        a_rows, out_rows = stack(int64, STRIP_ROWS), stack(int64, STRIP_ROWS)
        strip_rows, same_row = stack(int64, STRIP_ROWS), stack(int64, STRIP_ROWS)
        packed_rows, tables, starts = stack(int64, STRIP_ROWS), stack(int64, 4), stack(int64, 4)
        for i in range(STRIP_ROWS):
            strip_rows[i], same_row[i], packed_rows[i] = i * width, 0, i
        for k in range(block_depth):
            packed_steps[k] = k * STRIP_ROWS
        for j in range(block_columns):
            zeros[j] = biases[j] = 0

        for item in range(start, stop):
            matrix = item // (row_blocks * column_blocks)
            top = item % row_blocks * block_rows
            left = item // row_blocks % column_blocks * block_columns
            bottom, across = min(top + block_rows, rows[0]), min(block_columns, columns[0] - left)
            a = advance(pointer(operands[A], element), _offset(batch, A, matrix))
            b = advance(pointer(operands[B], element), _offset(batch, B, matrix))
            out = advance(pointer(operands[OUT], element), _offset(batch, OUT, matrix))
            if operands[BIAS]:
                bias = advance(pointer(operands[BIAS], element), _offset(batch, BIAS, matrix))
                _list_offsets(b_columns, columns, BIAS, left, block_columns)
                for j in range(block_columns):
                    biases[j] = bias[b_columns[j]]
            _list_offsets(b_columns, columns, B, left, block_columns)
            _list_offsets(out_columns, columns, OUT, left, block_columns)

            for front in range(0, depth[0], block_depth):
                slab = min(block_depth, depth[0] - front)
                _list_offsets(a_steps, depth, A, front, slab)
                _list_offsets(b_steps, depth, B, front, slab)
                for j in range(0, across, width):
                    _pack(advance(panels, j * slab), b, b_steps, slab, advance(b_columns, j), width)

                for row in range(top, bottom, STRIP_ROWS):
                    height = min(STRIP_ROWS, bottom - row)
                    _list_offsets(a_rows, rows, A, row, STRIP_ROWS)
                    _list_offsets(out_rows, rows, OUT, row, STRIP_ROWS)
                    starts[A_START] = address_of(a)
                    tables[A_ROWS], tables[A_STEPS] = address_of(a_rows), address_of(a_steps)
                    if layout[abi.PACKS_ROWS] and _is_run(a_rows, STRIP_ROWS):
                        _pack(packed_a, a, a_steps, slab, a_rows, STRIP_ROWS)
                        starts[A_START] = address_of(packed_a)
                        tables[A_ROWS] = address_of(packed_rows)
                        tables[A_STEPS] = address_of(packed_steps)

                    for j in range(0, across, width):
                        # Whole rows of a tile go straight to the result; others go by the strip.
                        is_direct = _is_run(advance(out_columns, j), width)
                        starts[PANEL] = address_of(advance(panels, j * slab))
                        starts[OUT_START] = address_of(
                            advance(out, out_columns[j]) if is_direct else strip
                        )
                        tables[OUT_ROWS] = address_of(out_rows if is_direct else strip_rows)
                        starts[ADDEND_START] = address_of(advance(zeros if front else biases, j))
                        tables[ADDEND_ROWS] = address_of(same_row)
                        if front and is_direct:
                            starts[ADDEND_START] = starts[OUT_START]
                            tables[ADDEND_ROWS] = tables[OUT_ROWS]
                        call_kernel(layout[abi.TILE_KERNEL], tables, starts, height, slab)
                        if not is_direct:
                            places, used = advance(out_columns, j), min(width, across - j)
                            _unpack(
                                out, out_rows, height, places, used, strip, strip_rows, front > 0
                            )
        release(memory)
        return 0

    return blocks
