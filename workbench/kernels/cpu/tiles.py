"""The innermost kernels of a matrix product: one that multiplies, and two that copy.

They address memory through tables of offsets, so any strides will do, overlapping windows included.
Half types become float32 as they are loaded, and the result is rounded as it is copied out.
Where the processor multiplies bfloat16 in pairs, a word holds two steps of the sum.
"""

from typing import Any

from workbench.kernels.cpu import abi
from workbench.kernels.cpu.compiler import routine
from workbench.kernels.cpu.intrinsics import advance, stack
from workbench.kernels.cpu.simd import (
    add,
    converted,
    dot_add,
    filled,
    int64,
    known_or,
    load,
    look_up,
    multiply_add,
    paired,
    prefetch,
    store,
    stored_as,
    transposed,
)


def make_tile(type_name: str, b_type: str, height: int, lanes: int, known_width: int | None) -> Any:
    """`out = a @ b` for one panel of `b`, a tile at a time: so many totals as fit the registers.

    The panel fills `known_width` of the lanes. Without one, the kernel is told at each call.
    """
    element, stored, fixed = stored_as(type_name), stored_as(b_type), known_width or 0
    step, b_type = (dot_add, type_name) if b_type == abi.PAIRS else (multiply_add, b_type)

    def tile(layout: Any, job: Any, stop: int, depth: int) -> int:
        a, b, bias, out = job[abi.A], job[abi.B], job[abi.BIAS], job[abi.OUT]
        a_steps = advance(layout, layout[abi.STEP_OFFSETS_A])
        b_steps = advance(layout, layout[abi.STEP_OFFSETS_B])
        width = known_or(fixed, job[abi.WIDTH])
        for row in range(job[abi.FIRST_ROW], stop, height):
            a_rows = look_up(advance(layout, layout[abi.ROW_OFFSETS_A]), row, stop, height)
            out_rows = look_up(advance(layout, layout[abi.ROW_OFFSETS_OUT]), row, stop, height)
            prefetch(out, out_rows)
            totals = filled(element(0), height, lanes)
            for k in range(depth):
                b_row = converted(load(b, (b_steps[k],), width, stored, lanes), b_type, type_name)
                totals = step(a + a_steps[k], a_rows, b_row, totals)
            if job[abi.ACCUMULATES]:
                totals = add(totals, load(out, out_rows, width, element, lanes))
            elif layout[abi.HAS_BIAS] & layout[abi.IS_SWAPPED]:
                biases = look_up(advance(layout, layout[abi.ROW_OFFSETS_BIAS]), row, stop, height)
                totals = multiply_add(bias, biases, filled(element(1), 1, lanes), totals)
            elif layout[abi.HAS_BIAS]:
                totals = add(totals, load(bias, (0,), width, element, lanes))
            store(out, out_rows, width, totals)
        return 0

    return tile


def make_copy(old: str, new: str, lanes: int) -> Any:
    """A move whose runs lie along the same side in source and target."""
    element = stored_as(old)

    @routine
    def singles(move: Any, start: int, lines: Any, count: int) -> Any:
        return converted(load(start, lines, count, element, lanes), old, new)

    @routine
    def pairs(move: Any, start: int, lines: Any, count: int) -> Any:
        second = load(start + move[abi.PARTNER], lines, count, element, lanes)
        return paired(load(start, lines, count, element, lanes), second)

    read = pairs if new == abi.PAIRS else singles

    def copy(move: Any, job: Any, along: int, across: int) -> int:
        source, target = job[abi.SOURCE], job[abi.TARGET]
        run_from = advance(move, move[abi.ALONG_TABLES])
        run_to = advance(move, move[abi.ALONG_TABLES + 1])
        runs = advance(move, move[abi.ALONG_TABLES + 2])
        line_from = advance(move, move[abi.ACROSS_TABLES])
        line_to = advance(move, move[abi.ACROSS_TABLES + 1])
        stop, last_line = job[along + 1], job[across + 1]
        # Four lines at a time: enough to share the work on a run, and few enough to prefetch.
        for line in range(job[across], last_line, 4):
            lines_from = look_up(line_from, line, last_line, 4)
            lines_to = look_up(line_to, line, last_line, 4)
            ahead = look_up(line_from, min(line + 8, last_line - 1), last_line, 4)
            at = job[along]
            while at < stop:
                count = 1 if lanes == 1 else min(runs[at], stop - at)
                start, end = source + run_from[at], target + run_to[at]
                prefetch(start, ahead)
                if count == lanes:
                    store(end, lines_to, lanes, read(move, start, lines_from, lanes))
                else:
                    store(end, lines_to, count, read(move, start, lines_from, count))
                at += count
        return 0

    return copy


def make_transpose(old: str, new: str, side: int) -> Any:
    """A move whose runs lie along one side in the source, and along the other in the target."""
    element = stored_as(old)

    def transpose(move: Any, job: Any, along: int, across: int) -> int:
        source, target = job[abi.SOURCE], job[abi.TARGET]
        run_from = advance(move, move[abi.ALONG_TABLES])
        run_to = advance(move, move[abi.ALONG_TABLES + 1])
        runs = advance(move, move[abi.ALONG_TABLES + 2])
        line, last_line, stop = job[across], job[across + 1], job[along + 1]
        while line < last_line:
            lines = min(move[move[abi.ACROSS_TABLES + 2] + line], last_line - line)
            lines_from = look_up(advance(move, move[abi.ACROSS_TABLES]), line, line + lines, side)
            end = target + move[move[abi.ACROSS_TABLES + 1] + line]
            at = job[along]
            while at < stop:
                count, start = min(runs[at], stop - at), source + run_from[at]
                if count + lines == 2 * side:
                    block = converted(load(start, lines_from, side, element, side), old, new)
                    store(end, look_up(advance(run_to, at), 0, side, side), side, transposed(block))
                else:
                    block = converted(load(start, lines_from, count, element, side), old, new)
                    store(end, look_up(run_to, at, at + count, side), lines, transposed(block))
                at += count
            line += lines
        return 0

    return transpose


def make_transposing_loop(side: int) -> Any:
    """In place of a generated loop: copy 4-byte elements from dense columns to dense rows."""
    element, words = stored_as("float32"), 2 * side

    def transpose(axes: Any, operands: Any, width: int, height: int) -> int:
        across, down, offsets = axes[1], axes[5], stack(int64, words)
        for line in range(side):
            offsets[line], offsets[side + line] = line * across, line * down
        for top in range(0, height, side):
            rows = min(side, height - top)
            lines_to = look_up(advance(offsets, side), 0, rows, side)
            for left in range(0, width, side):
                columns = min(side, width - left)
                start = operands[0] + left * across + 4 * top
                end = operands[1] + top * down + 4 * left
                # Each side has more streams than the processor's own prefetching can follow.
                prefetch(start + 128, look_up(offsets, 0, columns, side))
                prefetch(end + 128, lines_to)
                if rows + columns == words:
                    block = load(start, look_up(offsets, 0, side, side), side, element, side)
                    store(end, lines_to, side, transposed(block))
                else:
                    block = load(start, look_up(offsets, 0, columns, side), rows, element, side)
                    store(end, lines_to, columns, transposed(block))
        return 0

    return transpose
