"""The backward pass: a loop over nodes from the youngest to the oldest, with no recursion."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any

from workbench import system
from workbench.core.base import Tensor, alias, aligned_gradient, allocate, make_tensor
from workbench.core.execution import converted
from workbench.core.grad_mode import state
from workbench.core.graph import Edges, Gradients, Leaf, Node, fit, next_order
from workbench.core.settings import restoring, snapshot
from workbench.core.views import node_of
from workbench.kernels import recording
from workbench.kernels.cuda.late_faults import raise_late_fault
from workbench.kernels.recording import recorders
from workbench.modes import on_calls, scope
from workbench.spec.dtypes import in_registers
from workbench.spec.names import Names
from workbench.spec.spec import Spec, spec_like
from workbench.spec.strides import contiguous_format

# Several threads may send gradients to one leaf, and kernels run without the GIL.
_accumulating = threading.RLock()
system.hold_during_fork(_accumulating)


class BackwardPass:
    """Sends gradients from `roots` to every leaf, or only to the nodes in `targets`."""

    def __init__(self, retain_graph: bool, targets: Collection[Node] | None = None) -> None:
        self.retain_graph = retain_graph
        self.targets = targets
        self.reached: dict[Node, Tensor] = {}
        # Storages that someone else may hold. Any other was made in this pass, so one leaf can
        # adopt it as its `.grad` without a copy.
        self.shared: set[int] = set()

    @scope
    def run(
        self, roots: Sequence[tuple[Node, Tensor]], create_graph: bool, into_grad: bool
    ) -> None:
        """Fill `reached`. With `into_grad`, also add each gradient to its tensor's `.grad`."""
        if recorder := recording.current():
            recorder.before_backward([node for node, _ in roots], self.targets)
        outer_mode, state.enabled = state.enabled, create_graph
        try:
            self.share([grad for _, grad in roots])
            for leaf, grad in self.propagate(roots, into_grad).items():
                self.reached[leaf] = self.run_hooks(leaf, grad) if leaf.hooks else grad
            # Last of all, so that a pass that fails leaves no leaf half updated.
            if into_grad:
                raise_late_fault()
                leaves, now = [], next_order()
                for node, grad in self.reached.items():
                    if isinstance(node, Leaf):
                        self.accumulate_leaf(node, grad)
                        node.filled_at = now
                        leaves.append(node)
                state.leaves = tuple(leaves)
        finally:
            state.enabled = outer_mode

    def propagate(
        self, roots: Sequence[tuple[Node, Tensor]], into_grad: bool, oldest: int = 0
    ) -> dict[Node, Any]:
        """Run every inner node from `oldest` on, and return what arrived at the others."""
        if on_calls and snapshot():  # A derivative works in the dtypes that its op was given.
            with restoring(()):
                return self.propagate(roots, into_grad, oldest)
        targets = self.targets
        useful = None if targets is None else _leading_to(targets, [node for node, _ in roots])
        pending: dict[Node, Any] = {}
        ready: list[tuple[int, Node]] = []
        # In a half type a long sum stalls. So from its third term on it is kept in float32.
        half_sums: dict[Node, Spec] = {}
        edges: Sequence[Node | None] = [
            n if useful is None or n in useful else None for n, _ in roots
        ]
        grads: Sequence[Any] = [grad for _, grad in roots]
        while True:
            for edge, grad in zip(edges, grads, strict=True):
                if edge is None or grad is None:
                    continue
                spec = edge.spec
                if spec is not None and grad._spec is not spec:
                    grad = fit(grad, spec)
                if edge in pending:
                    earlier = pending[edge]
                    if edge in half_sums:
                        earlier = earlier.to(in_registers(half_sums[edge].dtype))
                    elif spec is not None and in_registers(spec.dtype) is not spec.dtype:
                        half_sums[edge] = spec
                    grad = _merge(earlier, grad) if spec is None else earlier + grad
                elif edge.edges and edge.order >= oldest:
                    heappush(ready, (-edge.order, edge))
                pending[edge] = grad
            if not ready:
                return pending | {at: fit(pending[at], spec) for at, spec in half_sums.items()}

            # All that used this node's output is younger, so its gradient is complete.
            node = heappop(ready)[1]
            grad = pending.pop(node)
            if node in half_sums:
                grad = fit(grad, half_sums.pop(node))
            if node.hooks:
                grad = self.run_hooks(node, grad)
            if into_grad and node.retained and (tensor := node.retained()) is not None:
                self.share([grad])
                self.accumulate(tensor, grad)
            edges = node.edges
            if useful is not None and targets is not None:
                if node in targets:
                    self.reached[node] = grad
                edges = [edge if edge in useful else None for edge in edges]
                if not any(edges):
                    grads = edges
                    continue
            grads = run_node(node, grad, edges) if on_calls else node.backward(grad, edges)
            if node.runs_user_code:
                self.share([*grad.values(), *grads])
            if not self.retain_graph:
                node.release()

    def share(self, tensors: Iterable[Tensor | None]) -> None:
        for each in tensors:
            if each is not None and not each._is_compound:
                self.shared.add(id(each._storage))

    def run_hooks(self, node: Node, grad: Tensor) -> Tensor:
        assert node.spec is not None
        for hook in list((node.hooks or {}).values()):
            shown = own_handle(grad, node.spec.names)
            result = hook(shown)
            result = shown if result is None else result
            if not isinstance(result, Tensor):
                raise TypeError(f"a hook must return a Tensor or None, not {type(result).__name__}")
            result = aligned_gradient(result, node.spec.names)
            old, new = grad._spec, result._spec
            if (old.shape, old.dtype, old.device) != (new.shape, new.dtype, new.device):
                raise RuntimeError(f"a hook has changed the gradient from {old} to {new}")
            self.share([grad, result])
            grad = own_handle(result)
        return grad

    def accumulate_leaf(self, leaf: Leaf, grad: Tensor) -> None:
        tensor = leaf.tensor()
        if tensor is None or tensor._node is not leaf:  # Gone, or frozen since the forward pass.
            return
        if hooks := leaf.after_accumulating:
            self.share([grad])
        self.accumulate(tensor, grad)
        for hook in list(hooks.values()) if hooks else ():
            hook(tensor)

    def accumulate(self, tensor: Tensor, grad: Tensor) -> None:
        spec = tensor._spec
        if recorders:
            recording.before_gradient(tensor, is_read=True)
        if grad._spec is not spec:  # The tensor may have been given other data since.
            grad = fit(grad, spec)
        with _accumulating:
            if grad._is_compound or (tensor._grad is not None and tensor._grad._is_compound):
                tensor._grad = grad.clone() if tensor._grad is None else tensor._grad + grad
                return
            if tensor._grad is not None:
                tensor._grad = tensor._grad + grad if state.enabled else tensor._grad.add_(grad)
                return
            # A gradient is laid out like its tensor, so that an optimizer walks both in step.
            if not spec.is_dense or spec.is_flipped:
                spec = spec_like(spec, spec.dtype, spec.device, contiguous_format)
            if state.enabled:
                tensor._grad = allocate(spec).copy_(grad)
            elif (
                grad._spec.strides != spec.strides
                or grad._spec.is_flipped
                or id(grad._storage) in self.shared
            ):
                tensor._grad = converted(grad, spec)
            else:
                self.shared.add(id(grad._storage))
                tensor._grad = alias(grad, spec)


@scope
def run_node(node: Node, grad: Any, wanted: Edges) -> Gradients:
    """One step of a backward pass, as modes see it."""
    return node.backward(grad, wanted)


def own_handle(grad: Tensor, names: Names = None) -> Tensor:
    """Another tensor object for a gradient that passes between the engine and a user's code.

    Kernels trust a gradient's shape, so a `squeeze_` on one side must not show on the other.
    Inside the engine it has no names, so that derivatives can be written by position.
    """
    if grad._is_compound:  # That of a sparse embedding.
        return grad
    spec = grad._spec if grad._spec.names == names else grad._spec.with_names(names)
    return make_tensor(grad._storage, grad._address, spec, node_of(grad))


def _merge(first: dict[int, Tensor], second: dict[int, Tensor]) -> dict[int, Tensor]:
    for index, grad in second.items():
        first[index] = first[index] + grad if index in first else grad
    return first


def _leading_to(targets: Collection[Node], roots: Sequence[Node]) -> set[Node]:
    """The nodes under `roots` from which some target can be reached."""
    oldest = min(target.order for target in targets)
    seen, stack = set(roots), list(roots)
    while stack:
        for edge in stack.pop().edges:
            if edge is not None and edge.order >= oldest and edge not in seen:
                seen.add(edge)
                stack.append(edge)
    useful = set(targets)
    for node in sorted(seen, key=lambda node: node.order):
        if not useful.isdisjoint(node.edges):
            useful.add(node)
    return useful
