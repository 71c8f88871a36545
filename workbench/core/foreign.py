"""Tensors over memory that belongs to another library."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.core.base import Tensor, make_tensor
from workbench.kernels import recording
from workbench.kernels.cuda.devices import gpu_holding, open_gpu
from workbench.kernels.cuda.memory import DeviceStorage, ReadOnlyDeviceStorage
from workbench.kernels.storage import ReadOnlyStorage, Storage
from workbench.spec import dtypes, strides
from workbench.spec.devices import CPU, device
from workbench.spec.spec import Spec, make_spec


def foreign_spec(
    address: int,
    sizes: Sequence[int],
    byte_strides: Sequence[int] | None,
    type: dtypes.dtype,
    place: device,
) -> Spec:
    """The spec of an array that a tensor can share. Without strides, it is contiguous."""
    shape, size = tuple(map(operator.index, sizes)), type.itemsize
    if byte_strides is None or 0 in shape:
        spec = make_spec(shape, strides.contiguous(shape), type, place, None)
    else:
        given = tuple(map(operator.index, byte_strides))
        pairs = zip(shape, given, strict=True)
        if any(length > 1 and (step < 0 or step % size) for length, step in pairs):
            raise ValueError(
                f"a tensor cannot share {type.name}{list(shape)} with byte strides {given}: each "
                "must be a whole number of elements, and not negative. Copy the array first."
            )
        spec = make_spec(shape, tuple(abs(step) // size for step in given), type, place, None)
    # cuBLAS needs a complex number aligned as a whole; the CPU needs only its parts to be.
    if spec.numel and (
        not address or address % (type.to_real().itemsize if place is CPU else size)
    ):
        raise ValueError(f"a tensor cannot share {spec} at a null or unaligned address")
    return spec


def share_memory(
    address: int, spec: Spec, owner: object, is_read_only: bool, stream: int | None = None
) -> Tensor:
    """A tensor that keeps `owner` alive for as long as it or any view of it is."""
    storage: Storage
    if spec.device is CPU:
        storage = (ReadOnlyStorage if is_read_only else Storage)(address, spec.nbytes, owner)
    else:
        kind = ReadOnlyDeviceStorage if is_read_only else DeviceStorage
        storage = kind(open_gpu(spec.device.index), address, spec.nbytes, owner)
        storage.gpu.borrow(storage, stream)
    return make_tensor(recording.borrow(storage), address, spec)


def from_cuda_array_interface(obj: Any) -> Tensor:
    """A tensor over the GPU memory of a Numba, CuPy or PyTorch array. A write shows in both."""
    interface = obj.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise NotImplementedError("a tensor cannot share a masked array")
    stored = np.dtype(interface["typestr"])
    if not stored.isnative:
        raise ValueError(f"a tensor cannot share {stored}, whose bytes are in the other order")
    # The protocol has no name for bfloat16, so PyTorch and we call it two opaque bytes.
    type = dtypes.bfloat16 if stored == "V2" else dtypes.as_dtype(stored)
    address, is_read_only = interface["data"][0] or 0, interface["data"][1]
    place = device("cuda", gpu_holding(address).index)
    spec = foreign_spec(address, interface["shape"], interface.get("strides"), type, place)
    stream = interface.get("stream")
    if stream == 0:
        raise ValueError("the CUDA array interface does not allow stream 0")
    return share_memory(address, spec, obj, is_read_only, stream)
