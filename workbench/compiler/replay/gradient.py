"""The backward pass of a compiled call, for a `backward()` outside it: another program."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from workbench.compiler.control import call_as
from workbench.compiler.executable import Executable
from workbench.compiler.replay.guards import Miss
from workbench.compiler.replay.results import Results
from workbench.compiler.replay.sources import Source
from workbench.compiler.replay.trace import Obstacle, Recording, Trace
from workbench.compiler.tape import regions, written_operands
from workbench.core.base import Tensor, allocate, make_tensor
from workbench.core.engine import BackwardPass
from workbench.core.execution import contiguous_values, copy_values, duplicate
from workbench.core.grad_mode import no_grad, state
from workbench.core.graph import Edges, Gradients, Leaf, Node, next_order, restore
from workbench.core.pytree import tensors_in
from workbench.core.settings import restoring, snapshot
from workbench.core.views import node_of
from workbench.kernels import recording
from workbench.kernels.storage import Storage
from workbench.spec.spec import Spec, contiguous_spec

# Each output gets a backward program of its own, for when the others have no gradient. Zeros in
# their place would not do: an unused output such as `log(p)` can turn a zero into a NaN.
MOST_OUTPUTS = 16
HIGHER_ORDER = "a backward pass from its results has create_graph=True"


class Derivatives:
    """The programs that send gradients from some outputs of a trace to its inputs."""

    def __init__(self, trace: Trace, results: Results, name: str) -> None:
        outputs = results.outputs
        if len(outputs) > MOST_OUTPUTS:
            raise Obstacle(f"it gives more than {MOST_OUTPUTS} tensors that require gradients")
        self.name, self.specs = name, [spec for _, _, spec in outputs]
        self.positions, self.settings = results.positions, snapshot()
        self.inputs: list[Source] = []
        # Once it is, later calls run their Python, and so leave a graph that can be used again.
        self.is_differentiated_twice = False
        nodes = [
            node for node in trace.nodes_under(x[1] for x in outputs) if self._ends(trace, node)
        ]
        # The forward buffers that any of the programs reads.
        self.saved: list[int] = []
        choices = dict.fromkeys([tuple(range(len(outputs))), *((i,) for i in range(len(outputs)))])
        self.programs = {
            chosen: _Program(self, trace, [outputs[i][1:] for i in chosen], nodes)
            for chosen in choices
        }
        # For each output, the nodes that a backward pass from it would use up.
        spent = [
            {x for x in trace.nodes_under([node]) if x.order > trace.started and x.holds_tensors()}
            for _, node, _ in outputs
        ]
        self.is_reusable = not any(spent)
        if any(program.error is None for program in self.programs.values()):
            _refuse_unless_like_eager(trace, results)
            if any(spent) and any(a.isdisjoint(b) for a in spent for b in spent):
                raise Obstacle("its results could each have a backward pass of their own")

    def settle(self, function: Callable[..., Any], check: Callable[..., Any], roots: Edges) -> None:
        """Let go of the traced call's memory, and keep what it takes to run a call again."""
        self.function, self.check = function, check
        for program in self.programs.values():
            program.release_memory()
        for node in filter(None, roots):
            noting = partial(_noting, weakref.ref(self), weakref.ref(node))
            vars(node).setdefault("backward", noting)

    def _ends(self, trace: Trace, node: Node) -> bool:
        """Whether gradients leave the call at this node. If so, note whose node it is."""
        if node.order > trace.started and not isinstance(node, Leaf):
            if node.hooks or (node.retained and node.retained()):
                raise Obstacle("one of its tensors has a hook, or retains its gradient")
            if node.runs_user_code:
                raise Obstacle(f"a backward pass outside it would run {node.name}")
            return False
        owners = (x for x in trace.state.sources if x.is_checked and x.fields)
        source = next((x for x in owners if node_of(x.value) is node), None)
        tensor = node.tensor() if isinstance(node, Leaf) else None
        if (
            source is None
            and isinstance(node, Leaf)
            and (tensor is None or tensor._node is not node)
        ):
            return False
        if source is None:
            raise Obstacle(
                "its result depends on a tensor that requires grad and that it does not name"
            )
        self.inputs.append(source)
        return True

    def attach(self, outputs: Sequence[Tensor], edges: Edges, saved: Any, call: Any) -> None:
        node = CompiledNode(self, edges, saved, call)
        for index, output in enumerate(outputs):
            output._node = node.output_node(index, output._spec)


def _noting(owner: Any, node: Any, grad: Any, wanted: Edges) -> Gradients:
    """The backward step of a traced call's result, which shows how the program will use others."""
    if state.enabled and (derivatives := owner()) is not None:
        derivatives.is_differentiated_twice = True
    return type(node()).backward(node(), grad, wanted)  # type: ignore[no-any-return]


def _refuse_unless_like_eager(trace: Trace, results: Results) -> None:
    """One node must do all that the call's own nodes could, higher derivatives included."""
    nodes = [node for _, node, _ in results.outputs]
    below = trace.nodes_under(edge for node in nodes for edge in node.edges if edge is not None)
    if not set(below).isdisjoint(nodes):  # A hook on it would miss a part of its gradient.
        raise Obstacle("one of its results that require grad is computed from another")
    if results.has_effects or None in results.positions:
        raise Obstacle("it assigns to a variable, and its results require grad")
    stale = {x.number for x in trace.buffers if x.is_written and not x.is_fresh}
    for step in trace.steps:
        if any(region.buffer in stale for region in regions(step)):
            stale.update(step.operands[index].buffer for index in written_operands(step.launch))
    outputs = {name for name, _, _ in results.outputs}
    if any(name in outputs and region.buffer in stale for name, region in results.made):
        raise Obstacle("its results require grad, and depend on a tensor that it overwrites")


class _SameNumbers(recording.Recorder):
    """Runs every launch, with the random numbers that an earlier call drew."""

    def __init__(self, numbers: Sequence[Any]) -> None:
        self.numbers = iter(numbers)

    def launch(self, kernel: Any, operands: Sequence[Any]) -> bool:
        return False

    def each_call(self, function: Any, undo: Any) -> Sequence[Any]:
        return [next(self.numbers)]


class _Program:
    def __init__(
        self, owner: Derivatives, trace: Trace, roots: Sequence[tuple[Node, Spec]], ends: Edges
    ) -> None:
        self.name, self.tape = f"the gradient of {owner.name}", Recording()
        tape, self.error = self.tape, None
        try:
            self._record(roots, ends, trace.started)
        except Obstacle:
            raise
        except Exception as error:  # Eager code would raise this only in a backward pass.
            self.error = error.with_traceback(None)
            tape.clear()
            return
        for buffer in (x for x in tape.buffers if x.is_fresh or x.number in self.seeds):
            buffer.kept = None
            if buffer.ref() is not None:
                raise Obstacle("its backward pass keeps a gradient, which it must do every time")
        if any(buffer.is_written and not buffer.is_fresh for buffer in tape.buffers):
            raise Obstacle("its backward pass writes to a tensor from the forward pass")
        self.saved: dict[int, int] = {}
        for buffer in tape.buffers:
            storage = buffer.kept
            if storage is not None and buffer.number not in self.seeds:
                number = trace.buffer_for(storage, buffer.device).number
                if number not in owner.saved:
                    owner.saved.append(number)
                self.saved[buffer.number] = owner.saved.index(number)
        trace.gradient_regions += [
            region._replace(buffer=owner.saved[self.saved[region.buffer]])
            for step in tape.steps
            for region in regions(step)
            if region.buffer in self.saved
        ]
        self.outputs = {x.buffer: x.spec for x in self.results if x is not None}

    def _record(self, roots: Sequence[tuple[Node, Spec]], ends: Edges, oldest: int) -> None:
        tape = self.tape
        seeds = [allocate(contiguous_spec(x.shape, x.dtype, x.device)) for _, x in roots]
        self.seeds = [tape.buffer_of(seed).number for seed in seeds]
        with recording.recording_with(tape), no_grad():
            start = [(node, seed) for (node, _), seed in zip(roots, seeds, strict=True)]
            arrived = BackwardPass(True).propagate(start, False, oldest)
            grads = [_own(arrived.get(node), tape) for node in ends]  # type: ignore[arg-type]
        self.results = [None if grad is None else tape.region_of(grad) for grad in grads]

    def reads(self, saved: int) -> bool:
        return self.error is None and saved in self.saved.values()

    def release_memory(self) -> None:
        for buffer in self.tape.buffers:
            buffer.kept = None

    @cached_property
    def executable(self) -> Executable:
        return Executable(self.tape, self.outputs.keys(), {}, self.name)

    def run(self, grads: Sequence[Tensor], saved: Sequence[int]) -> Gradients:
        if self.error is not None:
            raise copy.copy(self.error)
        executable, buffers = self.executable, self.tape.buffers
        addresses, seeds = [0] * len(buffers), list(map(contiguous_values, grads))
        storages: dict[int, Storage] = {}
        for number, seed in zip(self.seeds, seeds, strict=True):
            addresses[number] = seed._address
        for number, index in self.saved.items():
            addresses[number] = saved[index]
        for number in self.outputs:
            storages[number] = buffers[number].allocator()()
            addresses[number] = storages[number].address
        numbers = [number for action in self.tape.actions for number in action.function()]
        executable.run_on(addresses, numbers)
        return [
            x and make_tensor(storages[x.buffer], addresses[x.buffer] + x.offset, x.spec)
            for x in self.results
        ]


def _own(grad: Tensor | None, tape: Recording) -> Tensor | None:
    return grad if grad is None or tape.is_fresh(grad._storage) else duplicate(grad)


class CompiledNode(Node):
    """`saved` holds a storage, an address and a version for each buffer that the gradients read."""

    name = "CompiledBackward"

    def __init__(self, derivatives: Derivatives, edges: Edges, saved: Any, call: Any) -> None:
        specs = derivatives.specs
        self.edges, self.spec, self.order = (
            edges,
            specs[0] if len(specs) == 1 else None,
            next_order(),
        )
        self.derivatives, self.saved = derivatives, (saved, call)

    def holds_tensors(self) -> bool:
        return bool(self.saved) and not self.derivatives.is_reusable

    def release(self) -> None:
        if not self.derivatives.is_reusable:
            self.saved = None

    def backward(self, grad: Any, wanted: Edges) -> Gradients:
        grads: dict[int, Tensor] = {0: grad} if self.spec is not None else grad
        chosen, programs = tuple(sorted(grads)), self.derivatives.programs
        saved, call = self.saved_values()
        for at, (storage, _, version) in enumerate(saved):
            if storage.version != version and any(programs[i,].reads(at) for i in chosen):
                spec = self.derivatives.specs[0].with_shape(())
                restore((storage, 0, spec, version), None, self)
        if state.enabled:
            with restoring(self.derivatives.settings):
                return self._recorded(grads, call)
        recording.before_access(None, is_write=True)  # It runs now, and is not recorded.
        addresses = [address for _, address, _ in saved]
        with recording.recording_with(None):
            if chosen in programs:
                return programs[chosen].run([grads[index] for index in chosen], addresses)
            parts = [programs[index,].run([grads[index]], addresses) for index in chosen]
        found = [[part for part in each if part is not None] for each in zip(*parts, strict=True)]
        return [sum(each[1:], each[0]) if each else None for each in found]

    def _recorded(self, grads: dict[int, Tensor], call: Any) -> Gradients:
        """For higher derivatives: run the function again, eagerly, and differentiate that."""
        derivatives, started = self.derivatives, next_order()
        derivatives.is_differentiated_twice = True
        args, kwargs, numbers, written, read = call
        miss = derivatives.check(args, kwargs)
        for tensor, version in zip(read[::2], read[1::2], strict=True):
            if tensor._storage.version != version:
                miss = Miss(f"a {tensor._spec} that it reads was modified by an inplace operation")
        if miss is not None:
            raise RuntimeError(
                f"create_graph=True needs to run {derivatives.name} again, but {miss.reason()}"
            )
        # Such as a batch norm's averages, which must not count the batch twice.
        before = [(tensor, duplicate(tensor), tensor._storage.version) for tensor in written]
        with recording.recording_with(_SameNumbers(numbers)):
            outputs = tensors_in(call_as(True, derivatives.function, args, kwargs))
        for tensor, values, version in before:
            copy_values(tensor, values)
            tensor._storage.version = version
        wholes = [x if x._base is None else x._base for x in outputs]
        roots = [(node_of(wholes[derivatives.positions[i]]), grad) for i, grad in grads.items()]  # type: ignore[index]
        arrived = BackwardPass(True).propagate(roots, False, started)  # type: ignore[arg-type]
        return [arrived.pop(edge, None) for edge in self.edges]  # type: ignore[arg-type]
