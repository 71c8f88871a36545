"""The family of ops that stand in for a composite: one kernel forward, and one backward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from workbench.core.base import Tensor
from workbench.core.engine import BackwardPass
from workbench.core.execution import launch
from workbench.core.grad_mode import enable_grad, no_grad, state
from workbench.core.graph import Derivative, Edges, Gradients, Node, next_order, restore, save
from workbench.core.mutation import resolved
from workbench.core.op import Op, Routine
from workbench.core.views import node_of, recording_edges
from workbench.kernels.backend import Launch
from workbench.kernels.faults import fault_error
from workbench.modes import is_transforming, listener, on_ops
from workbench.spec.spec import any_flipped

Tensors = Sequence[Tensor]


class Fused(Op):
    """`plain(*args)` gives the outputs by other ops, and so serves transforms and higher orders.

    `forward(is_recorded, *args)` gives them too, and then the private tensors that
    `backward(grads, kept, *args)` needs. That returns the gradients of the leading arguments.
    """

    def __init__(
        self,
        name: str,
        node: str,
        plain: Callable[..., Tensors],
        forward: Callable[..., tuple[Tensors, Tensors]],
        backward: Callable[..., Gradients],
    ) -> None:
        self.name, self.node_name = name, node
        self.plain, self.forward, self.backward = plain, forward, backward

    def gradients(self, *operands: Any) -> Gradients:
        """An op of its own, whose operands are this one's arguments, then `grads` and `kept`."""
        if on_ops and (entry := listener("op")):
            op = Routine(f"{self.name}_backward", self.gradients, self)
            return entry.send("op", op, operands)  # type: ignore[no-any-return]
        *args, grads, kept = operands
        return self.backward(grads, kept, *args)

    def __call__(self, *args: Any) -> Tensors:
        if on_ops:
            if is_transforming():
                return self.plain(*args)
            if entry := listener("op"):
                return entry.send("op", self, args)  # type: ignore[no-any-return]
        if any_flipped:
            args = tuple(map(resolved, args))
        if (edges := recording_edges(args)) is None:
            return self.forward(False, *args)[0]
        with no_grad():
            outputs, kept = self.forward(True, *args)
        node = _FusedNode(self, edges, args, outputs, kept)
        for index, output in enumerate(outputs):
            output._node, output._base = node.output_node(index, output._spec), None
        return outputs


def run_fused(kernel: Launch, *operands: Tensor | None) -> None:
    """Launch a pipeline on those of the operands that are there."""
    if status := launch(kernel, *[each for each in operands if each is not None]):
        raise fault_error(status, "a fused kernel")


class _FusedNode(Node):
    def __init__(
        self, op: Fused, edges: Edges, args: Sequence[Any], outputs: Tensors, kept: Tensors
    ) -> None:
        super().__init__(op.node_name, edges, outputs[0]._spec if len(outputs) == 1 else None)
        self.op, self.outputs = op, len(outputs)
        self.constants = [None if isinstance(each, Tensor) else each for each in args]
        self.saved = [save(x) if isinstance(x, Tensor) else None for x in (*args, *kept)]

    def backward(self, grad: Any, wanted: Edges) -> Gradients:
        grads = [grad] if self.spec else [grad.get(index) for index in range(self.outputs)]
        saved = [each and restore(each, None, self) for each in self.saved_values()]
        args = [c if x is None else x for x, c in zip(saved, self.constants, strict=False)]
        if state.enabled or (on_ops and is_transforming()):
            return self._by_other_ops(grads, args)
        found = self.op.gradients(*args, list(map(resolved, grads)), saved[len(args) :])
        return [*found, *[None] * (len(args) - len(found))]

    def _by_other_ops(self, grads: Sequence[Any], args: Sequence[Any]) -> Gradients:
        # A node for each argument, since one tensor may be several of them.
        for each, edge in zip(args, self.edges, strict=True):
            if edge is not None:
                each._node = Derivative("AliasBackward0", [edge], each._spec, lambda grad: [grad])
        started = next_order()
        with enable_grad():
            pairs = zip(map(node_of, self.op.plain(*args)), grads, strict=True)
        roots = [(node, grad) for node, grad in pairs if node is not None]
        arrived: dict[Any, Tensor] = BackwardPass(True).propagate(roots, False, started)
        return [arrived.get(each._node) if isinstance(each, Tensor) else None for each in args]
