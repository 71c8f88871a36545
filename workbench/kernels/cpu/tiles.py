"""The innermost kernels of a matrix product: one that multiplies, and two that copy.

They address memory through tables of offsets, so any strides will do, overlapping windows included.
"""

from typing import Any

from numba import types

from workbench.kernels.cpu import abi
from workbench.kernels.cpu.intrinsics import advance
from workbench.kernels.cpu.simd import (
    add,
    filled,
    known_or,
    load,
    look_up,
    multiply_add,
    store,
    transposed,
)


def make_tile(type_name: str, height: int, lanes: int, known_width: int | None) -> Any:
    """`out = a @ b` for one panel of `b`, a tile at a time: so many totals as fit the registers.

    The panel fills `known_width` of the lanes. Without one, the kernel is told at each call.
    """
    element, fixed = getattr(types, type_name), known_width or 0

    def tile(layout: Any, job: Any, stop: int, depth: int) -> int:
        a, b, bias, out = job[abi.A], job[abi.B], job[abi.BIAS], job[abi.OUT]
        a_steps = advance(layout, layout[abi.STEP_OFFSETS_A])
        b_steps = advance(layout, layout[abi.STEP_OFFSETS_B])
        width = known_or(fixed, job[abi.WIDTH])
        for row in range(job[abi.FIRST_ROW], stop, height):
            a_rows = look_up(advance(layout, layout[abi.ROW_OFFSETS_A]), row, stop, height)
            totals = filled(element(0), height, lanes)
            for k in range(depth):
                b_row = load(b, (b_steps[k],), width, element, lanes)
                totals = multiply_add(a + a_steps[k], a_rows, b_row, totals)
            out_rows = look_up(advance(layout, layout[abi.ROW_OFFSETS_OUT]), row, stop, height)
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


def make_copy(type_name: str, lanes: int) -> Any:
    """A move whose runs lie along the same side in source and target."""
    element = getattr(types, type_name)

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
            at = job[along]
            while at < stop:
                count = 1 if lanes == 1 else min(runs[at], stop - at)
                start, end = source + run_from[at], target + run_to[at]
                if count == lanes:
                    store(end, lines_to, lanes, load(start, lines_from, lanes, element, lanes))
                else:
                    store(end, lines_to, count, load(start, lines_from, count, element, lanes))
                at += count
        return 0

    return copy


def make_transpose(type_name: str) -> Any:
    """A move whose runs lie along one side in the source, and along the other in the target."""
    element = getattr(types, type_name)

    def transpose(move: Any, job: Any, along: int, across: int) -> int:
        source, target = job[abi.SOURCE], job[abi.TARGET]
        run_from = advance(move, move[abi.ALONG_TABLES])
        run_to = advance(move, move[abi.ALONG_TABLES + 1])
        runs = advance(move, move[abi.ALONG_TABLES + 2])
        line, last_line, stop = job[across], job[across + 1], job[along + 1]
        while line < last_line:
            lines = min(move[move[abi.ACROSS_TABLES + 2] + line], last_line - line)
            lines_from = look_up(advance(move, move[abi.ACROSS_TABLES]), line, line + lines, 8)
            end = target + move[move[abi.ACROSS_TABLES + 1] + line]
            at = job[along]
            while at < stop:
                count, start = min(runs[at], stop - at), source + run_from[at]
                if count + lines == 16:
                    block = transposed(load(start, lines_from, 8, element, 8))
                    store(end, look_up(advance(run_to, at), 0, 8, 8), 8, block)
                else:
                    block = transposed(load(start, lines_from, count, element, 8))
                    store(end, look_up(run_to, at, at + count, 8), lines, block)
                at += count
            line += lines
        return 0

    return transpose
