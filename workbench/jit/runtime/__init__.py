"""Run a surface graph: `prepare(graph)(*inputs)` gives the tuple of its outputs.

`simplifying` inlines calls and folds constants, `attributes` reads a module's attributes in one go,
`steps` turns what is left into a list of calls over numbered registers, and `fusing` later puts
compiled code in the place of a script's straight parts.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.ir.graph import Graph
from workbench.jit.runtime.simplifying import simplify
from workbench.jit.runtime.steps import assemble

__all__ = ["prepare"]


def prepare(graph: Graph) -> Callable[..., tuple[Any, ...]]:
    """A function that runs `graph`, which is left as it is."""
    program = assemble(simplify(graph))
    count = len(graph.inputs)

    def run(*inputs: Any) -> tuple[Any, ...]:
        if len(inputs) != count:
            raise TypeError(f"{graph.name} takes {count} inputs, but got {len(inputs)}")
        return tuple(program(inputs))

    return run
