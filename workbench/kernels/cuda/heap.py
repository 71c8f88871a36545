"""The free parts of some segments of memory: split to fit a request, and merged as they return."""

from __future__ import annotations

import bisect
import math


class Heap:
    """It knows only addresses and sizes. A segment is what one call to the driver gave."""

    def __init__(self) -> None:
        self._segments: dict[int, int] = {}  # The size of each, by its address.
        self._starts: list[int] = []  # Those addresses, sorted.
        self._by_size: list[tuple[int, int]] = []  # The size and address of each gap, sorted.
        self._size_at: dict[int, int] = {}
        self._start_of: dict[int, int] = {}  # By the address at which a gap ends.

    def add_segment(self, address: int, size: int) -> None:
        self._segments[address] = size
        bisect.insort(self._starts, address)
        self._insert(address, size)

    def take(self, size: int, largest_segment: float = math.inf) -> int | None:
        """The start of the smallest gap that is large enough."""
        for _, address in self._by_size[bisect.bisect_left(self._by_size, (size, 0)) :]:
            segment = self._starts[bisect.bisect(self._starts, address) - 1]
            if self._segments[segment] <= largest_segment:
                if rest := self._remove(address) - size:
                    self._insert(address + size, rest)
                return address
        return None

    def give_back(self, address: int, size: int) -> None:
        # Segments may lie side by side, but each is freed alone, so no gap spans two.
        end = address + size
        if end in self._size_at and end not in self._segments:
            end += self._remove(end)
        if address in self._start_of and address not in self._segments:
            address = self._start_of[address]
            self._remove(address)
        self._insert(address, end - address)

    def remove_idle_segments(self) -> dict[int, int]:
        """The sizes, by address, of the segments that hold nothing."""
        idle = {at: size for at, size in self._segments.items() if self._size_at.get(at) == size}
        for address in idle:
            self._remove(address)
            del self._segments[address]
        self._starts = sorted(self._segments)
        return idle

    def _insert(self, address: int, size: int) -> None:
        bisect.insort(self._by_size, (size, address))
        self._size_at[address], self._start_of[address + size] = size, address

    def _remove(self, address: int) -> int:
        size = self._size_at.pop(address)
        del self._start_of[address + size]
        del self._by_size[bisect.bisect_left(self._by_size, (size, address))]
        return size
