"""What a program may ask of the compiler from inside a compiled function."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from workbench.compiler.tape import Tape
from workbench.kernels import recording


class _Thread(threading.local):
    is_compiling = False


_thread = _Thread()


def is_compiling() -> bool:
    """Whether this code is being run by a compiled function."""
    return _thread.is_compiling


def call_as(is_compiled: bool, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Make a call, during which `is_compiling` gives this answer."""
    __tracebackhide__ = True  # IPython then leaves this frame out.
    outer = _thread.is_compiling
    try:
        _thread.is_compiling = is_compiled
        return function(*args, **kwargs)
    finally:
        _thread.is_compiling = outer


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A decorator: when compiled code calls this function, it and all it calls run op by op."""
    if fn is None:
        return disable
    if not callable(fn):
        raise TypeError(f"disable takes a function, not {fn!r:.60}")

    @functools.wraps(fn, updated=())
    def disabled(*args: Any, **kwargs: Any) -> Any:
        if not is_compiling():
            return fn(*args, **kwargs)
        if isinstance(tape := recording.current(), Tape):
            tape.cut(f"{getattr(fn, '__name__', 'a function')} is disabled")
        with recording.recording_with(None):
            return call_as(False, fn, args, kwargs)

    return disabled
