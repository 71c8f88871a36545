"""Tensors as NumPy arrays and back, sharing memory wherever that is possible."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.core.base import Operand, Tensor, allocate, make_tensor
from workbench.core.other_libraries import refuse_foreign
from workbench.kernels import recording
from workbench.kernels.backend import backend_for
from workbench.kernels.recording import recorders
from workbench.kernels.storage import ReadOnlyStorage, Storage
from workbench.spec import dtypes
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import CPU, device
from workbench.spec.dtypes import as_dtype
from workbench.spec.spec import Spec, contiguous_spec, flipped, make_spec

_byte_strides: PlanTable[list[int] | None] = PlanTable(
    lambda spec: [stride * spec.dtype.itemsize for stride in spec.strides] if spec.numel else None
)


def to_array(tensor: Tensor) -> NDArray[Any]:
    """The tensor's own memory on the CPU; a copy if it is on another device, or flipped."""
    spec = tensor._spec
    if spec.is_flipped:
        stored = to_array(make_tensor(tensor._storage, tensor._address, flipped(spec)))
        values = np.array(stored.conj() if spec.dtype.is_complex else -stored)
        values.flags.writeable = False  # A write would not reach the tensor.
        return values
    if recorders:
        recording.before_access(tensor._storage)
    memory = backend_for(spec.device).read(tensor._storage, tensor._address, spec.nbytes)
    return np.ndarray(spec.shape, spec.dtype.numpy, memory, 0, _byte_strides[spec])


# For the common dtypes: building an array takes ten times as long as reading one number.
_C_TYPES: dict[dtypes.dtype, Any] = {
    dtypes.bool: ctypes.c_bool,
    dtypes.uint8: ctypes.c_uint8,
    dtypes.int32: ctypes.c_int32,
    dtypes.int64: ctypes.c_int64,
    dtypes.float32: ctypes.c_float,
    dtypes.float64: ctypes.c_double,
}


def to_number(tensor: Tensor) -> Any:
    """The value of a tensor that has exactly one element."""
    spec = tensor._spec
    if spec.device is CPU and spec.dtype in _C_TYPES and not (recorders or spec.is_flipped):
        return _C_TYPES[spec.dtype].from_address(tensor._address).value
    return to_array(tensor).item()


@plan_cache
def _is_regular(shape: tuple[int, ...], steps: tuple[int, ...], itemsize: int) -> bool:
    pairs = zip(shape, steps, strict=True)
    return all(step >= 0 and step % itemsize == 0 for size, step in pairs if size > 1)


def can_share(array: NDArray[Any]) -> bool:
    is_regular = _is_regular(array.shape, array.strides, array.itemsize)
    return is_regular and array.dtype.isnative and array.flags.aligned


@plan_cache
def _array_spec(shape: tuple[int, ...], steps: tuple[int, ...], type: np.dtype[Any]) -> Spec:
    strides = tuple(abs(step) // type.itemsize for step in steps)
    return make_spec(shape, strides, as_dtype(type), CPU, None)


def share_array(array: NDArray[Any]) -> Tensor:
    """A CPU tensor over an array's memory, for which `can_share` holds."""
    spec = _array_spec(array.shape, array.strides, array.dtype)
    address = array.__array_interface__["data"][0]
    storage_class = Storage if array.flags.writeable else ReadOnlyStorage
    return make_tensor(storage_class(address, spec.nbytes, array), address, spec)


def borrow_array(array: NDArray[Any]) -> Tensor:
    """`share_array`, for an array that its owner may go on using."""
    tensor = share_array(array)
    recording.borrow(tensor._storage)
    return tensor


def copy_array(array: NDArray[Any], place: device = CPU) -> Tensor:
    """A new contiguous tensor with an array's values."""
    if recorder := recording.current():
        with recording.recording_with(None):
            constant = copy_array(array, place)
        recorder.borrowed(constant._storage)
        # Each replay needs a copy of its own, which it is free to overwrite.
        return constant.clone() if recorder.is_replayed else constant
    type = as_dtype(array.dtype)
    result = allocate(contiguous_spec(array.shape, type, place))
    if array.size:
        if recorders:
            recording.before_access(result._storage, is_write=True)
        packed = np.ascontiguousarray(array, type.numpy)
        backend_for(place).write(result._storage, result._address, packed)
    return result


@plan_cache
def _is_numeric(type: np.dtype[Any]) -> bool:
    return np.can_cast(type, np.clongdouble, "same_kind")


def _refuse_missing(data: Any, holds_nan: bool) -> None:
    """NumPy would hand over whatever lies under a mask, and NaN for pandas' NA."""
    if isinstance(data, np.ndarray):
        if np.ma.is_masked(data):
            raise ValueError(
                "a tensor has no mask; choose the missing values with array.filled(value)"
            )
    elif hasattr(data, "isna"):
        for _, column in data.items() if data.ndim == 2 else [(None, data)]:
            is_plain = holds_nan and isinstance(column.dtype, np.dtype)
            if not is_plain and column.isna().any():
                raise ValueError(
                    f"a tensor has no missing values, but this {type(data).__name__} has some "
                    f"among its {column.dtype}; use .fillna(value) or .dropna()"
                )


def plain_array(data: Any, holds_nan: bool = True) -> NDArray[Any]:
    """The NumPy array behind a data frame, an image or a subclass, if it holds only numbers.

    NaN in a column of plain floats is a value, unless it is bound for a dtype that has none.
    """
    if type(data) is not np.ndarray:  # `np.ma` is slow to import.
        _refuse_missing(data, holds_nan)
    array = np.asarray(data)
    if not _is_numeric(array.dtype):
        raise TypeError(
            f"can't convert a {type(data).__name__} of {array.dtype} to a tensor, which holds "
            "numbers of one type; convert it first, as with .astype(float)"
        )
    return array


NUMBER_TYPES = frozenset({bool, int, float, complex})


def as_operand(value: object) -> Operand | None:
    """A tensor or a plain Python number, or None for something that arithmetic cannot take."""
    if isinstance(value, Tensor) or type(value) in NUMBER_TYPES:
        return value  # type: ignore[return-value]
    if isinstance(value, np.ndarray):
        return copy_array(plain_array(value))
    if isinstance(value, np.number | np.bool_):
        return as_operand(value.item())
    refuse_foreign(value, "an operand")
    kinds: tuple[Any, ...] = (int, float, complex)  # A subclass of one, such as an IntEnum.
    return next((kind(value) for kind in kinds if isinstance(value, kind)), None)


def expect_operand(value: object, function: str) -> Operand:
    operand = as_operand(value)
    if operand is None:
        raise TypeError(f"{function}(): expected a Tensor or a number, not {type(value).__name__}")
    return operand
