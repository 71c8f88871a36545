"""An operator's settings are text, such as `kernel="(3, 3)"`. They are parsed, never evaluated."""

from __future__ import annotations

import re
from typing import Any, Literal, TypeAlias, get_args, get_origin

import numpy as np

from workbench.formats.mxnet_params import DTYPE_CODES
from workbench.spec.dtypes import as_dtype, dtype

Integers: TypeAlias = tuple[int, ...]
Bounds: TypeAlias = tuple[int | None, ...]

MAX_NUMBERS = 1024  # in one tuple

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_DTYPES = {type.name: type for type in DTYPE_CODES}
# Python 2 wrote long integers with an L.
_INTEGER = re.compile(r"([-+]?[0-9]{1,18})L?")


def parse(text: str, kind: Any) -> Any:
    """The value of type `kind` that `text` spells. A `ValueError` says what was expected."""
    text, options = text.strip(), get_args(kind)
    if type(None) in options:
        return None if text == "None" else parse(text, options[0])
    if get_origin(kind) is tuple:
        inner = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
        items = inner.strip().removesuffix(",").split(",") if inner.strip() else []
        if len(items) > MAX_NUMBERS:
            raise ValueError(f"expected at most {MAX_NUMBERS} numbers, got {len(items)}")
        return () if text == "None" else tuple(parse(item, options[0]) for item in items)
    if get_origin(kind) is Literal:
        return _look_up(text, {option: option for option in options})
    if kind is bool:
        return _look_up(text.lower(), _BOOLEANS)
    if kind is dtype:
        return _look_up(text, _DTYPES)
    if kind is float:
        return float(text)
    if match := _INTEGER.fullmatch(text):
        return int(match[1])
    raise ValueError(f"expected an integer, got {text!r:.60}")


def _look_up(text: str, table: dict[str, Any]) -> Any:
    if text not in table:
        raise ValueError(f"expected one of {', '.join(table)}")
    return table[text]


def as_text(value: object) -> str:
    """A Python value as MXNet writes it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, tuple | list | range):
        return f"({', '.join(map(as_text, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dtype | np.dtype | type):
        return as_dtype(value).name
    return str(value)
