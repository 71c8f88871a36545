"""A graph of the IR as boxes and wires. Modules, branches and loops become frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from workbench.display.diagram import Box, Diagram, Group, scopes
from workbench.display.folding import Path, shared
from workbench.display.markup import shortened
from workbench.ir.graph import Block, Graph, Node, Value, describe_attribute, unique_names

BLOCK_NAMES = {"prim::If": ("then", "else"), "prim::Loop": ("loop",)}


def diagram(
    graph: Graph, notes: Mapping[Node, str] | None = None, states: Mapping[Node, str] | None = None
) -> Diagram:
    """The display of a graph. `notes` and `states` mark some of its nodes."""
    builder = _Builder(graph)
    for value in graph.inputs:
        builder.add_value(value, (), (), "input")
    builder.add_block(graph, (), ())
    returned = ", ".join(map(builder.mention, graph.outputs))
    builder.add(Box("return", returned, inputs=builder.sources(graph.outputs), role="output"))

    def by_box(marks: Mapping[Node, str] | None) -> dict[int, str]:
        at = builder.positions
        return {at[node]: text for node, text in (marks or {}).items() if node in at}

    return Diagram(builder.boxes, graph.name, builder.groups).marked(by_box(states), by_box(notes))


class _Builder:
    def __init__(self, graph: Graph) -> None:
        self.names = unique_names(graph)
        self.boxes: list[Box] = []
        self.groups: dict[Path, Group] = {}
        self.positions: dict[Node | Value, int] = {}
        # Plain constants get no box: they are written where they are used.
        self.literals: dict[Value, str] = {}

    def add(self, box: Box, *things: Node | Value) -> None:
        self.positions |= dict.fromkeys(things, len(self.boxes))
        self.boxes.append(box)

    def add_value(self, value: Value, inputs: tuple[int, ...], group: Path, role: str) -> None:
        label = self.mention(value)
        self.add(Box(label, _type(value), inputs=inputs, group=group, role=role), value)

    def mention(self, value: Value) -> str:
        name = self.names.get(value, value.name)
        return self.literals.get(value) or (name if value.name else f"%{name}")

    def sources(self, values: Sequence[Value]) -> tuple[int, ...]:
        return tuple(self.positions[value] for value in values if value in self.positions)

    def add_block(self, block: Block, around: Path, scope: Path) -> None:
        """`around` are the frames that the block lies in, and `scope` the modules among them."""
        for node in block.nodes:
            inner = scopes(node.scope)
            group = around + inner[len(shared(scope, inner)) :]
            is_constant = node.kind == "prim::Constant" and len(node.outputs) == 1
            if is_constant and not hasattr(value := node.attributes.get("value"), "_spec"):
                self.literals[node.outputs[0]] = shortened(repr(value), 16)
            elif is_constant:
                detail = str(node.attributes["value"]._spec)
                label = node.outputs[0].name or "constant"
                self.add(Box(label, detail, group=group, role="constant"), node, *node.outputs)
            else:
                results = self.add_nested(node, group, inner or scope)
                self.add(self.box_of(node, results, group), node, *node.outputs)

    def add_nested(self, node: Node, group: Path, scope: Path) -> tuple[int, ...]:
        """Add a node's blocks, and return the boxes of their results."""
        results: tuple[int, ...] = ()
        names = BLOCK_NAMES.get(node.kind, ())
        for number, block in enumerate(node.blocks):
            frame = (*group, names[number] if number < len(names) else f"block{number}")
            # A loop's last inputs are the first values of its block's last inputs.
            unmatched = len(node.inputs) - len(block.inputs)
            for position, value in enumerate(block.inputs):
                first = node.inputs[max(position + unmatched, 0) :][:1]
                if node.kind == "prim::Loop" and position == 0:
                    first = node.inputs[: unmatched + 1]
                self.add_value(value, self.sources(first), frame, "input")
            self.add_block(block, frame, scope)
            if block.outputs:
                label = "next round" if node.kind == "prim::Loop" else "result"
                given = ", ".join(map(self.mention, block.outputs))
                self.add(Box(label, given, "", self.sources(block.outputs), frame, "output"))
            if self.boxes and self.boxes[-1].group[: len(frame)] == frame:
                results += (len(self.boxes) - 1,)
        return results

    def box_of(self, node: Node, results: tuple[int, ...], group: Path) -> Box:
        labels = [""] * (len(node.inputs) - len(node.keywords)) + [f"{k}=" for k in node.keywords]
        pairs = zip(labels, node.inputs, strict=True)
        arguments = [label + self.mention(value) for label, value in pairs]
        label, settings = node.kind.rpartition("::")[2], dict(node.attributes)
        if node.kind in ("prim::GetAttr", "prim::CallMethod") and "name" in settings:
            label = f".{settings.pop('name')}"
        arguments += [f"{key}={describe_attribute(each)}" for key, each in settings.items()]
        inputs = self.sources(node.inputs)
        if node.kind == "prim::If":
            label, arguments = f"if {', '.join(arguments)}", []
        elif node.kind == "prim::Loop":
            label, inputs, arguments = "after loop", (), []
        elif len(inputs) == len(arguments) == 1:
            arguments = []  # The wire says it all.
        detail = ", ".join(
            ": ".join(filter(None, [self.mention(value), _type(value)])) for value in node.outputs
        )
        remark, role = f"({', '.join(arguments)})" if arguments else "", "op"
        if node.kind == "prim::GetAttr":
            remark, role = "", "parameter" if detail.endswith(": Tensor") else "constant"
        return Box(label, detail, remark, inputs + results, group, role)


def _type(value: Value) -> str:
    return "" if value.type is None else str(value.type).removeprefix("__torch__.")
