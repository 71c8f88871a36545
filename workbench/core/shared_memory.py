"""Memory that several processes map. `multiprocessing` sends a handle to it, and not a copy."""

from __future__ import annotations

import errno
import gc
import sys
from multiprocessing import heap, reduction
from typing import Any

import numpy as np

from workbench import system
from workbench.core.base import Tensor, make_tensor
from workbench.core.execution import copy_values
from workbench.core.subclasses import leaf_of_class
from workbench.kernels import recording
from workbench.kernels.storage import Storage
from workbench.spec.devices import CPU
from workbench.spec.dtypes import uint8
from workbench.spec.spec import contiguous_spec, flipped, make_spec


def allocate_shared(nbytes: int) -> Storage:
    try:
        arena = heap.Arena(max(nbytes, 1))
    except OSError as error:
        # Each block keeps files open, and the usual limit is too low for a large model.
        if error.errno != errno.EMFILE or not system.allow_more_open_files():
            raise
        return allocate_shared(nbytes)
    return _storage_over(arena, nbytes)


def can_move(value: object) -> bool:
    """Whether it is a dense tensor in the host's memory, and can be written."""
    is_dense = isinstance(value, Tensor) and not value._is_compound
    return is_dense and value._spec.device is CPU and value._storage.writable  # type: ignore[attr-defined]


def move(tensor: Tensor) -> None:
    """Move a tensor's block to shared memory, with every other tensor that shows it."""
    users, old = _users(tensor), tensor._storage.root()
    new, whole = allocate_shared(old.nbytes), contiguous_spec((old.nbytes,), uint8, CPU)
    copy_values(make_tensor(new, new.address, whole), make_tensor(old, old.address, whole))
    moved: dict[Storage, Storage] = {}
    for user in users:
        # A graph may have saved the old values, and must still hear of writes.
        user._storage = moved.setdefault(user._storage, new.twin(user._storage))
        user._address += new.address - old.address


def _users(tensor: Tensor) -> list[Tensor]:
    """Nothing lists a block's views, which keeps them cheap, so ask the garbage collector."""
    root = tensor._storage.root()
    # That reads the whole heap, so not if the tensor, `root` and this call are all that hold it.
    if root is tensor._storage and sys.getrefcount(root) <= 3:
        return [tensor]
    holders = gc.get_referrers(root)
    if twins := [x for x in holders if Storage in type(x).__mro__ and x.root() is root]:
        holders += gc.get_referrers(*twins)
    return [*{id(x): x for x in [tensor, *holders] if Tensor in type(x).__mro__}.values()]


def _storage_over(arena: heap.Arena, nbytes: int) -> Storage:
    return recording.borrow(
        Storage(np.frombuffer(arena.buffer, np.uint8).ctypes.data, nbytes, arena)
    )


def arena_of(tensor: Tensor) -> heap.Arena | None:
    owner = tensor._storage.root().owner
    return owner if isinstance(owner, heap.Arena) else None


def send_by_handle(kind: type) -> None:
    """Have `multiprocessing` share the tensors of a class, and their plain views."""
    for each in (kind, Tensor.public_class):
        reduction.ForkingPickler.register(each, reduce)


def reduce(tensor: Tensor) -> Any:
    arena, spec, storage = arena_of(tensor), tensor._spec, tensor._storage
    if arena is None:
        return tensor.__reduce_ex__(4)
    recording.before_access(storage)
    place = system.sendable(arena), storage.nbytes, tensor._address - storage.address
    layout = spec.shape, spec.strides, spec.dtype, CPU, spec.names
    flags = tensor.requires_grad, spec.is_flipped
    return _rebuild, (type(tensor), *place, layout, *flags), vars(tensor) or None


def _rebuild(
    kind: type[Tensor],
    arena: heap.Arena,
    nbytes: int,
    offset: int,
    layout: Any,
    requires_grad: bool,
    is_flipped: bool,
) -> Tensor:
    send_by_handle(kind)
    storage = _storage_over(arena, nbytes)
    spec = make_spec(*layout)
    data = make_tensor(storage, storage.address + offset, flipped(spec) if is_flipped else spec)
    return leaf_of_class(kind, data, requires_grad)
