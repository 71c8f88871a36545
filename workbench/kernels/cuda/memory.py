"""Device memory, kept for reuse: asking the driver for it is slow, and giving it back waits.

A block can be reused the moment its tensor dies, even if kernels that read it are still queued,
because whatever writes it next is queued behind them. It first waits for a tensor of its own size,
which is quick and gives a loop the same addresses each time round. Only when a request finds no
room do the spare blocks merge into larger ones.
"""

from __future__ import annotations

import contextlib
import gc
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from workbench.kernels.cuda.heap import Heap
from workbench.kernels.geometry import round_up
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.storage import Storage

if TYPE_CHECKING:
    from workbench.kernels.cuda.gpu import Gpu

_SMALLEST_BLOCK = 512
_LARGEST_GRANULE = 16 << 20
# Blocks up to half this size share segments, as the driver hands out no less.
SMALL_SEGMENT = 2 << 20
# Before it holds this many times the most that was ever in use, the pool frees its idle segments.
_MOST_RESERVED = 1.4
# A block that lives long keeps its whole segment, which is at most this many times as large.
_MOST_PARTS = 8


class OutOfMemoryError(RuntimeError):
    """The GPU has no room for a tensor. Delete some tensors and carry on."""


class DeviceStorage(Storage):
    """Memory on a GPU, which may belong to another library."""

    __slots__ = ("gpu",)

    def __init__(self, gpu: Gpu, address: int, nbytes: int, owner: Any) -> None:
        super().__init__(address, nbytes, owner)
        self.gpu = gpu

    def with_own_version(self) -> Storage:
        kind = DeviceStorage if self.writable else ReadOnlyDeviceStorage
        return kind(self.gpu, self.address, self.nbytes, self.root())


class ReadOnlyDeviceStorage(DeviceStorage):
    __slots__ = ()
    writable = False


class _PooledStorage(DeviceStorage):
    """Its destructor is C code, which neither takes a lock nor can be interrupted."""

    __slots__ = ("__del__",)


class Pool:
    """One device's blocks. `allocated` bytes are in use, of the `reserved` ones that we hold."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.peak = self.reserved = 0
        self._allocated = self._earlier_peak = 0
        # From dead storages: each block's address, its list in `_spare`, and its counted bytes.
        self._returned: list[tuple[int, list[int], int]] = []
        self._spare: dict[int, list[int]] = {}
        self._small, self._large = Heap(), Heap()
        self._lock = threading.RLock()

    @property
    def allocated(self) -> int:
        self._collect()
        return self._allocated

    def reset_peak(self) -> None:
        self._earlier_peak, self.peak = max(self._earlier_peak, self.peak), self.allocated

    def allocator(self, nbytes: int) -> Callable[[], Storage]:
        gpu, new, returned = self.gpu, object.__new__, self._returned
        if not nbytes:
            return lambda: DeviceStorage(gpu, 0, 0, None)
        counted = round_up(nbytes, _SMALLEST_BLOCK)
        # Eight sizes between powers of two, so that similar tensors share blocks.
        capacity = round_up(counted, min(1 << (counted.bit_length() - 4), _LARGEST_GRANULE))
        spare = self._spare.setdefault(capacity, [])

        # This runs for every op, so it fills in the fields itself to save two calls.
        def allocate() -> Storage:
            storage = new(_PooledStorage)
            if returned:
                self._collect()
            try:
                address = spare.pop()
            except IndexError:
                address = self._new_block(capacity)
            storage.__del__ = partial(returned.append, (address, spare, counted))  # type: ignore[attr-defined]
            self._allocated += counted
            storage.gpu, storage.owner = gpu, None
            storage.address, storage.nbytes, storage.version = address, nbytes, 0
            if self._allocated > self.peak:
                self.peak = self._allocated
            return storage

        return allocate

    def _collect(self) -> None:
        # Python looks for an interrupt after a call, but not after an iterator's step.
        with contextlib.suppress(IndexError):
            for address, spare, counted in iter(self._returned.pop, None):
                self._allocated -= counted
                spare.append(address)

    def _heap(self, capacity: int) -> Heap:
        return self._small if 2 * capacity <= SMALL_SEGMENT else self._large

    def _new_block(self, capacity: int) -> int:
        heap = self._heap(capacity)
        take = partial(heap.take, capacity, max(_MOST_PARTS * capacity, SMALL_SEGMENT))
        with self._lock, uninterrupted():
            if not (address := take()):
                self._merge_spare_blocks()
                address = take() or self._grow(capacity) or heap.take(capacity)
        if not address:
            self.make_room()
            with self._lock, uninterrupted():
                address = heap.take(capacity) or self._grow(capacity)
        if not address:
            raise self.out_of_memory(f"Tried to allocate {_size(capacity)}")
        return address

    def _merge_spare_blocks(self) -> None:
        self._collect()
        for capacity, spare in list(self._spare.items()):
            with contextlib.suppress(IndexError):  # Another thread may take the last one.
                while spare:
                    self._heap(capacity).give_back(spare.pop(), capacity)

    def _grow(self, capacity: int) -> int | None:
        """A block in a new segment, if the driver has room for one."""
        heap = self._heap(capacity)
        size = SMALL_SEGMENT if heap is self._small else capacity
        most_in_use = max(self._earlier_peak, self.peak, self._allocated + capacity)
        if heap is self._large and self.reserved + size > _MOST_RESERVED * most_in_use:
            self._free_idle_segments()
        if (address := self.gpu.malloc(size)) is None:
            return None
        heap.add_segment(address, size)
        self.reserved += size
        return heap.take(capacity, size)

    def _free_idle_segments(self) -> None:
        if idle := self._small.remove_idle_segments() | self._large.remove_idle_segments():
            self.gpu.synchronize()  # Queued kernels may still use them.
        for address, size in idle.items():
            self.gpu.free(address)
            self.reserved -= size

    def make_room(self) -> None:
        gc.collect()  # Tensors that only a reference cycle keeps alive.
        self.release_spare_blocks()

    def out_of_memory(self, attempt: str) -> OutOfMemoryError:
        free, total = self.gpu.memory_info()
        return OutOfMemoryError(
            f"CUDA out of memory. {attempt} on cuda:{self.gpu.index}, which has {_size(free)} "
            f"free of {_size(total)}; this process's tensors hold {_size(self.allocated)}. "
            "Delete tensors that are no longer needed, or use smaller batches."
        )

    def release_spare_blocks(self) -> None:
        self.gpu.release_graphs()  # They take memory too.
        with self._lock, uninterrupted():
            self._merge_spare_blocks()
            self._free_idle_segments()


def _size(nbytes: int) -> str:
    return f"{nbytes / 2**30:.2f} GiB" if nbytes >= 2**30 else f"{nbytes / 2**20:.2f} MiB"
