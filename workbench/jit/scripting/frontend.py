"""`script` and `compile`."""

from __future__ import annotations

import ast
from types import FunctionType, MethodType
from typing import Any

from workbench.jit.calling import ScriptFunction
from workbench.jit.definitions import Function
from workbench.jit.errors import CompileError, compile_error
from workbench.jit.language.declarations import Declarations
from workbench.jit.language.meanings import Meaning, Scope
from workbench.jit.language.parser import parse
from workbench.jit.language.signatures import declare
from workbench.jit.scripting.library_meanings import library_meaning, text_meaning, wrap_form
from workbench.jit.scripting.module_scripter import ModuleScripter
from workbench.jit.scripting.resolver import Resolver
from workbench.jit.types import Type
from workbench.nn.modules.module import Module


def script(obj: Any) -> Any:
    """Compile a function or a module from its source, with all that it calls.

    A function gives a `ScriptFunction`, and a module a `ScriptModule` that shares its parameters.
    A class is checked and given back. Unannotated arguments are tensors.
    """
    if isinstance(obj, ScriptFunction):
        return obj
    if isinstance(obj, Module):
        return ModuleScripter().script(obj)
    if isinstance(obj, type):
        if issubclass(obj, Module):
            raise RuntimeError(f"{obj.__name__} is a class of modules: script an instance of it")
        if not isinstance(Resolver().meaning(obj), Type):
            raise CompileError(
                f"the class {obj.__name__} must have an __init__ of its own and no base class, "
                "or be a NamedTuple or an Enum"
            )
        return obj
    if isinstance(obj, MethodType):
        raise CompileError(f"{obj.__name__} is a method: script its module, and mark it `export`")
    if not isinstance(obj, FunctionType):
        raise TypeError(f"expected a function, a module or a class, got {type(obj).__name__}")
    resolver = Resolver()
    if library_meaning(obj) is not None:
        raise CompileError(f"{obj.__name__} is built in: script a function that calls it")
    function = declare(resolver.definition(obj))
    resolver.known[id(obj)] = obj, function
    _ = function.graph
    result = ScriptFunction(function)
    result.__doc__ = obj.__doc__
    return result


class CompilationUnit:
    """The functions of some source text: `unit.add(x, 1)`, or `unit.invoke("add", x, 1)`."""

    def __init__(self, lang: str | None = None) -> None:
        self._found: dict[str, Function | Type] = {}
        if lang is not None:
            self.define(lang)

    def define(self, lang: str) -> None:
        """Compile more source, which can call what is here already."""
        if not isinstance(lang, str):
            raise TypeError(f"expected source text, got {type(lang).__name__}")
        earlier, source = dict(self._found), parse(lang, "<script>")

        def find(name: str) -> Meaning | None:
            return declarations.find(name) or earlier.get(name) or text_meaning(name)

        declarations = Declarations(source, Scope(find, wrap_form), "__torch__")
        for node in source.statements:
            is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if not is_text and not isinstance(node, ast.FunctionDef | ast.ClassDef):
                message = "a script can hold only functions and classes at its top level"
                raise compile_error(message, source.location(node))
        for name in declarations.trees:
            match declarations.find(name):
                case Function() as function:
                    _ = function.graph
                case Type(kind="Class", definition=definition):
                    _ = [method.graph for method in definition.all_methods()]
        self._found |= declarations.found

    def get_functions(self) -> list[ScriptFunction]:
        """All the functions."""
        return [ScriptFunction(each) for each in self._found.values() if isinstance(each, Function)]

    def invoke(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function of this name."""
        return self.__getattr__(name)(*args, **kwargs)

    def __getattr__(self, name: str) -> ScriptFunction:
        found = vars(self).get("_found", {})
        if not isinstance(found.get(name), Function):
            raise AttributeError(f"the unit has no function {name!r}, only {list(found)}")
        return ScriptFunction(found[name])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(each.name for each in self.get_functions())]

    def __repr__(self) -> str:
        return f"<CompilationUnit of {', '.join(self._found) or 'nothing'}>"


def compile(source: str) -> CompilationUnit:
    """Compile the functions in `source`, which may be indented. Python never runs the text.

    It can name `torch` (or `wb`, or `workbench`), `F` and `math`, and nothing else outside itself.
    """
    return CompilationUnit(source)
