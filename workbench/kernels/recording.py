"""The kind of mode by which `wb.compile` and lazy tensors take over from eager execution.

Under a recorder, launches are written down and not run. Results still get memory, but nothing
touches it until a value is needed. All this sits below autograd, so a backward pass is recorded
like any other code.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from workbench.kernels.backend import Launch
from workbench.kernels.storage import Storage
from workbench.modes import Entry, Mode, hiding, listener, listening, on_ops


class Recorder(Mode):
    """A mode that takes launches over, and so must hear of every other use of memory too."""

    # Whether the recording will be run again for later calls, with no Python in between.
    is_replayed = False
    # Whether even a kernel that can fail waits until its result is needed.
    puts_off_faults = False

    def viewed(self, source: Any, view: Any) -> None:
        """The tensor `view` has just been made over the memory of `source`."""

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
        self, function: Callable[[], Iterable[Any]], undo: Callable[[], None]
    ) -> Sequence[Any]:
        """Numbers for kernels, which a replay must get by calling `function` again, or `undo`."""
        return list(function())

    def watch_state(self, optimizer: Any) -> None:
        """A replay is valid only while the optimizer's `state` holds the same tensors."""

    def require(self, holds: Callable[[], bool], otherwise: str) -> None:
        """A replay is valid only while `holds()`."""

    def end_of_step(self) -> None:
        """An optimizer has taken a step."""


# Those that are recording in any thread, by their entries, and those with work left to run.
recorders: dict[object, Recorder] = {}
# Memory that another library can read or write at any moment.
exposed: weakref.WeakSet[Storage] = weakref.WeakSet()


def current() -> Recorder | None:
    """The recorder that takes this thread's launches."""
    entry = listener("launch", Recorder) if recorders else None
    return entry and entry.mode  # type: ignore[return-value]


@contextmanager
def recording_with(recorder: Recorder | None) -> Iterator[None]:
    """Send this thread's launches to `recorder`, and to no other; with None, run them."""
    with hiding(Recorder):
        if recorder is None:
            yield
            return
        entry = Entry(recorder)
        try:
            recorders[entry] = recorder
            entry.push()
            yield
        finally:
            try:
                entry.remove()
                del recorders[entry]
            except KeyboardInterrupt:  # A recorder left on would take every later launch.
                entry.remove()
                recorders.pop(entry, None)
                raise


def keep_informed(recorder: Recorder, is_needed: bool) -> None:
    """Whether code in any thread, and outside any block, tells it before touching memory."""
    if is_needed:
        on_ops.add(recorder)
        recorders[recorder] = recorder
    else:
        recorders.pop(recorder, None)
        on_ops.discard(recorder)


def offer(kernel: Launch, operands: Sequence[Any]) -> bool:
    """Whether some mode has taken this launch over."""
    if kernel.work is None:
        return False
    modes = listening("launch")
    for recorder in tuple(recorders.values()):
        if recorder not in modes:
            recorder.before_launch(kernel, operands)
    for mode in modes:  # noqa: SIM110 - a generator would cost more than the calls do.
        if mode.launch(kernel, operands):
            return True
    return False


def allocated(storage: Storage) -> None:
    for mode in listening("allocated"):
        mode.allocated(storage)


def viewed(source: Any, view: Any) -> None:
    if recorder := current():
        recorder.viewed(source, view)


def before_access(storage: Storage | None, is_write: bool = False) -> None:
    for recorder in tuple(recorders.values()):
        recorder.before_access(storage, is_write)


def before_gradient(tensor: Any, is_read: bool) -> None:
    if recorder := current():
        recorder.before_gradient(tensor, is_read)


def expose(storage: Storage) -> None:
    """Call before handing memory to another library."""
    before_access(storage, is_write=True)
    exposed.add(storage.root())


def borrow(storage: Storage) -> Storage:
    """Call on a new storage over another library's memory."""
    exposed.add(storage)
    if recorder := current():
        recorder.borrowed(storage)
    return storage
