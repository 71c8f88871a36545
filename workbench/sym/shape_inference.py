"""Shapes and dtypes of a whole graph, from those of a few variables.

Facts travel both ways: from the data to the weights and the results, and from a sum back to its
terms. So a node is looked at again whenever something that it touches is learnt.

There are no rules for the shapes of results. The operator itself runs, on the meta device.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Generic, TypeVar

from workbench.formats.mxnet_params import DTYPES
from workbench.ops.tensors.factories import empty
from workbench.spec import dtypes
from workbench.spec.devices import META
from workbench.spec.dtypes import dtype
from workbench.spec.shapes import Shape
from workbench.sym.nodes import Entry, Node, blaming
from workbench.sym.settings import Integers, parse
from workbench.sym.to_ir import Step

Fact = TypeVar("Fact")

# A size of 0 is unknown. To see what depends on one, each of these is tried in its place. They
# have many divisors, so that most splits and reshapes go through.
_TRIALS = (20160, 50400)


class _Solver(Generic[Fact]):
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.known: dict[Entry, Fact] = {}
        self._touching: dict[Entry, list[int]] = defaultdict(list)
        self._queue = [position for position, node in enumerate(nodes) if node.operator]
        self._waiting = set(self._queue)
        for position in self._queue:
            for entry in (*nodes[position].inputs, *nodes[position].outputs):
                self._touching[entry].append(position)

    def record(self, entry: Entry, fact: Fact) -> None:
        if self.known.get(entry) != fact:
            self.known[entry] = fact
            for position in set(self._touching[entry]) - self._waiting:
                self._waiting.add(position)
                heapq.heappush(self._queue, position)

    def solve(self) -> None:
        """Earliest node first, so that a conflict is reported where it begins."""
        while self._queue:
            position = heapq.heappop(self._queue)
            self.visit(self.nodes[position])
            self._waiting.remove(position)

    def visit(self, node: Node) -> None:
        raise NotImplementedError


def is_complete(shape: Shape | None) -> bool:
    return bool(shape and all(shape))


def _merged(old: Shape | None, new: Shape) -> Shape | None:
    """What two shapes say together, or None if they disagree."""
    if old is None:
        return new
    if len(old) != len(new) or any(a and b and a != b for a, b in zip(old, new, strict=True)):
        return None
    return tuple(map(max, old, new))


def _despite_gaps(rule: Callable[..., Sequence[Shape]], *shapes: Shape) -> Sequence[Shape]:
    """`rule(*shapes)`, with 0 for each size that depends on one which is unknown."""
    if all(map(all, shapes)):
        return rule(*shapes)
    try:
        first, second = (
            rule(*(tuple(size or trial for size in shape) for shape in shapes)) for trial in _TRIALS
        )
    except RuntimeError:
        return ()  # The trial sizes may be at fault.
    pairs = zip(first, second, strict=True)
    return [tuple(a * (a == b) for a, b in zip(*pair, strict=True)) for pair in pairs]


def _weight_shapes(node: Node, data: Shape) -> Sequence[Shape]:
    assert node.operator is not None
    assert node.operator.weights is not None
    with blaming(node, f". The data has the shape {data}"):
        return node.operator.weights(data, **node.settings)


def _result_shapes(node: Node, *shapes: Shape) -> list[Shape]:
    with blaming(node):
        inputs = [empty(shape, dtype=dtypes.float32, device=META) for shape in shapes]
    return [tuple(result.shape) for result in Step(node, False, META).results(inputs)]


class _Shapes(_Solver[Shape]):
    def learn(self, node: Node, entry: Entry, shape: Shape, is_optional: bool = False) -> None:
        merged = _merged(self.known.get(entry), shape)
        if merged is not None:
            self.record(entry, merged)
        elif not is_optional:
            raise RuntimeError(
                f"{node}: the shapes conflict: {entry.name!r} is {self.known[entry]}, "
                f"but here it must be {shape}"
            )

    def visit(self, node: Node) -> None:
        operator, known = node.operator, self.known
        assert operator is not None
        if operator.is_elementwise:
            tied = [*node.inputs, *node.outputs]
            # Twice, for the first to hear what the last has added.
            for before, entry in zip(tied * 2, (tied * 2)[1:], strict=False):
                if before in known:
                    self.learn(node, entry, known[before])
        if operator.weights is not None and node.inputs[0] in known:
            shapes = _despite_gaps(partial(_weight_shapes, node), known[node.inputs[0]])
            for role, entry, shape in zip(
                node.input_names[1:], node.inputs[1:], shapes, strict=False
            ):
                self.learn(node, entry, shape, role in operator.any_shape)
        if all(entry in known for entry in node.inputs):
            shapes = _despite_gaps(partial(_result_shapes, node), *(known[x] for x in node.inputs))
            for entry, shape in zip(node.outputs, shapes, strict=False):
                self.learn(node, entry, shape)


def infer_shapes(nodes: Sequence[Node], given: Mapping[Node, Shape]) -> dict[Entry, Shape]:
    """The shape of each entry of which anything is known. A given shape replaces a declared one."""
    solver = _Shapes(nodes)
    for node in nodes:
        if node.operator is None:
            with blaming(node):
                shape = given.get(node) or parse(node.notes.get("__shape__", ""), Integers)
            if shape:
                solver.record(Entry(node), tuple(max(size, 0) for size in shape))
    solver.solve()
    return solver.known


class _Dtypes(_Solver[dtype]):
    def visit(self, node: Node) -> None:
        for entry, type in self.own_dtypes(node).items():
            self.learn(node, entry, type)
        tied = self.tied(node)
        shared = next((self.known[entry] for entry in tied if entry in self.known), None)
        if shared is not None:
            for entry in tied:
                self.learn(node, entry, shared)

    def own_dtypes(self, node: Node) -> dict[Entry, dtype]:
        assert node.operator is not None
        types = node.operator.output_dtypes(node.settings, len(node.outputs))
        return {entry: type for entry, type in zip(node.outputs, types, strict=True) if type}

    def tied(self, node: Node) -> list[Entry]:
        assert node.operator is not None
        roles, own = zip(node.input_names, node.inputs, strict=True), self.own_dtypes(node)
        inputs = [entry for role, entry in roles if role not in node.operator.any_dtype]
        return inputs + [entry for entry in node.outputs if entry not in own]

    def learn(self, node: Node, entry: Entry, type: dtype) -> None:
        if self.known.get(entry, type) is not type:
            raise RuntimeError(
                f"{node}: the dtypes conflict: {entry.name!r} is {self.known[entry].name}, "
                f"but here it must be {type.name}"
            )
        self.record(entry, type)

    def assume(self, entry: Entry, type: dtype) -> None:
        if entry not in self.known:
            self.record(entry, type)
            self.solve()


def infer_dtypes(
    nodes: Sequence[Node], given: Mapping[Node, dtype], default: dtype | None = None
) -> dict[Entry, dtype]:
    """The dtype of each entry for which it is known. Declared ones yield to all other facts."""
    solver = _Dtypes(nodes)
    for node, type in given.items():
        solver.record(Entry(node), type)
    solver.solve()
    for node in nodes:
        if node.operator is None and (declared := node.notes.get("__dtype__", "-1")) != "-1":
            with blaming(node):
                if (code := parse(declared, int)) not in DTYPES:
                    raise ValueError(f"there is no dtype number {code}")
            solver.assume(Entry(node), DTYPES[code])
        elif node.operator is not None and node.operator.weight_dtype:
            solver.assume(node.inputs[-1], node.settings[node.operator.weight_dtype])
    for node in nodes:  # Labels and statistics follow the data, but not into half precision.
        if node.operator is not None and node.operator.any_dtype:
            for shared in [solver.known[x] for x in solver.tied(node)[:1] if x in solver.known]:
                for entry in node.inputs:
                    solver.assume(entry, dtypes.in_registers(shared))
    for node in nodes:
        if node.operator is None and default is not None:
            solver.assume(Entry(node), default)
    return solver.known
