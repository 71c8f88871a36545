"""Code that rebuilds what a traced call returned and assigned, over each replay's own memory."""

from __future__ import annotations

import types
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from workbench.core import views
from workbench.core.base import Tensor, TensorData, new
from workbench.core.graph import Leaf, Node
from workbench.core.mutation import set_data
from workbench.jit.compiler.guards import Guards
from workbench.jit.compiler.spots import (
    Spot,
    is_dense_tensor,
    is_plain,
    is_record,
    is_same_plain,
)
from workbench.jit.compiler.tape import Region
from workbench.jit.compiler.tracing import Obstacle, Trace
from workbench.spec.spec import Spec

DEEPEST_RESULT = 6


def parts(value: Any) -> dict[Any, Any] | None:
    """What a container or a record holds, if it is one that can be built again."""
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
        return dict(enumerate(value))
    if type(value) in (dict, OrderedDict):
        return dict(value)
    return dict(vars(value)) if is_record(value) else None


def assemble(kind: Any, keys: Any, *items: Any) -> Any:
    """The reverse of `parts`."""
    if issubclass(kind, list | tuple):
        return getattr(kind, "_make", kind)(items)
    if issubclass(kind, dict):
        return kind(zip(keys, items, strict=True))
    record = kind.__new__(kind)
    vars(record).update(zip(keys, items, strict=True))
    return record


def tensors_in(value: Any, around: tuple[int, ...] = ()) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif not is_plain(value) and id(value) not in around and len(around) < DEEPEST_RESULT:
        for part in (parts(value) or {}).values():
            yield from tensors_in(part, (*around, id(value)))


class Results:
    """The tensors in `made` are built, `outputs` get a node, and the `finished` lines run."""

    def __init__(self, trace: Trace, guards: Guards, result: Any) -> None:
        self.trace, self.scope, self.guards = trace, trace.namespace, guards
        self.made: list[tuple[str, Region]] = []
        self.finished: list[str] = []
        self.outputs: list[tuple[str, Node, Spec]] = []
        self.has_effects = False
        self._names: dict[int, tuple[str, Tensor]] = {}
        self.returned = self.expression(result, "it returns")
        # Where each differentiable output is among the tensors that the function returns.
        order = [self._names.get(id(tensor), ("",))[0] for tensor in tensors_in(result)]
        self.positions = [order.index(x) if x in order else None for x, _, _ in self.outputs]
        # Before the outputs are joined to autograd, since a new leaf may be one of their inputs.
        self.flags: list[str] = []
        assignments = [line for spot in trace.watcher.spots for line in self._effects(spot)]
        self.has_effects = bool(assignments or self.flags)
        self.finished += ["result = " + self.returned, *assignments, "return result"]
        self._names.clear()

    def _effects(self, spot: Spot) -> Iterator[str]:
        now, what = spot.read(), f"it sets {spot.label} to"
        is_gradient = spot.parent is not None and spot.expression.endswith("._grad")
        is_changed = now is not spot.value and not (
            is_plain(now) and is_same_plain(now, spot.value)
        )
        if spot.is_checked and spot.has_other_keys() and not spot.is_log:
            items = self.expression(spot.value.copy(), what)
            yield f"{self.scope(_refill)}({spot.name}, {items})"
        if spot.write is not None and is_changed and (spot.is_checked or is_gradient):
            yield f"{spot.expression} = {self.expression(now, what)}"
        if spot not in self.guards.tensors or not spot.is_checked:
            return
        tensor, then = spot.value, spot.then
        if self.guards.has_other_memory(spot) or tensor._spec is not then.spec:
            self.guards.inputs[spot] = None
            source = self._make(self.trace.region_of(tensor))
            yield f"{self.scope(set_data)}({spot.name}, {source})"
        if (node := views.node_of(tensor)) is not then.node:
            if node is None and not isinstance(then.node, Leaf):
                self.flags.append(f"{spot.name}.detach_()")
                return
            if not (isinstance(node, Leaf | None) and isinstance(then.node, Leaf | None)):
                raise Obstacle(f"it changes {spot.label} in place, in a way that autograd records")
            self.flags.append(f"{spot.name}.requires_grad_({node is not None})")

    def expression(self, value: Any, what: str, depth: int = 0) -> str:
        spot = self.trace.watcher.by_identity.get(id(value))
        if spot is not None:
            return spot.name if spot.is_checked else self.scope(value)
        if is_plain(value) or (
            isinstance(value, type | types.FunctionType) and not _is_closure(value)
        ):
            return self.scope(value)
        if is_dense_tensor(value):
            if id(value) not in self._names:
                self._names[id(value)] = self._tensor(value, what), value
            return self._names[id(value)][0]
        if (inner := parts(value)) is None or depth == DEEPEST_RESULT:
            raise Obstacle(f"{what} a {type(value).__name__}, which a replay could not build")
        items = "".join(f"{self.expression(part, what, depth + 1)}, " for part in inner.values())
        if type(value) in (tuple, list):
            return f"({items})" if type(value) is tuple else f"[{items}]"
        layout = f"{self.scope(type(value))}, {self.scope(tuple(inner))}"
        return f"{self.scope(assemble)}({layout}, {items})"

    def _tensor(self, tensor: Tensor, what: str) -> str:
        node, base = views.node_of(tensor), tensor._base
        if node is not None and node.order < self.trace.started:
            return self.scope(tensor)  # It was there before, out of the watcher's sight.
        is_special = type(tensor) is not TensorData.public_class or tensor._grad is not None
        if is_special or isinstance(node, Leaf) or (node and (node.hooks or node.retained)):
            raise Obstacle(f"{what} a new leaf, or a tensor with a hook or a gradient of its own")
        if (
            base is not None
            and base._storage is tensor._storage
            and tensor._base_node is not views.UNRECORDED
        ):
            return self._view(tensor, base, what)
        name = self._make(self.trace.region_of(tensor))
        if node is not None:
            self.outputs.append((name, node, tensor._spec))
        return name

    def _make(self, region: Region) -> str:
        self.made.append((f"t{len(self.made)}", region))
        return self.made[-1][0]

    def _view(self, view: Tensor, base: Tensor, what: str) -> str:
        """Take the same view again, so that it stays tied to its base as it is in eager code."""
        route, link, start = views.route(view), view._steps, base
        # An input that is itself a view has another base each time, so set out from the input.
        inputs = {id(x.value._steps): x.value for x in self.guards.inputs if x.value._base is base}
        for taken in range(len(route)):
            if id(link) in inputs:
                route, start = route[len(route) - taken :], inputs[id(link)]
                break
            link = link[0]
        source, name = self.expression(start, what), f"w{len(self.finished)}"
        self.finished.append(f"{name} = {self.scope(views.replay)}({self.scope(route)}, {source})")
        return name

    def construction(self) -> Iterator[str]:
        scope = self.scope
        for name, (number, offset, spec) in self.made:
            storage, address = self.place_of(number)
            yield f"{name} = {scope(new)}({scope(TensorData.public_class)})"
            yield f"{name}._storage, {name}._spec = {storage}, {scope(spec)}"
            yield f"{name}._address = {address}" + (f" + {offset}" if offset else "")
            yield f"{name}._node = {name}._base = {name}._grad = {name}._leaf = None"
        yield from self.flags

    def place_of(self, number: int) -> tuple[str, str]:
        """Expressions for a buffer's storage, and for the address that its offsets count from."""
        buffer = self.trace.buffers[number]
        if buffer.is_fresh:
            return f"s{number}", f"s{number}.address"
        if number not in self.guards.anchors:
            # After `p.data = ...`, writes are counted on the tensor's own storage, not on its root.
            storage = self.guards.storages.get(id(buffer.kept), buffer.kept)
            return self.scope(storage), str(buffer.address)
        spot, offset = self.guards.anchors[number]
        return f"{spot.name}._storage", f"{spot.name}._address" + (f" - {offset}" if offset else "")


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(items)


def _is_closure(function: Any) -> bool:
    return bool(getattr(function, "__closure__", None))
