"""How a pickle speaks of objects: by names, by calls of those, and by state that follows."""

from __future__ import annotations

import dataclasses
import reprlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from workbench.formats.errors import FormatError

# Hashing a tuple recurses without a check, so one that is nested deeply would crash Python.
MAX_KEY_ITEMS = 1000


@dataclass(frozen=True, eq=False)
class Global:
    """A name in a pickle, and the code of ours that stands in for calling it."""

    name: str
    call: Callable[..., Any] | None = None
    # TorchScript hands an enum its value, where a pickle should have a tuple of arguments.
    takes_one_value: bool = False
    # For `cls.__new__(cls, ...)`, where that differs from `cls(...)`.
    new: Callable[..., Any] | None = None
    # The real class or function, for where the name is only kept, as in `defaultdict(list)`.
    value: Any = None
    # Why the name stands for nothing here.
    refusal: str = ""


class Unfinished(NamedTuple):
    """An object whose state a later instruction brings. `finish(state)` gives the whole of it.

    If there is a `blank` to start from, the state may refer to the object itself.
    """

    finish: Callable[[Any], Any]
    blank: Any = None


class Call(NamedTuple):
    """What to write for an object: `function(*arguments)`, then its contents and its state."""

    function: Any  # Text is a dotted name.
    arguments: tuple[Any, ...] = ()
    state: Any = None
    contents: list[Any] | dict[Any, Any] | None = None
    is_new: bool = False  # Whether to call only `function.__new__`.


class Inert:
    """An object in a checkpoint that was not rebuilt, with all that the file says about it.

    `args` are what its class was to be called with; they are None for a class or function itself.
    `state` is usually the dict of its attributes, which can be read as attributes here too.
    `contents` are its items, if it was a kind of list or dict. Saving writes it as it came.
    """

    def __init__(
        self, module: str, qualname: str, reason: str, args: Any = None, is_new: bool = False
    ) -> None:
        self._module, self._qualname, self._is_new = module, qualname, is_new
        self.class_name, self.reason, self.args = f"{module}.{qualname}", reason, args
        self.state: Any = None
        self.contents: Any = None

    def _made_by_calling(self, args: tuple[Any, ...] | None, is_new: bool = False) -> Inert:
        return Inert(self._module, self._qualname, self.reason, args, is_new)

    def _as_call(self) -> Call:
        return Call(self._made_by_calling(None), self.args, self.state, self.contents, self._is_new)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "contents" not in vars(self):
            raise AttributeError(name)
        parts = self.state if type(self.state) is tuple else (self.state,)
        for table in (*parts, self.contents):
            if type(table) is dict and name in table:
                return table[name]
        if name in ("keys", "values", "items", "get") and type(self.contents) is dict:
            return getattr(self.contents, name)
        raise AttributeError(f"{self!r} has no attribute {name!r}: {self.reason}")

    def __getitem__(self, key: Any) -> Any:
        return self._items()[key]

    def __iter__(self) -> Iterator[Any]:
        items: Iterator[Any] = iter(self._items())
        return items

    def _items(self) -> Any:
        if self.contents is None and not self.args:
            raise TypeError(f"{self!r} has no items: {self.reason}")
        return self.args if self.contents is None else self.contents

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{self!r} cannot be called: {self.reason}")

    def __repr__(self) -> str:
        names = [key for key in self.state if type(key) is str] if type(self.state) is dict else []
        return f"<inert {self.class_name[:200]}{f' with {reprlib.repr(names)}' if names else ''}>"


class StaysInert(TypeError):
    """An object cannot be rebuilt, although nothing is wrong with the file."""


def expect(value: Any, *types: type) -> Any:
    """Types must match exactly, so that no method of a class that the file chose is ever run."""
    if type(value) not in types:
        refuse_inert(value)
        raise TypeError(f"expected {types[0].__name__}, found {type(value).__name__}")
    return value


def refuse_inert(value: Any) -> None:
    if type(value) is Inert:
        raise StaysInert(f"it needs {value.class_name[:200]}, and {value.reason}")


def attributes_in(state: Any) -> dict[str, Any]:
    """By default an object's state is its `__dict__`, or a pair of that and its slots."""
    parts = state if type(state) is tuple and len(state) == 2 else (state,)
    if not all(part is None or type(part) is dict for part in parts):
        raise StaysInert("its state is not a dict of attributes")
    return {expect(name, str): value for part in parts for name, value in (part or {}).items()}


def as_keys(items: list[Any]) -> list[Any]:
    """The items, once they are known to be safe to hash."""
    for item in items:
        waiting, seen = [] if type(item) is str else [item], 0
        while waiting:
            part = waiting.pop()
            if hasattr(type(part), "__dataclass_fields__"):
                part = tuple(getattr(part, each.name, None) for each in dataclasses.fields(part))
            if isinstance(part, tuple | frozenset):
                seen += len(part)
                if seen > MAX_KEY_ITEMS:
                    raise FormatError(f"a key of a dict or set has over {MAX_KEY_ITEMS} items")
                waiting += part
    return items
