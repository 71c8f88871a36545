"""The work that has been recorded and not yet run, and the rules for when it must be."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from workbench.core.base import Tensor, expect_tensor, make_tensor, restride
from workbench.core.execution import duplicate
from workbench.core.host import to_array
from workbench.jit.compiler.tape import Step, Tape, user_location, written_operands
from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.cuda.late_faults import take_late_fault
from workbench.kernels.storage import Storage
from workbench.kernels.work import ProductWork
from workbench.lazy.habits import habits
from workbench.lazy.history import History
from workbench.lazy.running import Runner, Stats
from workbench.modes import Args
from workbench.spec.devices import CPU, META

# A trace is cut at this many kernels, or from half as many on where a loop comes round.
LONGEST_TRACE = 1000
# It is also cut once its inputs take this much memory, which it keeps alive.
MOST_BYTES_HELD = 512 << 20
# How many eager launches pass between looks at whether anyone still wants the pending work.
_PATIENCE = 64
_MOST_NOTES = 16 * LONGEST_TRACE


class _Running(threading.local):
    op: str | None = None


_running = _Running()


class Pending(Tape):
    """One for the whole process, since any thread may read a tensor that another has made."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.runner = Runner()
        # Results that a fault left without values.
        self.spoiled: weakref.WeakKeyDictionary[Storage, str] = weakref.WeakKeyDictionary()
        self._is_listening, self._launches_passed = False, 0
        super().__init__()

    def clear(self) -> None:
        super().clear()
        self.history = History()
        self._bytes_held = self._largest_held = 0
        self._snapshots: dict[object, Tensor] = {}
        self._listen(bool(self.spoiled))

    def _listen(self, is_needed: bool) -> None:
        """While there is work, eager code has to ask before it touches any memory."""
        if is_needed != self._is_listening:
            self._is_listening = is_needed
            recording.keep_informed(self, is_needed)

    def is_pending(self, storage: Storage) -> bool:
        buffer = self.find(storage)
        return buffer is not None and buffer.is_written

    def op(self, op: Any, args: Args) -> Any:
        """A host routine's launch does not say what it computes, so note whose it is."""
        is_inverse = op.name == "fft_c2c" and args[-1]
        _running.op = "ifft" if is_inverse else op.name.removeprefix("linalg_")
        return op(*args)

    def allocated(self, storage: Storage) -> None:
        if len(self._allocated) > _MOST_NOTES:  # Many were made, and nothing recorded.
            self.flush("the trace grew long")
        super().allocated(storage)

    def forget_allocations(self) -> None:
        """Outside the mode, memory can be filled without this recorder hearing of it."""
        self._allocated = {}

    def viewed(self, source: Tensor, view: Tensor) -> None:
        if len(self.history.origins) > _MOST_NOTES:
            self.flush("the trace grew long")
        self.history.note_view(source, view)

    def launch(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        with self.lock:
            # The trace must not build on what a fault in earlier code left behind.
            if not self.steps and (error := take_late_fault()):
                raise error
            if len(self.history.entries) >= LONGEST_TRACE // 2:
                self._cut_if_due(kernel, operands)
            if self._must_run_now(kernel, operands):
                self.before_launch(kernel, operands)
                return False
            # A bad index is best reported at its own line.
            is_early = habits(kernel).checks_indices and self._can_run_early(kernel, operands)
            if is_early:
                self.before_launch(kernel, operands)
            is_product, known = isinstance(kernel.work, ProductWork), len(self.buffers)
            noted = [self._operand(each, is_product) for each in operands]
            self._listen(True)
            if is_early:
                at = tuple([self.region_of(x) if isinstance(x, Tensor) else x for x in noted])
                step = Step(kernel, at, user_location())
                self.history.filled_early.update(at[i].buffer for i in written_operands(kernel))
            else:
                super().launch(kernel, noted)
                step = self.steps[-1]
            self.history.note_step(step, noted, _running.op)
            for buffer in self.buffers[known:]:
                if not buffer.is_fresh:
                    self._bytes_held += buffer.nbytes
                    self._largest_held = max(self._largest_held, buffer.nbytes)
            # The largest is left out, because a slice of a data set holds all of it.
            if self._bytes_held - self._largest_held > MOST_BYTES_HELD:
                self.flush("the trace held much memory")
            return not is_early

    def _cut_if_due(self, kernel: Launch, operands: Sequence[Any]) -> None:
        """Cut a loop where the trace began, so that its next stretch has the same structure."""
        first, length = self.history.entries[0].step, len(self.history.entries)
        is_back_at_start = kernel is first.launch and user_location() == first.location
        if (is_back_at_start and length % self.history.period == 0) or length >= LONGEST_TRACE:
            untouched = list(filter(self._is_untouched, _written(kernel, operands)))
            self.flush("the trace grew long")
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

    def _operand(self, operand: Any, is_product: bool) -> Any:
        if not isinstance(operand, Tensor):
            return operand if is_product else self.variable(operand)
        if operand._storage.root() not in recording.exposed:
            return operand
        # NumPy can write to this memory without telling us, so keep the values that it has now.
        spec, key = operand._spec, (operand._address, operand._spec.nbytes, operand._spec.device)
        with recording.recording_with(None):
            span = restride(operand, (spec.nbytes // spec.dtype.itemsize,), (1,))
            kept = self._snapshots.get(key)
            if kept is None or not _has_same_bytes(kept, span):
                kept = self._snapshots[key] = duplicate(span)
        copy, origin = (
            make_tensor(kept._storage, kept._address, spec),
            self.history.origin_of(operand),
        )
        if origin and origin.spec and origin.spec.nbytes == spec.nbytes:
            self.history.note_origin(copy, 0, origin.spec)
        return copy

    def _must_run_now(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        for index, each in enumerate(operands):
            if not isinstance(each, Tensor):
                if type(each) is int and not -(2**63) <= each < 2**63:
                    return True
                continue
            storage, spec = each._storage.root(), each._spec
            self.refuse_if_spoiled(storage)
            if spec.device is META:
                return True
            if storage in recording.exposed:
                # A copy of what the operand spans would not do if the kernel reaches past that.
                is_pointer = isinstance(kernel.work, ProductWork) and not spec.ndim
                if index in written_operands(kernel) or is_pointer or habits(kernel).gathered:
                    return True
        return False

    def before_launch(self, kernel: Launch, operands: Sequence[Any]) -> None:
        written = written_operands(kernel)
        for index, each in enumerate(operands):
            if isinstance(each, Tensor):
                self._before_use(each._storage, index in written, "an eager op needed a tensor")
        self._launches_passed += 1
        # Each thread that is in the mode has this recorder listed once more.
        is_idle = self._is_listening and list(recording.recorders.values()).count(self) == 1
        if is_idle and self._launches_passed % _PATIENCE == 0:
            self.drop_if_unwanted()

    def drop_if_unwanted(self) -> None:
        with self.lock:
            is_wanted = any(x.is_written and x.ref() for x in reversed(self.buffers))
            if not is_wanted and not self.runner.is_running:
                self.clear()

    def before_access(self, storage: Storage | None, is_write: bool) -> None:
        if storage is None:
            self.flush("compiled code or the GPU had to wait")
        else:
            self._before_use(storage, is_write, "a value was read")

    def _before_use(self, storage: Storage, is_write: bool, cause: str) -> None:
        with self.lock:
            buffer = self.find(storage)
            if buffer is not None and (is_write or buffer.is_written):
                self.flush(cause)
            self._allocated.pop(id(storage.root()), None)  # It may get values, like any input.
            self.refuse_if_spoiled(storage)

    def refuse_if_spoiled(self, storage: Storage) -> None:
        if self.spoiled and (message := self.spoiled.get(storage.root())):
            raise RuntimeError(
                f"this lazy tensor has no values, because of an earlier error: {message}"
            )

    def end_of_step(self) -> None:
        # Every step then has the same trace, which is compiled once.
        self.flush("an optimizer took a step")

    def flush(self, cause: str) -> None:
        """Run what is still needed. After an interrupted compile, it is all still pending."""
        errors: list[Exception] = []

        def spoil(step: Step, error: Exception) -> None:
            errors.append(error)
            for index in written_operands(step.launch):
                buffer = self.buffers[step.operands[index].buffer]
                if buffer.is_fresh and (storage := buffer.ref()) is not None:
                    self.spoiled[storage] = str(error)

        with self.lock:
            if self.runner.is_running:
                return
            errors += filter(None, [self.runner.run(self, cause, spoil)])
        if errors:
            raise errors[0]


def _written(kernel: Launch, operands: Sequence[Any]) -> list[Storage]:
    return [operands[index]._storage.root() for index in written_operands(kernel)]


def _has_same_bytes(a: Tensor, b: Tensor) -> bool:
    """On a GPU, looking would cost more than another copy, so the answer is no."""
    if a._spec.device is not CPU:
        return False
    return np.array_equal(to_array(a).view(np.uint8), to_array(b).view(np.uint8))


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
    pending.flush("barrier() was called")


def is_pending(tensor: Tensor) -> bool:
    """Whether a tensor's values have yet to be computed."""
    expect_tensor(tensor, "is_pending", "tensor")
    return pending.is_pending(tensor._storage)


def stats(reset: bool = False) -> Stats:
    """How many traces have run, how many were found in the cache, and why each other one was not.

    With `reset`, the counts then start again from zero, and the cache is emptied.
    """
    with pending.lock:
        found = pending.runner.stats(len(pending.steps))
        if reset:
            pending.runner = Runner()
        return found
