"""Methods that convert to one dtype each: `x.float()` is `x.to(wb.float32)`."""

from __future__ import annotations

from collections.abc import Callable

from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.spec import dtypes
from workbench.spec.strides import memory_format as MemoryFormat, preserve_format


def cast(name: str, dtype: dtypes.dtype) -> Callable[..., Tensor]:
    def convert(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
        if memory_format is preserve_format:
            return self.to(dtype)
        return self.to(dtype, memory_format=memory_format)

    convert.__doc__ = f"This tensor as {dtype.name}."
    return public(convert, f"Tensor.{name}")


bool = cast("bool", dtypes.bool)
byte = cast("byte", dtypes.uint8)
char = cast("char", dtypes.int8)
short = cast("short", dtypes.int16)
int = cast("int", dtypes.int32)
long = cast("long", dtypes.int64)
half = cast("half", dtypes.float16)
bfloat16 = cast("bfloat16", dtypes.bfloat16)
float = cast("float", dtypes.float32)
double = cast("double", dtypes.float64)
chalf = cast("chalf", dtypes.complex32)
cfloat = cast("cfloat", dtypes.complex64)
cdouble = cast("cdouble", dtypes.complex128)
