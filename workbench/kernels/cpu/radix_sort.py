"""The native stable sort, of whole rows or of as much as it takes to find a few ranks.

Elements become integer keys of their own width. Loops do not branch on a key where that would be
mispredicted.
"""

from typing import Any

from numba import types

from workbench.kernels.cpu.compiler import routine
from workbench.kernels.cpu.intrinsics import (
    advance,
    external,
    hint,
    pointer,
    reinterpret,
    stack,
    where,
)
from workbench.kernels.faults import Fault

int32, int64, uint64, float64 = types.int32, types.int64, types.uint64, types.float64
allocate, release = external("malloc", int64), external("free", int64)
OUT_OF_MEMORY = int(Fault.MEMORY)
LONGEST_SHORT_ROW = 40
LEAST_KEY = -(2**63)

# The layout. AXES is followed by each axis of rows: its size, and its stride in and out.
LENGTH, STEP, OUT_STEP, FIRST, COUNT, IS_MEDIAN, SKIPS_NAN = range(7)
INFINITY, FLIP, WITH_VALUES, AXES = range(7, 11)


@routine
def _extremes(keys: Any, size: int) -> tuple[int, int]:
    least = greatest = keys[0]
    for index in range(size):
        least, greatest = min(least, keys[index]), max(greatest, keys[index])
        hint("narrow rolled")
    return int(least), int(greatest)


@routine
def _distance(key: int, least: int) -> int:
    """It may not fit in a signed word. A key below `least` comes out as very far."""
    return uint64(key) - uint64(least)  # type: ignore[no-any-return]


# Sorting


@routine
def _rank(keys: Any, places: Any, order: Any, size: int) -> None:
    """Each key's rank is the number of keys that come before it."""
    for index in range(size):
        key, rank = keys[index], 0
        for other in range(size):
            rank += (keys[other] < key) | ((keys[other] == key) & (other < index))
            hint("narrow rolled")
        order[rank] = places[index]


@routine
def _sort_by_bytes(keys: Any, places: Any, new_keys: Any, new_places: Any, size: int) -> Any:
    """Deal the keys into 256 piles by each byte in turn, from the lowest. Returns the places."""
    least, greatest = _extremes(keys, size)
    piles = stack(int64, 256)
    for shift in range(0, 64, 8):
        if not _distance(greatest, least) >> uint64(shift):  # Close keys have few bytes.
            break
        for pile in range(256):
            piles[pile] = 0
        for index in range(size):
            piles[((keys[index] - least) >> shift) & 255] += 1
        if piles[0] == size:
            continue
        start = 0
        for pile in range(256):
            piles[pile], start = start, start + piles[pile]
        for index in range(size):
            key = keys[index]
            pile = ((key - least) >> shift) & 255
            rank = piles[pile]
            piles[pile], new_keys[rank], new_places[rank] = rank + 1, key, places[index]
        keys, places, new_keys, new_places = new_keys, new_places, keys, places
    return places


# Selecting


@routine
def _bound(keys: Any, size: int, count: int) -> int:
    """A key that `count` keys are sure not to exceed: the least one of each of `count` groups."""
    bound, width = LEAST_KEY, size // count
    for group in range(count):
        bound = max(bound, _extremes(advance(keys, group * width), width)[0])
    return bound


@routine
def _bracket(keys: Any, size: int, rank: int) -> tuple[int, int, int]:
    """A range of only a few keys, among them that of `rank`; and how many keys lie below it."""
    (low, high), below, inside = _extremes(keys, size), 0, size
    piles = stack(int64, 256)
    while low < high and inside > max(LONGEST_SHORT_ROW // 2, size >> 6):
        span = _distance(high, low)
        bits = (reinterpret(float64(span), int64) >> 52) - 1022  # A float's exponent counts them.
        shift = uint64(max(bits - (8 if size > 1000 else 5), 0))
        for pile in range(int(span >> shift) + 1):
            piles[pile] = 0
        for index in range(size):
            if _distance(keys[index], low) <= span:
                piles[int(_distance(keys[index], low) >> shift)] += 1
        pile = 0
        while below + piles[pile] <= rank:
            below, pile = below + piles[pile], pile + 1
        low, inside = low + (pile << int(shift)), piles[pile]
        high = low + int(min(_distance(high, low), uint64((1 << int(shift)) - 1)))
    return low, high, below


@routine
def _keep(keys: Any, places: Any, size: int, is_whole: bool, low: int, high: int) -> int:
    """Move the keys of a range to the front, and count them. A whole row has no places yet."""
    kept, span = 0, _distance(high, low)
    for index in range(size):
        key = keys[index]
        keys[kept], places[kept] = key, index if is_whole else places[index]
        kept += _distance(key, low) <= span
    return kept


@routine
def _candidates(keys: Any, places: Any, length: int, first: int, count: int) -> tuple[int, int]:
    """Drop most keys that cannot have the ranks. Returns how many are left, and the new `first`.

    There is either one rank, or they start at 0.
    """
    size, is_whole = length, True
    if first == 0 and length >= 16 * count:
        size = _keep(keys, places, size, True, LEAST_KEY, _bound(keys, size, count))
        is_whole = False
    if size > max(LONGEST_SHORT_ROW, 2 * count):
        low, high, below = _bracket(keys, size, first + count - 1)
        if count > 1:
            low, below = LEAST_KEY, 0
        return _keep(keys, places, size, is_whole, low, high), first - below
    for index in range(size if is_whole else 0):
        places[index] = index
        hint("independent narrow rolled")
    return size, first


def make_sort(bits: int, is_long: bool) -> Any:
    """For the operands: elements of `bits` bits, their indices, and perhaps their values."""
    word, place = getattr(types, f"int{bits}"), int64 if is_long else int32
    itemsize, place_size, nan_key = bits // 8, place.bitwidth // 8, 2 ** (bits - 1) - 1

    @routine
    def load(layout: Any, row: Any, keys: Any) -> None:
        """A float's bits order as its magnitude does. NaN comes last, and -0 is 0."""
        step, infinity, flip = layout[STEP], word(layout[INFINITY]), word(layout[FLIP])
        for index in range(layout[LENGTH]):
            element = row[index * step]
            size = word(element & nan_key)
            key = where(size > infinity, word(nan_key), where(element < 0, word(-size), size))
            keys[index] = where(infinity > 0, key, element) ^ flip
            hint("independent narrow rolled")

    @routine
    def middle(layout: Any, keys: Any) -> int:
        """The rank of the median; or that of the first NaN, unless those are skipped."""
        numbers = layout[LENGTH]
        for index in range(numbers if layout[INFINITY] else 0):
            numbers -= keys[index] == nan_key
            hint("narrow rolled")
        is_defined = layout[SKIPS_NAN] or numbers == layout[LENGTH]
        return int(max(numbers - 1, 0) >> 1 if is_defined else numbers)

    def sort_rows(layout: Any, operands: Any, start: int, stop: int) -> int:
        length, count, step, out_step = (
            layout[LENGTH],
            layout[COUNT],
            layout[STEP],
            layout[OUT_STEP],
        )
        # Selecting touches little more than the keys, so the rest takes up no memory.
        memory = allocate(2 * length * (place_size + itemsize) + 8)
        if memory == 0:
            return OUT_OF_MEMORY
        places, keys = pointer(memory, place), pointer(memory + 2 * length * place_size, word)
        for number in range(start, stop):
            row, target, rest = pointer(operands[0], word), 0, number
            for each in range(layout[AXES]):
                axis, index = advance(layout, AXES + 1 + 3 * each), rest
                if each + 1 < layout[AXES]:
                    rest, index = rest // axis[0], rest % axis[0]
                row, target = advance(row, index * axis[1]), target + index * axis[2]
            load(layout, row, keys)
            first = middle(layout, keys) if layout[IS_MEDIAN] else layout[FIRST]
            size, first = _candidates(keys, places, length, first, count)
            order = advance(places, length)
            if size <= LONGEST_SHORT_ROW:
                _rank(keys, places, order, size)
            else:
                order = _sort_by_bytes(keys, places, advance(keys, length), order, size)
            for rank in range(count):
                index, at = order[first + rank], target + rank * out_step
                pointer(operands[1], int64)[at] = index
                if layout[WITH_VALUES]:
                    pointer(operands[2], word)[at] = row[index * step]
        release(memory)
        return 0

    return sort_rows
