"""The memory under a tensor: raw bytes, storages, and resizing in place."""

from __future__ import annotations

import math
import mmap
import operator
from typing import Any

import numpy as np

from workbench.core import copies, mutation
from workbench.core.base import Tensor, alias, allocate, expect_tensor, make_tensor, restride
from workbench.core.dispatch import public, public_reading_data
from workbench.core.execution import copy_values
from workbench.core.host import borrow_array, can_share, to_array
from workbench.kernels import recording
from workbench.kernels.cuda import devices, pinned
from workbench.kernels.storage import Storage
from workbench.ops.tensors.factories import finish
from workbench.ops.tensors.from_data import as_tensor, is_shareable, tensor
from workbench.spec import dtypes, names as name_rules, shapes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.names import NamesLike
from workbench.spec.shapes import ShapeLike, parse_sizes
from workbench.spec.spec import Spec, contiguous_spec, spec_like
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
        obj = obj._whole.view(dtype or dtypes.get_default_dtype())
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


class UntypedStorage:
    """The block of bytes that a tensor shares with its views."""

    def __init__(self, whole: Tensor) -> None:
        self._whole = whole
        self.device = whole.device

    @staticmethod
    def from_file(filename: str, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first `nbytes` of a file, read as they are needed. If `shared`, writes reach it."""
        if not nbytes:
            return UntypedStorage(frombuffer(bytearray(), dtype=dtypes.uint8))
        mapped = np.memmap(filename, np.uint8, "r+" if shared else "c", shape=(nbytes,))
        return (UntypedStorage if shared else _PrivateFile)(frombuffer(mapped, dtype=dtypes.uint8))

    def __getitem__(self, index: int | slice) -> Any:
        part = self._whole[index]
        return UntypedStorage(part) if isinstance(index, slice) else part.item()

    def untyped(self) -> UntypedStorage:
        """Itself."""
        return self

    def data_ptr(self) -> int:
        """The address of the first byte."""
        return self._whole.data_ptr()

    def nbytes(self) -> int:
        """How many bytes there are."""
        return len(self._whole)

    size = __len__ = nbytes

    def tolist(self) -> list[int]:
        """The bytes as numbers."""
        return list(self._whole.tobytes())

    def __repr__(self) -> str:
        return f"<UntypedStorage of {self.nbytes()} bytes on {self.device}>"


class _PrivateFile(UntypedStorage):
    def __getitem__(self, index: int | slice) -> Any:
        # A copy is aligned for any dtype, and outlives a change to the file.
        part = self._whole[index]
        return UntypedStorage(part.clone()) if isinstance(index, slice) else part.item()


class TypedStorage:
    """The same block as elements of one dtype, as older programs and checkpoints have it."""

    def __init__(self, elements: Tensor, dtype: dtypes.dtype | None = None) -> None:
        self._elements = elements
        self.dtype, self.device = dtype or elements.dtype, elements.device

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self._elements.data_ptr()

    def nbytes(self) -> int:
        """How many bytes there are."""
        return self._elements.nbytes

    def size(self) -> int:
        """How many elements there are."""
        return len(self._elements)

    __len__ = size

    def __getitem__(self, index: int | slice) -> Any:
        part = self._elements[index]
        return TypedStorage(part, self.dtype) if isinstance(index, slice) else part.item()

    def tolist(self) -> Any:
        """The elements as numbers."""
        return self._elements.tolist()

    def untyped(self) -> UntypedStorage:
        """The same memory as bytes."""
        return untyped_storage(self._elements)

    def __repr__(self) -> str:
        return f"<TypedStorage of {len(self)} {self.dtype.name} on {self.device}>"


@public
def storage(self: Tensor) -> TypedStorage:
    """The whole block of memory that this tensor shows a part of, as elements of its dtype."""
    block, size = self._storage, self.dtype.itemsize
    skipped = (self._address - block.address) % size
    spec = contiguous_spec((max(block.nbytes - skipped, 0) // size,), self.dtype, self.device)
    return TypedStorage(make_tensor(block, block.address + skipped, spec))


@public
def untyped_storage(self: Tensor) -> UntypedStorage:
    """The whole block of memory that this tensor shows a part of."""
    return UntypedStorage(copies.whole_storage(self))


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
    owner = self._storage.owner
    while isinstance(owner, Storage):
        owner = owner.owner
    return self.is_cuda or isinstance(owner, mmap.mmap)


@public
def share_memory_(self: Tensor) -> Tensor:
    """Move this tensor to memory that it shares with processes that are forked from now on.

    Views that exist already stay behind, and pickling still makes a copy.
    """
    if self.is_cpu and not is_shared(self):
        old = self._storage
        block = mmap.mmap(-1, max(old.nbytes, 1))
        array = np.frombuffer(block, np.uint8)
        array[: old.nbytes] = to_array(copies.whole_storage(self))
        storage = Storage(array.ctypes.data, old.nbytes, block)
        address = storage.address + self._address - old.address
        mutation.set_data(self, make_tensor(storage, address, self._spec))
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
        result = alias(tensor, spec)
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
