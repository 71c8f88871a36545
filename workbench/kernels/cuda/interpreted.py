"""The kernels' vocabulary for the simulator, on NumPy scalars and ctypes pointers."""

import ctypes
import math
import operator
import threading
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
from scipy import special

from workbench.kernels.cuda.vocabulary import INTEGER_NAMES, MATH, VECTOR

_atomic = threading.Lock()


class _Integer:
    """A cast that wraps integers and saturates floats, as a GPU does; NumPy's would raise."""

    def __init__(self, name: str) -> None:
        self.dtype = np.dtype(name)
        self.low, self.high = int(np.iinfo(name).min), int(np.iinfo(name).max)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, float | np.floating):
            value = 0 if math.isnan(value) else min(max(float(value), self.low), self.high)
        return self.dtype.type((int(value) - self.low) % (self.high - self.low + 1) + self.low)


_TYPES: dict[str, Any] = {
    **{name: _Integer(name) for name in INTEGER_NAMES},
    "boolean": np.bool_,
    "float32": np.float32,
    "float64": np.float64,
}
_POINTERS = {
    type: ctypes.POINTER(np.ctypeslib.as_ctypes_type(np.dtype(type))) for type in _TYPES.values()
}


def pointer(address: int, type: Any) -> Any:
    return ctypes.cast(int(address), _POINTERS[type])


def _index32(value: int) -> int:
    assert -(1 << 31) <= value < 1 << 31, "an index overflowed 32 bits"
    return int(value)


def _atomic_add(address: int, value: Any) -> None:
    place = pointer(address, _TYPES[value.dtype.name])
    with _atomic:
        place[0] = value + place[0]


def _compare_and_swap(address: int, expected: Any, new: Any) -> Any:
    place = pointer(address, _TYPES[new.dtype.name])
    with _atomic:
        found = place[0]
        if found == expected:
            place[0] = new
    return new.dtype.type(found)


def _store_vector(memory: Any, start: int, values: tuple[Any, ...]) -> None:
    for index, value in enumerate(values, start):
        memory[index] = value


def _quotient(a: Any, b: Any) -> Any:
    size = abs(int(a)) // abs(int(b))
    return type(a)(size if (a < 0) == (b < 0) else -size)


_MATH: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in MATH if hasattr(np, name)},
    "erf": special.erf,
    "erfc": special.erfc,
    "lgamma": lambda x: special.gammaln(abs(x) if np.isinf(x) else x),
    "fma": lambda a, b, c: type(a)(np.longdouble(a) * b + c),
}

VOCABULARY: dict[str, Any] = {
    **_TYPES,
    **_MATH,
    "index32": _index32,
    "index64": int,
    "quotient": _quotient,
    "multiply": operator.mul,
    "pointer": pointer,
    "load_vector": lambda memory, start: memory[start : start + VECTOR],
    "store_vector": _store_vector,
    "atomic_add": _atomic_add,
    "compare_and_swap": _compare_and_swap,
    "math": math,
    "routine": lambda function: function,
    "address_of": lambda place: ctypes.addressof(place.contents),
    "divide": lambda number, magic, shift: number * magic >> shift,
    "where": lambda condition, a, b: a if condition else b,
    "reinterpret": lambda value, type: value.view(type),
    "decode_float16": lambda bits: np.float32(bits.view(np.float16)),
    "encode_float16": lambda value: np.float16(value).view(np.int16),
    "encode_bfloat16": lambda value: np.array(value).astype(ml_dtypes.bfloat16).view(np.int16)[()],
}
