"""Running a graph node by node, so that a subclass can watch or change each step."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

from workbench.borrowed.fx.graph import Graph
from workbench.borrowed.fx.graph_module import GraphModule
from workbench.borrowed.fx.node import Node, map_arg
from workbench.borrowed.fx.tracer import Tracer


class Interpreter:
    """`run` calls `run_node` for each node, and that calls the method named by the node's `op`."""

    def __init__(self, module: Any, garbage_collect_values: bool = True, graph: Any = None) -> None:
        self.module, self.graph = module, graph or module.graph
        self.garbage_collect_values = garbage_collect_values
        self.submodules = dict(module.named_modules())
        self.env: dict[Node, Any] = {}

    def run(self, *args: Any, initial_env: dict[Node, Any] | None = None) -> Any:
        """The graph's result. The nodes in `initial_env` have those values, and do not run."""
        self.env, self.args_iter = initial_env or {}, iter(args)
        last_user = {each: node for node in self.graph.nodes for each in node.all_input_nodes}
        for node in self.graph.nodes:
            if node not in self.env:
                self.env[node] = self.run_node(node)
            if node.op == "output":
                return self.env[node]
            for each in node.all_input_nodes if self.garbage_collect_values else ():
                if last_user[each] is node:
                    del self.env[each]
        return None

    def run_node(self, n: Node) -> Any:
        return getattr(self, n.op)(n.target, *self.fetch_args_kwargs_from_env(n))

    def fetch_args_kwargs_from_env(self, n: Node) -> Any:
        return map_arg((n.args, n.kwargs), self.env.__getitem__)

    def fetch_attr(self, target: str) -> Any:
        return attrgetter(target)(self.module)

    def placeholder(self, target: str, args: Any, kwargs: Any) -> Any:
        for given in (self.args_iter, args):
            for value in given:
                return value
        raise RuntimeError(f"the graph was given no argument for {target}")

    def get_attr(self, target: str, args: Any, kwargs: Any) -> Any:
        return self.fetch_attr(target)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        return target(*args, **kwargs)

    def call_method(self, target: str, args: Any, kwargs: Any) -> Any:
        return getattr(args[0], target)(*args[1:], **kwargs)

    def call_module(self, target: str, args: Any, kwargs: Any) -> Any:
        return self.fetch_attr(target)(*args, **kwargs)

    def output(self, target: str, args: Any, kwargs: Any) -> Any:
        return args[0]


class Transformer(Interpreter):
    """Runs on proxies, so that what its methods do is recorded as a new graph."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.tracer = Tracer()
        self.tracer._set_root(module)
        self.new_graph = self.tracer.graph = Graph()

    def placeholder(self, target: str, args: Any, kwargs: Any) -> Any:
        return self.tracer.create_proxy("placeholder", target, args, kwargs)

    def get_attr(self, target: str, args: Any, kwargs: Any) -> Any:
        return self.tracer.create_proxy("get_attr", target, args, kwargs)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        return self.tracer.create_proxy("call_function", target, args, kwargs)

    def call_module(self, target: str, args: Any, kwargs: Any) -> Any:
        return self.tracer.create_proxy("call_module", target, args, kwargs)

    def transform(self) -> GraphModule:
        self.new_graph.output(self.tracer.create_arg(self.run()))
        return GraphModule(self.module, self.new_graph)
