"""Device memory, kept for reuse: asking the driver for it is slow, and giving it back waits.

A block can be reused the moment its tensor dies, even if kernels that read it are still queued,
because whatever writes it next is queued behind them.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from workbench.kernels.geometry import round_up
from workbench.kernels.storage import Storage

if TYPE_CHECKING:
    from workbench.kernels.cuda.gpu import Gpu

_SMALLEST_BLOCK = 512
_LARGEST_GRANULE = 16 << 20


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
    """Its `owner` is the list of spare blocks that it goes back to."""

    __slots__ = ("counted",)
    counted: int

    def __del__(self) -> None:
        try:
            pool, counted, address = self.gpu.pool, self.counted, self.address
        except AttributeError:  # An interrupt came before the fields were filled in.
            return
        pool.allocated -= counted
        self.owner.append(address)


class Pool:
    """One device's blocks. `allocated` bytes are in use, of the `reserved` ones that we hold."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.allocated = self.peak = self.reserved = 0
        self._spare: dict[int, list[int]] = {}

    def allocator(self, nbytes: int) -> Callable[[], Storage]:
        gpu, new = self.gpu, object.__new__
        if not nbytes:
            return lambda: DeviceStorage(gpu, 0, 0, None)
        counted = round_up(nbytes, _SMALLEST_BLOCK)
        # Eight sizes between powers of two, so that similar tensors share blocks.
        capacity = round_up(counted, min(1 << (counted.bit_length() - 4), _LARGEST_GRANULE))
        spare = self._spare.setdefault(capacity, [])

        # This runs for every op, so it fills in the fields itself to save two calls.
        def allocate() -> Storage:
            storage = new(_PooledStorage)
            try:
                address = spare.pop()
            except IndexError:
                address = self.reserve(capacity)
                self.reserved += capacity
            storage.gpu, storage.owner, storage.counted = gpu, spare, counted
            storage.address, storage.nbytes, storage.version = address, nbytes, 0
            self.allocated += counted
            if self.allocated > self.peak:
                self.peak = self.allocated
            return storage

        return allocate

    def reserve(self, nbytes: int) -> int:
        """New memory from the driver, making room for it if need be."""
        address = self.gpu.malloc(nbytes)
        if address is None:
            self.make_room()
            address = self.gpu.malloc(nbytes)
        if address is None:
            raise self.out_of_memory(f"Tried to allocate {_size(nbytes)}")
        return address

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
        # Take the blocks before waiting: one that comes back meanwhile may still be in use.
        taken = []
        for capacity, spare in list(self._spare.items()):
            while spare:
                taken.append((spare.pop(), capacity))
        self.gpu.release_graphs()  # They may refer to these blocks.
        self.gpu.synchronize()
        for address, capacity in taken:
            self.gpu.free(address)
            self.reserved -= capacity


def _size(nbytes: int) -> str:
    return f"{nbytes / 2**30:.2f} GiB" if nbytes >= 2**30 else f"{nbytes / 2**20:.2f} MiB"
