"""Inside a script a dtype, a layout or a memory format is an integer, with PyTorch's numbering."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import workbench as wb
from workbench.spec import kinds, strides

_DTYPES = {
    **dict(enumerate([wb.uint8, wb.int8, wb.int16, wb.int32, wb.int64])),
    5: wb.float16,
    6: wb.float32,
    7: wb.float64,
    9: wb.complex64,
    10: wb.complex128,
    11: wb.bool,
    12: kinds.qint8,
    13: kinds.quint8,
    14: kinds.qint32,
    15: wb.bfloat16,
}
_DTYPE_CODES = {dtype: code for code, dtype in _DTYPES.items()}
# An operator takes each of these words as its index here.
GRID_MODES = "bilinear", "nearest", "bicubic"
GRID_PADDING_MODES = "zeros", "border", "reflection"
BAG_MODES = "sum", "mean", "max"


def encode(value: Any) -> Any:
    """A Python value as a script holds it: `wb.float32` is 6, and a `Size` is a list."""
    if isinstance(value, wb.dtype):
        return _DTYPE_CODES[value]
    if isinstance(value, kinds.layout | kinds.qscheme | strides.memory_format):
        return value.value
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if isinstance(value, wb.Size) else value


def decoder(noun: str, choices: dict[int, Any]) -> Callable[[int], Any]:
    """A function from a code to its meaning, whose error names the `noun`."""

    def decode(code: int) -> Any:
        if code not in choices:
            raise RuntimeError(f"{code} is not the code of a supported {noun}: {choices}")
        return choices[code]

    return decode


dtype_of = decoder("dtype", _DTYPES)
# By the names that schemas give these integers.
DECODERS = {
    "ScalarType": dtype_of,
    "Layout": decoder("layout", {each.value: each for each in kinds.layout}),
    "MemoryFormat": decoder("memory format", {each.value: each for each in strides.memory_format}),
}
