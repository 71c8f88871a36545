"""The checks that a call is like the one that was traced, written out as Python."""

from __future__ import annotations

import operator
import textwrap
from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from workbench.compiler.replay.sources import (
    MISSING,
    Owner,
    Source,
    is_plain,
    is_record,
    is_same,
    is_same_plain,
)
from workbench.compiler.replay.trace import Obstacle, Trace, is_hooked
from workbench.compiler.tape import regions, spans_collide
from workbench.core.base import Tensor
from workbench.core.graph import Leaf
from workbench.core.views import node_of
from workbench.nn.modules.module import Module
from workbench.nn.parameter import Parameter
from workbench.optim.optimizer import Optimizer
from workbench.spec.spec import Spec

SHARED_MEMORY = "the tensors that it uses share memory in another way"
_CHECKS_PER_FUNCTION = 48


class Miss(NamedTuple):
    """What a replay returns, having done nothing, when a check fails."""

    label: str
    then: str = ""
    now: Any = MISSING
    # Whether a tensor that was taken for a fixture has been replaced by another.
    has_moved: bool = False
    # Whether a model or an optimizer has been replaced, so that the variant only keeps it alive.
    is_obsolete: bool = False

    @property
    def is_resized(self) -> bool:
        return isinstance(self.now, Tensor) and not self.then.startswith(str(self.now._spec))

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
    fields = operator.attrgetter("shape", "strides", "dtype", "device", "names", "is_flipped")
    return bool(fields(a) == fields(b))


def _is_fixed(source: Source) -> bool:
    return source.owner is Owner.OPTIMIZER or isinstance(source.value, Parameter)


def node_expression(source: Source, trace: Trace) -> str:
    x = source.name
    return f"({x}._node if {x}._base is None else {trace.namespace(node_of)}({x}))"


class Guards:
    """Sorts a trace's tensors into inputs, which may be others each time, and fixtures."""

    def __init__(self, trace: Trace, moving: Collection[str]) -> None:
        self.trace, self.names, sources = trace, trace.namespace, trace.state.sources
        self.tensors = [x for x in sources if x.fields and x.is_checked]
        self.storages = {id(x.value._storage.root()): x.value._storage for x in self.tensors}
        self.inputs: dict[Source, None] = {}
        for source in sources:
            first = source.first or source
            if (then := first.fields) and first.is_checked:
                is_rebound = any(x.read() is not x.value for x in source.lineage())
                is_rebound |= self.has_other_memory(first)
                is_moving = family(source.label) in moving and not _is_fixed(source)
                is_fed = source.owner is Owner.CALL or is_moving
                if is_fed or is_rebound or not isinstance(then.node, Leaf | None):
                    self.inputs[first] = None
        # For each buffer that is somewhere else on each call: its first input, and how far in.
        self.anchors: dict[int, tuple[Source, int]] = {}

    def has_other_memory(self, source: Source) -> bool:
        then, tensor = source.then, source.value
        return then.storage.root() is not tensor._storage.root() or then.address != tensor._address

    def python_checks(self) -> list[str]:
        """Lines that fetch every watched value into its variable, and return a `Miss` or go on."""
        trace, names = self.trace, self.names
        keywords = f"kwargs.keys() != {names(set(trace.kwargs))}" if trace.kwargs else "kwargs"
        lines = [
            self._unless(
                f"len(args) == {len(trace.args)} and not {keywords}",
                "it was called with other arguments",
            )
        ]
        # Most of a module's tables are empty, and one test will do for all of those.
        empty: dict[str, list[str]] = {}
        repeated = {source.first for source in trace.state.sources}
        run: list[str] = []  # Checks in a row that need none of the call's own variables.
        for source in (each for each in trace.state.sources if each.is_checked):
            parent, is_constant = source.parent, self._is_constant(source)
            if is_constant:
                names.objects[source.name] = source.value
            if source.is_fixed and source.keys == [] and source not in repeated and parent:
                empty.setdefault(parent.label, []).append(source.expression)
            elif is_constant and (
                self._is_constant(parent) if parent else source.owner is not Owner.CALL
            ):
                run.append(self._check(source))
            else:
                lines += [*self._set_apart(run), self._check(source)]
                run = []
        for label, tables in empty.items():
            reason = f"{label} gained a hook or a member"
            run.append(self._unless(f"not ({' or '.join(tables)})", reason))
        run += [self._unless(test, f"{x} was changed") for test, x in trace.state.conditions]
        run += [self._unless(f"{names(holds)}()", why) for holds, why in trace.requirements]
        patched = "a function of the library was replaced"
        run += [self._unless(test, patched) for test in trace.state.library.tests(names)]
        lines += self._set_apart(run)
        lines += self._identity_checks()
        gone = names(Miss("something that it uses was deleted"))
        errors = "(AttributeError, LookupError, TypeError, ValueError)"
        return [
            "try:",
            *(textwrap.indent(line, "    ") for line in lines),
            f"except {errors}:",
            f"    return {gone}",
        ]

    def _is_constant(self, source: Source) -> bool:
        """Whether it passes its check only as the very object it was, which any code can name."""
        is_repeat = source.first is not None and source.first.is_checked
        return not self._is_replaceable(source.first if is_repeat and source.first else source)

    def _set_apart(self, checks: list[str]) -> Iterator[str]:
        """Python takes some 10 kB to compile a check, so a model's many go in several functions."""
        if len(checks) <= _CHECKS_PER_FUNCTION:
            yield from checks
            return
        for start in range(0, len(checks), _CHECKS_PER_FUNCTION):
            part = self.names.function((), checks[start : start + _CHECKS_PER_FUNCTION])
            yield f"if miss := {self.names(part)}(): return miss"

    def _unless(self, test: str, reason: str) -> str:
        return f"if not ({test}): return {self.names(Miss(reason))}"

    def _is_replaceable(self, source: Source) -> bool:
        """Whether another object that is like it will do."""
        if source.fields:
            return source in self.inputs
        if source.keys is not None:
            return not source.is_fixed and source.owner is not Owner.OPTIMIZER
        return source.owner is Owner.CALL and is_record(source.value)

    def _identity_checks(self) -> Iterator[str]:
        """Objects that were distinct must be so again: a write to one might show in the other."""
        objects = [x for x in self.trace.state.by_identity.values() if x.is_checked]
        others = [x for x in objects if self._is_replaceable(x) and type(x.value) is not tuple]
        if others:
            fixed = self.names({id(x.value) for x in objects if not self._is_replaceable(x)})
            identities = ", ".join(f"id({source.name})" for source in others)
            test = f"len({{{identities}}} - {fixed}) == {len(others)}"
            yield self._unless(test, "two objects that were distinct are now the same")

    def _check(self, source: Source) -> str:
        names, x, value = self.names, source.name, source.value
        then, has_moved, tests = describe(value), "False", [f"{x} is {names(value)}"]
        if source.first is not None and source.first.is_checked:
            tests = [f"{x} is {source.first.name}"]
        elif is_plain(value):
            tests[0] += f" or {names(is_same_plain)}({x}, {names(value)})"
        elif fields := source.fields:
            is_leaf = isinstance(fields.node, Leaf | None)
            then = _describe_tensor(fields.spec, fields.node is not None, is_leaf)
            is_input = source in self.inputs
            tests = [self._input_test(source) if is_input else self._fixture_test(source)]
            if not _is_fixed(source) and not is_input:
                has_moved = f"{x} is not {names(value)}"
            if fields.node in self.trace.ends:
                inline = f"not ({x}._node.hooks or {x}._node.after_accumulating)"
                tests.append(inline if is_leaf else f"not {names(is_hooked)}({x}._node)")
        elif self._is_replaceable(source):
            tests = [f"type({x}) is {names(type(value))}"]
            tests += [f"{x}.maxlen == {value.maxlen}"] if isinstance(value, deque) else []
        elif self.trace.state.watches_class(type(value)):
            tests.append(f"type({x}) is {names(type(value))}")
        if source.attribute_count is not None:
            tests.append(f"len({x}.__dict__) == {source.attribute_count}")
        if source.keys is not None:
            tests.append(self._keys_test(x, source.keys, isinstance(value, dict)))
        absent = () if source.is_fixed else sorted(source.absent)
        tests += [f"{names(name)} not in {x}.__dict__" for name in absent]
        is_held = (
            isinstance(value, Module | Optimizer) and source.lineage()[-1].owner is not Owner.CALL
        )
        is_obsolete = f"{x} is not {names(value)}" if is_held else "False"
        details = f"{names(source.label)}, {names(then)}, {x}, {has_moved}, {is_obsolete}"
        test = f"if not ({' and '.join(tests)}): return {names(Miss)}({details})"
        return f"{x} = {source.expression}\n{test}"

    def _keys_test(self, x: str, keys: list[Any], is_dict: bool) -> str:
        if not keys:
            return f"not {x}" if is_dict else f"not len({x})"
        if not is_dict:
            return f"len({x}) == {len(keys)}"
        if all(type(key) is str for key in keys):
            return f"[*{x}] == {self.names(keys)}"
        same = f"all(map({self.names(is_same)}, {x}, {self.names(keys)}))"
        return f"len({x}) == {len(keys)} and {same}"

    def _input_test(self, source: Source) -> str:
        names, x, (_, _, spec, node) = self.names, source.name, source.then
        same = f"{x}._spec is {names(spec)} or {names(_is_same_spec)}({x}._spec, {names(spec)})"
        edge = node_expression(source, self.trace)
        if node is None:
            kind = f"{edge} is None"
        elif isinstance(node, Leaf):
            kind = f"type({edge}) is {names(Leaf)}"
        else:
            kind = f"not isinstance({edge}, {names(Leaf | None)})"
        buffer, base = self.trace.find(source.then.storage), source.value._base
        if node is None and buffer and buffer.is_written and (base is None or base._node is None):
            kind += (
                f" and ({x}._base is None or {x}._base._node is None)"  # Or autograd may object.
            )
        if any("as_strided" in name or "offset" in name for name in self.trace.state.names):
            offset = source.then.address - source.then.storage.address
            kind += f" and {x}._address - {x}._storage.address == {offset}"
        return f"type({x}) is {names(type(source.value))} and ({same}) and {kind}"

    def _fixture_test(self, source: Source) -> str:
        names, x, tensor, then = self.names, source.name, source.value, source.then
        node = f"{x}._node" if tensor._base is None else node_expression(source, self.trace)
        return (
            f"{x} is {names(tensor)} and {x}._storage is {names(tensor._storage)} "
            f"and {x}._address == {then.address} and {x}._spec is {names(then.spec)} "
            f"and {node} is {names(then.node)}"
        )

    def locate_inputs(self, also_used: Collection[Any]) -> list[str]:
        """Fill `anchors`, and return checks that the inputs lie as they did, relative to all else.

        `also_used` holds the regions that results show, whether or not any kernel touches them.
        """
        trace, lines = self.trace, []
        sharing: dict[int, list[Source]] = {}
        for source in self.tensors:
            if buffer := trace.find(source.then.storage):
                sharing.setdefault(buffer.number, []).append(source)
        used: dict[int, list[Any]] = {}
        for region in (*(x for step in trace.steps for x in regions(step)), *also_used):
            used.setdefault(region.buffer, []).append(region)
        for number, sources in sharing.items():
            inputs, start = [x for x in sources if x in self.inputs], trace.buffers[number].address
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
            if is_inside and len(inputs) == len(sources):
                self.anchors[number] = inputs[0], spans[0][0]
                origin, start, inputs = (
                    f"{inputs[0].name}._address",
                    inputs[0].then.address,
                    inputs[1:],
                )
            else:
                start = 0
            for source in inputs:
                test = f"{source.name}._address - {origin} == {source.then.address - start}"
                lines.append(self._unless(test, SHARED_MEMORY))
        return lines + self._overlap_checks(sharing)

    def _overlap_checks(self, sharing: dict[int, list[Source]]) -> list[str]:
        """No buffer that is written may meet another, since kernels are reordered and merged."""
        names, fixed, now, fed = self.names, [], [], []
        for buffer in (each for each in self.trace.buffers if not each.is_fresh):
            if buffer.number not in self.anchors:
                fixed.append((buffer.address, buffer.nbytes, buffer.is_written))
                continue
            fields = [source.then for source in sharing[buffer.number]]
            low = min(each.address for each in fields)
            nbytes = max(each.address + each.spec.nbytes for each in fields) - low
            now.append((low, nbytes, buffer.is_written))
            anchor = self.anchors[buffer.number][0]
            fed.append((f"{anchor.name}._address + {low - anchor.then.address}", *now[-1][1:]))
        if spans_collide(fixed + now):
            raise Obstacle(SHARED_MEMORY)
        tests = []
        written = [
            source
            for n, sources in sharing.items()
            if self.trace.buffers[n].is_written
            for source in sources
        ]
        tests += [f"{source.name}._storage.writable" for source in written if source in self.inputs]
        if any(is_written for _, _, is_written in fed):
            spans = "".join(f"({address}, {nbytes}, {flag}), " for address, nbytes, flag in fed)
            tests.append(f"not {names(spans_collide)}([{spans} *{names(fixed)}])")
        elif spans_written := sorted((a, a + n) for a, n, is_written in fixed if is_written and n):
            starts, ends = [*(a for a, _ in spans_written), 2**64], [b for _, b in spans_written]
            for address, nbytes, _ in fed:
                following = f"{names(starts)}[{names(bisect_right)}({names(ends)}, {address})]"
                tests.append(f"{following} >= {address} + {nbytes}")
        return [self._unless(test, SHARED_MEMORY) for test in tests]
