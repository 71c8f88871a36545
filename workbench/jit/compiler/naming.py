"""Which variables and attributes a piece of code names. Its bytecode is listed, never run."""

from __future__ import annotations

import dis
import functools
import types
from dataclasses import dataclass, field

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")


@dataclass
class Names:
    globals: dict[str, bool] = field(default_factory=dict)  # Whether each is ever assigned.
    read: set[str] = field(default_factory=set)  # Attributes, and strings that could name one.
    called: set[str] = field(default_factory=set)  # Methods.
    counted: set[str] = field(default_factory=set)  # Variables in a statement like `n += 1`.
    used: set[str] = field(default_factory=set)  # Variables that are read in any other way.

    def include(self, other: Names) -> None:
        for name, is_set in other.globals.items():
            self.globals[name] = is_set or self.globals.get(name, False)
        for group in ("read", "called", "counted", "used"):
            getattr(self, group).update(getattr(other, group))

    def mentions(self, *names: str) -> bool:
        return any(x in self.read or x in self.called or x in self.globals for x in names)


@functools.lru_cache(maxsize=512)
def names_in(code: types.CodeType) -> Names:
    names = Names(read={x for x in code.co_consts if isinstance(x, str) and x.isidentifier()})
    instructions = list(dis.get_instructions(code))
    for index, instruction in enumerate(instructions):
        kind, name = instruction.opname, instruction.argval
        if kind in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
            names.globals[name] = names.globals.get(name, False) or kind == "STORE_GLOBAL"
        elif kind in ("LOAD_METHOD", "LOAD_SUPER_ATTR") or "NULL|self" in instruction.argrepr:
            names.called.add(name)
        elif kind in ("LOAD_ATTR", "STORE_ATTR"):
            names.read.add(name)
        if kind in _LOADS:
            is_count = _counts(name, instructions[index + 1 : index + 4])
            (names.counted if is_count else names.used).add(name)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            names.include(names_in(inner))
    return names


def _counts(name: str, following: list[dis.Instruction]) -> bool:
    if len(following) < 3:
        return False
    amount, operator, store = following
    is_stored = store.opname in ("STORE_GLOBAL", "STORE_DEREF") and store.argval == name
    return is_stored and operator.argrepr == "+=" and type(amount.argval) is int
