"""The memory under a tensor: raw bytes, storages, and resizing in place."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from workbench.core import copies, mutation
from workbench.core.base import Tensor, alias, allocate, expect_tensor, make_tensor, restride
from workbench.core.dispatch import public, public_reading_data
from workbench.core.execution import copy_values
from workbench.core.grad_mode import is_grad_enabled
from workbench.core.host import borrow_array, can_share
from workbench.kernels import recording
from workbench.kernels.cuda import devices, pinned
from workbench.ops.tensors.factories import finish
from workbench.ops.tensors.from_data import as_tensor, is_shareable, tensor
from workbench.ops.tensors.storages import TypedStorage, UntypedStorage
from workbench.spec import dtypes, names as name_rules, shapes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.names import NamesLike
from workbench.spec.shapes import ShapeLike, parse_sizes
from workbench.spec.spec import Spec, contiguous_spec, flipped, spec_like
from workbench.spec.strides import contiguous_format, memory_format as MemoryFormat, preserve_format


def _bytes_of(buffer: Any) -> memoryview | None:
    try:
        return memoryview(buffer)
    except TypeError:
        return None


@public_reading_data
def frombuffer(
    buffer: Any,
    *,
    dtype: DTypeLike,
    count: int = -1,
    offset: int = 0,
    requires_grad: bool = False,
    shape: ShapeLike | None = None,
    names: NamesLike = None,
) -> Tensor:
    """A tensor over the memory of `bytes`, a `bytearray`, an `mmap` or any other buffer.

    It starts `offset` bytes in and takes `count` elements, or all the rest, which must fill `shape`
    if that is given. The buffer stays alive; if it is read-only, so is the tensor.
    """
    type, view = dtypes.as_dtype(dtype), _bytes_of(buffer)
    if view is None:
        raise ValueError(f"a {buffer.__class__.__name__} does not implement the buffer protocol")
    if not view.c_contiguous or "O" in view.format:
        raise ValueError("frombuffer needs plain bytes that lie in row-major order without gaps")
    count, offset = operator.index(count), operator.index(offset)
    if not 0 <= offset <= view.nbytes:
        raise ValueError(f"the offset {offset} is outside a buffer of {view.nbytes} bytes")
    room = view.nbytes - offset
    if count < 0 and room % type.itemsize:
        raise ValueError(
            f"{room} bytes are not a whole number of {type.name} elements, "
            f"which take {type.itemsize} bytes each"
        )
    count = room // type.itemsize if count < 0 else count
    if count * type.itemsize > room:
        raise ValueError(
            f"{count} {type.name} elements need {count * type.itemsize} bytes, "
            f"but the buffer has {room}"
        )
    sizes = (count,) if shape is None else shapes.integers(shape)
    if -1 not in sizes and math.prod(sizes) != count:
        raise ValueError(
            f"{type.name}{list(sizes)} needs {math.prod(sizes) * type.itemsize} bytes, "
            f"but the buffer gives {count * type.itemsize}"
        )
    array = np.frombuffer(view, type.numpy, count, offset)
    if not can_share(array):
        raise ValueError(
            f"offset {offset} is not aligned for {type.name}; copy those bytes out first, "
            "as in bytearray(buffer[offset:])"
        )
    result = borrow_array(array)
    result._spec = result._spec.with_shape(
        shapes.infer_size(sizes, count), name_rules.parse(names, len(sizes))
    )
    return finish(result, requires_grad)


@public_reading_data
def asarray(
    obj: Any,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`obj` as a tensor, which shares its memory where it can, always (`copy=False`) or never.

    The bytes of a buffer that is not an array are read as `dtype`, as by `frombuffer`.
    """
    if isinstance(obj, UntypedStorage):
        obj = obj._elements.view(dtype or dtypes.get_default_dtype())
    is_tensor = isinstance(obj, Tensor) or hasattr(obj, "__cuda_array_interface__")
    if is_tensor or is_shareable(obj, dtype):
        shared = as_tensor(obj)
    elif not hasattr(obj, "__array__") and _bytes_of(obj) is not None:
        shared = frombuffer(obj, dtype=dtype or dtypes.get_default_dtype())
    else:
        shared = None
    if shared is None:
        result = tensor(obj, dtype=dtype, device=device)
    else:
        result = shared.to(device, dtype=dtype, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"copy=False, but {result._spec} cannot share this {type(obj).__name__}")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


@public
def storage(self: Tensor) -> TypedStorage:
    """The whole block of memory that this tensor shows a part of, as elements of its dtype."""
    block, size = self._storage, self.dtype.itemsize
    skipped = (self._address - block.address) % size
    spec = contiguous_spec((max(block.nbytes - skipped, 0) // size,), self.dtype, self.device)
    return TypedStorage.over(make_tensor(block, block.address + skipped, spec))


@public
def untyped_storage(self: Tensor) -> UntypedStorage:
    """The whole block of memory that this tensor shows a part of."""
    return UntypedStorage.over(copies.whole_storage(self))


@public
def set_(
    self: Tensor,
    source: Tensor | TypedStorage | UntypedStorage | None = None,
    storage_offset: int | None = None,
    size: ShapeLike | None = None,
    stride: ShapeLike | None = None,
) -> Tensor:
    """Show the memory of a tensor or a storage from now on; with no `source`, be empty."""
    spec = self._spec
    if is_grad_enabled() and self.requires_grad:
        raise RuntimeError(f"set_ cannot change a {spec} that requires grad; use no_grad()")
    if source is None:
        source = self.new_empty(0)
    elif isinstance(source, UntypedStorage):
        source = source._elements[: len(source) - len(source) % spec.dtype.itemsize].view(
            spec.dtype
        )
    elif isinstance(source, TypedStorage):
        source = source._elements
    if (source.dtype, source.device) != (spec.dtype, spec.device):
        raise RuntimeError(f"set_ cannot make {spec} show the memory of {source._spec}")
    view = source.detach()
    if size is not None:
        shape = parse_sizes((size,))
        steps = stride or contiguous_spec(shape, spec.dtype, spec.device).strides
        view = view.as_strided(shape, steps, view.storage_offset() + (storage_offset or 0))
    elif storage_offset is not None:
        raise TypeError("set_ needs a size with a storage_offset")
    mutation.set_data(self, view)
    return self


@public
def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether both show the same memory in the same way."""
    a, b = ((x._storage.address, x._address, x.shape, x.stride(), x.device) for x in (self, tensor))
    return a == b and (not self.is_meta or self._storage is tensor._storage)


@public
def pin_memory(self: Tensor) -> Tensor:
    """This tensor in page-locked memory, from which `to("cuda", non_blocking=True)` does not wait.

    Without a GPU it is a copy in ordinary memory.
    """
    spec = self._spec
    if not self.is_cpu:
        raise RuntimeError(f"only CPU tensors can be pinned, got {spec}")
    if is_pinned(self):
        return self
    if not devices.device_count() or recording.current():
        return self.clone()
    spec = spec_like(spec, spec.dtype, spec.device, preserve_format)
    storage = pinned.allocate(devices.open_gpu(None), spec.nbytes)
    return make_tensor(storage, storage.address, spec).copy_(self)


@public
def is_pinned(self: Tensor) -> bool:
    """Whether this tensor is in the page-locked memory that `pin_memory` gives."""
    return pinned.is_pinned(self._storage)


@public
def record_stream(self: Tensor, stream: object) -> None:
    """Nothing to do: a GPU's streams share one queue, so memory is never reused too soon."""


@public
def is_shared(self: Tensor) -> bool:
    """Whether `share_memory_` has nothing left to do."""
    from workbench.core.shared_memory import arena_of  # `multiprocessing` is slow to import.

    return self.is_cuda or arena_of(self) is not None


@public
def share_memory_(self: Tensor) -> Tensor:
    """Move this tensor to memory that it shares with processes that are forked, or are sent it.

    Its views move with it. `pickle` still makes a copy.
    """
    from workbench.core import shared_memory

    shared_memory.send_by_handle(type(self))
    if self.is_cpu and not is_shared(self):
        shared_memory.move(self)
    return self


def _resize(tensor: Tensor, like: Spec, layout: MemoryFormat | None) -> Tensor:
    old = tensor._spec
    if like.shape == old.shape and layout is None:
        return tensor
    if tensor.requires_grad:
        raise RuntimeError(f"cannot resize variables that require grad, such as this {old}")
    spec = spec_like(like, old.dtype, old.device, layout or contiguous_format)
    spec = spec.with_names(old.names if like.shape == old.shape else None)
    room = tensor._storage.address + tensor._storage.nbytes - tensor._address
    if spec.nbytes <= room:
        result = alias(tensor, flipped(spec) if old.is_flipped else spec)
    else:
        result, kept = allocate(spec), (max(room, 0) // old.dtype.itemsize,)
        copy_values(restride(result, kept, (1,)), restride(tensor, kept, (1,)))
    mutation.finish_write(tensor, None)
    mutation.set_data(tensor, result)
    return tensor


@public
def resize_(
    self: Tensor,
    *sizes: ShapeLike,
    size: ShapeLike | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Lay a new shape over this tensor's memory. Elements that it did not have are uninitialised.

    A tensor that outgrows its memory moves to a larger copy, and its views stay behind.
    """
    shape = parse_sizes(sizes if size is None else (size,))
    return _resize(self, self._spec.with_shape(shape), memory_format)


@public
def resize_as_(
    input: Tensor, the_template: Tensor, *, memory_format: MemoryFormat | None = None
) -> Tensor:
    """`resize_` to the shape of another tensor."""
    expect_tensor(input, "resize_as_")
    return _resize(input, expect_tensor(the_template, "resize_as_"), memory_format)
