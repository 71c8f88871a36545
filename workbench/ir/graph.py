"""The one graph IR. Each value is assigned once, by a node or as the input of a block.

Scripts, traces and symbols build *surface* graphs: whole layers, unknown shapes, mutation, and
`prim::If` and `prim::Loop` nodes with nested blocks. Running ops under a recorder builds a *pure*
graph, whose nodes are kernels and whose values are the states that blocks of memory go through.
"""

from __future__ import annotations

import linecache
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Location(NamedTuple):
    """Where a node came from. Lines count from 1 and columns from 0."""

    file: str
    line: int
    column: int = 0
    # The line itself, for source that is in no file.
    text: str | None = None

    def source(self) -> str:
        text = linecache.getline(self.file, self.line) if self.text is None else self.text
        return text.rstrip()


@dataclass(eq=False, slots=True)
class Value:
    """`type` is whatever is known: a script's type, a tensor's spec, or None."""

    type: Any = None
    name: str = ""  # A hint, which need not be unique.
    node: Node | None = field(default=None, repr=False)  # None for the input of a block.


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One step. The last inputs are passed by the names in `keywords`."""

    kind: str
    inputs: list[Value]
    outputs: list[Value]
    attributes: dict[str, Any] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    keywords: tuple[str, ...] = ()
    # What runs it. None for structure that the runtime itself knows, such as `prim::If`.
    function: Callable[..., Any] | None = None
    location: Location | None = None
    scope: str = ""  # The dotted path of the module that it belongs to.

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.node = self

    def __repr__(self) -> str:
        return f"<Node {self.kind}>"


@dataclass(eq=False, repr=False)
class Block:
    """Nodes in the order they run. They may use the values of the blocks around this one."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def add_input(self, type: Any = None, name: str = "") -> Value:
        self.inputs.append(Value(type, name))
        return self.inputs[-1]

    def add(self, kind: str, inputs: Iterable[Value], types: Iterable[Any], **fields: Any) -> Node:
        """Append a node that has one output for each of `types`."""
        self.nodes.append(Node(kind, list(inputs), [Value(type) for type in types], **fields))
        return self.nodes[-1]

    def constant(self, value: object, type: Any = None) -> Value:
        return self.add("prim::Constant", (), [type], attributes={"value": value}).outputs[0]

    def walk(self) -> Iterator[Node]:
        """Every node, with those of nested blocks after the node that holds them."""
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()


@dataclass(eq=False, repr=False)
class Graph(Block):
    """A function as a graph. It prints as text, and a notebook draws it."""

    name: str = "graph"

    def __repr__(self) -> str:
        names = unique_names(self)
        lines = [f"{self.name}({_declare(self.inputs, names)}):", *_lines(self, names, "  ")]
        return "\n".join([*lines, f"  return ({_mention(self.outputs, names)})"])

    def _repr_html_(self) -> str:
        from workbench.ir.picture import diagram

        return diagram(self)._repr_html_()


def unique_names(block: Block) -> dict[Value, str]:
    """A name for each value, which depends on the graph alone: `x`, `x.1`, or a number."""
    values = list(block.inputs)
    for node in block.walk():
        values += [*node.outputs, *(value for inner in node.blocks for value in inner.inputs)]
    uses: Counter[str] = Counter()
    names: dict[Value, str] = {}
    taken: set[str] = set()
    for value in values:
        hint = value.name
        while value not in names or names[value] in taken:
            names[value] = (
                f"{hint}.{uses[hint]}" if hint and uses[hint] else hint or f"{uses[hint]}"
            )
            uses[hint] += 1
        taken.add(names[value])
    return names


def describe_attribute(value: object) -> str:
    """One line for an attribute. A tensor shows its spec and not its elements."""
    spec = getattr(value, "_spec", None)
    return f"<{spec}>" if spec is not None else repr(value)


def _mention(values: Sequence[Value], names: dict[Value, str]) -> str:
    return ", ".join(f"%{names[value]}" for value in values)


def _declare(values: Sequence[Value], names: dict[Value, str]) -> str:
    return ", ".join(f"%{names[v]}" + ("" if v.type is None else f" : {v.type}") for v in values)


def _lines(block: Block, names: dict[Value, str], indent: str) -> Iterator[str]:
    for node in block.nodes:
        labels = [""] * (len(node.inputs) - len(node.keywords)) + [f"{k}=" for k in node.keywords]
        pairs = zip(labels, node.inputs, strict=True)
        arguments = ", ".join(f"{label}%{names[value]}" for label, value in pairs)
        settings = ", ".join(f"{k}={describe_attribute(v)}" for k, v in node.attributes.items())
        results = f"{_declare(node.outputs, names)} = " if node.outputs else ""
        yield f"{indent}{results}{node.kind}{f'[{settings}]' if settings else ''}({arguments})"
        for number, inner in enumerate(node.blocks):
            yield f"{indent}  block{number}({_declare(inner.inputs, names)}):"
            yield from _lines(inner, names, indent + "    ")
            yield f"{indent}    -> ({_mention(inner.outputs, names)})"
