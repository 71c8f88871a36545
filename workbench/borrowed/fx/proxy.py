"""Stand-ins for values, which record what is done to them."""

from __future__ import annotations

import dis
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from workbench.borrowed.fx import codegen
from workbench.borrowed.fx.graph import Graph
from workbench.borrowed.fx.node import Node, map_aggregate
from workbench.overrides import is_tensor_method_or_property


class TraceError(ValueError):
    """The program needs a value, and a proxy has none."""


class GraphAppendingTracer:
    """Adds a node to `graph` for each thing that is done to its proxies."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def create_node(self, kind: str, target: Any, args: Any, kwargs: Any, *more: Any) -> Node:
        return self.graph.create_node(kind, target, args, kwargs, *more)

    def create_proxy(
        self,
        kind: str,
        target: Any,
        args: Any,
        kwargs: Any,
        name: str | None = None,
        type_expr: Any = None,
    ) -> Any:
        args, kwargs = self.create_arg((args, kwargs))
        return self.proxy(self.create_node(kind, target, args, kwargs, name, type_expr))

    def proxy(self, node: Node) -> Proxy:
        return Proxy(node, self)

    def create_arg(self, a: Any) -> Any:
        """`a` as a node holds it: with a node in place of each proxy."""
        return map_aggregate(a, lambda x: x.node if isinstance(x, Proxy) else self._constant(x))

    def _constant(self, value: Any) -> Any:
        return value


def first_proxy(arguments: Any) -> Proxy | None:
    leaves: list[Any] = []
    map_aggregate(arguments, leaves.append)
    return next((each for each in leaves if isinstance(each, Proxy)), None)


class Proxy:
    """The value of `node`, which is not known until the graph runs."""

    def __init__(self, node: Node, tracer: GraphAppendingTracer | None = None) -> None:
        self.node, self.tracer = node, tracer or GraphAppendingTracer(node.graph)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        proxy, path = first_proxy((args, kwargs)), codegen.public_path(func)
        assert proxy is not None
        if is_tensor_method_or_property(func) and (path is None or ".Tensor." in path):
            return proxy.tracer.create_proxy("call_method", func.__name__, args, kwargs or {})
        return proxy.tracer.create_proxy("call_function", func, args, kwargs or {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_ipython", "_repr_")):  # Other libraries probe for these.
            raise AttributeError(name)
        return Attribute(self, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.create_proxy("call_method", "__call__", (self, *args), kwargs)

    def __iter__(self) -> Iterator[Any]:
        """Only for `a, b = x`, where the caller's bytecode says how many items there are."""
        caller = sys._getframe(1)
        for step in dis.get_instructions(caller.f_code):
            if step.offset == caller.f_lasti and step.opname == "UNPACK_SEQUENCE":
                return (operator.getitem(self, index) for index in range(step.argval))
        raise TraceError(
            f"{self} cannot be iterated over, since its length is not known. {_ADVICE}"
        )

    def __bool__(self) -> NoReturn:
        raise TraceError(
            f"symbolically traced variables cannot be used as inputs to control flow. {_ADVICE}"
        )

    def __len__(self) -> NoReturn:
        raise RuntimeError("len() cannot be traced; use x.size(0), or call torch.fx.wrap('len')")

    def __repr__(self) -> str:
        return f"Proxy({self.node})"


_ADVICE = "Move that code to a function marked with torch.fx.wrap, or give concrete_args"


class Attribute(Proxy):
    """`x.name`. It is a method if it is called, and becomes a node only if it is otherwise used."""

    def __init__(self, root: Proxy, name: str) -> None:
        self.root, self.attr, self.tracer = root, name, root.tracer

    @functools.cached_property
    def node(self) -> Any:  # type: ignore[override]
        return self.tracer.create_proxy("call_function", getattr, (self.root, self.attr), {}).node

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.create_proxy("call_method", self.attr, (self.root, *args), kwargs)


def _recording(function: Any, order: int) -> Callable[..., Any]:
    def method(*args: Any) -> Any:
        return args[0].tracer.create_proxy("call_function", function, args[::order], {})

    return method


for _name in (*codegen.FORMS, "abs", "setitem"):
    setattr(Proxy, f"__{_name.rstrip('_')}__", _recording(getattr(operator, _name), 1))
for _name in codegen.ARITHMETIC:
    setattr(Proxy, f"__r{_name.rstrip('_')}__", _recording(getattr(operator, _name), -1))
