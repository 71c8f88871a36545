"""Tensors from Python and NumPy data, and back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.core.base import Tensor, alias
from workbench.core.dispatch import ignoring_subclasses, public, public_reading_data
from workbench.core.grad_mode import state
from workbench.core.host import (
    NUMBER_TYPES,
    borrow_array,
    can_share,
    copy_array,
    plain_array,
    to_array,
    to_number,
)
from workbench.kernels import recording
from workbench.ops.tensors.factories import finish
from workbench.spec import dtypes, names as name_rules
from workbench.spec.caching import plan_cache
from workbench.spec.devices import CPU, DeviceLike, as_device, device as Device
from workbench.spec.dtypes import DTypeLike, Kind
from workbench.spec.names import NamesLike
from workbench.spec.shapes import MAX_DIMS
from workbench.spec.spec import make_spec, spec_like
from workbench.spec.strides import preserve_format


def _copy_in_memory_order(array: NDArray[Any], type: dtypes.dtype, place: Device) -> Tensor:
    """A transposed array gives a transposed tensor, as in PyTorch."""
    spec = None
    if not array.flags.c_contiguous:
        steps = tuple(abs(step) // array.itemsize for step in array.strides)
        spec = spec_like(
            make_spec(array.shape, steps, type, place, None), type, place, preserve_format
        )
        array = array.transpose(np.argsort(spec.strides)[::-1])
    try:
        if array.dtype != type.numpy:
            # Too large a number becomes inf, silently as in a kernel.
            with np.errstate(all="ignore"):
                array = array.astype(type.numpy)
    except MemoryError as error:
        raise RuntimeError(f"can't allocate memory: {error}") from None
    result = copy_array(array, place)
    return result if spec is None else alias(result, spec)


def _flatten(data: Any, shape: list[int], depth: int, numbers: list[Any], types: set[Any]) -> None:
    """Collect the numbers of nested sequences, and the dtype or Python type of each."""
    if isinstance(data, Tensor):
        if data._spec.numel != 1:
            raise ValueError(
                f"only one element tensors can be converted to Python scalars, got {data._spec} "
                "in a list; wb.stack joins tensors"
            )
        types.add(data._spec.dtype)
        data = data.item()
    elif hasattr(data, "__array__"):
        array = plain_array(data)
        types.add(dtypes.as_dtype(array.dtype))
        data = array.tolist()
    else:
        _flatten_plain(data, shape, depth, numbers, types)
        return
    _flatten_plain(data, shape, depth, numbers, set())


def _is_sequence(data: Any) -> bool:
    has_items = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    return has_items and not isinstance(data, Mapping)


def _number_type(data: Any) -> type | None:
    return next((each for each in (bool, int, float, complex) if isinstance(data, each)), None)


def _flatten_plain(
    data: Any, shape: list[int], depth: int, numbers: list[Any], types: set[Any]
) -> None:
    if isinstance(data, str):
        raise TypeError(f"a tensor holds numbers, not the string {data[:40]!r}")
    if type(data) is not list and not _is_sequence(data):
        kind = type(data) if type(data) in NUMBER_TYPES else _number_type(data)
        if kind is None:
            raise RuntimeError(f"Could not infer dtype of {type(data).__name__}")
        if depth != len(shape):
            raise TypeError(
                f"ragged data: expected a sequence at dim {depth}, but got the number {data}"
            )
        types.add(kind)
        numbers.append(data)
        return
    if depth == len(shape) and not numbers and 0 not in shape:
        if depth == MAX_DIMS:
            raise ValueError(f"too many dimensions: the limit is {MAX_DIMS}")
        shape.append(len(data))
    if depth == len(shape):
        raise TypeError(f"ragged data: expected a number at dim {depth}, but got a sequence")
    if len(data) != shape[depth]:
        raise ValueError(
            f"expected sequence of length {shape[depth]} at dim {depth} (got {len(data)})"
        )
    kinds = set(map(type, data))
    if depth + 1 == len(shape) and kinds <= NUMBER_TYPES:
        types.update(kinds)
        numbers.extend(data)
        return
    for item in data:
        _flatten(item, shape, depth + 1, numbers, types)


@plan_cache
def _inferred_dtype(types: frozenset[Any]) -> dtypes.dtype:
    found = [
        each if isinstance(each, dtypes.dtype) else dtypes.of_number_type(each) for each in types
    ]
    return dtypes.promote_ranked([found or [dtypes.get_default_dtype()]])


def _array_from_sequence(data: Any, type: dtypes.dtype | None) -> tuple[NDArray[Any], dtypes.dtype]:
    """The numbers at full precision, and the dtype that they should have."""
    shape: list[int] = []
    numbers: list[Any] = []
    types: set[Any] = set()
    _flatten(data, shape, 0, numbers, types)
    inferred = _inferred_dtype(frozenset(types))
    type = type or inferred
    if inferred.is_complex and not type.is_complex and type is not dtypes.bool:
        raise TypeError(f"complex numbers cannot be stored as {type.name}")
    try:
        if type.kind is Kind.INTEGER:
            return np.array(
                [*map(int, numbers)] if inferred.kind is Kind.FLOAT else numbers, type.numpy
            ).reshape(shape), type
        return np.array(numbers, complex if inferred.is_complex else float).reshape(shape), type
    except (OverflowError, ValueError) as error:
        raise RuntimeError(
            f"value cannot be converted to type {type.name} without overflow: {error}"
        ) from None


@public_reading_data
def tensor(
    data: Any,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    pin_memory: bool = False,
) -> Tensor:
    """A new tensor with a copy of `data`: a number, nested lists, an array, a tensor or bytes."""
    type = None if dtype is None else dtypes.as_dtype(dtype)
    if isinstance(data, Tensor):
        with ignoring_subclasses():
            result = data.detach().to(device, type, copy=True)
    else:
        if isinstance(data, (bytes, bytearray)):
            data = np.frombuffer(data, np.uint8)
        if hasattr(data, "__array__"):
            array = plain_array(data, holds_nan=type is None or type.kind >= Kind.FLOAT)
            type = type or dtypes.as_dtype(array.dtype)
        else:
            array, type = _array_from_sequence(data, type)
        result = _copy_in_memory_order(array, type, as_device(device))
    if names is not None:
        result._spec = result._spec.with_names(name_rules.parse(names, result._spec.ndim))
    return finish(result, requires_grad)


@public_reading_data
def new_tensor(
    self: Tensor,
    data: Any,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`wb.tensor` with this tensor's dtype and device."""
    place = self.device if device is None else device
    return tensor(data, dtype=dtype or self.dtype, device=place, requires_grad=requires_grad)


@plan_cache
def _can_serve(given: np.dtype[Any], wanted: dtypes.dtype | None) -> bool:
    candidates = (*dtypes.ALL, *dtypes.RARE) if wanted is None else [wanted]
    return given.name in [each.name for each in candidates]


def is_shareable(data: Any, dtype: DTypeLike | None) -> bool:
    """Whether `data` is an array whose memory can serve a tensor of this dtype, or of its own."""
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    return isinstance(data, np.ndarray) and _can_serve(data.dtype, wanted) and can_share(data)


@public_reading_data
def as_tensor(
    data: Any, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """`data` as a tensor, sharing its memory and its place in autograd where that is possible."""
    if is_shareable(data, dtype):
        data = borrow_array(plain_array(data))
    elif not isinstance(data, Tensor) and hasattr(data, "__cuda_array_interface__"):
        from workbench.core.foreign import from_cuda_array_interface

        data = from_cuda_array_interface(data)
    if isinstance(data, Tensor):
        return data.to(device, dtype=dtype)
    return tensor(data, dtype=dtype, device=device)


@public_reading_data
def from_numpy(array: NDArray[Any]) -> Tensor:
    """A tensor over the memory of a NumPy array: a write to either shows in both."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy expected np.ndarray, got {type(array).__name__}")
    array = plain_array(array)
    dtypes.as_dtype(array.dtype)
    if not can_share(array):
        raise ValueError(
            f"a tensor cannot share an array of dtype {array.dtype.str} and strides "
            f"{array.strides}: it is reversed, unaligned or byte-swapped. "
            "wb.tensor(array) makes a copy."
        )
    return borrow_array(array)


@public
def numpy(self: Tensor, *, force: bool = False) -> NDArray[Any]:
    """A NumPy array over the same memory. `force=True` detaches, and copies where it must."""
    if self._spec.device is not CPU and not force:
        raise TypeError(f"can't convert {self._spec} to numpy. Use Tensor.cpu() to copy it first.")
    if self.requires_grad and state.enabled and not force:
        raise RuntimeError(
            "Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead."
        )
    if force and self._spec.is_flipped:
        return to_array(self).copy()
    if self._spec.device is CPU:
        recording.expose(self._storage)
    return to_array(self)


@public
def tolist(self: Tensor) -> Any:
    """The values as nested lists of Python numbers."""
    return to_array(self).tolist()


@public
def apply_(self: Tensor, callable: Any) -> Tensor:
    """Replace each element by what a Python function makes of it, slowly and with no gradient."""
    if self.requires_grad:
        raise RuntimeError("apply_ cannot give a gradient: use it on x.detach(), or wb.pointwise")
    values = [callable(value) for value in to_array(self).ravel().tolist()]
    whole: Any = self
    return whole.copy_(whole.new_tensor(values).view(self.shape))  # type: ignore[no-any-return]


@public
def item(self: Tensor) -> Any:
    """The value of a one-element tensor as a Python number."""
    if self._spec.numel != 1:
        raise RuntimeError(
            f"a Tensor with {self._spec.numel} elements cannot be converted to Scalar: {self._spec}"
        )
    return to_number(self)


@public
def tobytes(self: Tensor) -> bytes:
    """The values in row-major order, as bytes."""
    return to_array(self).tobytes()
