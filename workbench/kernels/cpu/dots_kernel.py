"""The native side of `dots.py`. An item is a few columns of the result.

The layout says whether the factors are swapped and there is a bias. Then come the numbers of
columns and of steps, and the four operands' strides along the rows, the columns and the batch.
"""

from typing import Any

from numba import types

from workbench.kernels.cpu.abi import BIAS, COLUMNS_AT_ONCE, OUT, A, B
from workbench.kernels.cpu.compiler import routine
from workbench.kernels.cpu.intrinsics import advance, stack
from workbench.kernels.cpu.simd import (
    add,
    converted,
    filled,
    lane_sums,
    load,
    look_up,
    multiply_pairs,
    prefetch,
    store,
    stored_as,
    widened_in_any_order,
)

int64, uint64 = types.int64, types.uint64
_AHEAD = 1024  # In bytes. The processor's own guesses stop at the end of each page.


def make_dots(stored: str, wide: str, size: int, height: int, lanes: int) -> Any:
    element, zero, results = stored_as(stored), stored_as(wide)(0), height * COLUMNS_AT_ONCE
    widen = widened_in_any_order if height == 1 else converted

    def dots(layout: Any, given: Any, start: int, stop: int) -> int:
        columns, length = layout[2], layout[3] * size
        down, across, batch = advance(layout, 4), advance(layout, 8), advance(layout, 12)
        groups, table = uint64((columns - 1) // COLUMNS_AT_ONCE + 1), stack(int64, results)
        for row in range(height):
            table[row] = row * down[A]
        a_rows, whole = look_up(table, 0, height, height), length & -(lanes * size)
        for item in range(start, stop):
            # An item's columns lie far apart, so that each goes on where the last item's ended.
            number, left = int64(uint64(item) // groups), int64(uint64(item) % groups)
            apart, width = int64(groups), int64(uint64(columns - 1 - left) // groups) + 1
            a = given[layout[0]] + number * batch[A]
            b = given[1 - layout[0]] + number * batch[B] + left * across[B]
            b_rows = look_up(
                _spread(table, 1, width, 0, apart * across[B]), 0, width, COLUMNS_AT_ONCE
            )
            totals = filled(zero, results, lanes)
            for k in range(0, whole, lanes * size):
                prefetch(b + k + _AHEAD, b_rows)
                x = widen(load(a + k, a_rows, lanes, element, lanes), stored, wide)
                y = widen(load(b + k, b_rows, lanes, element, lanes), stored, wide)
                totals = multiply_pairs(x, y, totals)
            rest = (length - whole) // size
            if rest:
                x = widen(load(a + whole, a_rows, rest, element, lanes), stored, wide)
                y = widen(load(b + whole, b_rows, rest, element, lanes), stored, wide)
                totals = multiply_pairs(x, y, totals)
            sums = lane_sums(totals)
            if layout[1]:
                _spread(table, height, width, down[BIAS], apart * across[BIAS])
                bias = given[BIAS] + number * batch[BIAS] + left * across[BIAS]
                biases = load(bias, look_up(table, 0, results, results), 1, element, 1)
                sums = add(sums, converted(biases, stored, wide))
            _spread(table, height, width, down[OUT], apart * across[OUT])
            out = given[OUT] + number * batch[OUT] + left * across[OUT]
            store(out, look_up(table, 0, results, results), 1, converted(sums, wide, stored))
        return 0

    return dots


@routine
def _spread(table: Any, height: int, width: int, down: int, across: int) -> Any:
    """Fill in the offsets of some rows of columns. Those past `width` repeat the last."""
    for row in range(height):
        for column in range(COLUMNS_AT_ONCE):
            table[row * COLUMNS_AT_ONCE + column] = row * down + min(column, width - 1) * across
    return table
