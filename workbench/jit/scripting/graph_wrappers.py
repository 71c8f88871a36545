"""Script modules and functions from ready-made graphs, such as traces."""

from __future__ import annotations

from collections.abc import Mapping

from workbench.ir.graph import Graph
from workbench.jit.calling import ScriptFunction
from workbench.jit.definitions import Argument, Class, Function
from workbench.jit.modules import ScriptModule
from workbench.jit.scripting.module_scripter import instantiate, tensors_and_children
from workbench.jit.scripting.resolver import Resolver
from workbench.jit.types import TENSOR, type_of
from workbench.nn.modules.module import Module
from workbench.tensor import Tensor


def _function(name: str, graph: Graph, owner: Class | None) -> Function:
    arguments = [
        Argument(each.name or f"argument_{index}", each.type)
        for index, each in enumerate(graph.inputs)
    ]
    return Function(name, arguments, graph.outputs[0].type, lambda _: graph, owner, _graph=graph)


def function_from_graph(graph: Graph) -> ScriptFunction:
    """The graph has one output, and all its values have types."""
    return ScriptFunction(_function(graph.name, graph, None))


def module_from_graphs(
    module: Module, graphs: Mapping[str, Graph], forwards: Mapping[int, Graph] | None = None
) -> ScriptModule:
    """A script module that shares the tensors of `module`, and has these graphs as its methods.

    Each takes `self` first. The types of that and of its attributes are filled in here. `forwards`
    has methods for submodules, by their ids.
    """
    resolver, done = Resolver(), dict[int, ScriptModule]()

    def convert(original: Module, is_root: bool = False) -> ScriptModule:
        if isinstance(original, ScriptModule) and not is_root:
            return original
        if id(original) not in done:
            name = resolver.unique_name(type(original))
            members = original._modules.items()
            children = {key: convert(each) for key, each in members if each is not None}
            made, state = tensors_and_children(original, name, children)
            for key, item in vars(original).items():
                if isinstance(item, Tensor) and key not in state and key in mentioned:
                    state[key], made.attributes[key] = item, TENSOR
            done[id(original)] = instantiate(made, state, original)
        return done[id(original)]

    methods = [(id(module), name, graph) for name, graph in graphs.items()]
    methods += [(key, "forward", graph) for key, graph in (forwards or {}).items()]
    reads = [n for _, _, graph in methods for n in graph.walk() if n.kind == "prim::GetAttr"]
    mentioned = {node.attributes["name"] for node in reads}
    result = convert(module, is_root=True)
    for key, name, graph in methods:
        owner = done[key]
        graph.inputs[0].type, graph.inputs[0].name = type_of(owner), "self"
        owner._script_class.methods[name] = _function(name, graph, owner._script_class)
    for node in reads:
        node.outputs[0].type = node.inputs[0].type.definition.attributes[node.attributes["name"]]
    return result
