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
from workbench.spec import dtypes, kinds, strides
from workbench.spec.dtypes import dtype
from workbench.spec.shapes import Size

Bytes: TypeAlias = NDArray[np.uint8]

MAX_DIMS = 64
# For sizes, strides and offsets. It is beyond any memory, and leaves room to count in bytes.
MAX_EXTENT = 1 << 56

# A storage's class is only a tag for its elements: this is how each is stored.
STORAGE_TYPES: dict[str, dtype | None] = {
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
    "QUInt8Storage": kinds.quint8,
    "QInt8Storage": kinds.qint8,
    "QInt32Storage": kinds.qint32,
    "storage.UntypedStorage": None,
}

# PyTorch keeps a tensor's unknown attributes, so names stored as one do not get in its way.
NAMES_ATTRIBUTE = "workbench_names"


@dataclass(frozen=True, eq=False)
class StorageRecord:
    """`count` elements. They are fetched by `read`, so that only one copy is held at a time."""

    dtype: dtype | None  # None: bytes, which each tensor reads in its own way.
    count: int
    location: str
    read: Callable[[], Bytes]

    @property
    def element(self) -> dtypes.dtype:
        return self.dtype or dtypes.uint8

    @property
    def nbytes(self) -> int:
        return int(self.count * self.element.itemsize)

    @property
    def alignment(self) -> int:
        """The size of the largest plain number in it."""
        return 8 if self.dtype is None else int(self.dtype.to_real().itemsize)


@dataclass(frozen=True, eq=False)
class TensorRecord:
    """A view of a storage: its record when saving, and what that was built as when loading."""

    storage: Any  # None for a meta tensor.
    dtype: dtype | None  # None: the storage's.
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

    def check_within(self, count: int) -> None:
        span = strides.span(self.shape, self.strides)
        if span and self.offset + span > count:
            raise FormatError(
                f"a tensor with {self._layout()} reaches outside its storage of {count} elements"
            )

    def _layout(self) -> str:
        shape, steps, offset = map(reprlib.repr, (self.shape, self.strides, self.offset))
        return f"shape {shape}, strides {steps} and offset {offset}"


def are_extents(values: Any) -> bool:
    if type(values) not in (tuple, Size) or len(values) > MAX_DIMS:
        return False
    return all(type(value) is int and 0 <= value <= MAX_EXTENT for value in values)


@dataclass(frozen=True, eq=False)
class QuantizedRecord:
    """Integers that stand for `(integer - zero_point) * scale`. Tensors, along an `axis`."""

    integers: TensorRecord
    scale: Any
    zero_point: Any
    axis: int | None = None


@dataclass(frozen=True, eq=False)
class SparseRecord:
    """A tensor in coordinate form. `indices` and `values` are whatever tensors are built as."""

    indices: Any
    values: Any
    shape: tuple[int, ...]
    is_coalesced: bool


@dataclass(frozen=True, eq=False)
class CompressedRecord:
    """A tensor in CSR form, or one of its kin."""

    layout: kinds.layout
    starts: Any
    places: Any
    values: Any
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class ParameterRecord:
    data: Any
    requires_grad: bool


@dataclass(frozen=True, eq=False)
class AttributesRecord:
    """A tensor or parameter with Python attributes, or of the subclass `kind`."""

    owner: Any
    attributes: dict[str, Any] = field(default_factory=dict)
    kind: Any = None


Record: TypeAlias = (
    StorageRecord
    | TensorRecord
    | QuantizedRecord
    | SparseRecord
    | CompressedRecord
    | ParameterRecord
    | AttributesRecord
)
