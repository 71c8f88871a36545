"""The native sort: a bottom-up merge sort of int64 keys that carries their positions along."""

from typing import Any

from numba import types

from workbench.kernels.cpu.compiler import positive, routine
from workbench.kernels.cpu.intrinsics import advance, external, pointer, where
from workbench.kernels.faults import Fault

int64 = types.int64
allocate, release = external("malloc", int64), external("free", int64)
OUT_OF_MEMORY = int(Fault.MEMORY)


@routine
def _merge_runs(keys: Any, order: Any, new_keys: Any, new_order: Any, run: int, size: int) -> None:
    for start in range(0, size, positive(2 * run)):
        middle, end = min(start + run, size), min(start + 2 * run, size)
        left, right = start, middle
        for place in range(start, end):
            # No branch here: on random keys the processor would guess half of them wrong.
            is_smaller = keys[min(right, end - 1)] < keys[min(left, end - 1)]
            from_right = (left == middle) | ((right < end) & is_smaller)
            source = where(from_right, right, left)
            new_keys[place], new_order[place] = keys[source], order[source]
            left, right = left + 1 - from_right, right + from_right


def make_sort() -> Any:
    def sort_rows(layout: Any, operands: Any, start: int, stop: int) -> int:
        size = layout[0]
        memory = allocate(16 * size)
        if memory == 0:
            return OUT_OF_MEMORY
        for row in range(start, stop):
            keys = advance(pointer(operands[0], int64), row * size)
            result = order = advance(pointer(operands[1], int64), row * size)
            spare_keys, spare_order = pointer(memory, int64), pointer(memory + 8 * size, int64)
            for index in range(size):
                order[index] = index
            run = 1
            while run < size:
                _merge_runs(keys, order, spare_keys, spare_order, run, size)
                keys, order, spare_keys, spare_order = spare_keys, spare_order, keys, order
                run *= 2
            for index in range(size):
                result[index] = order[index]
        release(memory)
        return 0

    return sort_rows
