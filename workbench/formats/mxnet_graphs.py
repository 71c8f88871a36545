"""MXNet's `-symbol.json` files: a list of nodes that refer to each other by position.

Three layouts circulate. Up to MXNet 0.8, a node has its operator's settings in `param` and the
user's notes in `attr`. Up to 0.12 both are in `attr`, and since 1.0 in `attrs`.
"""

from __future__ import annotations

import graphlib
import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from workbench.formats.errors import FormatError

VARIABLE = "null"
VERSION = 10901  # 1.9.1
_OLDEST = 800


class Link(NamedTuple):
    """One output of a node. `version` counts the writes to an auxiliary state."""

    node: int
    output: int
    version: int = 0


class NodeRecord(NamedTuple):
    op: str
    name: str
    attributes: dict[str, str]
    inputs: list[Link]
    notes: dict[str, str]  # Only the oldest layout tells these from the attributes.


class GraphRecord(NamedTuple):
    nodes: list[NodeRecord]
    heads: list[Link]
    order: list[int]  # Every node's position, after those of its inputs.
    version: int


def read_graph(text: str | bytes) -> GraphRecord:
    """Check the structure, and nothing that depends on what an operator means."""
    try:
        top = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except RecursionError:
        raise FormatError("this is no symbol: its JSON is nested too deeply") from None
    except ValueError as error:
        raise FormatError(f"this is not valid JSON ({error}); it starts {text[:40]!r}") from None
    if not isinstance(top, dict) or not isinstance(top.get("nodes"), list):
        raise FormatError("this JSON is no symbol: it has no list of 'nodes'")
    count = len(top["nodes"])
    nodes = [_node(index, each, count) for index, each in enumerate(top["nodes"])]
    heads = _links(top.get("heads"), count, "the 'heads' of the graph")
    if not heads:
        raise FormatError("the graph has no outputs: its 'heads' are empty")
    match top.get("attrs"):
        case {"mxnet_version": [_, int(version)]}:
            return GraphRecord(nodes, heads, _order(nodes), version)
    return GraphRecord(nodes, heads, _order(nodes), _OLDEST)


def _node(index: int, node: Any, count: int) -> NodeRecord:
    match node:
        case {"op": str(op), "name": str(name)}:
            pass
        case _:
            raise FormatError(f"node {index} must be an object with an 'op' and a 'name'")
    inputs = _links(node.get("inputs", []), count, f"the inputs of node {name!r}")
    if op == VARIABLE and inputs:
        raise FormatError(f"node {name!r} is a variable, and cannot have inputs")
    param, attr, attrs = (_strings(node.get(key, {}), name) for key in ("param", "attr", "attrs"))
    if "param" in node:
        return NodeRecord(op, name, param | attrs, inputs, attr)
    return NodeRecord(op, name, attr | attrs, inputs, {})


def _strings(table: object, name: str) -> dict[str, str]:
    if not isinstance(table, dict):
        raise FormatError(f"the attributes of node {name!r} must be an object")
    for key, value in table.items():
        if not isinstance(value, str):
            raise FormatError(f"the attribute {key!r} of node {name!r} must be a string")
    return table


def _links(links: object, count: int, what: str) -> list[Link]:
    if not isinstance(links, list):
        raise FormatError(f"{what} must be a list")
    for link in links:
        is_list = isinstance(link, list) and len(link) in (2, 3)
        if not is_list or any(type(number) is not int for number in link):
            raise FormatError(f"{what} must be like [node, output, version], not {link!r:.60}")
        if not 0 <= link[0] < count:
            raise FormatError(f"{what} refer to node {link[0]}, but there are {count} nodes")
    return [Link(*link) for link in links]


def _order(nodes: Sequence[NodeRecord]) -> list[int]:
    needs = {index: [link.node for link in node.inputs] for index, node in enumerate(nodes)}
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        names = [repr(nodes[index].name) for index in error.args[1]]
        shown = names if len(names) <= 8 else [*names[:6], "...", names[-1]]
        raise FormatError(f"the graph has a cycle: {' -> '.join(shown)}") from None


def write_graph(nodes: Sequence[NodeRecord], heads: Sequence[Link], outputs: Iterable[int]) -> str:
    """The layout of MXNet 1.9. `outputs` counts each node's, hidden ones included."""
    variables = [index for index, node in enumerate(nodes) if node.op == VARIABLE]
    fields = [
        '"nodes": ' + _block("[]", map(_node_text, nodes), 2),
        f'"arg_nodes": {variables}',
        f'"node_row_ptr": {[0, *itertools.accumulate(outputs)]}',
        f'"heads": {json.dumps(heads)}',
        f'"attrs": {json.dumps({"mxnet_version": ["int", VERSION]})}',
    ]
    return _block("{}", fields, 0)


def _node_text(node: NodeRecord) -> str:
    fields = [f'"op": {_quoted(node.op)}', f'"name": {_quoted(node.name)}']
    pairs = [f"{_quoted(key)}: {_quoted(value)}" for key, value in sorted(node.attributes.items())]
    if pairs:
        fields.append('"attrs": ' + (_block("{}", pairs, 6) if pairs[1:] else f"{{{pairs[0]}}}"))
    return _block("{}", [*fields, f'"inputs": {json.dumps(node.inputs)}'], 4)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # MXNet's reader knows no \u escapes.


def _block(brackets: str, items: Iterable[str], indent: int) -> str:
    lines = ", \n".join(" " * (indent + 2) + item for item in items)
    return f"{brackets[0]}\n{lines}\n{' ' * indent}{brackets[1]}"
