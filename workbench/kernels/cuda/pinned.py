"""Page-locked host memory, which a GPU can read while the host does something else.

Locking pages is slow, so blocks are kept for reuse.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from functools import partial

from workbench.kernels.cuda.gpu import Gpu, Marker
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.storage import Storage

_SMALLEST_BLOCK = 4096

# By their capacity. Every GPU can use the blocks that any one has made.
_spare: dict[int, list[int]] = {}
# Blocks that a queued copy has still to read, by the mark that follows the copy.
_being_read: dict[Marker, Storage] = {}


class PinnedStorage(Storage):
    __slots__ = ("__del__",)


class _Thread(threading.local):
    source: Storage | None = None


_thread = _Thread()


def allocate(gpu: Gpu, nbytes: int) -> Storage:
    _release_what_was_read()
    capacity = max(1 << (nbytes - 1).bit_length(), _SMALLEST_BLOCK)
    spare = _spare.setdefault(capacity, [])
    try:
        address = spare.pop()
    except IndexError:
        address = gpu.malloc_host(capacity)
    storage = PinnedStorage(address, nbytes, None)
    storage.__del__ = partial(spare.append, address)  # type: ignore[attr-defined]
    return storage


def release_spare_blocks(gpu: Gpu) -> None:
    _release_what_was_read()
    for spare in list(_spare.values()):
        while spare:
            gpu.free_host(spare.pop())


def _release_what_was_read() -> None:
    for marker in list(_being_read):
        if marker.is_reached():
            _being_read.pop(marker, None)


def is_pinned(storage: Storage) -> bool:
    return isinstance(storage.root(), PinnedStorage)


@contextlib.contextmanager
def non_blocking(source: Storage) -> Iterator[None]:
    """Within the block, this thread's uploads from the pinned `source` do not wait."""
    try:
        _thread.source = source
        yield
    finally:
        _thread.source = None


def queue_upload(gpu: Gpu, target: int, source: int, nbytes: int) -> bool:
    """Queue a copy and return True, if `non_blocking` allows it."""
    storage = _thread.source
    if storage is None or not 0 <= source - storage.address <= storage.nbytes - nbytes:
        return False
    _release_what_was_read()
    with uninterrupted():
        gpu.upload_pinned(target, source, nbytes)
        _being_read[gpu.record_event()] = storage
    return True
