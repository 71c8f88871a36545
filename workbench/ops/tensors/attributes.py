"""Questions about a tensor that its spec answers."""

from __future__ import annotations

from typing import overload

from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public
from workbench.core.execution import signatures
from workbench.core.host import expect_operand
from workbench.core.promotion import common_dtype
from workbench.kernels import recording
from workbench.modes import listener, on_calls
from workbench.spec.dtypes import dtype
from workbench.spec.shapes import Size
from workbench.spec.spec import Dim

__all__ = [
    "dim",
    "element_size",
    "is_complex",
    "is_floating_point",
    "is_inference",
    "is_signed",
    "is_tensor",
    "ndimension",
    "size",
    "storage_offset",
    "stride",
]


def _existing_dim(tensor: Tensor, dim: Dim) -> int:
    if not tensor._spec.ndim:
        raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
    return tensor._spec.dim(dim)


@overload
def size(self: Tensor, dim: None = None) -> Size: ...
@overload
def size(self: Tensor, dim: Dim) -> int: ...
def size(self: Tensor, dim: Dim | None = None) -> Size | int:
    """The shape, or the size of one dimension."""
    if on_calls and (entry := listener("call")):  # Not `public`, which would double the cost.
        return entry.send("call", size, (self,) if dim is None else (self, dim), {})
    return self._spec.size if dim is None else self._spec.shape[_existing_dim(self, dim)]


@overload
def stride(self: Tensor, dim: None = None) -> tuple[int, ...]: ...
@overload
def stride(self: Tensor, dim: Dim) -> int: ...
def stride(self: Tensor, dim: Dim | None = None) -> tuple[int, ...] | int:
    """How many elements of the storage one step along each dimension skips, or along one."""
    return self._spec.strides if dim is None else self._spec.strides[_existing_dim(self, dim)]


def storage_offset(self: Tensor) -> int:
    """How many elements of the storage come before this tensor's first."""
    return (self._address - self._storage.address) // self._spec.dtype.itemsize


@public
def data_ptr(self: Tensor) -> int:
    """The address of the first element."""
    recording.expose(self._storage)
    return self._address


def dim(self: Tensor) -> int:
    """The number of dimensions."""
    return self._spec.ndim


@public
def numel(input: Tensor) -> int:
    """The number of elements."""
    return input._spec.numel


def element_size(self: Tensor) -> int:
    """The bytes in one element."""
    return self._spec.dtype.itemsize


def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a real floating-point one."""
    return input._spec.dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex."""
    return input._spec.dtype.is_complex


def is_signed(input: Tensor) -> bool:
    """Whether the dtype can hold negative numbers."""
    return input._spec.dtype.is_signed


@public
def is_nonzero(input: Tensor) -> bool:
    """Whether the value of a one-element tensor is not zero."""
    return bool(input)


@public
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether both have the same shape."""
    return input._spec.shape == other._spec.shape


def is_inference(input: Tensor) -> bool:
    """False: a tensor made in `inference_mode` is an ordinary one, which autograd can use later."""
    return False


@public
def get_device(input: Tensor) -> int:
    """The number of the tensor's GPU, or -1."""
    index = input._spec.device.index
    return -1 if index is None else index


def is_tensor(obj: object) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


@public
def result_type(tensor: Operand, other: Operand) -> dtype:
    """The dtype of `tensor + other`."""
    return common_dtype(signatures([expect_operand(x, "result_type") for x in (tensor, other)]))


ndimension, nelement = dim, numel
