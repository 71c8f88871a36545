"""Sizes that are read from traced tensors, which stay symbolic through Python's arithmetic."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.core.call_sites import is_library
from workbench.ir.graph import Value
from workbench.jit.tracing.operator_graph import Builder
from workbench.jit.tracing.reports import report_frozen, user_location
from workbench.jit.types import INT

_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.sqrt: lambda size: size**0.5,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.power: operator.pow,
}


class TracedNumber:
    """A number, and the value in the graph that computes it.

    It only claims to be an `int`: Python would read a real subclass without asking, and so
    `range(n)` would fix the size unnoticed.
    """

    __slots__ = ("builder", "number", "value")

    def __init__(self, number: Any, value: Value, builder: Builder) -> None:
        self.number, self.value, self.builder = number, value, builder

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.number)

    @property
    def is_live(self) -> bool:
        """A size that the program keeps after the trace is an ordinary number from then on."""
        return not self.builder.graph.outputs

    def __repr__(self) -> str:
        return repr(self.number)

    def __format__(self, format_spec: str) -> str:
        return format(self.number, format_spec)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """NumPy's arithmetic on sizes stays symbolic, as in `np.sqrt(x.shape[-1])`."""
        numbers = [each.item() if isinstance(each, np.number) else each for each in inputs]
        are_numbers = all(isinstance(each, int | float) for each in numbers)
        if method == "__call__" and ufunc in _UFUNCS and are_numbers and not kwargs:
            return _UFUNCS[ufunc](*numbers)
        if self.is_live:
            report_frozen(f"This line gives a size to NumPy's {ufunc.__name__}")
        return getattr(ufunc, method)(*map(plain, inputs), **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.number), (self.number,)


def plain(item: Any) -> Any:
    return item.number if type(item) is TracedNumber else item


def symbolic(item: Any) -> Any:
    return item.value if type(item) is TracedNumber and item.is_live else plain(item)


def _arithmetic(name: str, function: Callable[..., Any], is_reflected: bool = False) -> Any:
    def method(self: TracedNumber, *others: Any) -> Any:
        operands = (*others, self) if is_reflected else (self, *others)
        if not all(isinstance(each, int | float) for each in others):
            return NotImplemented
        number = function(*map(plain, operands))
        if not self.is_live:
            return number
        value = self.builder.op(name, *map(symbolic, operands))
        if isinstance(number, int) and value.type != INT:
            value = self.builder.op("Int", value)
        return TracedNumber(number, value, self.builder)

    return method


def _leaving(function: Callable[..., Any], what: str, is_check: bool) -> Any:
    """A use that the graph cannot follow. Asserts and the library's own checks choose nothing."""

    def method(self: TracedNumber, *others: Any) -> Any:
        if not all(isinstance(each, int | float) for each in others):
            return NotImplemented
        is_harmless = is_check and is_library(sys._getframe(1).f_code)
        if self.is_live and not is_harmless and user_location().source().split()[:1] != ["assert"]:
            report_frozen(f"This line {what}")
        return function(self.number, *map(plain, others))

    return method


for _method, _name in {
    **{name: name for name in ("add", "sub", "mul", "floordiv", "pow")},
    "truediv": "div",
    "mod": "remainder",
}.items():
    for _prefix in ("", "r"):
        _function = _arithmetic(_name, getattr(operator, _method), bool(_prefix))
        setattr(TracedNumber, f"__{_prefix}{_method}__", _function)
for _method, _function in {
    "neg": _arithmetic("neg", operator.neg),
    "pos": lambda self: self,
    "abs": _arithmetic("prim::abs", abs),
    "floor": _arithmetic("floor", math.floor),
    "ceil": _arithmetic("ceil", math.ceil),
    "divmod": lambda self, other: (self // other, self % other),
    "round": _leaving(round, "rounds a size in Python", False),
    "index": _leaving(operator.index, "counts or indexes in Python with a size", False),
    "int": _leaving(int, "turns a size into a Python int", False),
    "float": _leaving(float, "turns a size into a Python float (`n ** 0.5` would not)", True),
    "bool": _leaving(bool, "tests a size", True),
    "hash": _leaving(hash, "looks something up by a size", True),
    **{
        name: _leaving(getattr(operator, name), "compares a size", True)
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    },
}.items():
    setattr(TracedNumber, f"__{_method}__", _function)
