"""From a finished trace to a function that checks a call, runs it and builds its results.

For `lambda x: x * w`, where `w` is a global that needs no gradient, it is about this:

    v0 = args[0]                                    # v: a source's value
    if not v0._spec is c0: return c1                # c: an object in the namespace; here, a Miss
    v1 = c2[c3]
    if not (v1 is c4 and v1._address == 94208): return c5
    s2 = c6()                                       # s: new storage; a: an arena
    status = c7(v0._address, s2.address)            # all the kernels
    t0 = c8(s2, s2.address, c0)                     # t: a new tensor; w: a view
    return t0
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

from workbench.compiler.control import call_as
from workbench.compiler.executable import Executable
from workbench.compiler.replay.gradient import HIGHER_ORDER, CompiledNode, Derivatives
from workbench.compiler.replay.guards import Guards, Miss, node_expression
from workbench.compiler.replay.results import Results
from workbench.compiler.replay.sources import Owner, Source
from workbench.compiler.replay.trace import Action, Obstacle, Trace
from workbench.compiler.report import Report
from workbench.core.base import Tensor
from workbench.core.execution import copy_values, duplicate
from workbench.core.graph import Leaf
from workbench.core.pytree import tensors_in
from workbench.kernels.cpu.host_memory import return_spare_memory
from workbench.kernels.cuda.late_faults import take_late_fault
from workbench.spec.devices import CPU, META

_PARAMETERS = ("args", "kwargs")
# Past this, saving tensors on every call, in case of a fault, costs more than it gains.
MOST_BYTES_SAVED = 1 << 20


class Variant:
    """One way to call a function. The constructor raises `Obstacle` if there can be none.

    `replay(args, kwargs)` returns the call's result, or a `Miss`.
    """

    def __init__(self, trace: Trace, result: Any, moving: Collection[str], name: str) -> None:
        writer = _Writer(trace, result, moving, name)
        self.executable = writer.executable
        self.replay = trace.namespace.function(_PARAMETERS, [*writer.checks, *writer.body()])
        # It holds addresses, so it must hold their memory.
        vars(self.replay)["memory"] = [trace.buffers[number].kept for number in writer.fixed]
        if writer.derivatives is not None:
            check = trace.namespace.function(_PARAMETERS, writer.checks)
            writer.derivatives.settle(trace.function, check, [x[1] for x in writer.results.outputs])
        arguments = (x for x in writer.guards.tensors if any(x.value is y for y in trace.args))
        # If so, a call that passes the checks cannot tell its arguments from twins of them.
        self.allows_twins = not any(map(writer.results.involve, arguments))
        buffers = ((trace.find(x.then.storage), x.label) for x in writer.guards.tensors)
        labels = {buffer.number: label for buffer, label in buffers if buffer}
        self.report = Report([writer.executable], labels=labels)


class _Writer:
    def __init__(self, trace: Trace, result: Any, moving: Collection[str], name: str) -> None:
        self.trace, self.names = trace, trace.namespace
        trace.watch_leaves(tensors_in(result))
        if trace.obstacle is not None:
            raise trace.obstacle
        for source in trace.state.options_passed_at_run_time():
            source.is_checked = False
        self.guards = guards = Guards(trace, moving)
        self.results = results = Results(trace, guards, result)
        self.derivatives = Derivatives(trace, results, name) if results.outputs else None
        shown = [region for _, region in results.made]
        self._refuse_hidden_inputs({region.buffer for region in shown})
        located = guards.locate_inputs([*shown, *trace.gradient_regions])
        self.checks = guards.python_checks() + located
        # The traced call's own graph holds more than this, but a replay has no such graph.
        needed = {x.buffer for x in shown} | set(self.derivatives.saved if self.derivatives else ())
        self.living = [x.number for x in trace.buffers if x.number in needed or not x.is_fresh]
        kept = (x for x in trace.buffers if x.kept and x.number not in guards.anchors)
        self.fixed = {buffer.number: buffer.address for buffer in kept}
        return_spare_memory()  # The traced call's, for which a replay has an arena.
        self.executable = Executable(trace, self.living, self.fixed, name)

    def _refuse_hidden_inputs(self, shown: set[int]) -> None:
        trace = self.trace
        if any(buffer.device is META for buffer in trace.buffers):
            raise Obstacle("its tensors are on the meta device")
        for buffer in filter(None, map(trace.find, trace.foreign)):
            if buffer.is_written or buffer.number in shown:
                raise Obstacle("it writes to, or returns, a tensor that it made over a NumPy array")
        # A replay counts an optimizer's step before any kernel runs.
        for source in self.guards.tensors if trace.actions else ():
            is_count = source.owner is Owner.OPTIMIZER and source.label.endswith("['step']")
            if is_count and trace.find(source.then.storage):
                raise Obstacle("it uses an optimizer's step count")

    def _tensors_in(self, buffers: Collection[int]) -> list[Source]:
        found = ((x, self.trace.find(x.then.storage)) for x in self.guards.tensors)
        return [source for source, buffer in found if buffer and buffer.number in buffers]

    def body(self) -> Iterator[str]:
        trace, names, executable = self.trace, self.names, self.executable
        if self.derivatives is not None:
            miss = names(Miss(HIGHER_ORDER))
            yield f"if {names(self.derivatives)}.is_differentiated_twice: return {miss}"
        # Old gradients go first, so that the new ones can have their memory.
        yield from (f"{source.expression} = None" for source in trace.cleared_early)
        for buffer in map(trace.buffers.__getitem__, self.living):
            if buffer.is_fresh:
                yield f"s{buffer.number} = {names(buffer.allocator())}()"
        yield from (f"a{index} = {names(each)}()" for index, each in enumerate(executable.arenas))
        at_risk = self._tensors_in(executable.buffers_at_risk)
        if sum(source.then.spec.nbytes for source in at_risk) > MOST_BYTES_SAVED:
            raise Obstacle(f"it writes to {at_risk[0].label} before a kernel that may fail")
        copies = (f"({x.name}, {names(duplicate)}({x.name})), " for x in at_risk)
        yield f"before = ({''.join(copies)})"
        yield f"numbers = ({''.join(f'*{names(x.function)}(), ' for x in trace.actions)})"
        words = [self.results.place_of(number)[1] for number in executable.buffers]
        words += [f"a{index}.address" for index in range(len(executable.arenas))]
        is_on_cpu = all(buffer.device is CPU for buffer in trace.buffers)
        start_over = partial(_start_over, trace.function, trace.actions, is_on_cpu)
        words += ["*numbers"] if trace.actions else []
        yield f"if {names(executable.run)}({', '.join(words)}):"
        yield f"    return {names(start_over)}(before, args, kwargs)"
        yield from self._bumps()
        yield from self.results.construction()
        yield from self._attachment()
        yield from self.results.finished

    def _bumps(self) -> Iterator[str]:
        """Count a write wherever the traced call did, so that autograd notices it."""
        inputs = {id(source.then.storage): source for source in self.guards.inputs}
        fixed = []
        for reference, version in self.trace.versions.values():
            if (storage := reference()) is None or storage.version == version:
                continue
            if source := inputs.get(id(storage)):
                yield f"{source.name}._storage.version += 1"
            else:
                fixed.append(storage)
        if fixed:
            yield f"for each in {self.names(fixed)}: each.version += 1"

    def _attachment(self) -> Iterator[str]:
        derivatives, names = self.derivatives, self.names
        if derivatives is None:
            return
        edges = "".join(
            f"{source.name}._node, "
            if isinstance(source.then.node, Leaf | None)
            else f"{node_expression(source, self.trace)}, "
            for source in derivatives.inputs
        )
        places = map(self.results.place_of, derivatives.saved)
        saved = "".join(
            f"({storage}, {address}, {storage}.version), " for storage, address in places
        )
        written = self._tensors_in({x.number for x in self.trace.buffers if x.is_written})
        read = self._tensors_in({x.number for x in self.trace.buffers if not x.is_written})
        versions = "".join(f"{x.name}, {x.name}._storage.version, " for x in read)
        call = f"(args, kwargs, numbers, ({''.join(f'{x.name}, ' for x in written)}), ({versions}))"
        outputs = [name for name, _, _ in self.results.outputs]
        rest = f"({edges}), ({saved}), {call}"
        if len(outputs) == 1:
            yield f"{outputs[0]}._node = {names(CompiledNode)}({names(derivatives)}, {rest})"
        else:
            yield f"{names(derivatives.attach)}(({', '.join(outputs)}), {rest})"


def _start_over(
    function: Callable[..., Any],
    actions: Sequence[Action],
    is_on_cpu: bool,
    before: Sequence[tuple[Tensor, Tensor]],
    args: Any,
    kwargs: Any,
) -> Any:
    """A kernel has failed. Undo the replay, and let the plain function meet the fault itself."""
    __tracebackhide__ = True  # IPython then leaves this frame out.
    # A GPU reports a fault late and only once, and it may be that of earlier work.
    late = None if is_on_cpu else take_late_fault()
    for action in reversed(actions):
        action.undo()
    for tensor, values in before:
        copy_values(tensor, values)
    if late is not None:
        raise late
    return call_as(True, function, args, kwargs)
