"""The view family: ops that give other strides over the same memory.

A view remembers its base and the steps that led from there. Replaying them gives the view's new
node after the base is written to, and finds the part of the base that a write to the view covers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from workbench.core.base import Tensor, TensorData, allocate, make_tensor, new
from workbench.core.execution import filled
from workbench.core.grad_mode import enable_grad, state
from workbench.core.graph import Edges, Gradients, Node, fit, next_order, node_name
from workbench.core.op import Op
from workbench.kernels.recording import viewed
from workbench.modes import listener, on_ops
from workbench.spec.caching import PlanTable
from workbench.spec.spec import Spec, flipped

# In place of a base's node: the view was taken under `no_grad`, and stays out of the graph.
UNRECORDED = object()


class View(Op):
    """`geometry(spec, *args)` gives the view's spec and its offset in bytes.

    `gradient(grad, spec, *args)` gives the input's gradient. The default, for a view that shows
    each element at most once, writes `grad` into that view of zeros. `is_cached` suits arguments
    that often repeat.
    """

    def __init__(
        self,
        name: str,
        geometry: Callable[..., tuple[Spec, int]],
        gradient: Callable[..., Tensor] | None = None,
        node: str | None = None,
        is_cached: bool = False,
    ) -> None:
        self.layouts = PlanTable(lambda key: geometry(key[0], *key[1])) if is_cached else None
        self.name = name
        self.geometry = geometry
        self.gradient = gradient or self.scatter
        self.node_name = node or node_name(name)

    def __call__(self, input: Tensor, *args: Any) -> Tensor:
        return self.apply(input, args)

    def apply(self, input: Tensor, args: tuple[Any, ...]) -> Tensor:
        """The same as a call, for hot paths: Python calls a method sooner than an object."""
        if on_ops and (entry := listener("op")):
            return entry.send("op", self, (input, *args))
        if self.layouts is None:
            spec, offset = self.geometry(input._spec, *args)
        else:
            spec, offset = self.layouts[input._spec, args]
        view = new(TensorData.public_class)
        view._storage = input._storage
        view._address = input._address + offset
        view._spec = spec
        view._node = view._grad = view._leaf = None
        if input._base is None:
            source = view._base_node = input._node
            view._base, view._base_version = input, input._storage.version
            view._steps = (input._spec, self, args)
        else:
            source = node_of(input)
            view._base, view._base_node = input._base, input._base_node
            view._base_version = input._base_version
            view._steps = (input._steps, self, args)
        if source is not None:
            if state.enabled:
                view._node = _ViewNode(self, source, input._spec, spec, args)
            else:
                view._base_node = UNRECORDED
        if on_ops:
            viewed(input, view)
        return view

    def scatter(self, grad: Tensor, spec: Spec, *args: Any) -> Tensor:
        result = filled(spec.with_shape(spec.shape), 0)
        self(result, *args).copy_(grad)
        return result


class _ViewNode(Node):
    def __init__(self, op: View, source: Node, input: Spec, view: Spec, args: Any) -> None:
        self.name, self.edges, self.spec, self.order = op.node_name, (source,), view, next_order()
        self.op, self.input, self.args = op, input, args

    def backward(self, grad: Tensor, wanted: Edges) -> Gradients:
        return (self.op.gradient(grad, self.input, *self.args),)


FLIP = View(
    "conj",
    lambda spec: (flipped(spec), 0),
    lambda grad, spec: grad.conj_physical() if spec.dtype.is_complex else -grad,
)


def node_of(tensor: Tensor) -> Node | None:
    """Where the tensor's gradient goes, brought up to date if its base has been written to."""
    base = tensor._base
    if base is None or tensor._base_node is base._node or tensor._base_node is UNRECORDED:
        return tensor._node
    # Not if the base has only been frozen or detached, or has moved, as in `base.data = ...`.
    if base._storage is tensor._storage and base._storage.version != tensor._base_version:
        with enable_grad():
            set_node(tensor, replay(route(tensor), base)._node)
        tensor._base_node, tensor._base_version = base._node, base._storage.version
    return tensor._node


def mark_untraceable(tensor: Tensor, source: Tensor) -> None:
    """Note that `tensor` shows the memory of `source` by an unknown route, so refuse writes."""
    tensor._base = source if source._base is None else source._base
    tensor._base_node, tensor._base_version, tensor._steps = UNRECORDED, 0, tensor._spec


def refuse_writes(tensor: Tensor) -> None:
    """For a tensor that has a node, and shows memory whose owner's graph would miss a write."""
    owner = make_tensor(tensor._storage, tensor._address, tensor._spec, tensor._node)
    mark_untraceable(tensor, owner)


def set_node(tensor: Tensor, node: Node | None) -> None:
    """`retain_grad` is about the tensor's latest value, so it moves to the new node."""
    old = tensor._node
    if old is not None and old.retained is not None and node is not None:
        node.retained, old.retained = old.retained, None
    tensor._node = node


def recording_edges(operands: Iterable[object]) -> list[Node | None] | None:
    """The node of each operand, or None if this call is not to be recorded."""
    if not state.enabled:
        return None
    edges: list[Node | None] = []
    for each in operands:
        if isinstance(each, Tensor):
            edges.append(each._node if each._base is None else node_of(each))
        else:
            edges.append(None)
    return edges if any(edges) else None


Route = list[tuple[Callable[..., Tensor], tuple[Any, ...]]]


def route(view: Tensor) -> Route:
    """The view ops that lead from a view's base to the view."""
    base, link, steps = view._base, view._steps, []
    assert base is not None
    while not isinstance(link, Spec):
        link, op, args = link
        steps.append((op, args))
    if (link.shape, link.strides) == (base._spec.shape, base._spec.strides):
        return steps[::-1]
    # The base has changed shape in place, as by `t_()`, so only the strides still say where.
    spec = view._spec
    if spec.dtype is not base._spec.dtype:
        raise RuntimeError(f"autograd lost track of the view {spec}: its base changed shape")
    offset = (view._address - base._address) // spec.dtype.itemsize
    steps = [(lambda x: x.as_strided(spec.shape, spec.strides, x.storage_offset() + offset), ())]
    if spec.is_flipped != base._spec.is_flipped:
        steps.append((FLIP, ()))
    return steps


def replay(steps: Route, base: Tensor) -> Tensor:
    for op, args in steps:
        base = op(base, *args)
    return base


def repeats_elements(spec: Spec) -> bool:
    """Whether the tensor is expanded, so that several indices name one element."""
    pairs = zip(spec.shape, spec.strides, strict=True)
    return not spec.is_dense and any(size > 1 and stride == 0 for size, stride in pairs)


class WriteThroughView(Node):
    """A base after `write` changed the part of it that a view shows."""

    def __init__(self, view: Tensor, base: Tensor, write: Node) -> None:
        old_view = write.edges[0]
        # The view's old gradient goes straight to the base, unless its own node has to see it.
        is_seen = old_view is not None and (old_view.hooks or view._base_node is not base._node)
        edges = [base._node, *write.edges[1:], old_view if is_seen else None]
        super().__init__("CopySlices", edges, base._spec)
        self.steps, self.write = route(view), write
        self.is_write_shared = False

    def backward(self, grad: Tensor, wanted: Edges) -> Gradients:
        assert self.spec is not None
        to_base, *to_others, to_view = wanted
        # With the base's own strides, so that every step of the route is valid on it too.
        result = allocate(self.spec.with_names(None)).copy_(grad)
        window = replay(self.steps, result)
        window = window.rename(None) if window._spec.names else window
        # A recorded backward pass may point at `write` itself, which must then keep its values.
        self.is_write_shared |= state.enabled
        old_view = self.write.edges[0] if to_base or to_view else None
        before, *others = self.write.backward(window.clone(), [old_view, *to_others])
        if before is None or self.edges[-1] or repeats_elements(window._spec):
            window.zero_()
        else:
            window.copy_(fit(before, window._spec))
        return [result, *others, before]

    def holds_tensors(self) -> bool:
        return self.write.holds_tensors()

    def release(self) -> None:
        if not self.is_write_shared:
            self.write.release()
