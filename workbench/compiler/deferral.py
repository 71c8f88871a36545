"""Put kernels off until their values are needed, and then run the stretch so far, fused.

The program's Python runs as it always does, so its effects and its reads of state are right by
construction. `wb.compile` and lazy tensors both work this way.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.compiler.access_patterns import access_pattern
from workbench.compiler.stretches import Runner
from workbench.compiler.tape import READ, Cut, Tape, can_fail, user_location, written_operands
from workbench.core.base import Tensor, alias, make_tensor, restride
from workbench.core.execution import duplicate
from workbench.core.host import to_array
from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.storage import Storage
from workbench.kernels.work import ProductWork
from workbench.spec.devices import CPU, META
from workbench.spec.spec import flipped

# A stretch is cut at this many kernels.
LONGEST_STRETCH = 1000
# It is also cut once its inputs take this much memory, which it keeps alive.
MOST_BYTES_HELD = 512 << 20
GREW_LONG = "the trace grew long"
HELD_MUCH = "the trace held much memory"
CHECK = "a kernel checks its operands' values"


class Deferring(Tape):
    """Holds the launches that have not run yet. Any thread may need their results."""

    def __init__(self, runner: Runner) -> None:
        self.lock, self.runner = threading.RLock(), runner
        self.is_running = False
        super().__init__()

    def clear(self) -> None:
        super().clear()
        self._bytes_held = self._largest_held = 0
        self._snapshots: dict[object, Tensor] = {}

    def is_pending(self, storage: Storage) -> bool:
        buffer = self.find(storage)
        return buffer is not None and buffer.is_written

    def allocated(self, storage: Storage) -> None:
        if len(self._allocated) > 16 * LONGEST_STRETCH:  # Many were made, and nothing recorded.
            self.cut(GREW_LONG)
        super().allocated(storage)

    def defer(self, kernel: Launch, operands: Sequence[Any]) -> None:
        known = len(self.buffers)
        super().launch(kernel, operands)
        for buffer in self.buffers[known:]:
            if not buffer.is_fresh:
                self._bytes_held += buffer.nbytes
                self._largest_held = max(self._largest_held, buffer.nbytes)

    def cut_if_heavy(self) -> None:
        # The largest is left out, because a slice of a data set holds all of it.
        if self._bytes_held - self._largest_held > MOST_BYTES_HELD:
            self.cut(HELD_MUCH)

    def held(self, kernel: Launch, operands: Sequence[Any]) -> list[Any]:
        """The operands as the tape keeps them. Numbers may be others on the next run."""
        is_product, found = isinstance(kernel.work, ProductWork), []
        for each in operands:
            if not isinstance(each, Tensor):
                found.append(each if is_product else self.variable(each))
            elif recording.exposed and each._storage.root() in recording.exposed:
                found.append(self.snapshot(each))
            else:
                found.append(each)
        return found

    def snapshot(self, tensor: Tensor) -> Tensor:
        """NumPy can write to this memory without telling us, so keep the values that it has now."""
        spec, key = tensor._spec, (tensor._address, tensor._spec.nbytes, tensor._spec.device)
        with recording.recording_with(None):
            stored = alias(tensor, flipped(spec) if spec.is_flipped else spec)
            span = restride(stored, (spec.nbytes // spec.dtype.itemsize,), (1,))
            kept = self._snapshots.get(key)
            if kept is None or not _has_same_bytes(kept, span):
                kept = self._snapshots[key] = duplicate(span)
        return make_tensor(kept._storage, kept._address, spec)

    def must_run_now(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        for index, each in enumerate(operands):
            if not isinstance(each, Tensor):
                if type(each) is int and not -(2**63) <= each < 2**63:
                    return True
            elif each._spec.device is META:
                return True
            elif recording.exposed and each._storage.root() in recording.exposed:
                # A copy of what the operand spans would not do if the kernel reaches past that.
                is_pointer = isinstance(kernel.work, ProductWork) and not each._spec.ndim
                is_written = index in written_operands(kernel)
                if is_written or is_pointer or access_pattern(kernel).gathered:
                    return True
        return False

    def before_launch(
        self, kernel: Launch, operands: Sequence[Any], cause: str = "an eager op needed a tensor"
    ) -> None:
        written = written_operands(kernel)
        for index, each in enumerate(operands):
            if isinstance(each, Tensor):
                self.before_use(each._storage, index in written, cause)

    def before_access(self, storage: Storage | None, is_write: bool) -> None:
        if storage is None:
            self.cut("compiled code or the GPU had to wait")
        else:
            self.before_use(storage, is_write, READ)

    def before_use(self, storage: Storage, is_write: bool, cause: str) -> None:
        with self.lock:
            buffer = self.find(storage)
            if buffer is not None and (is_write or buffer.is_written):
                self.cut(cause)
            self._allocated.pop(id(storage.root()), None)  # It may get values, like any input.


class DeferredCall(Deferring):
    """One call of a compiled function. It raises where the plain function would."""

    def __init__(self, runner: Runner, is_large: bool = False) -> None:
        super().__init__(runner)
        self.is_large = is_large
        self.cuts: dict[Cut, None] = {}
        self.executables: dict[Any, None] = {}
        self.launches = self.bytes_saved = 0

    def launch(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        with self.lock:
            self.launches += 1
            if len(self.steps) >= LONGEST_STRETCH:
                self.cut(GREW_LONG)
            # Were a fault to come late, Python would have gone on past the line that raises.
            if can_fail(kernel):
                self.before_launch(kernel, operands, CHECK)
                return False
            if self.must_run_now(kernel, operands):
                self.before_launch(kernel, operands)
                return False
            self.defer(kernel, self.held(kernel, operands))
            self.cut_if_heavy()
            return True

    def cut(self, cause: str) -> None:
        if self.steps and not self.is_running:
            self.cuts[Cut(cause, user_location())] = None
        self.finish(cause)

    def finish(self, cause: str) -> None:
        """Run what is pending. The program goes on as if that had been done all along."""
        with self.lock:
            if self.is_running:
                return
            try:
                self.is_running = True
                if executable := self.runner.run(self, cause, is_large=self.is_large):
                    self.executables[executable] = None
                    self.bytes_saved += executable.bytes_saved
            except BaseException:  # An interrupt, or too little memory for the fused program.
                self.run_rest()
                raise
            finally:
                self.is_running = False


def _has_same_bytes(a: Tensor, b: Tensor) -> bool:
    """On a GPU, looking would cost more than another copy, so the answer is no."""
    if a._spec.device is not CPU:
        return False
    return np.array_equal(to_array(a).view(np.uint8), to_array(b).view(np.uint8))
