"""Search and replace in a graph."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, NamedTuple

from workbench.borrowed.fx.graph import Graph
from workbench.borrowed.fx.graph_module import GraphModule, _assign
from workbench.borrowed.fx.node import Node
from workbench.borrowed.fx.tracer import symbolic_trace


class Match(NamedTuple):
    """The pattern's last node, and what each of its nodes has matched."""

    anchor: Node
    nodes_map: dict[Node, Any]


def _matches(pattern: Any, value: Any, found: dict[Node, Any]) -> bool:
    if isinstance(pattern, Node):
        if pattern in found or pattern.op == "placeholder":
            return bool(found.setdefault(pattern, value) == value)
        found[pattern] = value
        return (
            isinstance(value, Node)
            and (pattern.op, pattern.target) == (value.op, value.target)
            and _matches((pattern.args, pattern.kwargs), (value.args, value.kwargs), found)
        )
    if isinstance(pattern, dict) and isinstance(value, dict):
        return _matches(sorted(pattern.items()), sorted(value.items()), found)
    if isinstance(pattern, tuple | list) and isinstance(value, tuple | list):
        pairs = zip(pattern, value, strict=False)
        return len(pattern) == len(value) and all(_matches(*pair, found) for pair in pairs)
    return bool(pattern == value)


def _inputs(graph: Graph) -> list[Node]:
    return graph.find_nodes(op="placeholder")


def replace_pattern(gm: GraphModule, pattern: Any, replacement: Any) -> list[Match]:
    """Wherever `gm` does what the function `pattern` does, do what `replacement` does instead."""
    old, new = (
        x if isinstance(x, GraphModule) else symbolic_trace(x) for x in (pattern, replacement)
    )
    anchor = old.graph.find_nodes(op="output")[0].args[0]
    if not isinstance(anchor, Node) or anchor.op == "placeholder":
        raise NotImplementedError("replace_pattern: the pattern must compute one result")
    if old.graph.find_nodes(op="get_attr") or old.graph.find_nodes(op="call_module"):
        raise NotImplementedError(
            "replace_pattern: the pattern may call only functions and methods"
        )
    members: dict[str, str] = {}
    matches = []
    for node in list(gm.graph.nodes):
        found: dict[Node, Any] = {}
        if not _matches(anchor, node, found):
            continue
        inner = {value for key, value in found.items() if key.op != "placeholder"}
        given = [found[each] for each in _inputs(old.graph)]
        is_needed = any(not inner.issuperset(each.users) for each in inner - {node})
        if is_needed or any(isinstance(each, Node) and each in inner for each in given):
            continue
        copies = dict(zip(_inputs(new.graph), given, strict=True))
        with gm.graph.inserting_before(node):
            node.replace_all_uses_with(gm.graph.graph_copy(new.graph, copies))
        for source, copy in copies.items():
            if source.op in ("get_attr", "call_module"):  # Under a name that `gm` does not have.
                copy.target = members.setdefault(source.target, f"_replacement.{copy.name}")
                _assign(gm, copy.target, attrgetter(source.target)(new))
        unused = [node]
        for each in unused:
            if each in inner and not each.users:
                unused += each.all_input_nodes
                gm.graph.erase_node(each)
        matches.append(Match(anchor, found))
    gm.recompile()
    return matches
