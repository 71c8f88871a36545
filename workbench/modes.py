"""Modes: the one way to stand between a program and the ops that it runs.

Each thread has a stack of modes. A call goes to the innermost mode that has a hook for it. That
mode may do as it likes, and usually makes the call again, which then goes to the next mode down,
and at last to the library. With no mode on, all this costs one test of an empty set.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeAlias, TypeVar, cast

__all__ = ["Mode", "hiding"]

Args: TypeAlias = tuple[Any, ...]
Keywords: TypeAlias = dict[str, Any]
Proceed: TypeAlias = Callable[..., Any]
Function = TypeVar("Function", bound=Callable[..., Any])


class Mode:
    """Override the hooks that you need, and use the mode in a `with` block.

        class Log(wb.modes.Mode):
            def call(self, function, args, kwargs):
                print(function.__name__)
                return function(*args, **kwargs)

    While `call` or `op` runs, that hook is off, so it does not see what the call is made of.
    `with self:` turns it on again.
    """

    # Whether it has a rule for each simple op, and so wants fused ops taken apart into those.
    is_transform = False

    def call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        """A public function or method, such as `linear`, as the program called it."""
        return function(*args, **kwargs)

    def op(self, op: Any, args: Args) -> Any:
        """One of the ops that public functions and backward passes are made of. It has a `name`."""
        return op(*args)

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        """A stretch that holds other calls: a module, a backward pass, an optimizer's step."""
        return proceed(*args, **kwargs)

    def launch(self, kernel: Any, operands: Sequence[Any]) -> bool:
        """A kernel is about to run on tensors and numbers. Return True to take it over."""
        return False

    def allocated(self, storage: Any) -> None:
        """`storage` is new, and holds no values yet."""

    def saved_tensor(self, tensor: Any) -> Callable[[], Any]:
        """Autograd needs a tensor again later. It keeps this hook's result, and calls it then."""
        return lambda: tensor

    def __enter__(self) -> Self:
        if hasattr(self, "__torch_function__") and type(self).call is Mode.call:
            raise TypeError("a mode with __torch_function__ must derive from TorchFunctionMode")
        Entry(self).push()
        return self

    def __exit__(self, *exception: Any) -> None:
        next(entry for entry in _thread.stack if entry.mode is self).remove()


# Who listens in any thread: at the public functions, and below them. Eager code tests only
# whether these are empty.
on_calls: set[object] = set()
on_ops: set[object] = set()
_LEVELS = {"call": on_calls, "scope": on_calls, "op": on_ops, "launch": on_ops, "allocated": on_ops}
_LEVELS["saved_tensor"] = on_ops


@functools.cache
def _hooks_of(kind: Any) -> list[str]:
    return [hook for hook in _LEVELS if getattr(kind, hook) is not getattr(Mode, hook)]


class Entry:
    """A mode's place on a stack, and the hooks that are listening there now."""

    def __init__(self, mode: Mode) -> None:
        self.mode, self.hooks = mode, set(_hooks_of(cast(Any, type(mode))))
        self.is_hidden = False

    def push(self) -> None:
        for other in _thread.stack:
            if other.mode is self.mode and not other.is_hidden:
                self.hooks -= other.hooks  # No hook hears one call twice.
        for hook in self.hooks:
            _LEVELS[hook].add(self)
        _thread.stack = (self, *_thread.stack)

    def remove(self) -> None:
        """From anywhere in the stack: `set_detect_anomaly` is on until further notice."""
        _thread.stack = tuple([each for each in _thread.stack if each is not self])
        on_calls.discard(self)
        on_ops.discard(self)

    def send(self, hook: str, *message: Any) -> Any:
        """Call a hook, which is off meanwhile so that the same call can go on down."""
        try:
            self.hooks.remove(hook)
            return getattr(self.mode, hook)(*message)
        finally:
            self.hooks.add(hook)


class _Thread(threading.local):
    stack: tuple[Entry, ...] = ()  # Innermost first.


_thread = _Thread()


def listener(hook: str, kind: type[Mode] = Mode) -> Entry | None:
    """This thread's innermost mode of a kind that is listening with `hook`."""
    for entry in _thread.stack:
        if hook in entry.hooks and not entry.is_hidden and isinstance(entry.mode, kind):
            return entry
    return None


def listening(hook: str) -> list[Mode]:
    """All such modes, innermost first."""
    return [entry.mode for entry in _thread.stack if hook in entry.hooks and not entry.is_hidden]


def is_transforming() -> bool:
    return any(entry.mode.is_transform and not entry.is_hidden for entry in _thread.stack)


@contextmanager
def hiding(which: Mode | type[Mode] = Mode) -> Iterator[None]:
    """Hide a block from one mode, or from those of a class, that are on now. By default, all."""
    shown = [entry for entry in _thread.stack if not entry.is_hidden]
    if isinstance(which, type):
        entries = [entry for entry in shown if isinstance(entry.mode, which)]
    else:
        entries = [entry for entry in shown if entry.mode is which]
    try:
        for entry in entries:
            entry.is_hidden = True
        yield
    finally:
        for entry in entries:
            entry.is_hidden = False


def scope(body: Function) -> Function:
    """Send the calls of a function through the modes' `scope` hooks."""

    @functools.wraps(body)
    def function(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # IPython then leaves this frame out.
        if on_calls:
            return send_scope(function, body, args, kwargs)
        return body(*args, **kwargs)

    return cast(Function, function)


def send_scope(function: Any, body: Proceed, args: Args, kwargs: Keywords) -> Any:
    """Run `body` inside every `scope` hook. They stay on, since scopes nest."""
    for mode in reversed(listening("scope")):
        body = functools.partial(_enter_scope, mode, function, body)
    return body(*args, **kwargs)


def _enter_scope(mode: Mode, function: Any, proceed: Proceed, /, *args: Any, **kwargs: Any) -> Any:
    return mode.scope(function, proceed, args, kwargs)
