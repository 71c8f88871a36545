"""The work that has been recorded and not yet run, and the rules for when it must be."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from workbench.compiler.access_patterns import access_pattern
from workbench.compiler.deferral import GREW_LONG, LONGEST_STRETCH, Deferring
from workbench.compiler.stretches import Runner
from workbench.compiler.tape import Step, user_location, written_operands
from workbench.core.base import Tensor, expect_tensor
from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.cuda.late_faults import take_late_fault
from workbench.kernels.storage import Storage
from workbench.lazy.history import History
from workbench.modes import Args

# How many eager launches pass between looks at whether anyone still wants the pending work.
_PATIENCE = 64


@dataclass(frozen=True)
class Stats:
    """What lazy mode has done. `reasons` explains the latest compiles, oldest first."""

    runs: int
    cache_hits: int
    compiles: int
    cached_traces: int
    pending_kernels: int
    reasons: tuple[str, ...]

    def __repr__(self) -> str:
        counts = (
            f"runs: {self.runs}, cache hits: {self.cache_hits}, compiles: {self.compiles}, "
            f"pending kernels: {self.pending_kernels}"
        )
        return "\n".join([counts, *(f"  {reason}" for reason in self.reasons)])


class _Running(threading.local):
    op: str | None = None


_running = _Running()


class Pending(Deferring):
    """One for the whole process, since any thread may read a tensor that another has made."""

    puts_off_faults = True
    is_transform = True  # Its graphs are of simple ops.

    def __init__(self) -> None:
        # Results that a fault left without values.
        self.spoiled: weakref.WeakKeyDictionary[Storage, str] = weakref.WeakKeyDictionary()
        self._is_listening, self._launches_passed = False, 0
        super().__init__(Runner("a lazy trace"))

    def clear(self) -> None:
        super().clear()
        self.history = History()
        self._listen(bool(self.spoiled))

    def _listen(self, is_needed: bool) -> None:
        """While there is work, eager code has to ask before it touches any memory."""
        if is_needed != self._is_listening:
            self._is_listening = is_needed
            recording.keep_informed(self, is_needed)

    def op(self, op: Any, args: Args) -> Any:
        """A host routine's launch does not say what it computes, so note whose it is."""
        is_inverse = op.name == "fft_c2c" and args[-1]
        _running.op = "ifft" if is_inverse else op.name.removeprefix("linalg_")
        return op(*args)

    def forget_allocations(self) -> None:
        """Outside the mode, memory can be filled without this recorder hearing of it."""
        self._allocated = {}

    def viewed(self, source: Tensor, view: Tensor) -> None:
        if len(self.history.origins) > 16 * LONGEST_STRETCH:
            self.cut(GREW_LONG)
        self.history.note_view(source, view)

    def launch(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        with self.lock:
            # The trace must not build on what a fault in earlier code left behind.
            if not self.steps and (error := take_late_fault()):
                raise error
            if len(self.history.entries) >= LONGEST_STRETCH // 2:
                self._cut_if_due(kernel, operands)
            for each in operands if self.spoiled else ():
                if isinstance(each, Tensor):
                    self.refuse_if_spoiled(each._storage)
            if self.must_run_now(kernel, operands):
                self.before_launch(kernel, operands)
                return False
            # A bad index is best reported at its own line.
            is_early = access_pattern(kernel).checks_indices and self._can_run_early(
                kernel, operands
            )
            if is_early:
                self.before_launch(kernel, operands)
            noted = self.held(kernel, operands)
            self._listen(True)
            if is_early:
                at = tuple([self.region_of(x) if isinstance(x, Tensor) else x for x in noted])
                step = Step(kernel, at, user_location())
                self.history.filled_early.update(at[i].buffer for i in written_operands(kernel))
            else:
                self.defer(kernel, noted)
                step = self.steps[-1]
            self.history.note_step(step, noted, _running.op)
            self.cut_if_heavy()
            return not is_early

    def _cut_if_due(self, kernel: Launch, operands: Sequence[Any]) -> None:
        """Cut a loop where the trace began, so that its next stretch has the same structure."""
        first, length = self.history.entries[0].step, len(self.history.entries)
        is_back_at_start = kernel is first.launch and user_location() == first.location
        if (is_back_at_start and length % self.history.period == 0) or length >= LONGEST_STRETCH:
            untouched = list(filter(self._is_untouched, _written(kernel, operands)))
            self.cut(GREW_LONG)
            for storage in untouched:
                self.allocated(storage)

    def _is_untouched(self, storage: Storage) -> bool:
        return self.is_fresh(storage) and self.find(storage) is None

    def _can_run_early(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        tensors = [x for x in operands if isinstance(x, Tensor)]
        # A GPU would not report the fault any sooner.
        is_ready = not any(
            x._spec.device.type == "cuda" or self.is_pending(x._storage) for x in tensors
        )
        return is_ready and all(map(self._is_untouched, _written(kernel, operands)))

    def snapshot(self, tensor: Tensor) -> Tensor:
        copy, origin = super().snapshot(tensor), self.history.origin_of(tensor)
        if origin and origin.spec and origin.spec.nbytes == tensor._spec.nbytes:
            self.history.note_origin(copy, 0, origin.spec)
        return copy

    def before_launch(self, kernel: Launch, operands: Sequence[Any], *cause: str) -> None:
        super().before_launch(kernel, operands, *cause)
        self._launches_passed += 1
        # Each thread that is in the mode has this recorder listed once more.
        is_idle = self._is_listening and list(recording.recorders.values()).count(self) == 1
        if is_idle and self._launches_passed % _PATIENCE == 0:
            self.drop_if_unwanted()

    def drop_if_unwanted(self) -> None:
        with self.lock:
            is_wanted = any(x.is_written and x.ref() for x in reversed(self.buffers))
            if not is_wanted and not self.is_running:
                self.clear()

    def before_use(self, storage: Storage, is_write: bool, cause: str) -> None:
        super().before_use(storage, is_write, cause)
        self.refuse_if_spoiled(storage)

    def refuse_if_spoiled(self, storage: Storage) -> None:
        if self.spoiled and (message := self.spoiled.get(storage.root())):
            raise RuntimeError(
                f"this lazy tensor has no values, because of an earlier error: {message}"
            )

    def end_of_step(self) -> None:
        # Every step then has the same trace, which is compiled once.
        self.cut("an optimizer took a step")

    def cut(self, cause: str) -> None:
        """Run what is still needed. After an interrupted compile, it is all still pending."""
        errors: list[Exception] = []

        def spoil(step: Step, error: Exception) -> None:
            errors.append(error)
            for index in written_operands(step.launch):
                buffer = self.buffers[step.operands[index].buffer]
                if buffer.is_fresh and (storage := buffer.ref()) is not None:
                    self.spoiled[storage] = str(error)

        with self.lock:
            if self.is_running:
                return
            try:
                self.is_running = True
                self.runner.run(self, cause, spoil)
            except Exception as error:
                errors.append(error)
            finally:
                self.is_running = False
        if errors:
            raise errors[0]


def _written(kernel: Launch, operands: Sequence[Any]) -> list[Storage]:
    return [operands[index]._storage.root() for index in written_operands(kernel)]


pending = Pending()


@contextmanager
def mode() -> Iterator[None]:
    """Record ops instead of running them. Shapes and dtypes are known at once, and checked.

    What is pending runs, fused, when a value is read, at `barrier()`, after an optimizer's step,
    or when the trace has grown long. Tensors stay pending after the block ends.
    """
    outer = recording.current()
    if outer is None:
        pending.drop_if_unwanted()  # Or it would become a part of the next trace's structure.
    # Under `wb.compile`, everything is being recorded already.
    try:
        with recording.recording_with(pending if outer is None else outer):
            yield
    finally:
        if outer is None:
            pending.forget_allocations()


def barrier() -> None:
    """Run all pending work whose results are still wanted."""
    pending.cut("barrier() was called")


def is_pending(tensor: Tensor) -> bool:
    """Whether a tensor's values have yet to be computed."""
    expect_tensor(tensor, "is_pending", "tensor")
    return pending.is_pending(tensor._storage)


def stats(reset: bool = False) -> Stats:
    """How many traces have run, how many were found in the cache, and why each other one was not.

    With `reset`, the counts then start again from zero, and the cache is emptied.
    """
    with pending.lock:
        runner = pending.runner
        counts = runner.runs, runner.hits, runner.runs - runner.hits, len(runner.cache)
        found = Stats(*counts, len(pending.steps), tuple(runner.reasons))
        if reset:
            pending.runner = Runner(runner.name)
        return found
