"""Compiled functions and methods, as Python sees them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.ir.graph import Graph
from workbench.jit.boundary import are_tensors, checked_arguments, to_python
from workbench.jit.definitions import Function, Instance
from workbench.jit.errors import ArgumentError
from workbench.jit.language.code_printer import Printer
from workbench.jit.runtime.simplifying import simplify
from workbench.jit.types import Type, has_type
from workbench.modes import scope

if TYPE_CHECKING:
    from workbench.serialization import File


class _Compiled:
    _function: Function

    @property
    def name(self) -> str:
        """The name that it was defined with."""
        return self._function.name

    @property
    def graph(self) -> Graph:
        """The graph. It prints as text, and a notebook draws it."""
        return self._function.graph

    @property
    def inlined_graph(self) -> Graph:
        """The graph with each call replaced by what it does."""
        graph = simplify(self._function.graph)
        for node in graph.walk():
            node.attributes.pop("callers", None)  # Only error messages need them.
        return graph

    @property
    def code(self) -> str:
        """The graph as source, in the form that an archive holds."""
        return Printer().function(self._function)


class ScriptFunction(_Compiled):
    """A compiled function. Its arguments are checked against its annotations."""

    def __init__(self, function: Function) -> None:
        self._function, self.__name__ = function, function.name

    @scope
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self._function
        if not kwargs and are_tensors(args, function.tensor_count):
            return function.run(args)[0]
        inputs = checked_arguments(function.name, function.arguments, args, kwargs)
        return to_python(function.run(inputs)[0], function.result)

    def save(self, f: File, _extra_files: Mapping[str, str | bytes] | None = None) -> None:
        """See `wb.jit.save`."""
        from workbench.jit.archives.saver import save

        save(self, f, _extra_files)

    def __repr__(self) -> str:
        listed = ", ".join(f"{each.name}: {each.type}" for each in self._function.arguments)
        return f"<ScriptFunction {self.name}({listed}) -> {self._function.result}>"


class ScriptMethod(_Compiled):
    """A compiled method, bound to its module or object."""

    def __init__(self, owner: Instance, name: str) -> None:
        self._owner, self.__name__ = owner, name

    @property
    def _function(self) -> Function:  # type: ignore[override]
        return _overloads(self._owner, self.__name__)[0]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_method(self._owner, self.__name__, args, kwargs)

    def __repr__(self) -> str:
        return f"<ScriptMethod {self._owner._script_class.short_name}.{self.__name__}>"


def _overloads(owner: Instance, name: str) -> list[Function]:
    if found := list(owner._script_class.overloads(name)):
        return found
    raise AttributeError(f"{owner._script_class.short_name} has no compiled method {name!r}")


@scope
def call_method(owner: Instance, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    function = owner._script_class.methods.get(name) or _overloads(owner, name)[0]
    try:
        inputs = checked_arguments(name, function.arguments[1:], args, kwargs)
    except ArgumentError as first:
        for function in _overloads(owner, name)[1:]:
            try:
                inputs = checked_arguments(name, function.arguments[1:], args, kwargs)
                break
            except ArgumentError:
                continue
        else:
            raise first from None
    run = function.run_with_hooks if owner._script_is_watched() else function.run
    result = run((owner, *inputs))[0]
    if name == "forward" and (wanted := owner._script_returns) is not None:
        _check_result(result, wanted)
    return to_python(result, function.result)


def _check_result(result: Any, wanted: Type | type) -> None:
    if not (has_type(result, wanted) if isinstance(wanted, Type) else isinstance(result, wanted)):
        name = wanted if isinstance(wanted, Type) else wanted.__name__
        raise TypeError(f"forward() should return {name}, but returned a {type(result).__name__}")
