"""Compiled functions and classes, whether they came from text, live Python or an archive."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from keyword import iskeyword
from typing import Any, NamedTuple

from workbench.formats.torchscript import NEWEST_VERSION
from workbench.ir.graph import Graph
from workbench.jit.errors import ArgumentError, CompileError
from workbench.jit.types import TENSOR, Type
from workbench.nn.modules.module import Module

# The number of trips of a `while` loop.
ENDLESS = (1 << 63) - 1
REQUIRED: Any = inspect.Parameter.empty

# A second thread must wait for a function that is being compiled, and not take it for recursion.
_compiling = threading.RLock()


class Argument(NamedTuple):
    name: str
    type: Type
    default: Any = REQUIRED
    is_keyword_only: bool = False


def has_field_names(type: Type) -> bool:
    return bool(type.fields) or any(map(has_field_names, type.parts))


def bind(
    name: str, arguments: Sequence[Argument], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Any]:
    """One item for each argument: what the call gave, or `REQUIRED` where it has a default."""
    most = sum(not each.is_keyword_only for each in arguments)
    if len(args) > most:
        raise ArgumentError(f"{name}() expected at most {most} argument(s) but got {len(args)}")
    rest = arguments[len(args) :]
    for keyword in kwargs:
        if all(keyword != each.name for each in rest):
            raise ArgumentError(f"{name}() got an unknown or repeated argument {keyword!r}")
    for each in rest:
        if each.name not in kwargs and each.default is REQUIRED:
            raise ArgumentError(f"{name}() is missing value for argument {each.name!r}")
    return [*args, *(kwargs.get(each.name, REQUIRED) for each in rest)]


@dataclass(eq=False, repr=False)
class Function:
    """A function or method, which is compiled when its graph is first needed.

    A method's first argument is `self`. The graph has one output. A call passes every argument by
    position, and checks none.
    """

    name: str
    arguments: list[Argument]
    declared_result: Type | None
    build: Callable[[Function], Graph]
    owner: Class | None = None
    version: int = NEWEST_VERSION
    _graph: Graph | None = None
    _is_compiling: bool = False

    @property
    def graph(self) -> Graph:
        with _compiling:
            if self._graph is None:
                if self._is_compiling:
                    raise CompileError(f"{self.name} calls itself, which a script cannot do")
                self._is_compiling = True
                try:
                    self._graph = self.build(self)
                finally:
                    self._is_compiling = False
            return self._graph

    @property
    def result(self) -> Type:
        return self.declared_result or self.graph.outputs[0].type

    @cached_property
    def tensor_count(self) -> int:
        """How many tensors a call from Python passes, if nothing needs converting, or else -1."""
        arguments = self.arguments[self.owner is not None :]
        is_plain = all(each.type == TENSOR and not each.is_keyword_only for each in arguments)
        return len(arguments) if is_plain and not has_field_names(self.result) else -1

    @cached_property
    def run(self) -> Callable[[Sequence[Any]], Sequence[Any]]:
        """The fast form: it takes the arguments as one sequence, and gives the outputs as one."""
        from workbench.jit.runtime.specialization import prepare_function

        return prepare_function(self)

    @cached_property
    def run_with_hooks(self) -> Callable[[Sequence[Any]], Sequence[Any]]:
        """The same, but with submodules called one by one, so that their Python hooks run."""
        from workbench.jit.runtime.hooks import prepare_with_hooks

        return prepare_with_hooks(self)

    def __call__(self, *args: Any) -> Any:
        return self.run(args)[0]

    def __repr__(self) -> str:
        return f"<script function {self.name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Function:
        return self


@dataclass(eq=False, repr=False)
class Class:
    """The type of a script's modules or objects."""

    name: str
    is_module: bool
    attributes: dict[str, Type] = field(default_factory=dict)
    parameters: list[str] = field(default_factory=list)
    buffers: list[str] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)
    methods: dict[str, Function] = field(default_factory=dict)
    # The methods that belong to it even if nothing has asked for them yet.
    declared_methods: list[str] = field(default_factory=list)
    # The names of methods that run around `forward`.
    pre_hooks: list[str] = field(default_factory=list)
    hooks: list[str] = field(default_factory=list)
    # Makes a method that is not in `methods` yet.
    define: Callable[[str], Function | None] = lambda name: None
    # What else a name after `self.` may mean to the compiler, such as a function kept as attribute.
    find_static: Callable[[str], Any] = lambda name: None
    # "sequence" or "dict", if a script can loop over the members.
    container: str = ""
    # Whether assigning to an unknown attribute declares it, as it does within `__init__`.
    is_open: bool = False
    # The code of the archive that declared it, if one did.
    origin: Any = None
    # The live class that it was made from, if it was.
    python_class: Any = None

    @cached_property
    def type(self) -> Type:
        return Type("Class", name=self.name, definition=self)

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def all_hooks(self) -> list[str]:
        return self.pre_hooks + self.hooks

    def has_compiled(self, name: str) -> bool:
        """Whether Python can call this method, as it could after saving and loading."""
        is_compiled = name in self.methods and self.methods[name]._graph is not None
        return is_compiled or any(each in self.declared_methods for each in (name, f"{name}__0"))

    def method(self, name: str) -> Function | None:
        if name not in self.methods and (defined := self.define(name)) is not None:
            self.methods[name] = defined
        return self.methods.get(name)

    def all_methods(self) -> list[Function]:
        for name in self.declared_methods:
            self.method(name)
        # A method that was only looked at may not be in the language.
        declared = set(self.declared_methods)
        return [each for name, each in self.methods.items() if each._graph or name in declared]

    def overloads(self, name: str) -> Iterator[Function]:
        """The method of this name, and its other signatures, which are numbered."""
        for each in (name, *(f"{name}__{number}" for number in range(4))):
            if (found := self.method(each)) is not None:
                yield found

    def __repr__(self) -> str:
        return f"<script class {self.name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Class:
        return self


class Instance:
    """An object of a script's class. Its attributes are ordinary ones."""

    _script_class: Class
    # What `forward` must return, if the user has said.
    _script_returns: Any = None

    def __init__(self, definition: Class) -> None:
        vars(self).update(dict.fromkeys(definition.attributes), _script_class=definition)

    @property
    def _script_type(self) -> Type:
        return self._script_class.type

    def _script_is_watched(self) -> bool:
        """Whether any module beneath this has a Python hook."""
        return False

    def __getattr__(self, name: str) -> Any:
        from workbench.jit.calling import ScriptMethod

        definition = vars(self).get("_script_class")
        if definition is not None and name in definition.constants:
            return definition.constants[name]
        is_special = name.startswith("__") and name.endswith("__")
        if definition and not (definition.is_module or is_special) and definition.method(name):
            return ScriptMethod(self, name)
        if definition is None or is_special or not definition.has_compiled(name):
            owner = definition.short_name if definition else type(self).__name__
            is_left_out = definition and callable(getattr(definition.python_class, name, None))
            advice = ". Mark the method with @wb.jit.export" if is_left_out else ""
            raise AttributeError(f"the script's {owner} has no attribute {name!r}{advice}")
        return ScriptMethod(self, name)


def check_attribute_name(name: str) -> None:
    """A script's attributes share a namespace with the library's own, so must keep clear."""
    if name in _RESERVED or not name or "." in name or name.startswith("_script_"):
        raise CompileError(f"a script's attribute cannot be called {name!r}")
    if name.startswith("__") and name.endswith("__"):
        raise CompileError(f"a script cannot have Python's special attribute {name!r}")


# A module's books, and the fields that would let an object pose as a tensor.
_RESERVED = {
    *(name for name in vars(Module()) if name != "training"),
    *("_parameters", "_buffers", "_modules", "forward", "_spec", "_storage", "_address", "_node"),
}


@dataclass(frozen=True)
class Member:
    """One value of an enum. The enum's type has the dict of its members as definition."""

    _script_type: Type
    name: str
    value: int | float | str


def enum_type(name: str, values: Mapping[str, Any]) -> Type:
    if {type(each) for each in values.values()} not in ({int}, {float}, {str}):
        raise TypeError("the values of an enum must all be int, all float or all str")
    if not all(key.isidentifier() and not iskeyword(key) for key in values):
        raise TypeError("the names in an enum must be identifiers, since code is written with them")
    members: dict[str, Member] = {}
    result = Type("Enum", name=name, definition=members)
    by_value: dict[Any, Member] = {}
    for key, value in values.items():
        members[key] = by_value.setdefault(value, Member(result, key, value))
    return result
