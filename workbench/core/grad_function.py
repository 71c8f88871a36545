"""What `tensor.grad_fn` gives: PyTorch's view of a node, in a class named after the op."""

from __future__ import annotations

import weakref
from functools import cache

from workbench.core.base import Tensor
from workbench.core.graph import Leaf, Node, OutputOf


class GradFunction:
    """A step of the backward pass."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def name(self) -> str:
        return self._node.name

    @property
    def next_functions(self) -> tuple[tuple[GradFunction | None, int], ...]:
        """For each input, the step that gets its gradient, and which output of that step it is."""
        return tuple(
            (None, 0) if edge is None else (grad_function(edge), output_number(edge))
            for edge in self._node.edges
        )

    @property
    def variable(self) -> Tensor | None:
        """The leaf of an `AccumulateGrad` step, for as long as something else keeps it alive."""
        if not isinstance(self._node, Leaf):
            raise AttributeError(f"{self.name()} has no variable; only AccumulateGrad has one")
        return self._node.tensor()

    def __repr__(self) -> str:
        return f"<{self.name()}>"


@cache
def _class_named(name: str) -> type[GradFunction]:
    return type(name, (GradFunction,), {})


def output_number(node: Node | None) -> int:
    return node.index if isinstance(node, OutputOf) else 0


def grad_function(node: Node) -> GradFunction:
    """The same object for the same node, so that a walk over the graph can keep a `seen` set."""
    source = node.edges[0] if isinstance(node, OutputOf) else node
    assert source is not None
    public: GradFunction | None = source.public and source.public()
    if public is None:
        public = _class_named(source.name)(source)
        source.public = weakref.ref(public)
    return public
