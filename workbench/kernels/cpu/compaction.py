"""The native list of the places where a mask is true."""

from typing import Any

from numba import types

from workbench.kernels.cpu.intrinsics import advance, hint, pointer

int64, uint8 = types.int64, types.uint8


def make_compact() -> Any:
    """For a contiguous mask, a table with a row for each true element, and their count.

    The table has one spare row. The layout is the mask's number of dimensions, then its shape.
    """

    def compact(layout: Any, operands: Any, start: int, stop: int) -> int:
        mask, table, count = pointer(operands[0], uint8), pointer(operands[1], int64), operands[2]
        last, shape = layout[0] - 1, advance(layout, 1)
        width, found, outer = shape[last], 0, advance(table, count * (last + 1))
        for dim in range(last):  # The spare row holds the position among the outer dimensions.
            outer[dim] = 0
        while True:
            # Every element writes its column, and only a true one moves on: there is no branch.
            first = found
            for column in range(width):
                table[found * (last + 1) + last] = column
                found = min(found + (mask[column] != 0), count)
                hint("rolled")
            for dim in range(last):
                for row in range(first, found):
                    table[row * (last + 1) + dim] = outer[dim]
                    hint("rolled")
            mask, dim = advance(mask, width), last - 1
            while dim >= 0 and outer[dim] == shape[dim] - 1:
                outer[dim], dim = 0, dim - 1
            if dim < 0:
                return 0
            outer[dim] += 1

    return compact
