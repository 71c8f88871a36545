"""The public function of each operator, such as `wb.sym.Convolution`, made from its declaration."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from workbench.sym import operators as _declarations  # noqa: F401
from workbench.sym.composition import build
from workbench.sym.registry import OPERATORS, Operator
from workbench.sym.symbol import Symbol, only_entry

_Parameter = inspect.Parameter


def _signature(operator: Operator) -> inspect.Signature:
    """What `help` and tab completion show."""
    is_variadic = operator.is_variadic
    either = _Parameter.KEYWORD_ONLY if is_variadic else _Parameter.POSITIONAL_OR_KEYWORD
    inputs = [
        _Parameter(key, _Parameter.VAR_POSITIONAL)
        if is_variadic
        else _Parameter(key, either, default=None)
        for key in operator.positional
    ]
    settings = [
        _Parameter(key, either, default=each.default if operator.has_default(key) else ...)
        for key, each in operator.settings.items()
        if key != "num_args"
    ]
    rest = [_Parameter(key, _Parameter.KEYWORD_ONLY, default=None) for key in ("name", "attr")]
    return inspect.Signature([*inputs, *settings, *rest])


def _function(alias: str, public_name: str) -> Callable[..., Symbol]:
    operator = OPERATORS[alias]

    def function(
        *args: Any, name: str | None = None, attr: Mapping[str, str] | None = None, **kwargs: Any
    ) -> Symbol:
        count = len(args) if operator.is_variadic else len(operator.positional)
        settings = dict(zip(operator.settings, args[count:], strict=False))
        if len(settings) < len(args[count:]) or settings.keys() & kwargs.keys():
            raise TypeError(f"{public_name}{_signature(operator)} got too many arguments")
        inputs = [None if each is None else only_entry(each) for each in args[:count]]
        named, notes = {}, dict(attr or {})
        for key, value in kwargs.items():
            if key in ("lr_mult", "wd_mult") or key.startswith("__"):
                notes[key] = str(value)
            elif key not in operator.positional and not isinstance(value, Symbol):
                settings[key] = value
            elif value is not None:
                named[key] = only_entry(value)
        return Symbol(build(alias, inputs, named, settings, name, notes))

    function.__name__ = function.__qualname__ = public_name
    function.__module__, function.__doc__ = "workbench.sym", operator.function.__doc__
    vars(function)["__signature__"] = _signature(operator)
    return function


# The operators behind `+` and the like start with an underscore, and have no function.
FUNCTIONS = {alias: _function(alias, alias) for alias in OPERATORS if not alias.startswith("_")}
FUNCTIONS |= {name: _function(f"_{name}", name) for name in ("zeros", "ones", "full", "arange")}
CONTRIB = {
    name: _function(alias, name)
    for alias in OPERATORS
    if (name := alias.removeprefix("_contrib_")) != alias
}
METHODS = {
    name: FUNCTIONS[name]
    for name, operator in OPERATORS.items()
    if name in FUNCTIONS and name.islower() and operator.positional and not operator.is_variadic
} | {"astype": FUNCTIONS["cast"]}
