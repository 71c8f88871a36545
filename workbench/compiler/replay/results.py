"""Code that rebuilds what a traced call returned and assigned, over each replay's own memory."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from workbench.compiler.replay.guards import Guards
from workbench.compiler.replay.sources import (
    Source,
    is_dense_tensor,
    is_plain,
    is_record,
    is_same,
)
from workbench.compiler.replay.trace import Obstacle, Trace
from workbench.compiler.tape import Region
from workbench.core import views
from workbench.core.base import Tensor, TensorData, make_tensor
from workbench.core.graph import Leaf, Node
from workbench.core.mutation import set_data
from workbench.core.pytree import tensors_in
from workbench.spec.spec import Spec

DEEPEST_RESULT = 6


def parts(value: Any) -> dict[Any, Any] | None:
    """What a container or a record holds, if it is one that can be built again."""
    if isinstance(value, tuple | dict) and getattr(value, "__dict__", None):
        return None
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


class Results:
    """The tensors in `made` are built, `outputs` get a node, and the `finished` lines run."""

    def __init__(self, trace: Trace, guards: Guards, result: Any) -> None:
        self.trace, self.names, self.guards = trace, trace.namespace, guards
        self.made: list[tuple[str, Region]] = []
        self.finished: list[str] = []
        self.outputs: list[tuple[str, Node, Spec]] = []
        self.has_effects = False
        self._names: dict[int, tuple[str, Tensor]] = {}
        self._built: dict[int, Any] = {}
        self.returned = self.expression(result, "it returns")
        # Where each differentiable output is among the tensors that the function returns.
        # A view stands for its base.
        order = [self._name_of(x) or self._name_of(x._base) for x in tensors_in(result)]
        self.positions = [order.index(x) if x in order else None for x, _, _ in self.outputs]
        # Before the outputs are joined to autograd, since a new leaf may be one of their inputs.
        self.flags: list[str] = []
        assignments = [line for source in trace.state.sources for line in self._effects(source)]
        self.has_effects = bool(assignments or self.flags)
        self.finished += ["result = " + self.returned, *assignments, "return result"]
        self._names.clear()

    def involve(self, source: Source) -> bool:
        """Whether the call leaves behind anything of this tensor but what it wrote to it."""
        code, buffer = (
            "\n".join([*self.finished, *self.flags]),
            self.trace.find(source.then.storage),
        )
        is_shown = buffer is not None and any(x.buffer == buffer.number for _, x in self.made)
        is_named = source.name in re.findall(r"\w+", code)
        return is_shown or is_named or id(source.value) in self.trace.gradients

    def _name_of(self, tensor: Tensor | None) -> str:
        name = self._names.get(id(tensor), ("",))[0]
        return name if name.startswith("t") else ""

    def _effects(self, source: Source) -> Iterator[str]:
        now, what = source.read(), f"it sets {source.label} to"
        is_gradient = self.trace.gradients.get(id(source.parent and source.parent.value)) is source
        is_cleared = is_gradient and not source.is_checked
        if is_cleared or (source.is_checked and not is_same(now, source.value)):
            yield f"{source.expression} = {self.expression(now, what)}"
        if source not in self.guards.tensors or not source.is_checked:
            return
        tensor, then = source.value, source.then
        if self.guards.has_other_memory(source) or tensor._spec is not then.spec:
            self.guards.inputs[source] = None
            data = self._make(self.trace.region_of(tensor))
            yield f"{self.names(set_data)}({source.name}, {data})"
        if (node := views.node_of(tensor)) is not then.node:
            if node is None and not isinstance(then.node, Leaf):
                self.flags.append(f"{source.name}.detach_()")
                return
            if not (isinstance(node, Leaf | None) and isinstance(then.node, Leaf | None)):
                raise Obstacle(
                    f"it changes {source.label} in place, in a way that autograd records"
                )
            self.flags.append(f"{source.name}.requires_grad_({node is not None})")

    def expression(self, value: Any, what: str, depth: int = 0) -> str:
        source = self.trace.state.by_identity.get(id(value))
        if source is not None:
            return source.name if source.is_checked else self.names(value)
        if is_plain(value) or isinstance(value, type):
            return self.names(value)
        if is_dense_tensor(value):
            if id(value) not in self._names:
                self._names[id(value)] = self._tensor(value, what), value
            return self._names[id(value)][0]
        # Built twice, one list would become two.
        is_shared = id(value) in self._built and type(value) is not tuple
        self._built[id(value)] = value
        if (inner := parts(value)) is None or depth == DEEPEST_RESULT or is_shared:
            raise Obstacle(f"{what} a {type(value).__name__}, which a replay could not build")
        items = "".join(f"{self.expression(part, what, depth + 1)}, " for part in inner.values())
        if type(value) in (tuple, list):
            return f"({items})" if type(value) is tuple else f"[{items}]"
        layout = f"{self.names(type(value))}, {self.expression(tuple(inner), what, depth)}"
        return f"{self.names(assemble)}({layout}, {items})"

    def _tensor(self, tensor: Tensor, what: str) -> str:
        node, base = views.node_of(tensor), tensor._base
        if node is not None and node.order < self.trace.started:
            return self.names(tensor)  # It was there before, and no name leads to it.
        is_special = type(tensor) is not TensorData.public_class or tensor._grad is not None
        is_special |= bool(vars(tensor))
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
        elif tensor._storage.root() is not tensor._storage and not any(
            tensor._storage is source.value._storage for source in self.guards.tensors
        ):  # Like `x.data`, it counts its writes apart.
            self.finished.append(f"{name}._storage = {name}._storage.with_own_version()")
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
        origin, name = self.expression(start, what), f"w{len(self.finished)}"
        self.finished.append(f"{name} = {self.names(views.replay)}({self.names(route)}, {origin})")
        return name

    def construction(self) -> Iterator[str]:
        names = self.names
        for name, (number, offset, spec) in self.made:
            storage, address = self.place_of(number)
            address += f" + {offset}" if offset else ""
            yield f"{name} = {names(make_tensor)}({storage}, {address}, {names(spec)})"
        yield from self.flags

    def place_of(self, number: int) -> tuple[str, str]:
        """Expressions for a buffer's storage, and for the address that its offsets count from."""
        buffer = self.trace.buffers[number]
        if buffer.is_fresh:
            return f"s{number}", f"s{number}.address"
        if number not in self.guards.anchors:
            # After `p.data = ...`, writes are counted on the tensor's own storage, not on its root.
            storage = self.guards.storages.get(id(buffer.kept), buffer.kept)
            return self.names(storage), str(buffer.address)
        source, offset = self.guards.anchors[number]
        return f"{source.name}._storage", f"{source.name}._address" + (
            f" - {offset}" if offset else ""
        )
