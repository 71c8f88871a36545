"""Tensors as a file describes them: plain data, checked as it is made."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.formats.errors import FormatError
from workbench.spec import dtypes, strides
from workbench.spec.dtypes import dtype

Bytes: TypeAlias = NDArray[np.uint8]

MAX_DIMS = 64
# For sizes, strides and offsets. It is beyond any memory, and leaves room to count in bytes.
MAX_EXTENT = 1 << 56

# A storage's class is only a tag for its elements: this is how each is stored.
STORAGE_TYPES = {
    "BoolStorage": dtypes.bool,
    "ByteStorage": dtypes.uint8,
    "CharStorage": dtypes.int8,
    "ShortStorage": dtypes.int16,
    "IntStorage": dtypes.int32,
    "LongStorage": dtypes.int64,
    "HalfStorage": dtypes.float16,
    "BFloat16Storage": dtypes.bfloat16,
    "FloatStorage": dtypes.float32,
    "DoubleStorage": dtypes.float64,
    "ComplexFloatStorage": dtypes.complex64,
    "ComplexDoubleStorage": dtypes.complex128,
}
QUANTIZED_STORAGE_TYPES = {
    "QUInt8Storage": dtypes.uint8,
    "QInt8Storage": dtypes.int8,
    "QInt32Storage": dtypes.int32,
}

# PyTorch keeps a tensor's unknown attributes, so names stored as one do not get in its way.
NAMES_ATTRIBUTE = "workbench_names"


@dataclass(frozen=True, eq=False)
class StorageRecord:
    """`count` elements. They are fetched by `read`, so that only one copy is held at a time."""

    dtype: dtype
    count: int
    location: str
    read: Callable[[], Bytes]
    is_quantized: bool = False

    @property
    def nbytes(self) -> int:
        return int(self.count * self.dtype.itemsize)


@dataclass(frozen=True, eq=False)
class TensorRecord:
    """A view that stays within its storage. A meta tensor has none."""

    storage: StorageRecord | None
    dtype: dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    requires_grad: bool = False
    # PyTorch conjugates and negates lazily, and saves such a tensor with the work still to do.
    is_conjugated: bool = False
    is_negated: bool = False

    def __post_init__(self) -> None:
        shape, steps = self.shape, self.strides
        is_layout = are_extents(shape) and are_extents(steps) and are_extents((self.offset,))
        if not is_layout or len(shape) != len(steps) or math.prod(filter(None, shape)) > MAX_EXTENT:
            raise FormatError(f"a tensor has an impossible layout: {self._layout()}")
        span = strides.span(shape, steps)
        if self.storage is not None and span and self.offset + span > self.storage.count:
            raise FormatError(
                f"a tensor with {self._layout()} reaches outside its storage "
                f"of {self.storage.count} elements"
            )

    def _layout(self) -> str:
        shape, steps, offset = map(reprlib.repr, (self.shape, self.strides, self.offset))
        return f"shape {shape}, strides {steps} and offset {offset}"


def are_extents(values: object) -> bool:
    if not isinstance(values, tuple) or len(values) > MAX_DIMS:
        return False
    return all(type(value) is int and 0 <= value <= MAX_EXTENT for value in values)


@dataclass(frozen=True, eq=False)
class QuantizedRecord:
    """Integers that stand for `(integer - zero_point) * scale`."""

    integers: TensorRecord
    scale: float
    zero_point: int


@dataclass(frozen=True, eq=False)
class SparseRecord:
    """A tensor in coordinate form. `indices` and `values` are whatever tensors are built as."""

    indices: Any
    values: Any
    shape: tuple[int, ...]
    is_coalesced: bool


@dataclass(frozen=True, eq=False)
class ParameterRecord:
    data: Any
    requires_grad: bool


@dataclass(frozen=True, eq=False)
class AttributesRecord:
    """A tensor or parameter with Python attributes."""

    owner: Any
    attributes: dict[str, Any] = field(default_factory=dict)


Record: TypeAlias = (
    TensorRecord | QuantizedRecord | SparseRecord | ParameterRecord | AttributesRecord
)
