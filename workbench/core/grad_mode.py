"""Whether ops are being recorded for autograd. Each thread has its own answer."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class _State(threading.local):
    enabled = True
    leaves: tuple[Any, ...] = ()  # Those whose `.grad` the last backward pass added to.

    def __init__(self) -> None:
        self.outer_modes: list[bool] = []


state = _State()


def is_grad_enabled() -> bool:
    """Whether ops on tensors that require gradients are recorded in this thread."""
    return state.enabled


class GradMode:
    """A context manager and decorator that switches recording on or off."""

    mode: bool

    def __enter__(self) -> None:
        state.outer_modes.append(state.enabled)
        state.enabled = self.mode

    def __exit__(self, *exception: object) -> None:
        state.enabled = state.outer_modes.pop()

    def __call__(self, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while its caller does.
            generator = function(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                try:
                    with self:
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as error:
                    resume, message = generator.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))


class _FixedMode(GradMode):
    def __new__(cls, function: Any = None) -> Self:
        # `@no_grad` works as well as `@no_grad()`.
        return super().__new__(cls) if function is None else cast(Self, cls()(function))


class no_grad(_FixedMode):
    """Do not record ops, as for evaluation or for updating weights: `with wb.no_grad(): ...`."""

    mode = False


class enable_grad(_FixedMode):
    """Record ops again inside `no_grad`."""

    mode = True


class set_grad_enabled(GradMode):
    """Switch recording on or off: from now on, or for a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        self.mode = mode
        self._before: bool | None = state.enabled
        state.enabled = mode

    def _undo_construction(self) -> None:
        if self._before is not None:
            state.enabled, self._before = self._before, None

    def __enter__(self) -> None:
        self._undo_construction()
        super().__enter__()

    def __call__(self, function: Function) -> Function:
        self._undo_construction()
        return super().__call__(function)
