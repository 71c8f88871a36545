"""From a live module to a `ScriptModule` that shares its parameters."""

from __future__ import annotations

import ast
import dis
import enum
import inspect
import typing
from contextlib import suppress
from types import FunctionType
from typing import Any

from workbench import nn
from workbench.jit import operators, types
from workbench.jit.boundary import to_script
from workbench.jit.definitions import Class, check_attribute_name
from workbench.jit.errors import CompileError
from workbench.jit.language.declarations import CONTAINERS
from workbench.jit.modules import ScriptModule
from workbench.jit.scripting import marks
from workbench.jit.scripting.library_meanings import is_constant, is_library
from workbench.jit.scripting.resolver import Resolver
from workbench.jit.types import BOOL, Type
from workbench.nn.modules.registration import all_attributes

_MODULE_INTERNALS = set(vars(nn.Module()))


def tensors_and_children(
    module: nn.Module, name: str, children: dict[str, ScriptModule]
) -> tuple[Class, dict[str, Any]]:
    """A class and a state that have a module's parameters, buffers, children and mode."""
    made = Class(name, is_module=True)
    made.parameters, made.buffers = list(module._parameters), list(module._buffers)
    state = {**module._parameters, **module._buffers, "training": module.training, **children}
    for key, item in state.items():
        check_attribute_name(key)
        if isinstance(item, nn.parameter.UninitializedParameter):
            raise RuntimeError(f"{type(module).__name__} is lazy: first call it on an input")
        made.attributes[key] = BOOL if key == "training" else types.type_of(item)
    kinds = (CONTAINERS.get(each.__name__) for each in type(module).__mro__ if is_library(each))
    made.container = next(filter(None, kinds), "")
    return made, state


def instantiate(made: Class, state: dict[str, Any], original: nn.Module) -> ScriptModule:
    result = ScriptModule(made, state)
    result._non_persistent_buffers_set.update(original._non_persistent_buffers_set)
    return result


class ModuleScripter:
    def __init__(self) -> None:
        self.resolver = Resolver()
        self.done: dict[int, tuple[nn.Module, ScriptModule]] = {}
        # Modules that differ only in their values share one class, and so one compilation.
        self.classes: dict[object, Class] = {}

    def script(self, module: nn.Module) -> ScriptModule:
        result = self._convert(module)
        if (forward := result._script_class.method("forward")) and result is not module:
            _ = forward.graph
        for made in self.classes.values():
            for name in made.declared_methods + made.all_hooks:
                if (method := made.method(name)) is not None:
                    _ = method.graph
            # A child that nothing calls need not be in the language.
            with suppress(CompileError):
                _ = (method := made.method("forward")) and method.graph
        return result

    def _convert(self, module: nn.Module) -> ScriptModule:
        if id(module) not in self.done:
            # As in PyTorch, a module may name another to be scripted in its place.
            prepared = getattr(module, "__prepare_scriptable__", lambda: module)()
            scripted = (
                prepared if isinstance(prepared, ScriptModule) else self._script_module(prepared)
            )
            self.done[id(module)] = module, scripted
        return self.done[id(module)][1]

    def _script_module(self, module: nn.Module) -> ScriptModule:
        members = module._modules.items()
        children = {name: self._convert(each) for name, each in members if each is not None}
        made, state = tensors_and_children(module, "", children)
        made.python_class = type(module)
        made.constants = {name: None for name, each in members if each is None}
        statics = self._add_attributes(made, state, module)
        hooks = self._add_hooks(made, module)
        return instantiate(self._shared(made, statics, hooks), state, module)

    def _shared(self, made: Class, statics: dict[str, Any], hooks: dict[str, Any]) -> Class:
        key = (
            made.python_class,
            tuple((name, type, id(type.definition)) for name, type in made.attributes.items()),
            repr((made.constants, made.parameters, made.buffers)),
            tuple((name, id(each)) for name, each in (statics | hooks).items()),
        )
        if key not in self.classes:
            self.classes[key], made.name = made, self.resolver.unique_name(made.python_class)
            extras = {name: staticmethod(each) for name, each in statics.items()} | hooks
            self.resolver.add_methods(made, extras)
            made.declared_methods = (
                [
                    name
                    for name, member in inspect.getmembers_static(made.python_class)
                    if isinstance(member, FunctionType)
                    and getattr(member, marks.MARK, "") == "export"
                ]
                if not is_library(made.python_class)
                else []
            )
        return self.classes[key]

    def _add_hooks(self, made: Class, module: nn.Module) -> dict[str, Any]:
        if module._backward_hooks or module._backward_pre_hooks:
            raise RuntimeError("a module with backward hooks cannot be scripted: add them after")
        hooks: dict[str, Any] = {}
        for names, table in (
            (made.pre_hooks, module._forward_pre_hooks),
            (made.hooks, module._forward_hooks),
        ):
            for hook in table.values():
                name = getattr(hook, "__name__", "")
                if not isinstance(hook, FunctionType) or hooks.setdefault(name, hook) is not hook:
                    raise CompileError(
                        f"the hook {hook!r} cannot be compiled: each must be a `def` with a name "
                        "of its own. A hook that is registered after scripting can be anything"
                    )
                names.append(name)
        return hooks

    def _add_attributes(
        self, made: Class, state: dict[str, Any], module: nn.Module
    ) -> dict[str, Any]:
        """Declare the plain attributes. Those that a script cannot hold are given back."""
        python_class, statics = type(module), {}
        hints = self._hints(python_class)
        # The settings of a built-in layer are constants, unless a subclass assigns them.
        bases = [each for each in python_class.__mro__ if each not in nn.Module.__mro__]
        is_layer = not made.container and any(map(is_library, bases))
        assigned = _assigned_attributes(bases) if is_layer else set()
        made.constants |= _derived_settings(module) if is_layer else {}
        for name, item in all_attributes(module).items():
            if name in _MODULE_INTERNALS or name in module._modules or name in made.constants:
                continue
            hint, scope = hints.get(name, (None, None))
            is_final = _is_final(hint) or name in getattr(module, "__constants__", ())
            is_final = is_final or (is_layer and name not in assigned)
            if isinstance(item, marks.Attribute):
                item, hint = item
            frozen = tuple(item) if isinstance(item, list) else item
            if is_final and name not in state and is_constant(frozen):
                made.constants[name] = operators.encode(frozen)
                continue
            try:
                check_attribute_name(name)
                declared = self.resolver.type(hint, scope) if hint else self._type_of(item)
                state[name], made.attributes[name] = to_script(_plain(item), declared), declared
            except (TypeError, CompileError):
                if name not in state:
                    statics[name] = item
        return statics

    def _hints(self, python_class: type) -> dict[str, tuple[Any, Any]]:
        """The annotations of attributes, in the class's body or as `self.name: type = ...`."""
        hints: dict[str, tuple[Any, Any]] = {}
        for each in reversed(python_class.__mro__):
            if is_library(each) or each is object:
                continue
            scope = self.resolver.class_scope(each)
            hints |= {name: (hint, scope) for name, hint in inspect.get_annotations(each).items()}
            with suppress(CompileError):
                initializer = self.resolver.definition(vars(each).get("__init__"))
                for node in ast.walk(initializer.tree):
                    match node:
                        case ast.AnnAssign(target=ast.Attribute(ast.Name("self"), name)):
                            hints.setdefault(
                                name, (ast.unparse(node.annotation), initializer.scope)
                            )
        return hints

    def _type_of(self, item: Any) -> Type:
        if not isinstance(item, enum.Enum) and not hasattr(item, "_fields"):
            with suppress(TypeError):
                return types.type_of(_plain(item))
        return self.resolver.type(type(item))


def _derived_settings(module: nn.Module) -> dict[str, Any]:
    """What a built-in layer's private properties work out from its settings."""
    properties = inspect.getmembers_static(type(module), lambda each: isinstance(each, property))
    names = [name for name, each in properties if name[0] == "_" and is_library(each.fget)]
    return {name: value for name in names if is_constant(value := getattr(module, name))}


def _assigned_attributes(classes: list[type]) -> set[str]:
    members = (member for each in classes if not is_library(each) for member in vars(each).values())
    return {
        step.argval
        for member in members
        if isinstance(member, FunctionType)
        for step in dis.get_instructions(inspect.unwrap(member))
        if step.opname == "STORE_ATTR"
    }


def _is_final(hint: Any) -> bool:
    if isinstance(hint, str):
        return hint.partition("[")[0].rpartition(".")[2] == "Final"
    return typing.Final in (hint, typing.get_origin(hint))


def _plain(item: Any) -> Any:
    """With dtypes and the like as the numbers that they are in a script."""
    item = operators.encode(item)
    if type(item) in (list, tuple):
        return type(item)(map(_plain, item))
    return {key: _plain(each) for key, each in item.items()} if isinstance(item, dict) else item
