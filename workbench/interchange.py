"""Share memory with other libraries, through DLPack and the CUDA array interface."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint32, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.core.base import Tensor
from workbench.core.foreign import foreign_spec, from_cuda_array_interface, share_memory
from workbench.kernels import recording
from workbench.kernels.cuda.devices import open_gpu
from workbench.kernels.cuda.gpu import STREAM
from workbench.spec import dtypes
from workbench.spec.devices import CPU, DeviceLike, as_device, device as Device

__all__ = ["from_cuda_array_interface", "from_dlpack"]

# The numbers and structures of dlpack.h.
_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_READ_ONLY, _IS_COPIED = 1, 2
_VERSION = (1, 0)
_CODES = {
    **{each: 0 if each.is_signed else 1 for each in (*dtypes.INTEGERS, *dtypes.WIDE_UNSIGNED)},
    **dict.fromkeys((dtypes.float16, dtypes.float32, dtypes.float64), 2),
    dtypes.bfloat16: 4,
    **dict.fromkeys((dtypes.complex32, dtypes.complex64, dtypes.complex128), 5),
    dtypes.bool: 6,
    **dict(zip(dtypes.FLOAT8, range(10, 15), strict=True)),
}
_DTYPES = {(code, 8 * type.itemsize, 1): type for type, code in _CODES.items()}
_Deleter = ctypes.PYFUNCTYPE(None, c_void_p)


class _Description(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", ctypes.c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)),
    )


class _Unversioned(ctypes.Structure):
    _fields_ = (("tensor", _Description), ("context", c_void_p), ("deleter", _Deleter))
    major, flags = 1, 0


class _Versioned(ctypes.Structure):
    _fields_ = (
        *(("major", c_uint32), ("minor", c_uint32), ("context", c_void_p), ("deleter", _Deleter)),
        *(("flags", c_uint64), ("tensor", _Description)),
    )


# What a capsule of each name holds, and its name once it has been taken.
_CAPSULES: dict[bytes, tuple[Any, bytes]] = {
    b"dltensor": (_Unversioned, b"used_dltensor"),
    b"dltensor_versioned": (_Versioned, b"used_dltensor_versioned"),
}


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, c_char_p)((name, ctypes.pythonapi))


_has_name = _capsule_function("PyCapsule_IsValid", c_int)
_content = _capsule_function("PyCapsule_GetPointer", c_void_p)
_rename = _capsule_function("PyCapsule_SetName", c_int)


def _open(capsule: object) -> tuple[Any, bytes]:
    for name, (layout, used_name) in _CAPSULES.items():
        if _has_name(capsule, name):
            return layout.from_address(_content(capsule, name)), used_name
    raise RuntimeError(
        f"from_dlpack received an invalid capsule ({type(capsule).__name__}). It takes an object "
        "with __dlpack__, or a DLPack capsule, which can be consumed only once."
    )


def _place(device_type: int, index: int) -> Device:
    if device_type not in (_CPU, _PINNED, _CUDA, _MANAGED):
        raise BufferError(f"DLPack device type {int(device_type)} is neither the CPU nor CUDA")
    return CPU if device_type in (_CPU, _PINNED) else Device("cuda", index)


def dlpack_device(tensor: Tensor) -> tuple[int, int]:
    """DLPack's type and number for a tensor's device."""
    place = tensor._spec.device
    if place.type == "meta":
        raise ValueError(f"{tensor._spec} has no memory to share")
    return _CPU if place is CPU else _CUDA, place.index or 0


def to_dlpack(
    tensor: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule over a tensor's memory, ready for use on the consumer's `stream`."""
    if tensor.requires_grad:
        raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
    if tensor._spec.device.type == "meta":
        raise BufferError(f"{tensor._spec} has no memory to share")
    if stream is not None and type(stream) is not int:
        raise TypeError(f"stream must be an int or None, not {type(stream).__name__}")
    place = tensor._spec.device if dl_device is None else _place(*dl_device)
    if place is CPU and stream not in (None, -1):
        raise AssertionError("stream should be None on cpu.")
    if stream is not None and stream < -1:
        raise AssertionError(f"unsupported stream on CUDA: {stream}.")
    shared = _moved(tensor, place, copy)
    recording.expose(shared._storage)

    # NumPy makes the capsule, because its deleter is C code that may be called at any moment, which
    # a ctypes callback may not. It never reads the memory, and we correct its dtype and device.
    spec = shared._spec
    interface = _interface(shared)
    if spec.dtype in dtypes.BEYOND_NUMPY:
        interface["typestr"] = f"<u{spec.dtype.itemsize}"
    array = np.asarray(SimpleNamespace(__array_interface__=interface, storage=shared._storage))
    # -1 asks for no ordering. DLPack does not allow 0, but Numba uses it for the default stream.
    if stream is not None and stream > 0:
        open_gpu(place.index).lend(array, stream)
    capsule = array.__dlpack__(max_version=max_version)
    managed, _ = _open(capsule)
    managed.tensor.data, managed.tensor.code = interface["data"][0], _CODES[spec.dtype]
    managed.tensor.device_type, managed.tensor.device_id = dlpack_device(shared)
    is_read_only, is_copied = not shared._storage.writable, shared is not tensor
    managed.flags = is_read_only * _READ_ONLY | is_copied * _IS_COPIED
    return capsule


def _moved(tensor: Tensor, place: Device, copy: bool | None) -> Tensor:
    if copy is False and place is not tensor._spec.device:
        raise ValueError(f"cannot move {tensor._spec} to {place} without copying; set copy=True")
    return tensor.to(place, copy=bool(copy))


class _Loan:
    """Tells the producer when the last tensor over its memory has gone."""

    deleter: Any = None  # An interrupt can come before `__init__` has set it.

    def __init__(self, managed: Any) -> None:
        self.address, self.deleter = ctypes.addressof(managed), managed.deleter

    def __del__(self) -> None:
        if self.deleter:
            self.deleter(self.address)


def from_dlpack(
    ext_tensor: Any, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor over the memory of a NumPy, PyTorch, CuPy or JAX array, or of a DLPack capsule.

    A write to either shows in both, unless `copy=True` or another `device` asks for a copy.
    """
    if isinstance(ext_tensor, Tensor) and not ext_tensor.requires_grad:
        tensor = ext_tensor.detach()  # The same storage, so that autograd notices writes.
    else:
        tensor = _take(_ask(ext_tensor) if hasattr(ext_tensor, "__dlpack__") else ext_tensor)
    return _moved(tensor, tensor._spec.device if device is None else as_device(device), copy)


def _ask(producer: Any) -> object:
    options = {} if _place(*producer.__dlpack_device__()) is CPU else {"stream": STREAM}
    try:
        return producer.__dlpack__(max_version=_VERSION, **options)
    except TypeError:  # A producer from before DLPack 1.0.
        return producer.__dlpack__(**options)


def _take(capsule: object) -> Tensor:
    managed, used_name = _open(capsule)
    if managed.major != _VERSION[0]:
        raise BufferError(f"DLPack {managed.major} is not supported")
    given = managed.tensor
    type = _DTYPES.get((given.code, given.bits, given.lanes))
    if type is None:
        raise BufferError(
            f"no dtype has DLPack code {given.code}, {given.bits} bits and {given.lanes} lane(s)"
        )
    steps = (
        [step * type.itemsize for step in given.strides[: given.ndim]] if given.strides else None
    )
    address = (given.data or 0) + given.byte_offset
    place = _place(given.device_type, given.device_id)
    spec = foreign_spec(address, given.shape[: given.ndim], steps, type, place)
    # Up to here an error leaves the capsule untaken, and so it frees the memory itself.
    _rename(capsule, used_name)
    return share_memory(address, spec, _Loan(managed), bool(managed.flags & _READ_ONLY))


def _interface(tensor: Tensor) -> dict[str, Any]:
    spec = tensor._spec
    if spec.is_flipped:
        raise BufferError(f"this {spec} is a view from conj(); share a clone() of it")
    recording.expose(tensor._storage)
    return {
        "version": 3,
        "shape": spec.shape,
        "strides": tuple(stride * spec.dtype.itemsize for stride in spec.strides),
        "typestr": spec.dtype.numpy.str,
        "data": (tensor._address if spec.numel else 0, not tensor._storage.writable),
    }


def cuda_array_interface(tensor: Tensor) -> dict[str, Any]:
    """How a `@cuda.jit` kernel or CuPy finds a CUDA tensor's memory."""
    if tensor.requires_grad:
        raise RuntimeError(
            "Can't get __cuda_array_interface__ on a tensor that requires grad; use tensor.detach()"
        )
    packed = {"strides": None} if tensor._spec.is_contiguous else {}
    return {**_interface(tensor), **packed, "stream": STREAM}
