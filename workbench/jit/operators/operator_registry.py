"""Where the other modules of this package put what they define."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# aten's names are the library's public ones, so operators are looked up there by name.
PUBLIC_API = sys.modules["workbench"]
# For operators in schemas.txt whose arguments or results differ from the library's function.
ADAPTERS: dict[str, Callable[..., Any]] = {}
# For each qualified name, the signature and the function of each overload outside schemas.txt.
DEFINED: defaultdict[str, list[tuple[str, Callable[..., Any]]]] = defaultdict(list)


def adapts(*names: str) -> Callable[[Function], Function]:
    """Run these operators with a function that takes every positional argument of the schema."""

    def register(function: Function) -> Function:
        ADAPTERS.update(dict.fromkeys(names, function))
        return function

    return register


def define(names: str, function: Callable[..., Any], *signatures: str) -> None:
    """Add overloads to the operators `names`, which are aten's unless they say `prim::`."""
    for name in names.split():
        qualified = name if "::" in name else f"aten::{name}"
        DEFINED[qualified] += [(signature, function) for signature in signatures]
