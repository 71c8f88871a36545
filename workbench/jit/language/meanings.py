"""What an expression can mean to the compiler, besides a value that exists at run time.

Theory calls these denotations, and PyTorch's compiler calls them sugared values.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from workbench.formats.torchscript import NEWEST_VERSION
from workbench.ir.graph import Value
from workbench.jit import operators
from workbench.jit.definitions import Function
from workbench.jit.language.parser import Source
from workbench.jit.types import Type


@dataclass(frozen=True)
class Op:
    """An entry of the operator table, such as "aten::add"."""

    name: str


@dataclass(frozen=True)
class Intrinsic:
    """A function that the compiler itself carries out, such as `isinstance`."""

    name: str


@dataclass(frozen=True, eq=False)
class Constant:
    value: Any


@dataclass(frozen=True, eq=False)
class Namespace:
    """Something to put a dot after. `find` gives None for a name that it lacks."""

    name: str
    find: Callable[[str], Meaning | None]


@dataclass(frozen=True, eq=False)
class Method:
    owner: Value
    name: str


@dataclass(frozen=True, eq=False)
class SpecOf:
    """A tensor's `_spec`, which the library's checks read. In a message it shows as the shape."""

    tensor: Value
    name = "a spec"


@dataclass(frozen=True, eq=False)
class PythonCall:
    """A function marked `ignore`, which Python runs, or `unused`, which raises."""

    name: str
    function: Callable[..., Any] | None
    result: Type
    owner: Value | None = None


@dataclass(frozen=True)
class Unusable:
    """A name that is an error to use, though not to have."""

    reason: str


@dataclass(frozen=True, eq=False)
class Scope:
    """The names that a function does not assign. It is all that a script can reach."""

    find: Callable[[str], Meaning | None]
    # Says what a Python function from the operator table means.
    wrap: Callable[[Any], Meaning]
    version: int = NEWEST_VERSION
    # In an archive, an op that the library lacks is an error only when it runs.
    is_archive: bool = False
    # The library's code may use a little more of Python, since it is inlined where it is called.
    is_library: bool = False

    def find_dotted(self, dotted: str) -> Meaning | None:
        first, *rest = dotted.split(".")
        found = self.find(first)
        for name in rest:
            found = found.find(name) if isinstance(found, Namespace) else None
        return found


@dataclass(frozen=True, eq=False)
class Definition:
    """A function's source. As a meaning, it is compiled anew in the place of each call.

    That is how the library's own functions work: each call gives the arguments their types, and
    branches that its constants rule out are never read.
    """

    tree: ast.FunctionDef
    source: Source
    scope: Scope
    # A live function's defaults and annotations have been evaluated already.
    defaults: dict[str, Any] = field(default_factory=dict)
    hints: dict[str, Type] = field(default_factory=dict)
    # The variables around a function within a function, which is how an archive writes `fork`.
    captured: dict[str, Meaning] = field(default_factory=dict)
    # Whether it takes its owner first, when it is found after `self.`.
    is_method: bool = False


Meaning: TypeAlias = (
    Value
    | Op
    | Intrinsic
    | Constant
    | Namespace
    | Method
    | SpecOf
    | PythonCall
    | Unusable
    | Definition
    | Function
    | Type
)

_INTRINSICS = {
    *("isinstance", "getattr", "hasattr", "print", "len", "list", "tuple", "dict", "min", "max"),
    *("int", "float", "bool", "range", "zip", "enumerate", "reversed", "type"),
}


def builtin(name: str) -> Meaning | None:
    """One of the Python built-ins that scripts have."""
    if name in _INTRINSICS:
        return Intrinsic(name)
    return Op(operators.BUILTINS[name]) if name in operators.BUILTINS else None
