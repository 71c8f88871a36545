"""Rebuild objects of classes that are already imported, from their state alone.

None of such a class's own code is run: no `__new__`, `__init__`, `__setstate__`, `__setattr__`
or property. Which classes may be rebuilt is for the caller to say.
"""

from __future__ import annotations

import dataclasses
import enum
import sys
from collections import OrderedDict
from functools import partial
from inspect import getattr_static
from types import MemberDescriptorType, ModuleType
from typing import Any

from workbench.formats.objects import Global, StaysInert, Unfinished, attributes_in

_IMMUTABLE_TYPE = 1 << 8  # The flag of a class that is written in C.
_MAX_NAME_PARTS = 32


def find_imported(name: str) -> Any:
    """What a dotted name stands for, or None. Nothing is imported, and no `__getattr__` asked."""
    parts = name.split(".", _MAX_NAME_PARTS)
    for count in range(len(parts) - 1, 0, -1):
        if issubclass(type(module := sys.modules.get(".".join(parts[:count]))), ModuleType):
            # `vars` would wake a module that imports itself lazily.
            found = object.__getattribute__(module, "__dict__").get(parts[count])
            for part in parts[count + 1 :]:
                members = vars(found) if isinstance(found, type) else {}
                found = members.get("_member_map_", members).get(part)
            return found
    return None


def is_plain_data(kind: type) -> bool:
    """Whether it is a dataclass, an enum or a named tuple."""
    is_named_tuple = issubclass(kind, tuple) and getattr_static(kind, "_fields", None) is not None
    return is_named_tuple or dataclasses.is_dataclass(kind) or issubclass(kind, enum.Enum)


def _built_in_base(kind: type) -> Any:
    return next(base for base in kind.__mro__ if base.__flags__ & _IMMUTABLE_TYPE)


def obstacle(kind: type, ordinary: tuple[type, ...] = ()) -> str:
    """Why state alone cannot make a `kind`, if so. `ordinary` bases save just their attributes."""

    def defines(method: str) -> bool:
        function = getattr_static(kind, method, None)
        is_generated = getattr(function, "__module__", "") == "dataclasses"
        inherited = [getattr_static(base, method, None) for base in (object, *ordinary)]
        return not is_generated and function not in inherited

    if issubclass(kind, enum.Enum):
        return ""
    if defines("__del__"):
        return "its class has a __del__, which would act on the file's data"
    if defines("__getstate__") and defines("__setstate__"):
        return "only its own __setstate__ understands its state"
    if _built_in_base(kind) not in (object, tuple, list, dict, OrderedDict):
        return f"it is a kind of {_built_in_base(kind).__name__}"
    return ""


def class_global(name: str, kind: type) -> Global:
    """The name of a class that has no `obstacle`."""
    if issubclass(kind, enum.Enum):
        return Global(name, partial(_member, kind), value=kind)
    new = partial(blank_instance, kind)
    # This is how an `OrderedDict` and its subclasses are saved.
    return Global(name, new if issubclass(kind, OrderedDict) else None, new=new, value=kind)


def _member(kind: type[enum.Enum], value: Any) -> enum.Enum:
    for member in kind._member_map_.values():
        if type(member._value_) is type(value) and member._value_ == value:
            return member
    if issubclass(kind, enum.Flag) and type(value) is int:  # Several flags together.
        return vars(enum.Flag)["_missing_"].__func__(kind, value)  # type: ignore[no-any-return]
    raise StaysInert("its enum has no member with that value")


def blank_instance(kind: type, *arguments: Any) -> Unfinished:
    base = _built_in_base(kind)
    if base is tuple and is_plain_data(kind) and len(arguments) == len(kind._fields):  # type: ignore[attr-defined]
        blank: Any = tuple.__new__(kind, arguments)
    elif arguments or base is tuple:
        raise StaysInert("its class would have to be called with arguments")
    else:
        blank = base.__new__(kind)
    return Unfinished(partial(set_attributes, blank), blank)


def set_attributes(target: Any, state: Any) -> Any:
    kind = type(target)
    if type(state) is list and dataclasses.is_dataclass(kind):  # It is frozen, and has slots.
        state = dict(zip([field.name for field in dataclasses.fields(kind)], state, strict=False))
    for name, value in attributes_in(state).items():
        slot = getattr_static(kind, name, None)
        if isinstance(slot, MemberDescriptorType):
            slot.__set__(target, value)
        elif kind.__dictoffset__:
            object.__getattribute__(target, "__dict__")[name] = value
        else:
            raise StaysInert(f"its class has no slot {name!r}")
    return target
