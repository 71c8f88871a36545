"""The checks that a call is like the one that was traced, written out as Python."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterator
from types import FunctionType
from typing import Any, NamedTuple

from workbench.core.base import Tensor
from workbench.core.graph import Leaf
from workbench.core.places import is_library
from workbench.core.views import node_of
from workbench.jit.compiler.spots import (
    MISSING,
    Owner,
    Spot,
    fingerprint_of,
    is_plain,
    is_record,
    is_same_key,
    is_same_plain,
)
from workbench.jit.compiler.tape import regions, spans_collide
from workbench.jit.compiler.tracing import Obstacle, Trace
from workbench.kernels import recording
from workbench.nn.modules.hooks import global_hook_ids, hook_tables
from workbench.nn.modules.module import Module
from workbench.nn.parameter import Parameter
from workbench.optim.optimizer import Optimizer
from workbench.spec.spec import Spec

SHARED_MEMORY = "the tensors that it uses share memory in another way"


class Miss(NamedTuple):
    """What a replay returns, having done nothing, when a check fails."""

    label: str
    then: str = ""
    now: Any = MISSING
    # Whether a tensor that was taken for a fixture has been replaced by another.
    has_moved: bool = False
    # Whether a model or an optimizer has been replaced, so that the variant only keeps it alive.
    is_obsolete: bool = False

    def reason(self) -> str:
        if not self.then:
            return self.label
        now = describe(self.now)
        if now == self.then:
            return f"{self.label} was replaced or changed"
        return f"{self.label} changed from {self.then} to {now}"


def family(label: str) -> str:
    """The items of a container go by one label, since they tend to be replaced together."""
    return label.partition("[")[0]


def describe(value: Any) -> str:
    if value is MISSING:
        return "undefined"
    if isinstance(value, Tensor):
        return _describe_tensor(value._spec, value.requires_grad, value.is_leaf)
    if isinstance(value, list | tuple | dict | deque) and not is_plain(value):
        return f"a {type(value).__name__} of {len(value)}"
    return repr(value)[:60] if is_plain(value) else f"a {type(value).__name__}"


def _describe_tensor(spec: Spec, requires_grad: bool, is_leaf: bool) -> str:
    layout = "" if spec.is_contiguous else f" with strides {spec.strides}"
    grad = " that requires grad" if is_leaf else " with a grad_fn"
    return f"{spec}{layout}{grad if requires_grad else ''}"


def _is_same_spec(a: Spec, b: Spec) -> bool:
    fields = operator.attrgetter("shape", "strides", "dtype", "device", "names")
    return bool(fields(a) == fields(b))


def _is_fixed(spot: Spot) -> bool:
    return spot.owner is Owner.OPTIMIZER or isinstance(spot.value, Parameter)


def _distinct_test(spots: Collection[Spot]) -> str:
    identities = ", ".join(f"id({spot.name})" for spot in spots)
    return f"len({{{identities}}}) == {len(spots)}"


def node_expression(spot: Spot, trace: Trace) -> str:
    x = spot.name
    return f"({x}._node if {x}._base is None else {trace.namespace(node_of)}({x}))"


class Guards:
    """Sorts a trace's tensors into inputs, which may be others each time, and fixtures."""

    def __init__(self, trace: Trace, moving: Collection[str]) -> None:
        self.trace, self.scope, spots = trace, trace.namespace, trace.watcher.spots
        self.tensors = [x for x in spots if x.fields and x.is_checked]
        self.storages = {id(x.value._storage.root()): x.value._storage for x in self.tensors}
        self.inputs: dict[Spot, None] = {}
        for spot in spots:
            first = spot.first or spot
            if (then := first.fields) and first.is_checked:
                is_rebound = any(x.read() is not x.value for x in spot.lineage())
                is_rebound |= self.has_other_memory(first)
                is_moving = family(spot.label) in moving and not _is_fixed(spot)
                is_fed = spot.owner is Owner.CALL or is_moving
                if is_fed or is_rebound or not isinstance(then.node, Leaf | None):
                    self.inputs[first] = None
        # For each buffer that is somewhere else on each call: its first input, and how far in.
        self.anchors: dict[int, tuple[Spot, int]] = {}

    def has_other_memory(self, spot: Spot) -> bool:
        then, tensor = spot.then, spot.value
        return then.storage.root() is not tensor._storage.root() or then.address != tensor._address

    def python_checks(self) -> list[str]:
        """Lines that fetch every watched value into its variable, and return a `Miss` or go on."""
        trace, scope = self.trace, self.scope
        keywords = f"kwargs.keys() != {scope(set(trace.kwargs))}" if trace.kwargs else "kwargs"
        lines = [
            self._unless(
                f"len(args) == {len(trace.args)} and not {keywords}",
                "it was called with other arguments",
            )
        ]
        hooks = f"len({scope(global_hook_ids)}) == {len(global_hook_ids)}"
        lines.append(self._unless(hooks, "a hook on all modules was added or removed"))
        for spot in trace.watcher.spots:
            if spot.is_checked:
                lines += self._check(spot)
        lines += [self._unless(f"{scope(holds)}()", why) for holds, why in trace.requirements]
        differentiable = [x for x in self.tensors if x.then.node is not None]
        if (
            trace.has_backward
            and len(differentiable) > 1
            and any(x in self.inputs for x in differentiable)
        ):
            test = _distinct_test(differentiable)
            lines.append(self._unless(test, "two tensors that were distinct are now the same"))
        gone = scope(Miss("something that it uses was deleted"))
        errors = "(AttributeError, LookupError, TypeError, ValueError)"
        return [
            "try:",
            *(f"    {line}" for line in lines),
            f"except {errors}:",
            f"    return {gone}",
        ]

    def _unless(self, test: str, reason: str) -> str:
        return f"if not ({test}): return {self.scope(Miss(reason))}"

    def _check(self, spot: Spot) -> Iterator[str]:
        scope, x, value = self.scope, spot.name, spot.value
        if value is MISSING:
            return
        yield f"{x} = {spot.expression}"
        then, has_moved = describe(value), "False"
        if spot.first is not None and spot.first.is_checked:
            test = f"{x} is {spot.first.name}"
        elif is_plain(value):
            test = f"{x} is {scope(value)} or {scope(is_same_plain)}({x}, {scope(value)})"
        elif fields := spot.fields:
            is_leaf = isinstance(fields.node, Leaf | None)
            then = _describe_tensor(fields.spec, fields.node is not None, is_leaf)
            test = self._input_test(spot) if spot in self.inputs else self._fixture_test(spot)
            if not _is_fixed(spot) and spot not in self.inputs:
                has_moved = f"{x} is not {scope(value)}"
            if fields.node in self.trace.leaves:
                test += f" and not ({x}._node.hooks or {x}._node.after_accumulating)"
        elif isinstance(value, list | tuple | dict | deque):
            test = self._container_test(spot)
        elif isinstance(value, Module):
            count = len(spot.attributes or ())
            test = f"{x} is {scope(value)} and len({scope(vars(value))}) == {count}"
            for table in (*hook_tables(value), value._parameters, value._buffers, value._modules):
                test += (
                    f" and len({scope(table)}) == {len(table)}"
                    if table
                    else f" and not {scope(table)}"
                )
        elif spot.fingerprint is not None:
            test = f"{scope(fingerprint_of)}({x}) == {scope(spot.fingerprint)}"
            if any(storage in recording.exposed for storage in self.trace.foreign):
                test += f" and {x} is {scope(value)}"  # A kernel may be reading this very memory.
        elif spot.owner is Owner.CALL and is_record(value):
            test = f"type({x}) is {scope(type(value))} and len(vars({x})) == {len(vars(value))}"
        else:
            test = f"{x} is {scope(value)}"
            if isinstance(value, FunctionType) and not is_library(value.__code__):
                test += f" and {x}.__code__ is {scope(value.__code__)}"  # For %autoreload.
            elif spot.attributes is not None:
                absent = self.trace.watcher.names.read - spot.attributes
                test += f" and {scope(absent)}.isdisjoint({scope(vars(value))})"
        is_held = (
            isinstance(value, Module | Optimizer) and spot.lineage()[-1].owner is not Owner.CALL
        )
        is_obsolete = f"{x} is not {scope(value)}" if is_held else "False"
        miss = f"{scope(Miss)}({scope(spot.label)}, {scope(then)}, {x}, {has_moved}, {is_obsolete})"
        yield f"if not ({test}): return {miss}"

    def _container_test(self, spot: Spot) -> str:
        scope, x, value = self.scope, spot.name, spot.value
        test = f"type({x}) is {scope(type(value))}"
        if spot.keys is None:
            items = f"{x}.values()" if isinstance(value, dict) else x
            then = list(value.values() if isinstance(value, dict) else value)
            same = f"all(map({scope(operator.is_)}, {items}, {scope(then)}))"
            return f"{test} and len({x}) == {len(then)} and {same}"
        if spot.is_log:
            return test
        if spot.owner is Owner.OPTIMIZER:  # A replay reads these very objects.
            test = f"{x} is {scope(value)}"
        elif isinstance(value, dict):
            test += f" and all(map({scope(is_same_key)}, {x}, {scope(spot.keys)}))"
        return f"{test} and len({x}) == {len(spot.keys)}"

    def _input_test(self, spot: Spot) -> str:
        scope, x, (_, _, spec, node) = self.scope, spot.name, spot.then
        same = f"{x}._spec is {scope(spec)} or {scope(_is_same_spec)}({x}._spec, {scope(spec)})"
        edge = node_expression(spot, self.trace)
        if node is None:
            kind = f"{edge} is None"
        elif isinstance(node, Leaf):
            kind = f"type({edge}) is {scope(Leaf)}"
        else:
            kind = f"not isinstance({edge}, {scope(Leaf | None)})"
        if self.trace.watcher.names.mentions("as_strided", "storage_offset"):
            offset = spot.then.address - spot.then.storage.address
            kind += f" and {x}._address - {x}._storage.address == {offset}"
        return f"type({x}) is {scope(type(spot.value))} and ({same}) and {kind}"

    def _fixture_test(self, spot: Spot) -> str:
        scope, x, tensor, then = self.scope, spot.name, spot.value, spot.then
        node = f"{x}._node" if tensor._base is None else node_expression(spot, self.trace)
        return (
            f"{x} is {scope(tensor)} and {x}._storage is {scope(tensor._storage)} "
            f"and {x}._address == {then.address} and {x}._spec is {scope(then.spec)} "
            f"and {node} is {scope(then.node)}"
        )

    def locate_inputs(self, also_used: Collection[Any]) -> list[str]:
        """Fill `anchors`, and return checks that the inputs lie as they did, relative to all else.

        `also_used` holds the regions that results show, whether or not any kernel touches them.
        """
        trace, lines = self.trace, []
        sharing: dict[int, list[Spot]] = {}
        for spot in self.tensors:
            if buffer := trace.find(spot.then.storage):
                sharing.setdefault(buffer.number, []).append(spot)
        used: dict[int, list[Any]] = {}
        for region in (*(x for step in trace.steps for x in regions(step)), *also_used):
            used.setdefault(region.buffer, []).append(region)
        for number, spots in sharing.items():
            inputs, start = [x for x in spots if x in self.inputs], trace.buffers[number].address
            spans = [(x.then.address - start, x.then.spec.nbytes) for x in inputs]
            is_inside = all(
                any(
                    low <= x.offset and x.offset + x.spec.nbytes <= low + size
                    for low, size in spans
                )
                for x in used.get(number, ())
                if x.spec.numel
            )
            # If anything else shows this memory, nobody can say which of them a kernel meant.
            origin = "0"
            if is_inside and len(inputs) == len(spots):
                self.anchors[number] = inputs[0], spans[0][0]
                origin, start, inputs = (
                    f"{inputs[0].name}._address",
                    inputs[0].then.address,
                    inputs[1:],
                )
            else:
                start = 0
            for spot in inputs:
                test = f"{spot.name}._address - {origin} == {spot.then.address - start}"
                lines.append(self._unless(test, SHARED_MEMORY))
        return lines + self._overlap_checks(sharing)

    def _overlap_checks(self, sharing: dict[int, list[Spot]]) -> list[str]:
        """No buffer that is written may meet another, since kernels are reordered and merged."""
        scope, fixed, now, fed = self.scope, [], [], []
        for buffer in (each for each in self.trace.buffers if not each.is_fresh):
            if buffer.number not in self.anchors:
                fixed.append((buffer.address, buffer.nbytes, buffer.is_written))
                continue
            fields = [spot.then for spot in sharing[buffer.number]]
            low = min(each.address for each in fields)
            nbytes = max(each.address + each.spec.nbytes for each in fields) - low
            now.append((low, nbytes, buffer.is_written))
            anchor = self.anchors[buffer.number][0]
            fed.append((f"{anchor.name}._address + {low - anchor.then.address}", *now[-1][1:]))
        if spans_collide(fixed + now):
            raise Obstacle(SHARED_MEMORY)
        tests = []
        written = [
            spot
            for n, spots in sharing.items()
            if self.trace.buffers[n].is_written
            for spot in spots
        ]
        tests += [f"{spot.name}._storage.writable" for spot in written if spot in self.inputs]
        if any(is_written for _, _, is_written in fed):
            spans = "".join(f"({address}, {nbytes}, {flag}), " for address, nbytes, flag in fed)
            tests.append(f"not {scope(spans_collide)}([{spans} *{scope(fixed)}])")
        elif spans_written := sorted((a, a + n) for a, n, is_written in fixed if is_written and n):
            starts, ends = [*(a for a, _ in spans_written), 2**64], [b for _, b in spans_written]
            for address, nbytes, _ in fed:
                following = f"{scope(starts)}[{scope(bisect_right)}({scope(ends)}, {address})]"
                tests.append(f"{following} >= {address} + {nbytes}")
        owners = [spot.parent for spot in self.trace.gradients.values() if spot.parent]
        if len(owners) > 1 and any(owner in self.inputs for owner in owners):
            tests.append(_distinct_test(owners))
        return [self._unless(test, SHARED_MEMORY) for test in tests]
