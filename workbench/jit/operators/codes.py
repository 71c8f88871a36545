"""Inside a script a dtype, a layout or a memory format is an integer, with PyTorch's numbering."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.jit.operators.operator_registry import PUBLIC_API
from workbench.spec import dtypes, kinds, shapes, strides

# A dtype's code is its index here. The library lacks those that are a dash.
_DTYPE_NAMES = """
uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool qint8
quint8 qint32 bfloat16 - - - - - - - float8_e5m2 float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz
uint16 uint32 uint64 - - - - - - - - - - - - - - float8_e8m0fnu
"""
_DTYPES = {
    code: getattr(PUBLIC_API, name) for code, name in enumerate(_DTYPE_NAMES.split()) if name != "-"
}
_DTYPE_CODES = {dtype: code for code, dtype in _DTYPES.items()}
# An operator takes each of these words as its index here.
GRID_MODES = "bilinear", "nearest", "bicubic"
GRID_PADDING_MODES = "zeros", "border", "reflection"
BAG_MODES = "sum", "mean", "max"


def encode(value: Any) -> Any:
    """A Python value as a script holds it: `wb.float32` is 6, and a `Size` is a list."""
    if isinstance(value, dtypes.dtype):
        return _DTYPE_CODES[value]
    if isinstance(value, kinds.layout | kinds.qscheme | strides.memory_format):
        return value.value
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if isinstance(value, shapes.Size) else value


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
