"""Code that rebuilds what a traced call returned and assigned, over each replay's own memory."""

from __future__ import annotations

import dataclasses
import types
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from workbench.core import views
from workbench.core.base import Tensor, TensorData, new
from workbench.core.graph import Leaf, Node
from workbench.core.mutation import set_data
from workbench.jit.compiler.guards import Guards
from workbench.jit.compiler.tape import Region
from workbench.jit.compiler.tracing import Obstacle, Trace
from workbench.jit.compiler.watching import (
    MISSING,
    Owner,
    Spot,
    is_dense_tensor,
    is_plain,
    is_same_plain,
    keys_of,
)
from workbench.nn.modules.module import Module
from workbench.spec.spec import Spec

DEEPEST_RESULT = 6


class Unrepeatable(Exception):
    """The call changed the program's state so that no later call will be like it."""


def parts(value: Any) -> dict[Any, Any] | None:
    """What a container or a record holds, if it is one that can be built again."""
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
        return dict(enumerate(value))
    if type(value) in (dict, OrderedDict):
        return dict(value)
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, type | dict)
    if isinstance(value, types.SimpleNamespace) or (is_record and hasattr(value, "__dict__")):
        return dict(vars(value))
    return None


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


def note_changes(trace: Trace) -> list[str]:
    """Stop checking what the function itself counts or collects. Returns the counters' labels.

    Such effects happen only while tracing. A change to a model or an optimizer is part of the
    answer, though, so it is never left out: it makes the call unrepeatable.
    """
    counters = []
    for spot in trace.watcher.options_passed_at_run_time():
        spot.is_checked = False
    for spot in trace.watcher.spots:
        parent, then, now = spot.parent, spot.value, spot.read()
        if parent is not None and (not parent.is_checked or _has_other_keys(parent)):
            spot.is_checked, spot.write = False, None
        if not spot.is_checked:
            continue
        is_state = spot.owner in (Owner.MODEL, Owner.OPTIMIZER)
        if _has_other_keys(spot) and (is_state or isinstance(then, dict)):
            raise Unrepeatable(f"it adds to {spot.label} or takes from it")
        if isinstance(then, Module) and spot.contents and len(vars(then)) != spot.contents[0]:
            raise Unrepeatable(f"it gives {spot.label} a new attribute")
        if now is then or (is_plain(then) and is_same_plain(now, then)):
            continue
        if type(then) in (int, float) and type(now) in (int, float) and not is_state:
            spot.value = now
            counters.append(spot.label)
        elif then is MISSING or not any(True for x in (then, now) for _ in tensors_in(x)):
            raise Unrepeatable(f"it changes {spot.label}")
    return counters


def _has_other_keys(spot: Spot) -> bool:
    then = spot.contents
    return isinstance(then, list) and list(map(_key, keys_of(spot.value))) != list(map(_key, then))


def _key(key: object) -> object:
    return key if is_plain(key) else id(key)


class Results:
    """The tensors in `made` are built, `outputs` get a node, and the `finished` lines run."""

    def __init__(self, trace: Trace, guards: Guards, result: Any) -> None:
        self.trace, self.scope, self.guards = trace, trace.scope, guards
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
        is_changed = now is not spot.value and not (is_plain(now) and is_plain(spot.value))
        if spot.write is not None and is_changed and (spot.is_checked or is_gradient):
            yield f"{spot.expression} = {self.expression(now, what)}"
        if spot not in self.guards.tensors or not spot.is_checked:
            return
        tensor, then = spot.value, spot.contents
        if self.guards.has_other_memory(spot) or tensor._spec is not then.spec:
            self.guards.inputs[spot] = None
            source = self._make(self.trace.region_of(tensor))
            yield f"{self.scope(set_data)}({spot.name}, {source})"
        if (node := views.node_of(tensor)) is not then.node:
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
            yield f"{name}._node = {name}._base = None"
        yield from self.flags

    def place_of(self, number: int) -> tuple[str, str]:
        """Expressions for a buffer's storage, and for the address that its offsets count from."""
        buffer = self.trace.buffers[number]
        if buffer.is_fresh:
            return f"s{number}", f"s{number}.address"
        if number not in self.guards.anchors:
            return self.scope(buffer.kept), str(buffer.address)
        spot, offset = self.guards.anchors[number]
        return f"{spot.name}._storage", f"{spot.name}._address" + (f" - {offset}" if offset else "")


def _is_closure(function: Any) -> bool:
    return bool(getattr(function, "__closure__", None))
