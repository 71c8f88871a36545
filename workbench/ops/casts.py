"""Methods that convert to one dtype each: `x.float()` is `x.to(wb.float32)`."""

from __future__ import annotations

from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.spec import dtypes
from workbench.spec.strides import memory_format as MemoryFormat
from workbench.spec.strides import preserve_format


@public
def bool(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as bool."""
    return self.to(dtypes.bool, memory_format=memory_format)


@public
def byte(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as uint8."""
    return self.to(dtypes.uint8, memory_format=memory_format)


@public
def char(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as int8."""
    return self.to(dtypes.int8, memory_format=memory_format)


@public
def short(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as int16."""
    return self.to(dtypes.int16, memory_format=memory_format)


@public
def int(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as int32."""
    return self.to(dtypes.int32, memory_format=memory_format)


@public
def long(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as int64."""
    return self.to(dtypes.int64, memory_format=memory_format)


@public
def half(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as float16."""
    return self.to(dtypes.float16, memory_format=memory_format)


@public
def bfloat16(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as bfloat16."""
    return self.to(dtypes.bfloat16, memory_format=memory_format)


@public
def float(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as float32."""
    return self.to(dtypes.float32, memory_format=memory_format)


@public
def double(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as float64."""
    return self.to(dtypes.float64, memory_format=memory_format)


@public
def chalf(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as complex32."""
    return self.to(dtypes.complex32, memory_format=memory_format)


@public
def cfloat(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as complex64."""
    return self.to(dtypes.complex64, memory_format=memory_format)


@public
def cdouble(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor as complex128."""
    return self.to(dtypes.complex128, memory_format=memory_format)
