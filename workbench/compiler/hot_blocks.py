"""The straight parts of scripts: interpreted at first, and compiled once they have run often."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.compiler.function import CompiledFunction
from workbench.compiler.replay.trace import Trace

# A model that is only tried out should not wait for the compiler.
CALLS_BEFORE_COMPILING = 30


class HotBlock:
    """`run(*inputs)` is `function(*inputs)`, which must depend on nothing but its inputs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.calls = function, 0
        self.compiled = _Pure(function)

    def run(self, *inputs: Any) -> Any:
        self.calls += 1
        return (self.compiled if self.calls > CALLS_BEFORE_COMPILING else self.function)(*inputs)


class _Pure(CompiledFunction[..., Any]):
    """The script's graph has shown that it has no effects, so its Python is not watched."""

    def _new_trace(self, args: Any, kwargs: Any) -> Trace:
        return Trace(self.__wrapped__, args, kwargs, is_trusted=True)
