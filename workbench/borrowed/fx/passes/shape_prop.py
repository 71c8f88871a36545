"""Finding the shape of every node, by running the graph."""

from __future__ import annotations

from typing import Any, NamedTuple

from workbench.borrowed.fx.interpreter import Interpreter
from workbench.borrowed.fx.node import Node, map_aggregate
from workbench.core.pytree import tensors_in
from workbench.tensor import Tensor


class TensorMetadata(NamedTuple):
    shape: Any
    dtype: Any
    requires_grad: bool
    stride: Any


def _metadata(x: Any) -> Any:
    if not isinstance(x, Tensor):
        return x
    return TensorMetadata(x.shape, x.dtype, x.requires_grad, x.stride())


class ShapeProp(Interpreter):
    """`propagate(*args)` leaves "tensor_meta" and "type" in each node's `meta`."""

    def run_node(self, n: Node) -> Any:
        result = super().run_node(n)
        if list(tensors_in(result)):
            n.meta["tensor_meta"] = map_aggregate(result, _metadata)
        n.meta["type"] = type(result)
        return result

    def propagate(self, *args: Any) -> Any:
        return self.run(*args)
