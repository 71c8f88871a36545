"""The rules of a from-scratch exercise, read off the answer's bytecode: no loops, no shortcuts."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Collection, Iterator
from types import CodeType
from typing import Any

from workbench.course.differences import require

_LOOKUPS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "IMPORT_FROM"}


def require_rules(answer: Any, forbid: Collection[str], loops: bool) -> None:
    for step in _instructions(answer, set()):
        is_loop = step.opname == "FOR_ITER" or "BACKWARD" in step.opname
        require(loops or not is_loop, "This one is to be done without a Python loop.")
        name = step.argrepr if step.opname == "BINARY_OP" else step.argval
        if step.opname in _LOOKUPS or step.opname == "BINARY_OP":
            require(name not in forbid, f"This one is to be done without `{name}`.")


def _instructions(answer: Any, seen: set[Any]) -> Iterator[dis.Instruction]:
    """Those of a function or of a class's methods, and of the learner's helpers that they name."""
    members = vars(answer).values() if inspect.isclass(answer) else [answer]
    for member in members:
        function = inspect.unwrap(getattr(member, "__func__", member))
        if not inspect.isfunction(function) or function in seen:
            continue
        seen.add(function)
        for step in _nested(function.__code__):
            named = function.__globals__.get(step.argval) if step.opname == "LOAD_GLOBAL" else None
            if inspect.isfunction(named) and named.__globals__ is function.__globals__:
                yield from _instructions(named, seen)
            else:
                yield step


def _nested(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
