"""Run a call just as the plain function would, and write down all that it does and touches."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from workbench.compiler.control import call_as
from workbench.compiler.deferral import LONGEST_STRETCH
from workbench.compiler.executable import Executable
from workbench.compiler.replay.codegen import Namespace
from workbench.compiler.replay.observer import Observer
from workbench.compiler.replay.reachable import Reachable
from workbench.compiler.replay.sources import (
    MISSING,
    Owner,
    Source,
    is_dense_tensor,
    is_plain,
    is_same,
)
from workbench.compiler.tape import (
    READ,
    Cut,
    Region,
    Tape,
    Variable,
    can_fail,
    describe_location,
    user_location,
)
from workbench.core.base import Tensor
from workbench.core.grad_mode import state
from workbench.core.graph import Leaf, Node, next_order
from workbench.core.inference import is_inference_mode_enabled
from workbench.core.pytree import tensors_in
from workbench.core.settings import snapshot
from workbench.core.views import node_of
from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.storage import Storage
from workbench.nn.modules.hooks import global_hook_ids
from workbench.nn.parameter import Parameter
from workbench.optim.optimizer import Optimizer
from workbench.spec.devices import current_gpu
from workbench.spec.dtypes import get_default_dtype

LONGEST_TRACE = 20_000


class Obstacle(Exception):
    """Why a call cannot be replayed. The text completes "its Python runs because ...".

    `line` is the one that the outermost function had come to, if the cause lies in one.
    """

    def __init__(self, reason: str, line: int | None = None, is_change: bool = False) -> None:
        super().__init__(reason)
        self.line, self.is_change = line, is_change


class Action(NamedTuple):
    """The library's Python that runs before each replay's kernels, and gives them numbers."""

    function: Callable[[], Iterable[Any]]
    undo: Callable[[], None]


class Recording(Tape):
    """A tape that will be replayed."""

    is_replayed = True

    def __init__(self) -> None:
        super().__init__()
        self.actions: list[Action] = []
        # Each storage from before the recording that it has used, with its version then.
        self.versions: dict[int, tuple[weakref.ref[Storage], int]] = {}
        self._variables: dict[int, Variable] = {}  # By the id of the number.
        self._thread = threading.get_ident()

    def refuse(self, reason: str) -> None:
        raise Obstacle(reason)

    def cut(self, cause: str) -> None:
        self.refuse(cause)

    def launch(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        for storage in (each._storage for each in operands if isinstance(each, Tensor)):
            known = self.versions.get(id(storage))
            if (known is None or known[0]() is not storage) and not self.is_fresh(storage):
                self.versions[id(storage)] = weakref.ref(storage), storage.version
        return super().launch(kernel, [self._variables.get(id(x), x) for x in operands])

    def before_access(self, storage: Storage | None, is_write: bool) -> None:
        if recording.current() is self and (storage is not None or is_write):
            self.cut(READ if storage is not None else "it waits for other code")

    def before_gradient(self, tensor: Tensor, is_read: bool) -> None:
        self.refuse("its backward pass uses a tensor's .grad")

    def each_call(
        self, function: Callable[[], Iterable[Any]], undo: Callable[[], None]
    ) -> Sequence[Any]:
        # Multiplying makes an object of its own, by which `launch` tells it from a constant.
        numbers = [x * 1 if isinstance(x, int | float) else x for x in function()]
        if self.is_replayed:
            self.actions.append(Action(function, undo))
            self._variables |= {id(number): self.variable(number) for number in numbers}
        return numbers


class Trace(Recording):
    """Its launches run at once, so a traced call is right whatever comes of the proof."""

    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Any, is_trusted: bool = False
    ) -> None:
        super().__init__()
        self.function, self.args, self.kwargs = function, args, kwargs
        self.is_trusted, self.started = is_trusted, next_order()
        self.obstacle: Obstacle | None = None
        self.cuts: dict[Cut, None] = {}
        self.launches = 0
        self.requirements: list[tuple[Callable[[], bool], str]] = []
        self.gradients: dict[int, Source] = {}
        self.cleared_early: list[Source] = []  # Gradients dropped before any kernel that can fail.
        self.ends: set[Node] = set()  # Where the backward passes inside the function ended.
        self.foreign: list[Storage] = []  # Made during the call, over someone else's memory.
        self.gradient_regions: list[Region] = []  # What a backward pass outside the call reads.
        self.can_fail = False
        self._observing: Any = None
        self._line: int | None = None
        self._launches_at: dict[int, int] = {}  # How many came before each line first ran.
        self._changed_at: dict[Source, int | None] = {}
        self._stretches: list[tuple[Tape, list[int]]] = []
        self.namespace = names = Namespace()
        self.state = Reachable(names, self.is_local, self.refuse)
        for expression, label, read in (
            (f"{names(state)}.enabled", "grad mode", lambda: state.enabled),
            (f"{names(is_inference_mode_enabled)}()", "inference mode", is_inference_mode_enabled),
            (f"{names(get_default_dtype)}()", "the default dtype", get_default_dtype),
            (f"{names(snapshot)}()", "autocast or the default device", snapshot),
            (f"{names(current_gpu)}.index", "the current GPU", lambda: current_gpu.index),
            (f"len({names(global_hook_ids)})", "the number of global hooks", lambda: 0),
        ):
            self.state.add(expression, label, Owner.MODEL, None, read)
        if global_hook_ids:
            self.refuse("there is a hook on all modules")
        self.state.add_call(function, args, kwargs)

    def run(self) -> Any:
        __tracebackhide__ = True  # IPython then leaves this frame out.
        observer = Observer(self.state, self.refuse, self._on_line)
        with recording.recording_with(self):
            try:
                if self.is_replayed and not self.is_trusted:
                    self._observing = observer.on_call
                    sys.settrace(self._observing)
                result = call_as(True, self.function, self.args, self.kwargs)
            finally:
                was_observed = sys.gettrace() is self._observing
                if was_observed:  # Or else the program has started a debugger.
                    sys.settrace(None)
        if not was_observed:
            self.refuse("it could not be followed to its end")
        changes = [(self._changed_at.get(x, self._line), text) for x, text in self._changes()]
        if changes:
            self._line, text = min(changes, key=lambda change: change[0] or 0)
            self.refuse(text, is_change=True)
        return result

    def close(self) -> None:
        """Let go of the program's objects now, and not when the garbage collector comes round."""
        for each in (*self.state.sources, self.state, self):
            vars(each).clear()

    def refuse(self, reason: str, is_change: bool = False) -> None:
        if self.obstacle is None:
            if sys.gettrace() is self._observing:  # First, or it would refuse what follows too.
                sys.settrace(None)
            where = "" if is_change else f", at {describe_location(user_location())}"
            # An earlier line that changed some state needs its Python too.
            earlier = [] if is_change else [self._changed_at.get(x) for x, _ in self._changes()]
            line = min(filter(None, [self._line, *earlier]), default=None)
            self.obstacle = Obstacle(reason + where * bool(self._line), line, is_change)
            self.is_replayed = False

    def _on_line(self, line: int) -> None:
        if line not in self._launches_at:  # Not on each round of a loop.
            # Only a change that lasts to the end counts, but this tells which line made it.
            for source, _ in self._changes():
                self._changed_at.setdefault(source, self._line)
            self._launches_at[line] = self.launches
        self._line = line

    def launches_before(self, line: int) -> int:
        return min((n for at, n in self._launches_at.items() if at >= line), default=0)

    def _changes(self) -> Iterator[tuple[Source, str]]:
        """A replay can assign tensors and flags. Any other change would be lost."""
        for source in self.state.sources if self.is_replayed else ():
            if not source.is_checked:
                continue
            now, then, label = source.read(), source.value, source.label
            if source.has_other_keys():
                yield source, f"it adds to {label} or takes from it"
            elif source.has_new_attribute():
                yield source, f"it gives {label} a new attribute"
            elif not is_same(now, then) and not _can_assign(source, now):
                yield source, f"it changes {label}"

    # Kernels, and cuts between them.

    def launch(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        self.launches += 1
        self.can_fail |= can_fail(kernel)
        if self.launches <= LONGEST_TRACE:
            super().launch(kernel, operands)
        else:
            self.refuse(f"it launches over {LONGEST_TRACE:,} kernels")
            self.clear()
        return False

    def cut(self, cause: str) -> None:
        self.refuse(cause)
        if len(self.cuts) < LONGEST_STRETCH:
            self.cuts[Cut(cause, user_location())] = None
        self._end_stretch()

    def _end_stretch(self) -> None:
        if self.steps and len(self._stretches) < 16:
            tape = Tape()  # Without the program's objects, which a report must not keep alive.
            tape.steps, tape.buffers = self.steps, self.buffers
            self._stretches.append((tape, self.living_buffers()))
        for buffer in self.buffers:
            buffer.kept = None
        self.clear()

    def stretches(self, name: str) -> list[Callable[[], Executable]]:
        """For a call that will not be replayed: its kernels between cuts, to compile on demand."""
        self._end_stretch()
        return [cache(partial(Executable, *stretch, {}, name)) for stretch in self._stretches]

    def is_local(self, value: Any) -> bool:
        return is_dense_tensor(value) and self.is_fresh(value._storage)

    # What the core reports.

    def borrowed(self, storage: Storage) -> None:
        if self.is_replayed:
            self.foreign.append(storage)

    def watch_state(self, optimizer: Optimizer) -> None:
        """A fused optimizer reports its state only once its first step has made that."""
        source = self.state.by_identity.get(id(optimizer))
        if source is None:
            self.refuse("it makes an optimizer")
        else:
            self.state.attribute(source, "state")

    def require(self, holds: Callable[[], bool], otherwise: str) -> None:
        if holds():
            self.requirements.append((holds, otherwise))

    def before_gradient(self, tensor: Tensor, is_read: bool) -> None:
        if id(tensor) in self.gradients or not self.is_replayed:
            return
        if id(tensor) not in self.state.by_identity:
            node = tensor._node
            if self.is_fresh(tensor._storage) or (node is not None and node.order > self.started):
                return  # It is a local variable.
        owner = self.state.constant(tensor, f"a {tensor._spec}")
        if not is_read:
            tensor._grad = None
        place = f"{owner.name}._grad", f"{owner.label}.grad", Owner.CALL, owner
        source = self.state.add(*place, partial(getattr, tensor, "_grad"), True)
        self.gradients[id(tensor)], source.is_checked = source, is_read
        if not is_read and not self.can_fail:
            self.cleared_early.append(source)

    def before_backward(self, roots: Sequence[Node], targets: Collection[Node] | None) -> None:
        for node in self.nodes_under(roots) if self.is_replayed else ():
            is_old = node.order < self.started and not isinstance(node, Leaf)
            if is_old and (targets is None or node not in targets or len(targets) > 1):
                self.refuse("its backward pass goes on into ops from before the call")
            elif is_hooked(node):
                self.refuse("a tensor in its backward pass has a hook")
            elif is_old or isinstance(node, Leaf):
                self.ends.add(node)

    def watch_leaves(self, outputs: Iterable[Tensor]) -> None:
        """Watch the older leaves under these tensors, however the function got hold of them."""
        dense = filter(is_dense_tensor, outputs)
        for node in self.nodes_under(filter(None, map(node_of, dense))):
            tensor = node.tensor() if isinstance(node, Leaf) else None
            if tensor is not None and node.order < self.started:
                self.state.constant(tensor, f"a {tensor._spec}")

    def nodes_under(self, roots: Iterable[Node]) -> Iterator[Node]:
        """The nodes made during the call, and the older ones that they point at."""
        stack = list(dict.fromkeys(roots))
        seen = set(stack)
        while stack:
            yield (node := stack.pop())
            for edge in node.edges if node.order > self.started else ():
                if edge is not None and edge not in seen:
                    seen.add(edge)
                    stack.append(edge)


def is_hooked(node: Node) -> bool:
    """Whether more happens than usual when a gradient arrives."""
    return bool(node.hooks or (node.after_accumulating if type(node) is Leaf else node.retained))


def _can_assign(source: Source, now: object) -> bool:
    if not source.is_assignable or source.value is MISSING or isinstance(now, Parameter):
        return False
    # A number that changes would need a variant for each call. An optimizer reads its options
    # before the kernels run, and an assignment would come after.
    is_flag = isinstance(now, bool | str | None) and is_plain(now)
    return bool(tensors_in(now)) or (is_flag and source.owner is not Owner.OPTIMIZER)
