"""Values on their way from Python into a script, and back."""

from __future__ import annotations

import enum
import functools
from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.jit.definitions import REQUIRED, Argument, Instance, bind, has_field_names
from workbench.jit.errors import ArgumentError
from workbench.jit.types import Type, convert, has_type
from workbench.tensor import Tensor

_READY = {Tensor: "Tensor", bool: "bool", int: "int", float: "float", str: "str"}


def are_tensors(args: Sequence[Any], count: int) -> bool:
    """The usual call, which needs no more checking than this."""
    for each in args:
        if not isinstance(each, Tensor):
            return False
    return len(args) == count


def checked_arguments(
    name: str, arguments: Sequence[Argument], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Sequence[Any]:
    """An item of the right type for each argument."""
    items = []
    for each, item in zip(arguments, bind(name, arguments, args, kwargs), strict=True):
        item = each.default if item is REQUIRED else item
        try:
            is_ready = _READY.get(type(item)) == each.type.kind or item is each.default is None
            items.append(item if is_ready else to_script(item, each.type))
        except TypeError as error:
            detail = f": {error}" if each.type.parts else ""
            raise ArgumentError(
                f"{name}() expected a value of type {each.type} for argument {each.name!r}, "
                f"but got {type(item).__name__}{detail}"
            ) from None
    return items


def to_script(item: Any, wanted: Type) -> Any:
    """Lists and dicts are copied. Raises TypeError."""
    has_twins = any(each.kind in ("Class", "Enum") for each in wanted.walk())
    return convert(_adopted(item, wanted) if has_twins else item, wanted)


def _adopted(item: Any, wanted: Type) -> Any:
    """`item`, with a script's twin in place of each enum member and object of a scripted class."""
    match wanted.kind, item:
        case "Enum", enum.Enum() if wanted.name.endswith(f".{type(item).__name__}"):
            return wanted.definition.get(item.name, item)
        case "Class", _ if type(item) is wanted.definition.python_class:
            if not wanted.definition.is_module:
                twin = Instance(wanted.definition)
                for name, part in wanted.definition.attributes.items():
                    vars(twin)[name] = to_script(getattr(item, name, None), part)
                return twin
        case "List", list() | tuple():
            return [_adopted(each, wanted.parts[0]) for each in item]
        case "Tuple", list() | tuple() if len(item) == len(wanted.parts):
            return tuple(map(_adopted, item, wanted.parts))
        case "Dict", dict():
            return {key: _adopted(each, wanted.parts[1]) for key, each in item.items()}
        case "Union", _:
            return functools.reduce(_adopted, wanted.parts, item)
    return item


@functools.lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    made = namedtuple("Result", fields, rename=True)  # type: ignore[misc]
    made.__name__ = made.__qualname__ = name.rpartition(".")[2]
    return made


def to_python(item: Any, type: Type) -> Any:
    """Within a script a named tuple is a plain one. Here it gets its names."""
    if not type.parts or not has_field_names(type):
        return item
    match type.kind, item:
        case "Tuple", tuple():
            items = tuple(map(to_python, item, type.parts))
            return _named_tuple(type.name, type.fields)(*items) if type.fields else items
        case "List", list():
            return [to_python(each, type.parts[0]) for each in item]
        case "Dict", dict():
            return {key: to_python(each, type.parts[1]) for key, each in item.items()}
        case "Union", _:
            for part in type.parts:
                if has_type(item, part):
                    return to_python(item, part)
    return item
