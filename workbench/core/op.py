"""What all ops share. Public functions are made of ops, and every kernel is launched by one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, cast

from workbench.modes import Function, listener, on_ops


class Op:
    """What a mode's `op` hook is given. Calling it runs it, and records it for autograd."""

    name: str

    @property
    def __name__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<op {self.name}>"


class Routine(Op):
    """An op that is a Python function: one that fits no family, or a form of an op that does.

    For example, `add_` is a form of `add`, which is its `declaration`.
    """

    def __init__(self, name: str, run: Callable[..., Any], declaration: Op | None = None) -> None:
        self.name, self.run, self.declaration = name, run, declaration

    def __call__(self, *args: Any) -> Any:
        return self.run(*args)


def routine(name: str) -> Callable[[Function], Function]:
    """Make an op of a function that launches kernels itself. Its keywords are no operands."""

    def declare(body: Function) -> Function:
        @functools.wraps(body)
        def run(*args: Any, **settings: Any) -> Any:
            if on_ops and (entry := listener("op")):
                return entry.send("op", Routine(name, functools.partial(run, **settings)), args)
            return body(*args, **settings)

        return cast(Function, run)

    return declare
