"""A graph in the layout of TensorFlow's function definitions."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Sequence

from workbench.ir.graph import Graph, Node, Value
from workbench.lazy.attributes import Literal, attribute_text, escaped, type_name
from workbench.lazy.tensorflow_ops import output_name


def numbered_graph(name: str, items: Iterable[Node | Value], results: Sequence[Value]) -> Graph:
    """Placeholders and nodes take their numbers from one counter."""
    graph = Graph(name=name, outputs=list(results))
    for number, item in enumerate(items):
        if isinstance(item, Value):
            item.name = f"placeholder_{number}"
            graph.inputs.append(item)
        else:
            graph.nodes.append(item)
            for value in item.outputs:
                value.name = f"{item.kind}_{number}"
    return graph


def function_text(graph: Graph) -> str:
    uses: Counter[str] = Counter()
    results = []
    for value in graph.outputs:
        name = value.name.lower()
        repeats = uses[name] + (value.node is None)
        results.append((f"{name}_{repeats - 1}" if repeats else name, value))
        uses[name] += 1
    takes = _declared((value.name, value) for value in graph.inputs)
    lines = ["", f"{escaped(graph.name)}({takes}) -> ({_declared(results)}) {{"]
    for position, node in enumerate(graph.nodes):
        # A node without outputs is the one that was asked for, and so has the last number.
        label = (
            node.outputs[0].name if node.outputs else f"{node.kind}_{position + len(graph.inputs)}"
        )
        pairs = sorted(node.attributes.items(), key=lambda pair: pair[0].encode())
        settings = ", ".join(f"{key}={attribute_text(value)}" for key, value in pairs)
        call = f"{node.kind}[{settings}]" if settings else node.kind
        lines.append(f"  {label} = {call}({', '.join(map(_mention, node.inputs))})")
    lines += [f"  return {name} = {_mention(value)}" for name, value in results]
    return "\n".join([*lines, "}", ""])


def _declared(pairs: Iterable[tuple[str, Value]]) -> str:
    return ", ".join(f"{name}:{type_name(value.type.dtype)}" for name, value in pairs)


def _mention(value: Value) -> str:
    node = value.node
    if node is None:
        return value.name
    return f"{value.name}:{output_name(node.kind)}:{node.outputs.index(value)}"


class _Text(str):
    """Text that a picture shows without quotes."""

    __repr__ = str.__str__


def for_picture(graph: Graph) -> Graph:
    """A copy with less in it: a box shows its type, and a number is written where it is used."""
    brief = copy.copy(graph)
    brief.nodes = [copy.copy(node) for node in graph.nodes]
    for node in brief.nodes:
        literal = node.attributes.get("value")
        if node.kind == "Const" and isinstance(literal, Literal):
            node.kind = "prim::Constant" if node is not brief.nodes[-1] else node.kind
            node.attributes = {"value": _Text(literal.elements())}
        else:
            pairs = node.attributes.items()
            node.attributes = {key: _Text(attribute_text(x)) for key, x in pairs if key != "T"}
    return brief
