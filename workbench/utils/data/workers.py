"""Processes that prepare batches while the main one trains.

On Linux they are forked, and elsewhere spawned. Each answers its requests in order, over a pipe of
its own.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import queue
import random
import signal
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

from workbench import system
from workbench.core.generator import manual_seed
from workbench.kernels.cpu.pool import set_num_threads
from workbench.spec.dtypes import dtype, get_default_dtype, set_default_dtype
from workbench.utils.data.fetching import Fetcher

# How long workers get to finish their batches, and what they print, before they are killed.
SECONDS_TO_STOP = 0.5


@dataclass(frozen=True)
class WorkerInfo:
    """Which of a loader's workers this is, with its seed and its copy of the data set."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`; elsewhere None."""
    return _info


class Workers:
    """The main process's end. The workers stop when this is closed or dropped."""

    def __init__(
        self,
        fetcher: Fetcher,
        count: int,
        seed: int,
        prepare: Callable[[int], None] | None,
        context: Any,
    ) -> None:
        from workbench.core import spawning

        if context is None or isinstance(context, str):
            context = multiprocessing.get_context(context or system.START_METHOD)
        self.epoch = 0
        self._processes: list[Any] = []
        self._pipes: list[Connection] = []
        self.close = weakref.finalize(self, _stop, os.getpid(), self._processes, self._pipes)

        def calls() -> Iterator[tuple[Any, ...]]:
            for number in range(count):
                ours, theirs = context.Pipe()
                self._pipes.append(ours)
                info = WorkerInfo(number, count, seed + number, fetcher.dataset)
                with theirs:  # Closed before the next fork, so that only one worker has this end.
                    yield theirs, fetcher, info, prepare, get_default_dtype()

        self._processes += spawning.start(context, _serve, calls(), daemon=True)

    def ask(self, worker: int, request: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `answer` reports a worker that has died.
            self._pipes[worker].send((self.epoch, request))

    def answer(self, worker: int, timeout: float) -> Any:
        """The batch for a worker's oldest request of this epoch, or the error that it met."""
        epoch = None
        try:
            while epoch != self.epoch:
                epoch, batch, error = pickle.loads(self._receive(worker, timeout))
        except BaseException:  # After an interrupt, the pipe may be in the middle of a message.
            self.close()
            raise
        if error is None:
            return batch
        try:
            raise error
        finally:
            del error  # Its traceback holds this frame, and the cycle would keep the workers alive.

    def _receive(self, worker: int, timeout: float) -> bytes:
        pipe, process = self._pipes[worker], self._processes[worker]
        ready = system.wait([pipe, process.sentinel], timeout or None)
        if not ready:
            raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
        if pipe in ready:
            with contextlib.suppress(EOFError, OSError):
                return pipe.recv_bytes()
        process.join(SECONDS_TO_STOP)
        raise RuntimeError(
            f"DataLoader worker {worker} exited unexpectedly with code {process.exitcode}. "
            "Run with num_workers=0 to see why"
        )


def _stop(owner: int, processes: list[Any], pipes: list[Connection]) -> None:
    if os.getpid() != owner:  # A forked copy of the pool has no say.
        return
    for pipe in pipes:
        with contextlib.suppress(OSError), pipe:
            pipe.send(None)
    deadline = time.monotonic() + SECONDS_TO_STOP
    for process in processes:
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()


def _serve(
    pipe: Connection,
    fetcher: Fetcher,
    info: WorkerInfo,
    prepare: Callable[[int], None] | None,
    default_dtype: dtype,
) -> None:
    global _info
    _info = info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A notebook's stop button signals us too.
    set_num_threads(1)
    set_default_dtype(default_dtype)
    # Otherwise all workers would augment their samples with the same random numbers.
    manual_seed(info.seed)
    random.seed(info.seed)
    high, low = divmod(info.seed - info.id, 2**32)
    np.random.seed(np.random.SeedSequence([info.id, low, high, 0]).generate_state(4))  # noqa: NPY002

    # A send waits for its reader once the pipe is full, which on Windows is at 8 KiB. So threads
    # tend both directions while a batch is made.
    inbox, outbox = queue.SimpleQueue[bytes](), queue.SimpleQueue[bytes]()
    threading.Thread(target=_receive_all, args=(inbox, pipe), daemon=True).start()
    threading.Thread(target=_send_all, args=(outbox, pipe), daemon=True).start()
    started = None
    while message := pickle.loads(inbox.get()):
        epoch, request = message
        try:
            if started is None and prepare is not None:
                prepare(info.id)
            if started != epoch:
                fetcher.restart()
                started = epoch
            outbox.put(pickle.dumps((epoch, fetcher(request), None), pickle.HIGHEST_PROTOCOL))
        except Exception as error:
            outbox.put(pickle.dumps((epoch, None, _portable(error, info.id))))


def _receive_all(inbox: queue.SimpleQueue[bytes], pipe: Connection) -> None:
    parent: Any = multiprocessing.parent_process()
    with contextlib.suppress(EOFError, OSError):
        while parent.sentinel not in wait([pipe, parent.sentinel]):
            inbox.put(pipe.recv_bytes())
    inbox.put(pickle.dumps(None))


def _send_all(outbox: queue.SimpleQueue[bytes], pipe: Connection) -> None:
    with contextlib.suppress(OSError):
        while True:
            pipe.send_bytes(outbox.get())


def _portable(error: Exception, worker: int) -> Exception:
    """An error that survives pickling, and carries the traceback that pickling drops."""
    story = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"Caught in DataLoader worker process {worker}. Original {story}")
    return error
