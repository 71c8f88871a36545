"""The one place where `wb.compile` and lazy tensors take over from eager execution.

Every kernel starts through `core.execution.launch`. While a thread has a recorder, its launches
are written down and not run. Results still get memory, but nothing touches it until a value is
needed. All this sits below autograd, so a backward pass is recorded like any other code.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from workbench.kernels.backend import Launch
from workbench.kernels.storage import Storage


class Recorder:
    """What the core tells a recorder. Operands are tensors and Python numbers."""

    # Whether the recording will be run again for later calls, with no Python in between.
    is_replayed = False

    def allocated(self, storage: Storage) -> None:
        """`storage` is new, and holds no values yet."""

    def viewed(self, source: Any, view: Any) -> None:
        """The tensor `view` has just been made over the memory of `source`."""

    def record(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        """Take a launch over, or return False to have it run now."""
        raise NotImplementedError

    def before_launch(self, kernel: Launch, operands: Sequence[Any]) -> None:
        """A launch that this recorder was not offered is about to run, or to be recorded."""

    def before_access(self, storage: Storage | None, is_write: bool) -> None:
        """Something other than a kernel is about to use `storage`; if it is None, any memory."""

    def borrowed(self, storage: Storage) -> None:
        """`storage` has just been made over values that no kernel computed."""

    def before_gradient(self, tensor: Any, is_read: bool) -> None:
        """The `.grad` of `tensor` is about to be read, or replaced."""

    def before_backward(self, roots: Sequence[Any], targets: Any) -> None:
        """A backward pass is about to start from these nodes."""

    def each_call(
        self, function: Callable[[], Iterable[Any]], undo: Callable[[], None] | None = None
    ) -> Sequence[Any]:
        """Numbers for kernels, which a replay must get by calling `function` again."""
        return list(function())

    def watch(self, value: object, label: str) -> None:
        """A replay is valid only while `value`, and whatever it holds, stay as they are."""

    def require(self, holds: Callable[[], bool], otherwise: str) -> None:
        """A replay is valid only while `holds()`."""

    def end_of_step(self) -> None:
        """An optimizer has taken a step."""


class _Thread(threading.local):
    recorder: Recorder | None = None


thread = _Thread()
# Those that are recording in any thread, or still have work to run. Eager code tests only this.
recorders: list[Recorder] = []
# Memory that another library can read or write at any moment.
exposed: weakref.WeakSet[Storage] = weakref.WeakSet()


def current() -> Recorder | None:
    return thread.recorder if recorders else None


@contextmanager
def recording_with(recorder: Recorder | None) -> Iterator[None]:
    """Send this thread's launches to `recorder`; with None, run them."""
    outer, thread.recorder = thread.recorder, recorder
    try:
        if recorder is not None:
            recorders.append(recorder)
        yield
    finally:
        thread.recorder = outer
        if recorder is not None:
            recorders.remove(recorder)


def offer(kernel: Launch, operands: Sequence[Any]) -> bool:
    """Whether a recorder has taken this launch over."""
    if kernel.work is None:
        return False
    own = thread.recorder
    for recorder in tuple(recorders):
        if recorder is not own:
            recorder.before_launch(kernel, operands)
    return own is not None and own.record(kernel, operands)


def allocated(storage: Storage) -> None:
    if thread.recorder is not None:
        thread.recorder.allocated(storage)


def viewed(source: Any, view: Any) -> None:
    if thread.recorder is not None:
        thread.recorder.viewed(source, view)


def before_access(storage: Storage | None, is_write: bool = False) -> None:
    for recorder in tuple(recorders):
        recorder.before_access(storage, is_write)


def before_gradient(tensor: Any, is_read: bool) -> None:
    if thread.recorder is not None:
        thread.recorder.before_gradient(tensor, is_read)


def expose(storage: Storage) -> None:
    """Call before handing memory to another library."""
    before_access(storage, is_write=True)
    exposed.add(storage.root())


def borrow(storage: Storage) -> Storage:
    """Call on a new storage over another library's memory."""
    exposed.add(storage)
    if thread.recorder is not None:
        thread.recorder.borrowed(storage)
    return storage
