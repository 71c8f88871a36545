"""Making a graph by calling a module or a function with proxies."""

from __future__ import annotations

import builtins
import functools
import inspect
import itertools
import math
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from types import ModuleType, SimpleNamespace
from typing import Any

from workbench.borrowed.fx.graph import Graph
from workbench.borrowed.fx.graph_module import GraphModule
from workbench.borrowed.fx.proxy import GraphAppendingTracer, TraceError, first_proxy
from workbench.borrowed.supplied.internals import _assert
from workbench.core.pytree import tree_leaves
from workbench.modes import Args, Keywords, Mode, Proceed, listener
from workbench.nn import Module, Sequential
from workbench.tensor import Tensor

PH = object()  # In `concrete_args`, a part that is traced after all.
_wrapped: dict[tuple[int, str], dict[str, Any]] = {}  # The globals in which each name is wrapped.


def wrap(fn_or_name: Any) -> Any:
    """Record this file's calls of a global function as single nodes, without looking inside."""
    names = sys._getframe(1).f_globals
    _wrapped[id(names), getattr(fn_or_name, "__name__", fn_or_name)] = names
    return fn_or_name


def _as_one_node(function: Any) -> Any:
    @functools.wraps(function)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        if (proxy := first_proxy((args, kwargs))) is None:
            return function(*args, **kwargs)
        return proxy.tracer.create_proxy("call_function", function, args, kwargs)

    return recorded


def _fixed(value: Any, proxy: Any, name: str) -> Any:
    """A concrete argument, with a part of `proxy` wherever it holds `PH`."""
    if value is PH:
        return proxy
    if isinstance(value, bool | int | float | str | None):
        _assert(proxy == value, f"the trace has fixed {name} as {value!r}")
    elif any(each is PH for each in tree_leaves(value)):
        if isinstance(value, dict):
            return {key: _fixed(each, proxy[key], name) for key, each in value.items()}
        parts = [_fixed(each, proxy[at], name) for at, each in enumerate(value)]
        return getattr(value, "_make", type(value))(parts)
    return value


class _ModuleCalls(Mode):
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if function is not Module.__call__:
            return proceed(*args, **kwargs)
        module = args[0]
        self.tracer._wrap_globals(module.forward)
        return self.tracer.call_module(module, functools.partial(proceed, module), args[1:], kwargs)


def is_fx_tracing() -> bool:
    return listener("scope", _ModuleCalls) is not None


class _ProxiedParameters(dict[str, Any]):
    """A module's parameters during a trace. `self.weight` gives a proxy."""

    def __init__(self, parameters: dict[str, Any], proxy_of: Callable[[Tensor], Any]) -> None:
        super().__init__(parameters)
        self.proxy_of = proxy_of

    def __getitem__(self, name: str) -> Any:
        parameter = super().__getitem__(name)
        return parameter if parameter is None else self.proxy_of(parameter)


class Tracer(GraphAppendingTracer):
    """Override `is_leaf_module` to choose which modules become single nodes.

    So do the `autowrap_functions`, and the functions of the `autowrap_modules`.
    """

    def __init__(
        self, autowrap_modules: Iterable[ModuleType] = (math,), autowrap_functions: Any = ()
    ) -> None:
        self._stand_ins = {id(each): _as_one_node(each) for each in autowrap_functions}
        for module in autowrap_modules:
            members = dict(vars(module))
            for name, value in members.items():
                if inspect.isroutine(value) and not name.startswith("_"):
                    members[name] = self._stand_ins[id(value)] = _as_one_node(value)
            self._stand_ins[id(module)] = SimpleNamespace(**members)

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        """Built-in layers are, except for `Sequential`."""
        return type(m).__module__.startswith("workbench.nn.") and not isinstance(m, Sequential)

    def path_of_module(self, mod: Module) -> str:
        if id(mod) not in self._paths:
            raise NameError(f"this {type(mod).__name__} is not installed as a submodule")
        return self._paths[id(mod)]

    def call_module(self, m: Module, forward: Any, args: Any, kwargs: Any) -> Any:
        path = self.path_of_module(m)
        if self.is_leaf_module(m, path):
            return self.create_proxy("call_module", path, args, kwargs)
        return forward(*args, **kwargs)

    def _set_root(self, root: Module) -> None:
        self.root, self._paths = root, dict[int, str]()
        for path, module in root.named_modules():
            self._paths[id(module)] = path
            for name, value in (module._parameters | module._buffers | vars(module)).items():
                if isinstance(value, Tensor):
                    self._paths.setdefault(id(value), f"{path}.{name}".lstrip("."))

    def _constant(self, value: Any) -> Any:
        if not isinstance(value, Tensor | Module):
            if first_proxy(getattr(value, "__dict__", ())) is not None:
                raise TraceError(f"a {type(value).__name__} cannot hold traced values; use a dict")
            return value
        if id(value) not in self._paths:
            if isinstance(value, Tensor) and value.requires_grad:
                raise NameError(f"{value._spec} requires grad, but is no member of the module")
            names = (f"_tensor_constant{number}" for number in itertools.count())
            self._paths[id(value)] = next(name for name in names if not hasattr(self.root, name))
            setattr(self.root, self._paths[id(value)], value)
        return self.create_node("get_attr", self._paths[id(value)], (), {})

    def _replace(self, names: dict[str, Any], name: str, value: Any) -> None:
        """Until the trace ends."""
        if name in names:
            self._undo.callback(names.__setitem__, name, names[name])
        else:
            self._undo.callback(names.pop, name)
        names[name] = value

    def _wrap_globals(self, function: Any) -> None:
        names = getattr(inspect.unwrap(function), "__globals__", {})
        if not names.get("__name__", "").startswith("workbench."):
            for name, value in list(names.items()):
                if id(value) in self._stand_ins:
                    self._replace(names, name, self._stand_ins[id(value)])

    def _argument(self, parameter: inspect.Parameter, concrete: dict[str, Any]) -> Any:
        name, default, hint = parameter.name, parameter.default, parameter.annotation
        defaults = () if default is parameter.empty else (default,)
        hint = None if hint is parameter.empty else hint
        proxy = self.create_proxy("placeholder", name, defaults, {}, None, hint)
        if parameter.kind is parameter.KEYWORD_ONLY:
            proxy.node.meta["is_keyword_only"] = True
        if name not in concrete:
            return proxy
        return _fixed(concrete[name], proxy, name)

    def trace(self, root: Any, concrete_args: dict[str, Any] | None = None) -> Graph:
        """The graph of a module or function. `concrete_args` gives some arguments their values."""
        function = root.forward if isinstance(root, Module) else root
        self._set_root(root if isinstance(root, Module) else Module())
        self.graph = Graph(tracer_cls=type(self))
        args, kwargs = [], {}
        for name, parameter in inspect.signature(function).parameters.items():
            # `*args` and `**kwargs` are traced as empty, so the graph does not accept them.
            if parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[name] = self._argument(parameter, concrete_args or {})
            elif parameter.kind < parameter.VAR_POSITIONAL:
                args.append(self._argument(parameter, concrete_args or {}))
        proxies: dict[int, Any] = {}

        def proxy_of(parameter: Tensor) -> Any:
            if id(parameter) not in proxies:
                path = self._paths[id(parameter)]
                proxies[id(parameter)] = self.create_proxy("get_attr", path, (), {})
            return proxies[id(parameter)]

        with ExitStack() as self._undo, _ModuleCalls(self):
            for module in self.root.modules():
                proxied = _ProxiedParameters(module._parameters, proxy_of)
                self._replace(vars(module), "_parameters", proxied)
            for (_, name), names in _wrapped.items():
                if original := names.get(name, getattr(builtins, name, None)):
                    self._replace(names, name, _as_one_node(original))
            self._wrap_globals(function)
            result = function(*args, **kwargs)
        self.create_node("output", "output", (self.create_arg(result),), {})
        return self.graph


def symbolic_trace(root: Any, concrete_args: dict[str, Any] | None = None) -> GraphModule:
    """A module that does what `root` does, by a graph that you can read and edit."""
    tracer = Tracer()
    graph = tracer.trace(root, concrete_args)
    name = type(root).__name__ if isinstance(root, Module) else root.__name__
    return GraphModule(tracer.root, graph, name)
