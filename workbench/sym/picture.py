"""A symbol as boxes and wires. A layer's weights get no boxes, or they would be most of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from workbench.display.diagram import Box, Diagram
from workbench.spec.shapes import Shape
from workbench.sym.nodes import Entry, Node

# The settings that say most about a layer, and how each is written.
_SHOWN = {
    "act_type": "{}",
    "pool_type": "{}",
    "kernel": "{}",
    "stride": "/{}",
    "num_filter": "→ {}",
    "num_hidden": "→ {}",
    "scalar": "{:g}",
}


def _is_weight(node: Node, position: int) -> bool:
    operator = node.operator
    has_weights = operator is not None and operator.weights is not None and not operator.is_loss
    return has_weights and position > 0 and node.inputs[position].node.operator is None


def _summary(node: Node) -> str:
    if node.operator is None:
        return ""
    words = [node.operator.name.removeprefix("_contrib").lstrip("_")]
    is_global = node.settings.get("global_pool")
    for key, form in _SHOWN.items():
        value = node.settings.get(key)
        if isinstance(value, tuple):
            is_telling = not is_global and (key == "kernel" or set(value) - {1})
            value = "×".join(map(str, value)) if is_telling else None
        if value is not None:
            words.append(form.format(value))
    return " ".join(words + ["global"] * bool(is_global))


def _shape_text(shape: Shape) -> str:
    return f"[{', '.join(str(size or '?') for size in shape)}]"


def diagram(
    heads: Sequence[Entry], nodes: Sequence[Node], shapes: Mapping[Entry, Shape], title: str
) -> Diagram:
    wires = {
        node: [entry.node for i, entry in enumerate(node.inputs) if not _is_weight(node, i)]
        for node in nodes
    }
    last = {entry.node for entry in heads}
    drawn = last.union(*wires.values())
    positions: dict[Node, int] = {}
    boxes: list[Box] = []
    for node in filter(drawn.__contains__, nodes):
        sizes = dict.fromkeys(_shape_text(shapes[x]) for x in node.outputs if x in shapes)
        sources = tuple(positions[source] for source in wires[node])
        positions[node] = len(boxes)
        role = "op" if node.operator else "input"
        boxes.append(Box(node.name, " ".join(sizes), _summary(node), sources, role=role))
    return Diagram(boxes, title)
