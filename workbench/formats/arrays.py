"""NumPy's arrays, scalars and dtypes in a pickle. NumPy's own `__setstate__` trusts its input."""

from __future__ import annotations

import math
import re
from functools import partial
from typing import Any

import numpy as np

from workbench.formats.objects import Global, StaysInert, Unfinished, expect, refuse_inert
from workbench.formats.records import are_extents
from workbench.formats.standard import as_bytes, as_text


def _start_dtype(code: Any, *flags: Any) -> Unfinished:
    if not re.fullmatch(r"[biufcSUVOMm]\d{1,9}", code := as_text(code)):
        raise ValueError(f"NumPy has no type code {code[:20]!r}")
    return Unfinished(partial(_dtype, code))


def _dtype(code: str, state: Any) -> Any:
    _, order, repeated, names, fields, itemsize, _, _, *more = expect(state, tuple)
    if repeated is not None:
        base, shape = expect(repeated, tuple)
        return np.dtype((_field_type(base), _as_shape(shape)))
    if names is not None:
        names = [expect(name, str) for name in expect(names, tuple)]
        places = [expect(expect(fields, dict)[name], tuple) for name in names]
        formats, offsets = [_field_type(p[0]) for p in places], [expect(p[1], int) for p in places]
        size = expect(itemsize, int)
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
    if code[0] in "Mm":
        unit, count, *_ = expect(expect(more[0], tuple)[1], tuple)
        code += f"[{expect(count, int)}{as_text(unit)}]"
    return np.dtype(as_text(order) + ("O" if code[0] == "O" else code))


def _as_dtype(value: Any) -> np.dtype[Any]:
    refuse_inert(value)
    if not isinstance(value, np.dtype):
        raise TypeError("a NumPy array lacks its dtype")
    return value


def _field_type(value: Any) -> np.dtype[Any]:
    if _as_dtype(value).base.names is not None:
        raise StaysInert("its fields have fields of their own")
    return _as_dtype(value)


def _as_shape(value: Any) -> tuple[int, ...]:
    if not are_extents(expect(value, tuple)):
        raise ValueError("a NumPy array lacks its shape")
    return tuple(value)


def _array(data: Any, type: Any, shape: Any, order: Any = "C", axes: Any = None) -> Any:
    type, shape = _as_dtype(type), _as_shape(shape)
    if type.kind == "O":
        items = expect(data, list)
        return np.fromiter(items, object, len(items)).reshape(shape)
    if type.hasobject:
        raise StaysInert("its fields hold Python objects")
    if not type.itemsize and math.prod(shape) <= 1:  # The empty string.
        return np.zeros(shape, type)
    flat = np.frombuffer(as_bytes(data), type)
    if axes is not None:  # The shape is in the order of memory.
        return flat.reshape(shape).transpose(_as_shape(axes)).copy("K")
    return flat.reshape(shape, order=expect(order, str)).copy("K")


def _start_array(kind: Any, *_: Any) -> Unfinished:
    refuse_inert(kind)
    return Unfinished(_array_from_state)


def _array_from_state(state: Any) -> Any:
    _, shape, type, is_fortran, data = expect(state, tuple)
    return _array(data, type, shape, "F" if expect(is_fortran, bool, int) else "C")


_CLASSES: list[Any] = [np.ndarray, *np.sctypeDict.values()]
_GLOBALS = [
    Global("numpy.dtype", _start_dtype),
    Global("numpy._core.multiarray.scalar", lambda type, data: _array(data, type, ())[()]),
    Global("numpy._core.multiarray._reconstruct", _start_array),
    Global("numpy._core.numeric._frombuffer", _array),
    *(Global(f"numpy.{k.__name__}", value=k) for k in _CLASSES),
]
NUMPY = {each.name: each for each in _GLOBALS}
