"""A `forward` for each submodule of a trace, cut out of the graph of the whole."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from workbench.ir.graph import Graph, Node, Value
from workbench.jit.tracing.operator_graph import live_nodes


class _Escapes(Exception):
    """The call used a value that it was not given, and that its module does not hold."""


def cut_out(
    nodes: Sequence[Node],
    effects: Collection[Node],
    owner: Value | None,
    arguments: Mapping[Value, str],
    output: Value,
) -> Graph | None:
    """The `nodes` of one call as a method of `owner`, or None if they cannot stand alone."""
    graph = Graph(name="forward")
    copies = {owner: graph.add_input(None, "self")}
    copies |= {each: graph.add_input(each.type, name) for each, name in arguments.items()}

    def copy(node: Node) -> None:
        inputs = list(map(find, node.inputs))
        outputs = [Value(each.type, each.name) for each in node.outputs]
        graph.nodes.append(replace(node, inputs=inputs, outputs=outputs))
        copies.update(zip(node.outputs, outputs, strict=True))

    def find(value: Value) -> Value:
        if value not in copies:  # Constants and attributes may have been read before the call.
            if value.node is None or value.node.kind not in ("prim::Constant", "prim::GetAttr"):
                raise _Escapes
            copy(value.node)
        return copies[value]

    try:
        for node in live_nodes(nodes, effects, output, copies):
            copy(node)
        graph.outputs = [find(output)]
    except _Escapes:
        return None
    return graph
