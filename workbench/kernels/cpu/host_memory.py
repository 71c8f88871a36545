"""Host memory for tensors, with a bounded pool of large blocks.

A fresh large block costs a page fault for every page, which takes longer than an addition does.
"""

import ctypes
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench import system
from workbench.kernels.geometry import round_up
from workbench.kernels.storage import Storage
from workbench.spec.devices import device

ALIGNMENT = 64
# Python's own allocator is quickest for small blocks.
LARGEST_SMALL_BLOCK = 2048
LARGEST_POOLED_BLOCK = 64 << 20
POOL_LIMIT = 256 << 20
# Blocks up to this size are not counted as they come back; each size has a limit of its own.
LARGEST_UNCOUNTED_BLOCK = 64 << 10
LIMIT_PER_SIZE = 2 << 20

Block = tuple[int, NDArray[np.uint8]]

_spare: dict[int, deque[Block]] = {}
# Never less than the pool holds. A count that threads could corrupt would need a lock, which
# a destructor must not take; this one is only a reason to count again.
_spare_bytes = 0


class PooledStorage(Storage):
    __slots__ = ("capacity",)
    capacity: int

    def __del__(self) -> None:
        global _spare_bytes
        if _spare is None:  # The interpreter is shutting down.
            return
        try:
            capacity, block = self.capacity, (self.address, self.owner)
        except AttributeError:  # An interrupt came before the fields were filled in.
            return
        _spare[capacity].append(block)
        _spare_bytes += capacity
        if _spare_bytes > POOL_LIMIT and spare_bytes() > POOL_LIMIT:
            release_spare_blocks()


class UncountedStorage(Storage):
    """Its destructor is C code. Python drops a Ctrl-C that arrives during one written in Python."""

    __slots__ = ("__del__",)


def spare_bytes() -> int:
    """How much memory the pool holds for reuse."""
    global _spare_bytes
    _spare_bytes = sum(size * len(blocks) for size, blocks in list(_spare.items()))
    return _spare_bytes


def release_spare_blocks() -> None:
    global _spare_bytes
    _spare_bytes = 0
    for blocks in list(_spare.values()):
        blocks.clear()


def return_spare_memory() -> None:
    """Give the pool back to the system, before a change to blocks of quite other sizes."""
    if spare_bytes() > LIMIT_PER_SIZE:
        release_spare_blocks()
        system.trim_heap()


def _new_block(nbytes: int) -> Block:
    try:
        owner = np.empty(nbytes + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise RuntimeError(f"can't allocate memory: you tried to allocate {nbytes} bytes") from None
    return round_up(owner.ctypes.data, ALIGNMENT), owner


def _allocate_alone(nbytes: int) -> Storage:
    address, owner = _new_block(nbytes)
    return Storage(address, nbytes, owner)


def allocator(place: device, nbytes: int) -> Callable[[], Storage]:
    if nbytes > LARGEST_POOLED_BLOCK:
        return partial(_allocate_alone, nbytes)
    new, address_of = object.__new__, ctypes.addressof

    # These run for every op, so they fill in the fields themselves to save a call.
    def allocate_small() -> Storage:
        storage = new(Storage)
        storage.owner = owner = block_type()
        storage.address = address_of(owner)
        storage.nbytes = nbytes
        storage.version = 0
        return storage

    def allocate_pooled() -> Storage:
        try:
            address, owner = spare.pop()
        except IndexError:
            address, owner = _new_block(capacity)
        storage = new(PooledStorage)
        storage.address = address
        storage.owner = owner
        storage.capacity = capacity
        storage.nbytes = nbytes
        storage.version = 0
        return storage

    def allocate_uncounted() -> Storage:
        try:
            block = spare.pop()
        except IndexError:
            block = _new_block(capacity)
        storage = new(UncountedStorage)
        storage.__del__ = partial(give_back, block)  # type: ignore[attr-defined]
        storage.address, storage.owner = block
        storage.nbytes = nbytes
        storage.version = 0
        return storage

    if nbytes <= LARGEST_SMALL_BLOCK:
        block_type = ctypes.c_int64 * (nbytes // 16 * 2 + 2)
        return allocate_small
    # Eight sizes between powers of two, so that similar tensors share blocks.
    granule = 1 << (nbytes.bit_length() - 4)
    capacity = round_up(nbytes, granule)
    most = LIMIT_PER_SIZE // capacity if capacity <= LARGEST_UNCOUNTED_BLOCK else None
    spare = _spare.setdefault(capacity, deque(maxlen=most))
    give_back = spare.append
    return allocate_pooled if most is None else allocate_uncounted


class _Window:
    """Shows memory to NumPy, and keeps its storage alive for as long as the array is."""

    def __init__(self, storage: Storage | None, address: int, nbytes: int) -> None:
        self.storage = storage
        self.__array_interface__ = {
            "version": 3,
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (address, storage is not None and not storage.writable),
        }


def read(storage: Storage | None, address: int, nbytes: int) -> NDArray[Any]:
    return np.asarray(_Window(storage, address, nbytes)) if nbytes else np.empty(0, np.uint8)


def write(storage: Storage, address: int, data: NDArray[Any]) -> None:
    read(storage, address, data.nbytes)[:] = data.reshape(-1).view(np.uint8)
