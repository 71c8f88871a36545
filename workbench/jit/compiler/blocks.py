"""The straight parts of scripts: interpreted at first, and compiled once they have run often."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.jit.compiler.function import CompiledFunction
from workbench.jit.compiler.replay import Replay
from workbench.jit.compiler.tracing import Obstacle

# A model that is only tried out should not wait for the compiler.
CALLS_BEFORE_COMPILING = 30
# A block that needs more variants than this depends on something like a loop's counter.
MOST_TRACES = 4


class HotBlock:
    """`run(*inputs)` is `function(*inputs)`, which must depend on nothing but its inputs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.calls = function, 0
        self.compiled: _Unobtrusive | None = None

    def run(self, *inputs: Any) -> Any:
        self.calls += 1
        if self.compiled is not None and self.compiled.is_worthwhile:
            return self.compiled(*inputs)
        if self.calls >= CALLS_BEFORE_COMPILING and self.compiled is None:
            self.compiled = _Unobtrusive(self.function)
        return self.function(*inputs)


class _Unobtrusive(CompiledFunction[..., Any]):
    """Nobody asked for this compile, so it never warns, and never takes a feature away."""

    is_worthwhile = True

    def _may_trace(self) -> bool:
        self.is_worthwhile = self._traces < MOST_TRACES
        self._traces += 1
        return self.is_worthwhile

    def _accept(self, replay: Replay) -> None:
        derivatives = replay.derivatives
        if derivatives and (
            derivatives.feeding or None in derivatives.positions or not replay.is_pure()
        ):
            raise Obstacle("autograd could not do all that it can with an eager result")

    def _warn(self, message: str, kind: str | None = None) -> None:
        pass
