"""Run a function once with its kernels written down, and note all else that it touches."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from workbench.core.base import Tensor
from workbench.core.generator import Generator
from workbench.core.grad_mode import state
from workbench.core.graph import Leaf, Node, next_order
from workbench.core.views import node_of
from workbench.jit.compiler.source import Scope
from workbench.jit.compiler.spots import MISSING, Owner, Spot, is_dense_tensor, is_plain
from workbench.jit.compiler.tape import Region, Tape, describe_location, user_location
from workbench.jit.compiler.watching import Watcher
from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.storage import Storage
from workbench.modes import Args, Keywords, Proceed
from workbench.nn.modules.hooks import has_hooks
from workbench.nn.modules.module import Module
from workbench.optim.lr_scheduler import LRScheduler
from workbench.optim.optimizer import Optimizer
from workbench.spec.devices import current_gpu
from workbench.spec.dtypes import get_default_dtype


class Obstacle(Exception):
    """Why a function cannot be replayed. The text completes "it runs eagerly, because ..."."""


class Action(NamedTuple):
    """Python that runs before each replay's kernels, and gives them numbers."""

    function: Callable[[], Iterable[Any]]
    undo: Callable[[], None] | None
    position: int  # On the tape.


class Recording(Tape):
    """A tape that will be replayed."""

    is_replayed = True

    def __init__(self) -> None:
        super().__init__()
        self.actions: list[Action] = []
        # Each storage from before the recording that it has used, with its version then.
        self.versions: dict[int, tuple[weakref.ref[Storage], int]] = {}
        self._thread = threading.get_ident()

    def give_up(self, reason: str) -> None:
        raise Obstacle(reason)

    def launch(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        if not self.is_replayed:
            return False
        for storage in (each._storage for each in operands if isinstance(each, Tensor)):
            known = self.versions.get(id(storage))
            if (known is None or known[0]() is not storage) and not self.is_fresh(storage):
                self.versions[id(storage)] = weakref.ref(storage), storage.version
        return super().launch(kernel, operands)

    def before_access(self, storage: Storage | None, is_write: bool) -> None:
        if not self.is_replayed or threading.get_ident() != self._thread:
            return
        is_current, line = recording.current() is self, describe_location(user_location())
        buffer = storage and self.find(storage)
        if storage is not None and (is_current or (buffer and buffer.is_written)):
            self.give_up(f"it reads a tensor's values at {line}")
        elif is_current and is_write:
            self.give_up(f"it does something that a replay would skip at {line}")

    def before_gradient(self, tensor: Tensor, is_read: bool) -> None:
        self.give_up("its backward pass uses a tensor's .grad")

    def before_backward(self, roots: Sequence[Node], targets: Collection[Node] | None) -> None:
        self.give_up("its backward pass starts another")

    def each_call(
        self, function: Callable[[], Iterable[Any]], undo: Callable[[], None] | None = None
    ) -> Sequence[Any]:
        numbers = list(function())
        if not self.is_replayed:
            return numbers
        self.actions.append(Action(function, undo, len(self.steps)))
        return [self.variable(number) for number in numbers]


def undo_actions(actions: Sequence[Action], failed_at: int = -1) -> None:
    """Take back the actions whose kernels come after a position on the tape, and so never ran."""
    for action in reversed(actions):
        if action.undo is not None and action.position > failed_at:
            action.undo()


class Trace(Recording):
    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        super().__init__()
        self.function, self.args, self.kwargs = function, args, kwargs
        self.started = next_order()
        self.namespace = scope = Scope()
        self.watcher = watcher = Watcher(scope, function, self._is_local)
        self.obstacle: str | None = None
        self.requirements: list[tuple[Callable[[], bool], str]] = []
        self.gradients: dict[int, Spot] = {}
        self.leaves: set[Leaf] = set()  # Those that a backward pass inside the function reached.
        self.foreign: list[Storage] = []  # Made during the call, over someone else's memory.
        self.gradient_regions: list[Region] = []  # What a backward pass outside the call reads.
        self.has_backward = self.steps_a_scheduler = self._is_acting = False
        self._new_modules: dict[int, Module] = {}
        for expression, label, read in (
            (f"{scope(state)}.enabled", "grad mode", lambda: state.enabled),
            (f"{scope(get_default_dtype)}()", "the default dtype", get_default_dtype),
            (f"{scope(current_gpu)}.index", "the current GPU", lambda: current_gpu.index),
        ):
            watcher.add(expression, label, Owner.MODEL, None, read)
        watcher.arguments(function, args, kwargs)
        watcher.constant(function, getattr(function, "__name__", "the function"))

    def run(self) -> Any:
        """Run the function. If it raises, what it had asked for until then is still done."""
        try:
            with recording.recording_with(self):
                return self.function(*self.args, **self.kwargs)
        except Exception:
            self.run_eagerly()
            raise
        except BaseException:  # An interrupt should not have to wait for kernels to compile.
            self.abandon()
            raise
        finally:
            self._new_modules.clear()

    def give_up(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason
        self.run_eagerly()

    def run_eagerly(self) -> None:
        """Run what has been recorded, and record no more."""
        if self.is_replayed:
            try:
                self.run_in_order()
            except BaseException:
                self.abandon(self.position)
                raise
            self.is_replayed = False

    def abandon(self, failed_at: int | None = -1) -> None:
        """Give the call up, after an interrupt or a fault, and leave no garbage within reach.

        Actions past `failed_at` on the tape are undone, or none if it is None.
        """
        if not self.is_replayed:
            return
        self.is_replayed = False
        self.restore()
        undo_actions(self.actions, len(self.steps) if failed_at is None else failed_at)
        # The program may have kept a tensor, such as a cached table. Compute it if that takes no
        # argument, and otherwise fill it with NaN.
        given = (x.value for x in self.watcher.spots if x.owner is Owner.CALL)
        found = (self.find(x._storage) for x in given if is_dense_tensor(x))
        self.salvage({buffer.number for buffer in found if buffer is not None})

    def restore(self) -> None:
        """Take the results that have not been computed back out of the program's variables."""
        for spot in self.watcher.spots:
            now = spot.read()
            is_own = spot.owner is not Owner.OPTIMIZER and spot.is_checked and is_plain(now)
            if (
                spot.write is not None
                and now is not spot.value
                and spot.value is not MISSING
                and (is_own or self.holds_fresh(now))
            ):
                spot.write(spot.value)
            elif spot.fields and self.holds_fresh(spot.value):
                tensor = spot.value
                tensor._storage, tensor._address, tensor._spec = spot.then[:3]

    def holds_fresh(self, value: Any) -> bool:
        if isinstance(value, list | tuple | dict):
            return any(map(self.holds_fresh, value.values() if isinstance(value, dict) else value))
        return self._is_local(value)

    def _is_local(self, value: Any) -> bool:
        return is_dense_tensor(value) and self.is_fresh(value._storage)

    # What the core reports.

    def borrowed(self, storage: Storage) -> None:
        self.foreign.append(storage)

    def watch(self, value: object, label: str) -> None:
        if not self.is_replayed:
            return
        if isinstance(value, dict):
            # A fused optimizer reports its state only once its first step has made that.
            for spot in list(self.watcher.spots):
                if (
                    isinstance(spot.value, Optimizer)
                    and spot.value.state is value
                    and not spot.first
                ):
                    self.watcher.attribute(spot, "state", Owner.OPTIMIZER)
            return
        self.watcher.constant(value, label)
        if isinstance(value, Optimizer):
            hooks = value._pre_hooks, value._post_hooks
            self.require(lambda: not any(hooks), "the optimizer was given a hook")
            if any(hooks):
                self.give_up("its optimizer has hooks, which must run on every step")

    def require(self, holds: Callable[[], bool], otherwise: str) -> None:
        if holds():
            self.requirements.append((holds, otherwise))

    def before_gradient(self, tensor: Tensor, is_read: bool) -> None:
        if id(tensor) in self.gradients or not self.is_replayed:
            return
        if id(tensor) not in self.watcher.by_identity:
            node = tensor._node
            if self.is_fresh(tensor._storage) or (node is not None and node.order > self.started):
                return  # It is a local variable.
        owner = self.watcher.constant(tensor, f"a {tensor._spec}")
        if not is_read:
            tensor._grad = None
        read, write = partial(getattr, tensor, "_grad"), partial(setattr, tensor, "_grad")
        place = f"{owner.name}._grad", f"{owner.label}.grad"
        spot = self.gradients[id(tensor)] = self.watcher.add(*place, Owner.CALL, owner, read, write)
        spot.is_checked = is_read

    def before_backward(self, roots: Sequence[Node], targets: Collection[Node] | None) -> None:
        self.has_backward = True
        for node in self.nodes_under(roots) if self.is_replayed else ():
            is_old = node.order < self.started and not isinstance(node, Leaf)
            if is_old and (targets is None or node not in targets or len(targets) > 1):
                self.give_up("its backward pass goes on into ops from before the call")
            elif node.hooks or (isinstance(node, Leaf) and node.after_accumulating):
                self.give_up("a tensor in its backward pass has a hook, which must run every time")
            elif isinstance(node, Leaf):
                self.leaves.add(node)

    def watch_leaves(self, outputs: Iterable[Tensor]) -> None:
        """Watch the older leaves under these tensors, however the function got hold of them."""
        dense = filter(is_dense_tensor, outputs)
        for node in self.nodes_under(filter(None, map(node_of, dense))):
            tensor = node.tensor() if isinstance(node, Leaf) else None
            is_known = id(tensor) in self.watcher.by_identity
            if tensor is not None and node.order < self.started and not is_known:
                self.watcher.constant(tensor, f"a {tensor._spec}")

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

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if function is Module.__call__:
            return self._on_module(function, proceed, args, kwargs)
        if function in (Module.__init__, Optimizer.__init__):
            return self._on_creation(function, proceed, args, kwargs)
        if isinstance(args[0], LRScheduler | Generator):
            return self._on_repeated(function, proceed, args, kwargs)
        return proceed(*args, **kwargs)

    def _on_module(self, function: Any, proceed: Any, args: Any, kwargs: Any) -> Any:
        module = args[0]
        if id(module) not in self.watcher.by_identity and id(module) not in self._new_modules:
            self.watcher.constant(module, type(module).__name__)
        if has_hooks(module):
            spot = self.watcher.by_identity.get(id(module))
            label = spot.label if spot else type(module).__name__
            self.give_up(f"{label} has hooks, which must run on every call")
        return proceed(*args, **kwargs)

    def _on_creation(self, _: Any, proceed: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(args[0], Module):
            self._new_modules[id(args[0])] = args[0]
        else:
            self.give_up(f"it makes a new optimizer at {describe_location(user_location())}")
        return proceed(*args, **kwargs)

    def _on_repeated(self, function: Any, proceed: Any, args: Any, kwargs: Any) -> Any:
        """A scheduler's step or a new seed is Python that each replay does again."""
        if self._is_acting or not self.is_replayed:
            return proceed(*args, **kwargs)
        self._is_acting = True
        self.steps_a_scheduler |= isinstance(args[0], LRScheduler)
        try:
            result = proceed(*args, **kwargs)
        finally:
            self._is_acting = False

        def again() -> tuple[()]:
            function(*args, **kwargs)
            return ()

        self.actions.append(Action(again, None, len(self.steps)))
        return result
