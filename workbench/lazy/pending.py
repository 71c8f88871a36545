"""The work that has been recorded and not yet run, and the rules for when it must be."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from workbench.core.base import Tensor, restride
from workbench.core.execution import duplicate
from workbench.jit.compiler.tape import Step, Tape, written_operands
from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.expression import steps
from workbench.kernels.faults import Fault
from workbench.kernels.storage import Storage
from workbench.kernels.work import LoopWork, ProductWork
from workbench.lazy.running import Runner, Stats
from workbench.spec.caching import plan_cache
from workbench.spec.devices import META

# A trace is cut at this many kernels, or once it keeps this much memory alive.
LONGEST_TRACE = 1000
MOST_BYTES_HELD = 512 << 20
# How many eager launches pass between looks at whether anyone still wants the pending work.
_PATIENCE = 64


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
        self.bytes_held = 0
        self._listen(bool(self.spoiled))

    def _listen(self, is_needed: bool) -> None:
        """While there is work, eager code has to ask before it touches any memory."""
        if is_needed != self._is_listening:
            self._is_listening = is_needed
            (recording.recorders.append if is_needed else recording.recorders.remove)(self)

    def is_pending(self, storage: Storage) -> bool:
        buffer = self.find(storage)
        return buffer is not None and buffer.is_written

    def allocated(self, storage: Storage) -> None:
        if len(self._allocated) > 8 * LONGEST_TRACE:  # Many were made, and nothing recorded.
            self.flush("the trace grew long")
        super().allocated(storage)

    def record(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        with self.lock:
            if self._must_run_now(kernel, operands):
                self.before_launch(kernel, operands)
                for index in written_operands(kernel):  # It has values now, like any input.
                    self._allocated.pop(id(operands[index]._storage.root()), None)
                return False
            is_product, known = isinstance(kernel.work, ProductWork), len(self.buffers)
            self._listen(True)
            super().record(kernel, [self._operand(each, is_product) for each in operands])
            self.bytes_held += sum(x.nbytes for x in self.buffers[known:] if not x.is_fresh)
            if len(self.steps) >= LONGEST_TRACE or self.bytes_held > MOST_BYTES_HELD:
                self.flush("the trace grew long")
            return True

    def _operand(self, operand: Any, is_product: bool) -> Any:
        if not isinstance(operand, Tensor):
            return operand if is_product else self.variable(operand)
        if operand._storage.root() not in recording.exposed:
            return operand
        # NumPy can write to this memory without telling us, so keep the values that it has now.
        spec = operand._spec
        with recording.recording_with(None):
            copy = duplicate(restride(operand, (spec.nbytes // spec.dtype.itemsize,), (1,)))
        copy._spec = spec
        return copy

    def _must_run_now(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        checks_indices, gathers = _habits(kernel)
        written, is_ready = written_operands(kernel), True
        for index, each in enumerate(operands):
            if not isinstance(each, Tensor):
                if type(each) is int and not -(2**63) <= each < 2**63:
                    return True
                continue
            storage, spec = each._storage.root(), each._spec
            self._refuse_if_spoiled(storage)
            is_ready = is_ready and not self.is_pending(storage)
            # A copy of what the operand spans would not do if the kernel reaches past that.
            reaches_on = gathers or (isinstance(kernel.work, ProductWork) and not spec.ndim)
            if spec.device is META or (
                storage in recording.exposed and (index in written or reaches_on)
            ):
                return True
        return checks_indices and is_ready  # So that a bad index is reported at its own line.

    def before_launch(self, kernel: Launch, operands: Sequence[Any]) -> None:
        written = written_operands(kernel)
        for index, each in enumerate(operands):
            if isinstance(each, Tensor):
                self._before_use(each._storage, index in written, "an eager op needed a tensor")
        self._launches_passed += 1
        if self._launches_passed % _PATIENCE == 0 and recording.thread.recorder is not self:
            with self.lock:
                if not self.runner.is_running and not any(
                    x.is_written and x.ref() for x in self.buffers
                ):
                    self.clear()

    def before_access(self, storage: Storage | None, is_write: bool) -> None:
        if storage is None:
            self.flush("a compiled function was called")
        else:
            self._before_use(storage, is_write, "a value was read")

    def _before_use(self, storage: Storage, is_write: bool, cause: str) -> None:
        with self.lock:
            buffer = self.find(storage)
            if buffer is not None and (is_write or buffer.is_written):
                self.flush(cause)
            self._refuse_if_spoiled(storage)

    def _refuse_if_spoiled(self, storage: Storage) -> None:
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
            self.runner.run(self, cause, spoil)
        if errors:
            raise errors[0]


@plan_cache
def _habits(kernel: Launch) -> tuple[bool, bool]:
    """Whether a kernel checks indices, and whether it gathers."""
    if not isinstance(kernel.work, LoopWork):
        return False, False
    found = list(steps(out.value for out in kernel.work.program.outputs))
    checks = any(step.op == "require" and step.detail is Fault.INDEX for step in found)
    return checks, any(step.op == "gather" for step in found)


pending = Pending()


@contextmanager
def mode() -> Iterator[None]:
    """Record ops instead of running them. Shapes and dtypes are known at once, and checked.

    What is pending runs, fused, when a value is read, at `barrier()`, after an optimizer's step,
    or when the trace has grown long. Tensors stay pending after the block ends.
    """
    outer = recording.current()
    # Under `wb.compile`, everything is being recorded already.
    with recording.recording_with(pending if outer is None else outer):
        yield


def barrier() -> None:
    """Run all pending work whose results are still wanted."""
    pending.flush("barrier() was called")


def is_pending(tensor: Tensor) -> bool:
    """Whether a tensor's values have yet to be computed."""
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
