"""`ScriptModule`: a module whose methods are graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from types import MethodType
from typing import TYPE_CHECKING, Any, ClassVar

from workbench.jit.boundary import are_tensors, to_script
from workbench.jit.calling import ScriptMethod, call_method
from workbench.jit.definitions import Class, Function, Instance
from workbench.jit.errors import ArgumentError
from workbench.jit.language.meanings import PythonCall
from workbench.jit.runtime.structure import Unsupported
from workbench.nn.modules.hooks import call_with_hooks, global_hook_ids, has_hooks, hook_tables
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import dict_holding
from workbench.nn.parameter import Parameter

if TYPE_CHECKING:
    from workbench.serialization import File


class _OfForward:
    """A property of `forward`. Unlike a real property, it yields to a submodule of its name."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, module: ScriptModule | None, owner: type) -> Any:
        if module is not None and self.name in module._script_class.attributes:
            return dict_holding(module, self.name)[self.name]
        return self if module is None else getattr(module.forward, self.name)


class ScriptModule(Module, Instance):
    """What `script`, `trace` and `load` give: an `nn.Module` whose methods are compiled.

    Its weights and other attributes can be changed, but must keep their types.
    """

    # Counts the times that any child was replaced, which makes lists of descendants stale.
    _script_epoch: ClassVar[int] = 0

    code = _OfForward("`forward` as source, in the form that an archive holds.")
    graph = _OfForward("The graph of `forward`. It prints as text, and a notebook draws it.")
    inlined_graph = _OfForward("The graph of `forward`, with all submodules written out.")

    def __init__(self, definition: Class, state: Mapping[str, Any]) -> None:
        Instance.__init__(self, definition)
        attributes = vars(self)
        attributes.update(vars(Module()))
        attributes.update(state)
        self._parameters.update({name: attributes.pop(name) for name in definition.parameters})
        self._buffers.update({name: attributes.pop(name) for name in definition.buffers})
        for name in definition.attributes:
            if isinstance(attributes.get(name), ScriptModule):
                self._modules[name] = attributes.pop(name)
        # The epoch, the hook tables of this module and all beneath, and `forward` if it is plain.
        attributes["_script_cache"] = -1, [], None

    @property
    def forward(self) -> Callable[..., Any]:  # type: ignore[override]
        """The compiled method. Call the module itself, so that its hooks run too."""
        return ScriptMethod(self, "forward")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        attributes = vars(self)
        definition = attributes["_script_class"]
        epoch, tables, forward = attributes["_script_cache"]
        # The usual case has no hooks anywhere, and only tensors as arguments.
        is_usual = forward and epoch == ScriptModule._script_epoch and not kwargs
        if (
            is_usual
            and not (any(tables) or global_hook_ids)
            and are_tensors(args, forward.tensor_count)
        ):
            return forward.run((self, *args))[0]
        for name in definition.pre_hooks:
            if (changed := call_method(self, name, (args,), {})) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        if has_hooks(self):
            result = call_with_hooks(self, args, kwargs)
        else:
            result = call_method(self, "forward", args, kwargs)
        for name in definition.hooks:
            if (changed := call_method(self, name, (args, result), {})) is not None:
                result = changed
        return result

    def _script_is_watched(self) -> bool:
        epoch, tables, _ = self._script_cache
        if epoch != ScriptModule._script_epoch:
            definition = self._script_class
            tables = [table for each in Module.modules(self) for table in hook_tables(each)]
            is_plain = not (definition.pre_hooks or definition.hooks or self._script_returns)
            forward = definition.method("forward") if is_plain else None
            vars(self)["_script_cache"] = ScriptModule._script_epoch, tables, forward
        return bool(global_hook_ids) or any(tables[4:])  # The first four are this module's.

    def invoke(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call the compiled method of this name."""
        return call_method(self, name, args, kwargs)

    def unsupported_ops(self) -> list[str]:
        """The ops that this module's code uses and the library lacks. Running one raises."""
        waiting = [
            function
            for module in Module.modules(self)
            if isinstance(module, ScriptModule)
            for function in module._script_class.all_methods()
        ]
        seen, names = set(waiting), set()
        while waiting:
            for node in waiting.pop().graph.walk():
                if isinstance(node.function, Unsupported):
                    names.add(node.function.name)
                elif isinstance(node.function, Function) and node.function not in seen:
                    seen.add(node.function)
                    waiting.append(node.function)
        return sorted(names)

    def save(self, f: File, _extra_files: Mapping[str, str | bytes] | None = None) -> None:
        """See `wb.jit.save`."""
        from workbench.jit.archives.saver import save

        save(self, f, _extra_files)

    def __getattr__(self, name: str) -> Any:
        if name in (holder := dict_holding(self, name)):
            return holder[name]
        if name == "original_name":
            return self._script_class.short_name
        definition = vars(self).get("_script_class")
        if definition and isinstance(definition.find_static(name), PythonCall):
            return MethodType(getattr(definition.python_class, name), self)
        return Instance.__getattr__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        definition = self._script_class
        wanted, owner = definition.attributes.get(name), definition.short_name
        if name in definition.constants:
            raise AttributeError(f"{owner}.{name} is a constant, which is part of the code")
        if wanted is None and isinstance(value, Parameter | Module):
            raise RuntimeError(f"cannot add {name} to {owner}: its compiled code would not use it")
        if name in self._modules:
            if (
                getattr(value, "_script_class", None)
                is not dict_holding(self, name)[name]._script_class
            ):
                raise RuntimeError(
                    f"cannot replace {owner}.{name}, whose code is compiled into its owner's. "
                    "Assign new parameters to it instead, or use its neighbours in a new nn.Module"
                )
            ScriptModule._script_epoch += 1
        elif wanted is not None:
            try:
                value = to_script(value, wanted)
            except TypeError as error:
                raise ArgumentError(f"cannot set {owner}.{name}: {error}") from None
        if name in self._parameters and value is not None:
            value = value if isinstance(value, Parameter) else self._as_parameter(name, value)
        dict_holding(self, name)[name] = value

    def __delattr__(self, name: str) -> None:
        if name in self._script_class.attributes:
            raise AttributeError(f"cannot delete {name}, which compiled code may use")
        super().__delattr__(name)

    def _check_new(self, kind: str, name: str, value: object, expected: type) -> None:
        raise RuntimeError(f"cannot register the {kind} {name}: assign to an existing one instead")

    def __dir__(self) -> list[str]:
        definition = self._script_class
        methods = [*definition.declared_methods, *definition.methods]
        return sorted({*super().__dir__(), *methods, *definition.constants})

    def _get_name(self) -> str:
        return f"Script{self._script_class.short_name}"

    # A compiled `Sequential`, `ModuleList` or `ModuleDict` is still a container.

    def _members(self) -> dict[str, Any]:
        if not self._script_class.container:
            raise TypeError(f"{self._script_class.short_name} is not a container of modules")
        return self._modules or self._parameters

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._members())

    def __iter__(self) -> Iterator[Any]:
        members = self._members()
        return iter(members if self._script_class.container == "dict" else members.values())

    def __getitem__(self, key: int | slice | str) -> Any:
        members = self._members()
        return members[key] if isinstance(key, str) else list(members.values())[key]
