"""Factories that take their dtype from a tensor or a class: `x.new_zeros(2)`, `FloatTensor(2)`."""

from __future__ import annotations

import builtins
import numbers
from collections.abc import Callable
from typing import Any, overload

from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public, public_partial, public_reading_data
from workbench.ops.tensors.factories import empty, empty_strided, full, ones, zeros
from workbench.ops.tensors.from_data import as_tensor
from workbench.spec import dtypes, kinds
from workbench.spec.devices import CPU, DeviceLike, as_device
from workbench.spec.dtypes import DTypeLike
from workbench.spec.kinds import layout as Layout
from workbench.spec.shapes import ShapeLike, Size


def _new(
    factory: Callable[..., Tensor],
    self: Tensor,
    *sizes: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    dtype, device = dtype or self.dtype, self.device if device is None else device
    return factory(
        *sizes, size=size, dtype=dtype, device=device, layout=layout, requires_grad=requires_grad
    )


new_empty = public_partial("new_empty", _new, empty, "`empty` with this tensor's dtype and device.")
new_zeros = public_partial("new_zeros", _new, zeros, "`zeros` with this tensor's dtype and device.")
new_ones = public_partial("new_ones", _new, ones, "`ones` with this tensor's dtype and device.")


@public
def new_full(
    self: Tensor,
    size: ShapeLike,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`full` with this tensor's dtype and device."""
    dtype, device = dtype or self.dtype, self.device if device is None else device
    return full(
        size, fill_value, dtype=dtype, device=device, layout=layout, requires_grad=requires_grad
    )


@public
def new_empty_strided(
    self: Tensor,
    size: ShapeLike,
    stride: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`empty_strided` with this tensor's dtype and device."""
    dtype, device = dtype or self.dtype, self.device if device is None else device
    return empty_strided(
        size, stride, dtype=dtype, device=device, layout=layout, requires_grad=requires_grad
    )


_WORDS = {
    dtypes.bool: "Bool",
    dtypes.uint8: "Byte",
    dtypes.int8: "Char",
    dtypes.int16: "Short",
    dtypes.int32: "Int",
    dtypes.int64: "Long",
    dtypes.float16: "Half",
    dtypes.float32: "Float",
    dtypes.bfloat16: "BFloat16",
    dtypes.float64: "Double",
    dtypes.complex64: "ComplexFloat",
    dtypes.complex128: "ComplexDouble",
    dtypes.complex32: "ComplexHalf",
    **{each: each.name.replace("ui", "UI") for each in dtypes.WIDE_UNSIGNED},
    **{each: each.name.capitalize() for each in dtypes.FLOAT8},
    kinds.quint8: "QUInt8",
    kinds.qint8: "QInt8",
    kinds.qint32: "QInt32",
}
_TYPE_NAMES = {
    f"torch.{prefix}{_WORDS[dtype]}Tensor": (place, dtype)
    for dtype in dtypes.ALL
    for prefix, place in (("", "cpu"), ("cuda.", "cuda"))
}


def construct(args: tuple[Any, ...], dtype: dtypes.dtype, device: DeviceLike | None) -> Tensor:
    """Integers and a `Size` give the shape of an uninitialised tensor; anything else is data."""
    if len(args) != 1 or isinstance(args[0], numbers.Integral | Size):
        return empty(*(args or (0,)), dtype=dtype, device=device)
    (data,) = args
    if isinstance(data, numbers.Number):
        raise TypeError(f"expected sizes or a sequence, got {data!r}; wb.tensor takes a number")
    if isinstance(data, Tensor) and (data.dtype, data.device) != (dtype, as_device(device)):
        raise TypeError(f"expected {dtype.name} on {as_device(device)}, got {data._spec}")
    return as_tensor(data, dtype, device)


class TensorType(builtins.type):
    """Calling such a class makes a CPU tensor of its dtype, and `isinstance` recognises one."""

    def __init__(cls, name: str, *definition: Any) -> None:
        if f"torch.{name}" in _TYPE_NAMES:  # A subclass inherits its dtype.
            cls.dtype = _TYPE_NAMES[f"torch.{name}"][1]

    def __call__(cls, *args: Any, device: DeviceLike | None = None) -> Tensor:
        if as_device(device) is not CPU:
            raise RuntimeError(f"{cls.__name__} makes CPU tensors; use wb.tensor for {device}")
        return construct(args, cls.dtype, CPU)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and type(value) == f"torch.{cls.__name__}"


class BoolTensor(metaclass=TensorType):
    """Makes bool tensors from data or from sizes."""


class ByteTensor(metaclass=TensorType):
    """Makes uint8 tensors from data or from sizes."""


class CharTensor(metaclass=TensorType):
    """Makes int8 tensors from data or from sizes."""


class ShortTensor(metaclass=TensorType):
    """Makes int16 tensors from data or from sizes."""


class IntTensor(metaclass=TensorType):
    """Makes int32 tensors from data or from sizes."""


class LongTensor(metaclass=TensorType):
    """Makes int64 tensors from data or from sizes."""


class HalfTensor(metaclass=TensorType):
    """Makes float16 tensors from data or from sizes."""


class BFloat16Tensor(metaclass=TensorType):
    """Makes bfloat16 tensors from data or from sizes."""


class FloatTensor(metaclass=TensorType):
    """Makes float32 tensors from data or from sizes."""


class DoubleTensor(metaclass=TensorType):
    """Makes float64 tensors from data or from sizes."""


@overload
def type(self: Tensor, dtype: None = None, non_blocking: bool = False) -> str: ...
@overload
def type(self: Tensor, dtype: DTypeLike, non_blocking: bool = False) -> Tensor: ...
@public
def type(self: Tensor, dtype: DTypeLike | None = None, non_blocking: bool = False) -> Tensor | str:
    """A name such as "torch.FloatTensor"; or this tensor converted to such a type or to a dtype."""
    if dtype is None:
        place = "" if self.is_cpu else self.device.type + "."
        kind = "sparse." if self.is_sparse else "quantized." if self.is_quantized else ""
        return f"torch.{place}{kind}{_WORDS[self.dtype]}Tensor"
    if isinstance(dtype, TensorType):
        return self.to(CPU, dtype.dtype)
    if dtype is Tensor.public_class:
        return self.to(CPU, dtypes.get_default_dtype())
    if isinstance(dtype, str) and dtype in _TYPE_NAMES:
        place, wanted = _TYPE_NAMES[dtype]
        return self.to(self.device if place == self.device.type else place, wanted)
    return self.to(dtype=dtype)


@public_reading_data
def new(self: Tensor, *args: Any, device: DeviceLike | None = None) -> Tensor:
    """A tensor of this one's dtype and device, from data, or uninitialised from sizes."""
    return construct(args, self.dtype, self.device if device is None else device)
