"""What a Python object means when a script names it."""

from __future__ import annotations

import ast
import builtins
import enum
import functools
import inspect
import re
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any

from workbench import nn
from workbench.jit import operators, types
from workbench.jit.definitions import Class, Function, enum_type
from workbench.jit.errors import CompileError, compile_error
from workbench.jit.language import meanings
from workbench.jit.language.declarations import discover_attributes
from workbench.jit.language.meanings import (
    Constant,
    Definition,
    Intrinsic,
    Meaning,
    Namespace,
    Op,
    PythonCall,
    Scope,
    Unusable,
)
from workbench.jit.language.parser import Source, parse
from workbench.jit.language.signatures import declare
from workbench.jit.language.statements import GRAD_MODES
from workbench.jit.operators.operator_registry import PUBLIC_API
from workbench.jit.scripting import marks
from workbench.jit.scripting.library_meanings import (
    OPS,
    helper_meaning,
    is_library,
    library_meaning,
    wrap_form,
)
from workbench.jit.types import NONE, TENSOR, Type
from workbench.nn.utils.rnn import PackedSequence
from workbench.tensor import Tensor

# PyTorch compiles all of a class's methods. Here the others wait until they are called.
_ALWAYS_COMPILED = ("__init__", "__getstate__", "__setstate__")
_RECURRENT = nn.RNNBase.forward, nn.RNNCellBase.forward
MISSING: Any = object()


def _read(function: FunctionType) -> Source:
    try:
        lines, first = inspect.getsourcelines(function)
    except (OSError, TypeError) as error:
        raise CompileError(
            f"cannot find the source of {function.__qualname__}. Define it in a file or a notebook "
            "cell, or give its text to wb.jit.compile"
        ) from error
    return parse("".join(lines), function.__code__.co_filename, first)


_read_once = functools.cache(_read)


class Resolver:
    """Resolves names for one call of `script`, so a cell that is run again is read again."""

    def __init__(self) -> None:
        self.known: dict[int, tuple[Any, Meaning]] = {}
        self.class_names: Counter[str] = Counter()

    def unique_name(self, python_class: type) -> str:
        """One Python class makes several module types, if its instances differ in theirs."""
        name = python_class.__name__
        count = self.class_names[name]
        self.class_names[name] += 1
        return f"__torch__.___torch_mangle_{count - 1}.{name}" if count else f"__torch__.{name}"

    def meaning(self, thing: Any) -> Meaning:
        if id(thing) not in self.known:
            self.known[id(thing)] = thing, library_meaning(thing) or self._meaning(thing)
        return self.known[id(thing)][1]

    def _meaning(self, thing: Any) -> Meaning:
        name = getattr(thing, "__name__", type(thing).__name__)
        if isinstance(compiled := getattr(thing, "__dict__", {}).get("_function"), Function):
            return compiled
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if isinstance(thing, enum.Enum):
            return Constant(self.type(type(thing)).definition[thing.name])
        if isinstance(thing, type) and (found := self._class(thing)) is not None:
            return found
        if type(thing).__module__ in ("typing", "types") and hasattr(thing, "__args__"):
            with suppress(TypeError):
                return self.type(thing)
        if isinstance(thing, Tensor | nn.Module | list | dict | set):
            return Unusable(
                f"a script cannot use a {name} from outside it, which might change later. Pass it "
                "as an argument, or make it an attribute of the module"
            )
        return Namespace(name, functools.partial(self._attribute, thing))

    def _attribute(self, owner: Any, name: str) -> Meaning | None:
        is_top = getattr(owner, "__wrapped_module__", owner) is PUBLIC_API  # Or `torch`, its alias.
        if is_top and name == "ops":
            return OPS
        if hasattr(owner, name):
            return self.meaning(getattr(owner, name))
        return Op(f"aten::{name}") if is_top and operators.exists(f"aten::{name}") else None

    def _function(self, function: FunctionType) -> Meaning:
        if (skipped := self.python_call(function)) is not None:
            return skipped
        if is_library(function):
            return Unusable(f"{function.__name__} is not available in a script")
        return declare(self.definition(function))

    def python_call(self, function: Any) -> PythonCall | None:
        mark = getattr(function, marks.MARK, None)
        if mark not in ("ignore", "unused"):
            return None
        hint = function.__annotations__.get("return", TENSOR)
        result = self.type(hint, self.scope(function))
        return PythonCall(function.__name__, function if mark == "ignore" else None, result)

    def scope(self, function: FunctionType, owner: type | None = None) -> Scope:
        if is_library(function) and not isinstance(self, LibraryResolver):
            return LibraryResolver().scope(function)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

        def find(name: str) -> Meaning | None:
            if name in cells:
                with suppress(ValueError):  # The variable has no value yet.
                    return self.meaning(cells[name].cell_contents)
            if owner is not None and name == owner.__name__ and id(owner) in self.known:
                return self.meaning(owner)
            if name in function.__globals__:
                return self.meaning(function.__globals__[name])
            if is_library(function) and name.endswith("Error"):
                return self.meaning(getattr(builtins, name))
            absent = Unusable(f"{name} is not available in a script")
            return meanings.builtin(name) or (absent if hasattr(builtins, name) else None)

        return Scope(find, wrap_form, is_library=is_library(function))

    def definition(self, function: Any, owner: type | None = None) -> Definition:
        inner = inspect.unwrap(function)
        if not isinstance(inner, FunctionType) or inner.__name__ == "<lambda>":
            raise CompileError(f"a script is made from a `def`, and {function!r} is not one")
        source = _read_once(inner) if is_library(inner) else _read(inner)
        tree, scope = source.statements[0], self.scope(inner, owner)
        if isinstance(tree, ast.AsyncFunctionDef):
            raise compile_error("a script is made from a plain `def`", source.location(tree))
        if not isinstance(tree, ast.FunctionDef) or tree.name != inner.__code__.co_name:
            raise CompileError(
                f"{source.file} has changed since {inner.__name__} was defined: import it again"
            )
        is_decorated = inner is not function and not is_library(inner)
        if is_decorated and not any(_sets_gradients(each, scope) for each in tree.decorator_list):
            message = f"a decorator changes what {tree.name} does, and a script would not see it"
            raise compile_error(message, source.location(tree))
        parameters = inspect.signature(inner).parameters.values()
        defaults = {each.name: each.default for each in parameters}
        for name, item in defaults.items():
            if isinstance(item, enum.Enum):
                defaults[name] = self.type(type(item)).definition[item.name]
        hints = {}
        for name, hint in inner.__annotations__.items():
            if is_library(inner) and hint == "Any":
                hints[name] = types.UNKNOWN if name == "return" else TENSOR
            elif not isinstance(hint, str):
                with suppress(TypeError):  # The compiler will say so, with the line.
                    hints[name] = self.type(hint, scope)
        return Definition(tree, source, scope, defaults, hints)

    def type(self, hint: Any, scope: Scope | None = None) -> Type:
        """The type that an annotation stands for. Raises TypeError."""

        def by_name(dotted: str) -> Type | None:
            found = scope and scope.find_dotted(dotted)
            return found if isinstance(found, Type) else None

        def by_class(thing: Any) -> Type | None:
            found = self.meaning(thing) if isinstance(thing, builtins.type) else None
            return found if isinstance(found, Type) else None

        hint = getattr(hint, "__forward_arg__", hint)
        if isinstance(hint, str):
            return types.from_ast(ast.Constant(hint), by_name)
        return NONE if hint is None else types.from_annotation(hint, by_class)

    def class_scope(self, python_class: builtins.type) -> Scope:
        """For the annotations in a class's body."""
        names = vars(inspect.getmodule(python_class) or builtins)
        return Scope(lambda name: self.meaning(names[name]) if name in names else None, wrap_form)

    def _class(self, python_class: builtins.type) -> Type | None:
        name = f"__torch__.{python_class.__name__}"
        if issubclass(python_class, enum.Enum):
            members = python_class.__members__.items()
            return enum_type(name, {key: each.value for key, each in members})
        if issubclass(python_class, tuple) and hasattr(python_class, "_fields"):
            hints, scope = inspect.get_annotations(python_class), self.class_scope(python_class)
            fields = python_class._fields
            parts = tuple(self.type(hints.get(each, TENSOR), scope) for each in fields)
            return Type("Tuple", parts, name, fields, getattr(python_class, "_field_defaults", {}))
        initializer = vars(python_class).get("__init__")
        is_written = isinstance(initializer, FunctionType)
        is_plain = python_class.__bases__ == (object,) and not is_library(python_class)
        if not (is_plain and is_written) or hasattr(python_class, "__dataclass_fields__"):
            return None
        made = Class(name, is_module=False, python_class=python_class)
        made.declared_methods = [key for key in vars(python_class) if key in _ALWAYS_COMPILED]
        self.add_methods(made)
        self.known[id(python_class)] = python_class, made.type
        try:
            discover_attributes(made)
        except BaseException:
            del self.known[id(python_class)]
            raise
        return made.type

    def add_methods(self, made: Class, extras: Mapping[str, Any] = {}) -> None:
        """Let `made` compile its live class's methods, and the `extras`, as they are asked for."""

        def member(name: str) -> Any:
            return extras[name] if name in extras else class_member(made.python_class, name)

        def define(name: str) -> Function | None:
            if name in ("forward", "forward__1") and member("forward") in _RECURRENT:
                definition = self.definition(member("forward"), made.python_class)
                hints = self._recurrent_types(made.python_class, is_packed=name != "forward")
                return declare(replace(definition, hints=hints), made, name) if hints else None
            accessor = re.fullmatch(r"__(\w+)_([gs]et)ter", name)
            found = member(accessor[1] if accessor else name)
            if accessor:
                found = getattr(found, f"f{accessor[2]}") if isinstance(found, property) else None
            if not isinstance(found, FunctionType) or self.python_call(found) or _is_helper(found):
                return None
            return declare(self.definition(found, made.python_class), made, name)

        def find_static(name: str) -> Meaning | None:
            found = member(name)
            if _is_helper(found):
                return replace(wrap_form(operators.script_form(found) or found), is_method=True)
            if isinstance(found, FunctionType):
                return self.python_call(found) or library_meaning(found)
            if found is MISSING or isinstance(found, property):
                return None
            return self.meaning(found.__func__ if isinstance(found, staticmethod) else found)

        made.define, made.find_static = define, find_static

    def _recurrent_types(self, layer: builtins.type, is_packed: bool) -> dict[str, Type] | None:
        """A recurrent layer's `forward` has an overload for each type of input."""
        if is_packed and not issubclass(layer, nn.RNNBase):
            return None
        is_pair = issubclass(layer, nn.LSTM | nn.LSTMCell)
        return {
            "input": self.type(PackedSequence) if is_packed else TENSOR,
            "hx": types.tuple_of([TENSOR, TENSOR]) if is_pair else TENSOR,
            "return": types.UNKNOWN,
        }


class LibraryResolver(Resolver):
    """For the names in the library's own code, which can reach its private helpers too."""

    def _meaning(self, thing: Any) -> Meaning:
        is_function = isinstance(thing, FunctionType) or thing is warnings.warn
        return helper_meaning(thing) if is_function else super()._meaning(thing)


def class_member(python_class: type, name: str) -> Any:
    """What a script finds under a name in a class and its bases, or `MISSING`."""
    for each in python_class.__mro__:
        if each in (nn.Module, object):
            break
        member = vars(each).get(name, MISSING)
        # A layer's other methods, such as `reset_parameters`, are for Python only.
        is_hidden = _is_layer_method(member) and not _is_helper(member)
        if member is not MISSING and (name in ("forward", "flatten_parameters") or not is_hidden):
            return member
    return MISSING


def _is_layer_method(member: Any) -> bool:
    is_method = isinstance(member, FunctionType) and "." in member.__qualname__
    return is_method and member.__module__.startswith("workbench.nn.")


def _is_helper(member: Any) -> bool:
    """Whether it is a private method of a built-in layer. Those are inlined."""
    return _is_layer_method(member) and re.match("_[^_]", member.__name__) is not None


def _sets_gradients(decorator: ast.expr, scope: Scope) -> bool:
    callee = decorator.func if isinstance(decorator, ast.Call) else decorator
    found = scope.find_dotted(ast.unparse(callee))
    return isinstance(found, Intrinsic) and found.name in GRAD_MODES
