"""The values that a node's attributes can have, written as TensorFlow writes them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.core.base import Tensor
from workbench.core.host import to_array
from workbench.spec import dtypes
from workbench.spec.dtypes import dtype

_TYPE_NAMES = {"float32": "float", "float64": "double", "float16": "half"}
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", '"': '\\"', "'": "\\'", "\\": "\\\\"}
_MOST_VALUES = 10


@dataclass(frozen=True, init=False)
class Shape:
    """A shape as an attribute. `Shape(None)` is unknown, and so is a size of None or -1."""

    sizes: tuple[int | None, ...] | None

    def __init__(self, sizes: Iterable[int | None] | None) -> None:
        if sizes is not None:
            sizes = tuple(None if x is None or x == -1 else operator.index(x) for x in sizes)
            if any(size is not None and size < 0 for size in sizes):
                raise ValueError(f"a shape cannot have negative sizes, but got {list(sizes)}")
        object.__setattr__(self, "sizes", sizes)

    def __repr__(self) -> str:
        if self.sizes is None:
            return "<unknown>"
        return f"[{','.join('?' if size is None else str(size) for size in self.sizes)}]"


@dataclass(frozen=True)
class FunctionRef:
    """A function as an attribute. Its name is printed, and `callable` is what runs."""

    name: str
    callable: Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return escaped(self.name)


class Literal(NamedTuple):
    """The value of a `Const`: an array or a string."""

    value: NDArray[Any] | str

    @property
    def dtype(self) -> dtype | type[str]:
        return str if isinstance(self.value, str) else dtypes.as_dtype(self.value.dtype)

    def elements(self) -> str:
        if isinstance(self.value, str):
            return escaped(self.value)
        shown = " ".join(map(_number, self.value.flat[:_MOST_VALUES]))
        return shown + ("..." if self.value.size > _MOST_VALUES else "")

    def __repr__(self) -> str:
        shape = Shape(() if isinstance(self.value, str) else self.value.shape)
        return f"Tensor<type: {type_name(self.dtype)} shape: {shape} values: {self.elements()}>"


def as_attribute(name: str, value: object) -> Any:
    """A checked copy, which later changes to `value` do not reach."""
    if isinstance(value, list | tuple):
        if any(isinstance(each, list | tuple) for each in value):
            raise TypeError(f"attribute {name!r} holds nested lists: use wb.lazy.Shape for a shape")
        return [as_attribute(name, each) for each in value]
    if isinstance(value, Tensor):
        return Literal(to_array(value).copy())
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, bool | int | float | str | dtype | Shape | FunctionRef):
        raise TypeError(
            f"attribute {name!r} must be a bool, int, float, str, dtype, Tensor, Shape or "
            f"FunctionRef, or a list of them, not {type(value).__name__}"
        )
    return value


def type_name(type: dtype | type[str]) -> str:
    return _TYPE_NAMES.get(type.name, type.name) if isinstance(type, dtype) else "string"


def escaped(text: str) -> str:
    """Text on one line, with C's escapes."""
    return "".join(
        _ESCAPES.get(letter, letter if " " <= letter <= "~" else f"\\{ord(letter):03o}")
        for letter in text.encode(errors="backslashreplace").decode("latin-1")
    )


def attribute_text(value: Any) -> str:
    if isinstance(value, list):
        items = ", ".join(map(attribute_text, value))
        return f"{{{items}}}" if value and all(map(_is_type, value)) else f"[{items}]"
    if _is_type(value):
        return type_name(value)
    if isinstance(value, str):
        return f'"{escaped(value)}"'
    if isinstance(value, bool):
        return str(value).lower()
    return _number(value) if isinstance(value, float) else repr(value)


def _is_type(value: object) -> bool:
    return isinstance(value, dtype) or value is str


def _number(value: Any) -> str:
    """The fewest digits that give the number back."""
    return str(int(value)) if isinstance(value, np.bool_) else str(value).removesuffix(".0")
