"""Stand between a program and the functions that it calls, at no cost while nobody does.

`wb.jit.trace` and the debugging tools must see each op that a program calls, however it was
imported. A permanent wrapper would slow every small op and lengthen every traceback. So, only for
the length of an `intercept` block, each function's code is exchanged for a stub that calls a
handler. Other threads pass through the stub to the function's own code.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any, TypeAlias

import workbench as wb

# handler(function, proceed, args, kwargs) returns the call's result. `proceed(*args, **kwargs)`
# makes the real call. Calls made inside that one reach the handler too.
Handler: TypeAlias = Callable[[Any, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]


class _Thread(threading.local):
    # The open blocks, outermost first.
    blocks: tuple[tuple[frozenset[Any], Handler], ...] = ()


_thread = _Thread()
_lock = threading.Lock()
# For each function that has a stub: a twin with its own code, and the blocks that need the stub.
diverted: dict[Any, tuple[FunctionType, int]] = {}


@contextmanager
def intercept(functions: Iterable[Any], handler: Handler) -> Iterator[None]:
    """Send this thread's calls of some plain Python functions to `handler`."""
    chosen = frozenset(functions)
    block = chosen, handler
    with _lock:
        for function in chosen:
            twin, users = diverted.get(function) or (_divert(function), 0)
            diverted[function] = twin, users + 1
    try:
        _thread.blocks = (*_thread.blocks, block)
        yield
    finally:
        # Blocks need not close in order: `set_detect_anomaly` opens one until further notice.
        _thread.blocks = tuple(each for each in _thread.blocks if each is not block)
        with _lock:
            for function in chosen:
                twin, users = diverted.pop(function)
                if users > 1:
                    diverted[function] = twin, users - 1
                else:
                    function.__code__ = twin.__code__


@contextmanager
def unobserved() -> Iterator[None]:
    """Hide calls from every handler, as when one of them looks at a tensor."""
    outer, _thread.blocks = _thread.blocks, ()
    try:
        yield
    finally:
        _thread.blocks = outer


def is_watched() -> bool:
    """Whether some handler expects to see this thread's calls, so that none may be skipped."""
    return bool(_thread.blocks)


def original(function: Any) -> Any:
    """The function with its own code, and so with its own signature."""
    return diverted.get(function, (function,))[0]


def _divert(function: Any) -> FunctionType:
    code = function.__code__
    twin = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    stub, target = _stub(len(code.co_freevars)), partial(_dispatch, function, twin)
    constants = tuple(target if each == "target" else each for each in stub.co_consts)
    function.__code__ = stub.replace(co_consts=constants, co_name=code.co_name)
    return twin


@cache
def _stub(closure_size: int) -> CodeType:
    """Code that calls its constant "target". It must name as many cells as the code it replaces."""
    cells = "".join(f"cell{index}, " for index in range(closure_size))
    call = f"lambda *args, **kwargs: 'target'.__call__(args, kwargs) if True else ({cells})"
    code = compile(f"lambda {cells}: {call}", __file__, "eval")
    for _ in range(2):
        code = next(each for each in code.co_consts if isinstance(each, CodeType))
    return code


def _dispatch(function: Any, twin: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    proceed = twin
    for chosen, handler in _thread.blocks:
        if function in chosen:
            proceed = partial(_handle, handler, function, proceed)
    return proceed(*args, **kwargs)


def _handle(handler: Handler, function: Any, proceed: Any, /, *args: Any, **kwargs: Any) -> Any:
    return handler(function, proceed, args, kwargs)


@cache
def public_ops() -> dict[Any, str]:
    """Every public function, method and property getter on tensors, with its name.

    The names are like "add", "Tensor.__add__", "Tensor.T" and "nn.functional.linear".
    """
    members = {name: getattr(wb, name) for name in wb.__all__ if name in vars(wb)}
    found = {
        name: member
        for name, member in members.items()
        if getattr(member, "__module__", "").startswith("workbench.ops.")
    }
    namespaces = {"nn.functional": wb.nn.functional, "linalg": wb.linalg, "fft": wb.fft}
    for prefix, space in {**namespaces, "special": wb.special}.items():
        found |= {f"{prefix}.{name}": getattr(space, name) for name in space.__all__}
    for name, member in vars(wb.Tensor).items():
        if not name.startswith("_") or name.endswith("__"):
            found[f"Tensor.{name}"] = member.fget if isinstance(member, property) else member
    names: dict[Any, str] = {}
    for name, member in found.items():
        # Of a function's aliases, prefer the name that it was defined under.
        if isinstance(member, FunctionType) and (member not in names or name == member.__name__):
            names[member] = name
    return names
