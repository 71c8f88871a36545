"""What `tensor.grad_fn` gives: PyTorch's view of a node, in a class named after the op."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from workbench.core.base import Tensor
from workbench.core.graph import (
    Edges,
    Gradients,
    Hooks,
    Leaf,
    Node,
    OutputOf,
    RemovableHandle,
    Saved,
    add_hook,
    fit,
    restore,
)
from workbench.core.plan import FormulaNode


class GradFunction:
    """A step of the backward pass."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def name(self) -> str:
        """The name of its class, such as "MulBackward0"."""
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

    def register_prehook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_outputs)` before this step. A tuple that it returns replaces them."""
        node = self._node
        if isinstance(node, Leaf):
            node.hooks = node.hooks if node.hooks is not None else {}
            return add_hook(node.hooks, lambda grad: _replaced(hook, (grad,))[0])
        return add_hook(_hooked(node).before, hook)

    def register_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_inputs, grad_outputs)` after this step. It may replace `grad_inputs`."""
        node = self._node
        if not isinstance(node, Leaf):
            return add_hook(_hooked(node).after, hook)
        arrived: list[Tensor] = []

        def note(grad: Tensor) -> None:
            arrived[:] = [grad]

        node.hooks = node.hooks if node.hooks is not None else {}
        node.after_accumulating = (
            node.after_accumulating if node.after_accumulating is not None else {}
        )
        handle = RemovableHandle(node.hooks, node.after_accumulating)
        node.hooks[handle.id] = note
        node.after_accumulating[handle.id] = lambda leaf: hook((), (arrived.pop(),))
        return handle

    def __getattr__(self, name: str) -> Any:
        """`_saved_self`, `_saved_other` and `_saved_result`, where the step needs that value."""
        node, role = vars(self).get("_node"), name.removeprefix("_saved_")
        if node is not None and role != name and role in ("self", "other", "result"):
            number = {"self": 0, "result": len(node.edges)}.get(role, 1)
            if isinstance(node, FormulaNode) and number in node.saved_values():
                saved = node.saved_values()[number]
                origin = node.edges[number] if role != "result" else node if node.spec else None
                return _as_saved(saved, origin, node) if type(saved) is tuple else saved
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<{self.name()}>"


def _as_saved(saved: Saved, origin: Node | None, user: Node) -> Tensor:
    """A leaf comes back as the same object, unless it was packed or has other memory by now."""
    restored = restore(saved, origin, user, named=True)
    leaf = origin.tensor() if isinstance(origin, Leaf) else None
    if leaf is not None and (leaf._storage, leaf._address, leaf._spec) == saved[:3]:
        return leaf
    return restored


class _HookedBackward:
    """Stands in for the `backward` of one node, so that other nodes pay nothing for hooks."""

    def __init__(self, node: Node) -> None:
        self.node = weakref.ref(node)
        self.earlier = vars(node).get("backward")  # Another stand-in, such as the compiler's.
        self.before: Hooks = {}
        self.after: Hooks = {}

    def __call__(self, grad: Any, wanted: Edges) -> Gradients:
        node = self.node()
        assert node is not None
        by_number = {0: grad} if node.spec else grad
        count = max([*by_number, *(node.output_nodes or ())]) + 1
        outputs = _copies(by_number.get(number) for number in range(count))
        for hook in list(self.before.values()):
            outputs = _replaced(hook, outputs)
        by_number = {number: each for number, each in enumerate(outputs) if each is not None}
        inputs: tuple[Any, ...] = (None,) * len(wanted)
        if by_number:
            backward = self.earlier or partial(type(node).backward, node)
            found = backward(by_number[0] if node.spec else by_number, wanted)
            inputs = tuple(
                fit(each, edge.spec) if edge and edge.spec and each is not None else None
                for each, edge in zip(found, wanted, strict=True)
            )
        for hook in list(self.after.values()):
            inputs = _replaced(hook, inputs, outputs)
        return _copies(inputs)


def _hooked(node: Node) -> _HookedBackward:
    hooked = vars(node).get("backward")
    if not isinstance(hooked, _HookedBackward):
        hooked = vars(node)["backward"] = _HookedBackward(node)
    return hooked


def _copies(grads: Iterable[Tensor | None]) -> tuple[Tensor | None, ...]:
    """A hook may keep what it sees, and a leaf may adopt a gradient and add to it later."""
    return tuple(None if each is None else each.clone() for each in grads)


def _replaced(hook: Callable[..., Any], grads: tuple[Any, ...], *more: Any) -> tuple[Any, ...]:
    result = hook(grads, *more)
    if result is None:
        return grads
    if not isinstance(result, tuple) or len(result) != len(grads):
        raise RuntimeError(f"a hook must return None or a tuple of {len(grads)} gradients")
    for old, new in zip(grads, result, strict=True):
        if new is not None and (old is None or _form(old) != _form(new)):
            raise RuntimeError(f"a hook has changed a gradient from {_form(old)} to {_form(new)}")
    return result


def _form(value: Any) -> str:
    if not isinstance(value, Tensor):
        return repr(value)
    return f"{value.dtype.name}{list(value.shape)} on {value.device}"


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
