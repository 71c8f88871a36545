"""Decorators and functions that tell the compiler something, and do little in plain Python."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from workbench.jit import types

Marked = TypeVar("Marked")
MARK = "_script_mark"


def _mark(fn: Marked, mark: str) -> Marked:
    setattr(fn.fget if builtins.isinstance(fn, property) else fn, MARK, mark)
    return fn


def export(fn: Marked) -> Marked:
    """Compile this method too, although `forward` does not call it."""
    return _mark(fn, "export")


def unused(fn: Marked) -> Marked:
    """Do not compile this function. A script that calls it raises, and can still be saved."""
    return _mark(fn, "unused")


def ignore(drop: Any = False) -> Any:
    """Leave this function to Python. A script can call it, but cannot then be saved."""
    if callable(drop) or builtins.isinstance(drop, property):
        return _mark(drop, "ignore")
    return lambda fn: _mark(fn, "unused" if drop else "ignore")


def is_scripting() -> bool:
    """True in a script and False in Python. The branch that it rules out is not compiled."""
    return False


def annotate(the_type: Any, the_value: Marked) -> Marked:
    """Give a value its type in a script, as in `annotate(List[int], [])`."""
    return the_value


def isinstance(obj: Any, target_type: Any) -> bool:
    """`isinstance` that can look inside containers, as in `isinstance(x, List[int])`."""
    choices = target_type if builtins.isinstance(target_type, tuple) else (target_type,)
    return any(types.has_type(obj, types.from_annotation(each)) for each in choices)


def fork(func: Callable[..., Marked], *args: Any, **kwargs: Any) -> Marked:
    """Call `func` at once. PyTorch may run it beside the caller, with the same result."""
    return func(*args, **kwargs)


def wait(future: Marked) -> Marked:
    """The result of `fork`."""
    return future


class Attribute(NamedTuple):
    """A module's attribute with its type: `self.sizes = Attribute([], List[int])`."""

    value: Any
    type: Any
