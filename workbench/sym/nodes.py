"""The nodes behind symbols. A symbol is a list of entries, each one output of a node.

Nothing here recurses, since models can be thousands of layers deep.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from workbench.sym.registry import Operator, Settings

# Notes that MXNet itself reads. It keeps them between double underscores.
RESERVED = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope")


class Entry(NamedTuple):
    """One output of a node."""

    node: Node
    output: int = 0

    @property
    def name(self) -> str:
        node = self.node
        return f"{node.name}_{node.output_names[self.output]}" if node.operator else node.name


class Node:
    """An operator with its inputs, or with no operator a variable.

    `texts` are the operator's settings as they were given, and `notes` the user's attributes.
    """

    def __init__(
        self,
        name: str,
        operator: Operator | None = None,
        texts: Mapping[str, str] | None = None,
        notes: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a symbol's name must be a string, not {type(name).__name__}")
        self.name, self.operator, self.texts = name, operator, dict(texts or {})
        self.inputs: Sequence[Entry] = ()
        self.notes: dict[str, str] = {}
        for key, value in (notes or {}).items():
            self.set_note(key, value)
        self.settings: Settings = {}
        self.input_names: Sequence[str] = ()
        self.output_names: Sequence[str] = ("output",)
        if operator is not None:
            with blaming(self):
                self.settings = operator.parse(self.texts)
                self.input_names = operator.input_names(self.settings)
                self.output_names = operator.output_names(self.settings)

    def __repr__(self) -> str:
        return f"{self.operator.name if self.operator else 'variable'} {self.name!r}"

    @property
    def outputs(self) -> list[Entry]:
        return [Entry(self, index) for index in range(len(self.output_names))]

    def set_note(self, key: str, value: str) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise ValueError(f"{self}: attributes must be strings, got {key!r}: {value!r}")
        self.notes[f"__{key}__" if key in RESERVED else key] = value

    def attribute(self, key: str) -> str | None:
        return self.notes.get(key, self.texts.get(key, self.notes.get(f"__{key}__")))

    def new_variable(self, role: str) -> Entry:
        """The variable for an input that was not given. As in MXNet, it copies the attributes."""
        name = f"{self.name}_{role}" if self.name else role
        variable = Node(name, notes=self.texts | self.notes)
        if self.operator is not None and role in self.operator.initial:
            variable.notes.setdefault("__init__", self.operator.initial[role])
        return Entry(variable)


# What our ops raise for operands that do not suit them.
REFUSALS = (RuntimeError, ValueError, IndexError, TypeError, ArithmeticError)


@contextmanager
def blaming(node: Node, remark: str = "") -> Iterator[None]:
    """Put the node's name on an error."""
    try:
        yield
    except REFUSALS as error:
        raise RuntimeError(f"{node}: {error}{remark}") from None


def walk(heads: Iterable[Entry]) -> list[Node]:
    """Every node that the heads need, once and after its inputs: depth first, left to right."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Entry]]] = [(None, iter(heads))]
    while stack:
        node, entries = stack[-1]
        unseen = next((entry.node for entry in entries if entry.node not in seen), None)
        if unseen is not None:
            seen.add(unseen)
            stack.append((unseen, iter(unseen.inputs)))
            continue
        stack.pop()
        if node is not None:
            order.append(node)
    return order


def variables(nodes: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The arguments and the auxiliary states. Only the input that it feeds makes it auxiliary."""
    updated = {
        entry.node
        for node in nodes
        for role, entry in zip(node.input_names, node.inputs, strict=True)
        if node.operator and role in node.operator.auxiliary
    }
    found = [node for node in nodes if node.operator is None]
    return [v for v in found if v not in updated], [v for v in found if v in updated]


def substitute(heads: Sequence[Entry], replacements: Mapping[Node, Entry]) -> list[Entry]:
    """A copy of a graph, in which some variables are replaced."""
    copies: dict[Node, Node] = {}

    def moved(entry: Entry) -> Entry:
        return replacements.get(entry.node) or Entry(copies[entry.node], entry.output)

    for node in walk(heads):
        copies[node] = Node(node.name, node.operator, node.texts, node.notes)
        copies[node].inputs = [moved(entry) for entry in node.inputs]
    return [moved(entry) for entry in heads]


def listed(names: Iterable[str], most: int = 12) -> str:
    """Names for a message, of which there may be thousands."""
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - most} more" if len(unique) > most else ""
    return (", ".join(map(repr, unique[:most])) or "none") + more


def check_known(given: Iterable[str], nodes: Sequence[Node], what: str = "variable") -> None:
    """Refuse names that none of the nodes has."""
    names = dict.fromkeys(node.name for node in nodes)
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"there is no {what} called {listed(unknown)}; there are {listed(names)}")
