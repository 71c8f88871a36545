"""The way into a public function: through the modes, then `__torch_function__`, then its body.

On the way NumPy's scalars become Python's and other libraries' tensors are refused, so that no
function's body has to think of them.
"""

from __future__ import annotations

import functools
import inspect
import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import EllipsisType, FunctionType, MethodType, NoneType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from workbench.core.base import Tensor
from workbench.core.keywords import is_first_unnamed, respelled, synonyms_for
from workbench.core.other_libraries import refuse_foreign
from workbench.modes import Args, Function, Keywords, listener, on_calls

First = TypeVar("First")
Result = TypeVar("Result")
Rest = ParamSpec("Rest")

# The types of arguments that need no second look. The library's own join at first sight.
PLAIN_OPERANDS: set[type] = {bool, int, float, complex}
PLAIN: set[type] = PLAIN_OPERANDS | {str, slice, range, dict, NoneType, EllipsisType}
_ABSENT: Any = object()
_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def public(body: Function, name: str = "") -> Function:
    """Make a function part of the API that modes and `__torch_function__` see."""

    code = body.__code__
    names = code.co_varnames[: code.co_argcount]
    has_options = code.co_kwonlyargcount or body.__defaults__ or code.co_flags & _VARIADIC
    if has_options or len(names) not in (1, 2) or "indices_or_sections" in names:
        return cast(Function, named_like(_any_arguments(body), body, name))
    function = (_one_argument if len(names) == 1 else _two_arguments)(body)
    # So that they can be passed by keyword.
    names = ("input", *names[1:]) if is_first_unnamed(code) else names
    rest = function.__code__.co_varnames[len(names) :]
    function.__code__ = function.__code__.replace(co_varnames=(*names, *rest))
    return cast(Function, named_like(function, body, name))


def public_partial(
    name: str, body: Callable[Concatenate[First, Rest], Result], first: First, doc: str
) -> Callable[Rest, Result]:
    """`body` with its first argument fixed, for functions that share a signature: `sum`, `mean`."""
    code = body.__code__.replace(co_name=name, co_qualname=name)
    own = FunctionType(code, body.__globals__, name, body.__defaults__)
    own.__kwdefaults__, own.__annotations__ = body.__kwdefaults__, body.__annotations__
    own.__doc__ = doc
    # A bound method is Python's quickest partial, and `inspect` leaves out its first parameter.
    bound = MethodType(own, first)
    return cast(Callable[Rest, Result], named_like(_any_arguments(bound), bound))


# Every op passes through one of these three, and the more exact its parameters, the quicker.


def _one_argument(body: Any) -> Any:
    def wrapper(a: Any) -> Any:
        __tracebackhide__ = True  # IPython then leaves this frame out.
        if type(a) in PLAIN and not on_calls:
            return body(a)
        return dispatch(wrapper, (a,), {})

    return wrapper


def _two_arguments(body: Any) -> Any:
    def wrapper(a: Any, b: Any) -> Any:
        __tracebackhide__ = True
        if type(a) in PLAIN and (type(b) in PLAIN or are_plain((b,))) and not on_calls:
            return body(a, b)
        return dispatch(wrapper, (a, b), {})

    return wrapper


def _any_arguments(body: Any) -> Any:
    synonyms = synonyms_for(body.__code__)
    has_no_synonym = frozenset(synonyms).isdisjoint

    def wrapper(
        a: Any = _ABSENT, b: Any = _ABSENT, c: Any = _ABSENT, /, *more: Any, **kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        is_quick = type(a) in PLAIN and not (kwargs or on_calls)
        if b is _ABSENT:
            if is_quick:
                return body(a)
            args: Args = () if a is _ABSENT else (a,)
        elif c is _ABSENT:
            if is_quick and type(b) in PLAIN:
                return body(a, b)
            args = a, b
        else:
            if is_quick and type(b) in PLAIN and type(c) in PLAIN and not more:
                return body(a, b, c)
            args = (a, b, c, *more)
        if kwargs and not has_no_synonym(kwargs):
            args, kwargs = respelled(body.__name__, synonyms, args, kwargs)
        if on_calls or not are_plain((*args, *kwargs.values()) if kwargs else args):
            return dispatch(wrapper, args, kwargs)
        return body(*args, **kwargs)

    return wrapper


def named_like(function: Any, body: Any, name: str = "") -> Any:
    """Give a wrapper the signature and docstring of its body, and its name or else `name`."""
    functools.update_wrapper(function, body)
    if name:  # It was not defined under the name by which users, and pickle, will find it.
        function.__module__, function.__qualname__ = "workbench", name
        function.__name__ = name.rpartition(".")[2]
    # Python specialises a code object for the calls that it makes, so each gets its own.
    function.__code__ = function.__code__.replace(
        co_name=function.__name__, co_qualname=function.__qualname__
    )
    return function


def public_reading_data(body: Function) -> Function:
    """`public`, for a function such as `tensor`, which must see its data in its own types."""

    @functools.wraps(body)
    def function(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if on_calls and (entry := listener("call")):
            return entry.send("call", function, args, kwargs)
        return body(*args, **kwargs)

    return cast(Function, function)


def are_plain(values: Iterable[Any]) -> bool:
    for value in values:
        if type(value) in PLAIN:
            continue
        if type(value) is not tuple and type(value) is not list:
            return False
        for item in value:
            if type(item) not in PLAIN and not are_plain((item,)):
                return False
    return True


def dispatch(function: Any, args: Args, kwargs: Keywords) -> Any:
    """The slow way in, for when a mode is on or some argument is out of the ordinary."""
    __tracebackhide__ = True
    overriding: list[Any] = []
    if not (are_plain(args) and are_plain(kwargs.values())):
        where = f"{function.__name__}()"
        args = tuple([admitted(each, where, overriding) for each in args])
        kwargs = {key: admitted(each, where, overriding) for key, each in kwargs.items()}
    if on_calls and (entry := listener("call")):
        return entry.send("call", function, args, kwargs)
    if overriding:
        return call_overrides(function, overriding, args, kwargs)
    return function.__wrapped__(*args, **kwargs)


def admitted(value: Any, where: str, overriding: list[Any] | None = None) -> Any:
    """`value` as a body expects it. Those with a `__torch_function__` join `overriding`."""
    kind = type(value)
    if kind in PLAIN:
        return value
    if kind in (tuple, list):
        parts = [admitted(each, where, overriding) for each in value]
        return value if all(map(operator.is_, parts, value)) else kind(parts)
    if isinstance(value, np.number | np.bool_):
        return value.item()
    refuse_foreign(value, where)
    if has_override(kind):
        add_in_order(value, [] if overriding is None else overriding)
    elif issubclass(kind, Tensor) or kind.__module__.startswith("workbench."):
        PLAIN.add(kind)
        if issubclass(kind, Tensor):
            PLAIN_OPERANDS.add(kind)
    return value


# `__torch_function__`


class _Thread(threading.local):
    ignores_subclasses = False


_thread = _Thread()


@contextmanager
def ignoring_subclasses() -> Iterator[None]:
    """Treat subclasses as plain tensors, as their `__torch_function__` does to get a result."""
    outer = _thread.ignores_subclasses
    try:
        _thread.ignores_subclasses = True
        yield
    finally:
        _thread.ignores_subclasses = outer


def no_override(*message: Any) -> Any:
    """A class with this as its `__torch_function__` is treated as a plain tensor."""
    return NotImplemented


def has_override(kind: type) -> bool:
    handler = getattr(kind, "__torch_function__", no_override)
    return handler is not no_override and kind is not Tensor.public_class


def add_in_order(value: Any, overriding: list[Any]) -> None:
    """One value of each class is asked: from left to right, but a subclass before its parents."""
    # Sparse and quantized tensors have no memory of their own, so cannot pass for plain ones.
    if _thread.ignores_subclasses and not getattr(value, "_is_compound", False):
        return
    if all(type(each) is not type(value) for each in overriding):
        parents = (at for at, each in enumerate(overriding) if isinstance(value, type(each)))
        overriding.insert(next(parents, len(overriding)), value)


def call_overrides(
    function: Callable[..., Any], overriding: list[Any], args: Args, kwargs: Keywords
) -> Any:
    __tracebackhide__ = True
    types = tuple(map(type, overriding))
    for each in overriding:
        result = each.__torch_function__(function, types, args, kwargs)
        if result is not NotImplemented:
            return result
    raise TypeError(
        f"no implementation found for '{function.__name__}' on types that implement "
        f"__torch_function__: {list(types)}"
    )
