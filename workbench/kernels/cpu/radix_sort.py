"""The native sort of int64 keys. It never branches on a key, which would be mispredicted."""

from typing import Any

from numba import types

from workbench.kernels.cpu.compiler import routine
from workbench.kernels.cpu.intrinsics import advance, external, hint, pointer, stack
from workbench.kernels.faults import Fault

int64, uint64 = types.int64, types.uint64
allocate, release = external("malloc", int64), external("free", int64)
OUT_OF_MEMORY = int(Fault.MEMORY)
LONGEST_SHORT_ROW = 40


@routine
def _rank(keys: Any, order: Any, size: int) -> None:
    """Each key's place is the number of keys that come before it."""
    for index in range(size):
        key, place = keys[index], 0
        for other in range(size):
            place += (keys[other] < key) | ((keys[other] == key) & (other < index))
            hint("narrow rolled")
        order[place] = index


@routine
def _sort_by_bytes(keys: Any, result: Any, spare: Any, size: int) -> None:
    """Deal the keys into 256 piles by each byte in turn, from the lowest."""
    least, differing = keys[0], 0
    for index in range(size):
        least = min(least, keys[index])
        hint("narrow rolled")
    for index in range(size):  # Without their common part, small keys have few bytes.
        keys[index], result[index] = int64(uint64(keys[index]) - uint64(least)), index
        differing |= keys[index]
        hint("independent narrow rolled")
    order, new_keys, new_order = result, spare, advance(spare, size)
    piles = stack(int64, 256)
    for shift in range(0, 64, 8):
        if not (differing >> shift) & 255:
            continue
        for pile in range(256):
            piles[pile] = 0
        for index in range(size):
            piles[(keys[index] >> shift) & 255] += 1
        start = 0
        for pile in range(256):
            piles[pile], start = start, start + piles[pile]
        for index in range(size):
            key = keys[index]
            place = piles[(key >> shift) & 255]
            piles[(key >> shift) & 255] = place + 1
            new_keys[place], new_order[place] = key, order[index]
        keys, order, new_keys, new_order = new_keys, new_order, keys, order
    for index in range(size):
        result[index] = order[index]
        hint("independent narrow rolled")


def make_sort() -> Any:
    def sort_rows(layout: Any, operands: Any, start: int, stop: int) -> int:
        size = layout[0]
        memory = allocate(16 * size)
        if memory == 0:
            return OUT_OF_MEMORY
        for row in range(start, stop):
            keys = advance(pointer(operands[0], int64), row * size)
            order = advance(pointer(operands[1], int64), row * size)
            if size <= LONGEST_SHORT_ROW:
                _rank(keys, order, size)
            else:
                _sort_by_bytes(keys, order, pointer(memory, int64), size)
        release(memory)
        return 0

    return sort_rows
