"""The autograd graph: one node for each recorded op, pointing at the nodes of its inputs.

Nodes never hold tensors, only their memory, so a graph has no reference cycles and is freed the
moment its last tensor is.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from workbench.core.base import Tensor, make_tensor
from workbench.core.pitfalls import describe_write
from workbench.kernels.storage import Storage
from workbench.modes import listener, on_ops
from workbench.spec.spec import Spec

Edges: TypeAlias = "Sequence[Node | None]"
Gradients: TypeAlias = "Sequence[Tensor | None]"
Hooks: TypeAlias = dict[int, Callable[..., Any]]

# Every node is younger than the nodes of its inputs, so age is an order for the backward pass.
next_order = itertools.count().__next__


class Node:
    """Turns the gradient of an op's output into gradients of its inputs."""

    name: str
    edges: Edges  # None for an input that needs no gradient.
    order: int
    # The output's spec, which arriving gradients are made to fit. None if there are several
    # outputs: each then has an `OutputOf` node, and `backward` gets a dict from number to gradient.
    spec: Spec | None
    saved: Any = ()  # None once a backward pass has released it.

    hooks: Hooks | None = None
    retained: weakref.ref[Tensor] | None = None
    output_nodes: dict[int, weakref.ref[Node]] | None = None
    public: Any = None
    # Whether code outside the library may keep the gradients that pass through this node.
    runs_user_code = False
    is_checked = False  # Whether a loss function has already looked at its operands' shapes.

    def __init__(self, name: str, edges: Edges, spec: Spec | None) -> None:
        self.name = name
        self.edges = edges
        self.spec = spec
        self.order = next_order()

    def backward(self, grad: Any, wanted: Edges) -> Gradients:
        """A gradient for each entry of `wanted` that is not None. It may still be broadcast."""
        raise NotImplementedError

    def holds_tensors(self) -> bool:
        """Whether `release` would free something, so that a second pass would raise."""
        return bool(self.saved)

    def release(self) -> None:
        if self.saved:
            self.saved = None

    def saved_values(self) -> Any:
        if self.saved is None:
            raise RuntimeError(
                f"Trying to backward through the graph a second time, but {self.name} has already "
                "freed the values it saved. Pass retain_graph=True to the first backward(), or "
                "detach() the tensor that carries over from one step to the next."
            )
        return self.saved

    def output_node(self, index: int, spec: Spec) -> Node:
        """The node of one output: the same one for as long as anything holds it."""
        if self.spec is not None:
            return self
        if self.output_nodes is None:
            self.output_nodes = {}
        node = self.output_nodes[index]() if index in self.output_nodes else None
        if node is None:
            node = OutputOf(self, index, spec)
            self.output_nodes[index] = weakref.ref(node)
        return node


class Leaf(Node):
    """The end of a path: a tensor that the user made, whose `.grad` collects what arrives."""

    after_accumulating: Hooks | None = None
    # When a backward pass last reached it, as an `order`, and the module that it is a parameter of.
    filled_at = -1
    owner: weakref.ref[Any] | None = None

    def __init__(self, tensor: Tensor) -> None:
        super().__init__("AccumulateGrad", (), tensor._spec)
        self.tensor = weakref.ref(tensor)


class OutputOf(Node):
    """One of several outputs of the same op."""

    def __init__(self, source: Node, index: int, spec: Spec) -> None:
        self.name, self.edges, self.spec, self.order = source.name, (source,), spec, next_order()
        self.index = index

    def backward(self, grad: Tensor, wanted: Edges) -> Any:
        return ({self.index: grad},)


class Derivative(Node):
    """A node that saves no tensor, and whose backward is a plain function of the gradient."""

    def __init__(
        self, name: str, edges: Edges, spec: Spec | None, function: Callable[[Any], Gradients]
    ) -> None:
        super().__init__(name, edges, spec)
        self.function = function

    def backward(self, grad: Any, wanted: Edges) -> Gradients:
        return self.function(grad)


def ends_under(roots: Iterable[Node], oldest: int = 0) -> list[Node]:
    """Where the paths from `roots` end: at a node with no edges, or at one before `oldest`."""
    stack, ends = list(dict.fromkeys(roots)), []
    seen = set(stack)
    while stack:
        node = stack.pop()
        if not node.edges or node.order < oldest:
            ends.append(node)
            continue
        for edge in node.edges:
            if edge is not None and edge not in seen:
                seen.add(edge)
                stack.append(edge)
    return ends


def node_name(op: str) -> str:
    """PyTorch's name for an op's node: `log_softmax` gives `LogSoftmaxBackward0`."""
    return op.title().replace("_", "") + "Backward0"


Saved: TypeAlias = tuple[Storage, int, Spec, int]


class _Packed:
    """Stands for the storage of a tensor that a mode has saved in a way of its own."""

    version = None

    def __init__(self, storage: Storage, unpack: Callable[[], Tensor]) -> None:
        self.original, self.unpack = weakref.ref(storage), unpack

    def saved(self, spec: Spec, version: int) -> Saved:
        tensor = self.unpack()
        if not isinstance(tensor, Tensor):
            raise TypeError(f"an unpack hook must return a Tensor, not {type(tensor).__name__}")
        if tensor.shape != spec.shape:
            raise RuntimeError(f"an unpack hook has returned {tensor._spec} in place of {spec}")
        tensor = tensor.detach().to(spec.device, spec.dtype)
        # A copy is safe from later writes to the original.
        version = version if tensor._storage is self.original() else tensor._storage.version
        return tensor._storage, tensor._address, tensor._spec.with_names(spec.names), version


def save(tensor: Tensor) -> Saved:
    storage: Any = tensor._storage
    storage.is_saved = True
    if on_ops and (entry := listener("saved_tensor")):
        packed: Any = _Packed(storage, entry.send("saved_tensor", tensor))
        return packed, 0, tensor._spec, storage.version
    return storage, tensor._address, tensor._spec, storage.version


def restore(saved: Saved, origin: Node | None, user: Node, named: bool = False) -> Tensor:
    """A saved tensor, joined to the node it came from for higher derivatives."""
    storage, address, spec, version = saved
    if storage.version != version:
        if isinstance(storage, _Packed):
            return restore(storage.saved(spec, version), origin, user, named)
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace "
            f"operation: the {spec} that {user.name} saved is at version {storage.version}; "
            f"expected version {version} instead. Write to a clone(), or use the out-of-place op."
            + (describe_write(storage.overwritten) if hasattr(storage, "overwritten") else "")
        )
    if spec.names and not named:  # Built-in derivatives are written by position.
        spec = spec.with_names(None)
    return make_tensor(storage, address, spec, origin)


def fit(grad: Tensor, spec: Spec) -> Tensor:
    """Undo what an op did to this input implicitly: broadcasting, and a change of dtype."""
    if grad._spec.shape != spec.shape:
        grad = grad.sum_to_size(spec.shape)
    if grad._spec.dtype is not spec.dtype or grad._spec.device is not spec.device:
        if not spec.dtype.is_complex:
            grad = grad.real
        grad = grad.to(spec.device, spec.dtype)
    return grad


class RemovableHandle:
    """What registering a hook returns. `remove()` takes the hook off again."""

    _next_id = itertools.count().__next__

    def __init__(self, *tables: dict[int, Any]) -> None:
        self.id = RemovableHandle._next_id()
        self._tables = tables

    def remove(self) -> None:
        for table in self._tables:
            table.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __repr__(self) -> str:
        return "<RemovableHandle>"


def add_hook(table: Hooks, hook: Callable[..., Any]) -> RemovableHandle:
    handle = RemovableHandle(table)
    table[handle.id] = hook
    return handle
