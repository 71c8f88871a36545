"""`torch.fx`: a module's `forward` as a graph of calls, which can be edited and run again.

`symbolic_trace` calls `forward` with a `Proxy` for each argument. Whatever is done to a proxy adds
a `Node` to a `Graph`, and a `GraphModule` turns that graph back into Python.
"""

from workbench.borrowed.fx.graph import Graph
from workbench.borrowed.fx.graph_module import GraphModule
from workbench.borrowed.fx.interpreter import Interpreter, Transformer
from workbench.borrowed.fx.node import Node, map_arg
from workbench.borrowed.fx.proxy import Proxy
from workbench.borrowed.fx.subgraph_rewriter import replace_pattern
from workbench.borrowed.fx.tracer import PH, Tracer, symbolic_trace, wrap

__all__ = [
    "PH", "Graph", "GraphModule", "Interpreter", "Node", "Proxy", "Tracer", "Transformer",
    "map_arg", "replace_pattern", "symbolic_trace", "wrap",
]  # fmt: skip
