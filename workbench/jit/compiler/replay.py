"""From a finished trace to a function that checks a call, runs it and builds its results.

For `lambda x: x * w`, where `w` is a global that needs no gradient, it is about this:

    v0 = args[0]                                    # v: a watched value
    if not v0._spec is c0: return c1                # c: an object from the scope; here, a Miss
    v1 = c2[c3]
    if not (v1 is c4 and v1._address == 94208): return c5
    s2 = c6()                                       # s: new storage; a: an arena
    status = c7(v0._address, s2.address)            # all the kernels
    t0 = c8(c9)                                     # t: a new tensor; w: a view
    t0._storage, t0._spec = s2, c0
    return t0
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

from workbench.core.graph import Leaf
from workbench.jit.compiler.executable import Executable
from workbench.jit.compiler.gradient import CompiledNode, Derivatives
from workbench.jit.compiler.guards import Guards, Miss, node_expression
from workbench.jit.compiler.results import Results, tensors_in
from workbench.jit.compiler.tracing import Action, Obstacle, Trace, undo_actions
from workbench.kernels.backend import FAULT_BITS
from workbench.kernels.interrupts import uninterrupted
from workbench.spec.devices import META

_PARAMETERS = ("args", "kwargs")


class Variant:
    """One way to call a function. `replay(args, kwargs)` returns its result, or a `Miss`."""

    replay: Callable[..., Any]
    executable: Executable | None = None
    labels: dict[int, str]
    fingerprint: Any = None

    def __init__(self, trace: Trace, checks: list[str]) -> None:
        self.check = trace.namespace.function(_PARAMETERS, checks)  # Gives a `Miss`, or None.


def eager_variant(trace: Trace, moving: Collection[str]) -> Variant:
    """Calls like this one go straight to the function."""
    guards = Guards(trace, moving)
    guards.inputs = dict.fromkeys(guards.tensors)
    checks = guards.python_checks()
    variant = Variant(trace, checks)
    call = f"return {trace.namespace(trace.function)}(*args, **kwargs)"
    variant.replay = trace.namespace.function(_PARAMETERS, [*checks, call])
    return variant


class Replay:
    """The constructor raises `Obstacle`, having changed nothing, if there can be no replay."""

    def __init__(self, trace: Trace, result: Any, moving: Collection[str], name: str) -> None:
        self.trace, self.scope, self.name = trace, trace.namespace, name
        trace.watch_leaves(tensors_in(result))
        self.guards = guards = Guards(trace, moving)
        self.results = results = Results(trace, guards, result)
        self.derivatives = Derivatives(trace, results, name) if results.outputs else None
        results.outputs = [(name, None, spec) for name, _, spec in results.outputs]  # type: ignore[misc]
        shown = [region for _, region in results.made]
        if any(buffer.device is META for buffer in trace.buffers):
            raise Obstacle("its tensors are on the meta device")
        for buffer in filter(None, map(trace.find, trace.foreign)):
            if buffer.is_written or any(region.buffer == buffer.number for region in shown):
                raise Obstacle("it writes to, or returns, a tensor that it made over a NumPy array")
        located = guards.locate_inputs([*shown, *trace.gradient_regions])
        self.checks = guards.python_checks() + located
        # These must outlive the tensors that the trace made.
        self.kept = [trace.buffers[region.buffer].ref() for region in shown]

    def finish(self) -> tuple[Variant, Any]:
        """Compile, and run the traced call. The caller has let go of the trace's own result."""
        trace, results, scope = self.trace, self.results, self.scope
        bumps = list(self._bumps())
        ending = [*results.construction(), *self._attachment(), *results.finished]
        variables = {spot.name: spot.value for spot in trace.watcher.spots}
        # With the traced tensors out of the program's variables, whatever memory is still alive is
        # either in `self.kept` or out of our sight. The rest is scratch.
        trace.restore()
        storages = trace.living()
        living = [x.number for x in trace.buffers if storages[x.number] is not None]
        fresh = [number for number in living if trace.buffers[number].is_fresh]
        fixed = {
            x.number: x.address
            for x in trace.buffers
            if x.kept and x.number not in self.guards.anchors
        }
        executable = Executable(trace, living, fixed, self.name)
        fail = partial(_failure, executable, trace.actions)
        with uninterrupted():
            try:
                executable.run_on([x.address for x in trace.buffers], trace.numbers, fail)
            except Exception:
                trace.abandon(None)
                raise
            trace.is_replayed = False

        variant = Variant(trace, self.checks)
        variant.executable = executable
        spots = ((trace.find(spot.then.storage), spot.label) for spot in self.guards.tensors)
        variant.labels = {buffer.number: label for buffer, label in spots if buffer}
        running = self._running(executable, fresh, fail)
        variant.replay = scope.function(_PARAMETERS, [*self.checks, *running, *bumps, *ending])
        # It holds addresses, so it must hold their memory.
        vars(variant.replay)["memory"] = [trace.buffers[number].kept for number in fixed]
        if self.derivatives is not None:
            self._allow_rerun(self.derivatives, variant.check)
        variables |= {f"s{number}": storages[number] for number in fresh}
        variables |= {"args": trace.args, "kwargs": trace.kwargs}
        used = {x: variables[x] for x in re.findall(r"\w+", " ".join(ending)) if x in variables}
        return variant, scope.function(used, ending)(**used)

    def _running(self, executable: Executable, fresh: Sequence[int], fail: Any) -> Iterator[str]:
        trace, scope = self.trace, self.scope
        # Old gradients go first, so that the new ones can have their memory.
        yield from (f"{x.expression} = None" for x in trace.gradients.values() if not x.is_checked)
        yield from (f"s{number} = {scope(trace.buffers[number].allocator())}()" for number in fresh)
        yield from (f"a{index} = {scope(each)}()" for index, each in enumerate(executable.arenas))
        words = [self.results.place_of(number)[1] for number in executable.buffers]
        words += [f"a{index}.address" for index in range(len(executable.arenas))]
        words += [f"*{scope(action.function)}()" for action in trace.actions]
        yield f"status = {scope(executable.run)}({', '.join(words)})"
        yield f"if status: raise {scope(fail)}(status)"

    def _bumps(self) -> Iterator[str]:
        """Count a write wherever the traced call did, so that autograd notices it."""
        inputs = {id(spot.then.storage): spot for spot in self.guards.inputs}
        for reference, version in self.trace.versions.values():
            if (storage := reference()) is not None and storage.version != version:
                spot = inputs.get(id(storage))
                yield f"{f'{spot.name}._storage' if spot else self.scope(storage)}.version += 1"

    def _attachment(self) -> Iterator[str]:
        derivatives, scope = self.derivatives, self.scope
        if derivatives is None:
            return
        edges = "".join(
            f"{spot.name}._node, "
            if isinstance(spot.then.node, Leaf | None)
            else f"{node_expression(spot, self.trace)}, "
            for spot in derivatives.inputs
        )
        places = map(self.results.place_of, derivatives.saved)
        saved = "".join(
            f"({storage}, {address}, {storage}.version), " for storage, address in places
        )
        call = "(args, kwargs)" if self.is_pure() else "None"
        names = [name for name, _, _ in self.results.outputs]
        if len(names) == 1:
            node = f"{scope(CompiledNode)}({scope(derivatives)}, ({edges}), ({saved}), {call})"
            yield f"{names[0]}._node = {node}"
        else:
            yield f"{scope(derivatives.attach)}(({', '.join(names)}), ({edges}), ({saved}), {call})"

    def is_pure(self) -> bool:
        writes = any(buffer.is_written and not buffer.is_fresh for buffer in self.trace.buffers)
        return not (writes or self.trace.actions or self.results.has_effects)

    def _allow_rerun(self, derivatives: Derivatives, check: Callable[..., Miss | None]) -> None:
        for program in derivatives.programs.values():
            program.release_memory()
        if self.is_pure():
            derivatives.rerun = partial(_rerun, self.trace.function, check)


def _rerun(function: Any, check: Any, args: Any, kwargs: Any) -> Any:
    if (miss := check(args, kwargs)) is not None:
        raise RuntimeError(
            f"create_graph=True needs to run a compiled call again, but {miss.reason()}"
        )
    return function(*args, **kwargs)


def _failure(executable: Executable, actions: Sequence[Action], status: int) -> Exception:
    undo_actions(actions, executable.program.kernels[status >> FAULT_BITS].position)
    return executable.failure(status)
