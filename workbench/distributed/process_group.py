"""The group of all ranks: joining it, leaving it, and moving arrays within it."""

from __future__ import annotations

import atexit
import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench import system
from workbench.distributed import cores, failures
from workbench.distributed.library import check_one_world, load_mpi
from workbench.distributed.rendezvous import Coordinator, Notice
from workbench.kernels import recording
from workbench.kernels.cpu import pool

DEFAULT_TIMEOUT = timedelta(minutes=30)
# MPI counts with a C int, so a larger array travels in pieces.
BYTES_PER_PIECE = 1 << 30
# PyTorch's programs name one of these. They give the same numbers, so MPI serves for all three.
_BACKENDS = ("mpi", "gloo", "nccl")


class ProcessGroup:
    """All the ranks of a job. Inside a `rendezvous`, each must make the same transfers."""

    def __init__(self, coordinator: Coordinator, timeout: float) -> None:
        self._coordinator, self._mpi, self._timeout = coordinator, coordinator.mpi, timeout
        self._call = "init_process_group()"
        host = self._mpi.Get_processor_name()
        seat = host, system.allowed_cores()
        with coordinator.rendezvous(Notice.JOIN, self._call, seat, timeout) as seats:
            self._channel, request = self._mpi.COMM_WORLD.Idup()
            coordinator.finish(request, self._channel, self._call, timeout)

        self.local_rank = sum(name == host for name, _ in seats[: coordinator.rank])
        self._threads_before = pool.get_num_threads()
        self._threads = cores.threads_among([allowed for name, allowed in seats if name == host])
        if self._threads != self._threads_before:
            pool.set_num_threads(self._threads)

    def rank(self) -> int:
        """This process's number, from 0."""
        return self._coordinator.rank

    def size(self) -> int:
        """The number of processes."""
        return self._coordinator.size

    def rendezvous(
        self, call: str, note: Any = None, timeout: float | None = None
    ) -> AbstractContextManager[list[Any]]:
        """A block that starts once every rank is at the same `call`. It gives their `note`s."""
        self._call = call
        self.prevent_replay()
        timeout = self._timeout if timeout is None else timeout
        return self._coordinator.rendezvous(Notice.CALL, call, note, timeout)

    def prevent_replay(self) -> None:
        """Make a function that is being compiled run eagerly: a replay would send no messages."""
        recorder = recording.current()
        if recorder is not None and recorder.is_replayed and self.size() > 1:
            recorder.before_access(None, True)

    def combine(self, array: NDArray[Any], operation: str) -> None:
        """Reduce a contiguous array in place, with the MPI operation of that name."""
        in_place, op = self._mpi.IN_PLACE, getattr(self._mpi, operation)
        self._transfer(array.reshape(-1), lambda x: self._channel.Iallreduce(in_place, x, op))

    def spread(self, array: NDArray[Any], source: int) -> None:
        """Overwrite a contiguous array with the bytes that it has on rank `source`."""
        self._transfer(array.reshape(-1).view(np.uint8), lambda x: self._channel.Ibcast(x, source))

    def share_objects(self, call: str, value: Any, source: int | None = None) -> list[Any]:
        """Meet at `call`, and return every rank's `value`, or only that of `source`."""
        mine = pickle.dumps(value) if source in (None, self.rank()) else b""
        received = []
        with self.rendezvous(call, len(mine)) as sizes:
            for rank, size in enumerate(sizes):
                if size:
                    received.append(bytearray(mine) if rank == self.rank() else bytearray(size))
                    self.spread(np.frombuffer(received[-1], np.uint8), rank)
        return [pickle.loads(data) for data in received]

    def leave(self) -> None:
        """Waits for nobody, since it often runs in a `finally` on the one rank that has failed."""
        self._coordinator.report(Notice.LEAVE, failures.current_traceback())
        if self._coordinator.is_usable and not self._coordinator.is_broken:
            self._channel.Free()
        if pool.get_num_threads() == self._threads != self._threads_before:
            pool.set_num_threads(self._threads_before)

    def _transfer(self, flat: NDArray[Any], start: Callable[[NDArray[Any]], Any]) -> None:
        step = BYTES_PER_PIECE // flat.itemsize
        for first in range(0, flat.size, step):
            self._coordinator.finish(
                start(flat[first : first + step]), flat, self._call, self._timeout
            )


class group:
    """`group.WORLD` is the group of all ranks, or None outside `init_process_group`."""

    WORLD: ProcessGroup | None = None


def world(chosen: ProcessGroup | None = None) -> ProcessGroup:
    """The group that a `group=` argument means."""
    if group.WORLD is None:
        raise ValueError(
            "Default process group has not been initialized: call "
            "wb.distributed.init_process_group() on every rank first"
        )
    if chosen is not None and chosen is not group.WORLD:
        raise ValueError(f"the only process group is group.WORLD, but got {chosen!r}")
    return group.WORLD


def seconds(timeout: timedelta) -> float:
    if not isinstance(timeout, timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, not {type(timeout).__name__}")
    return timeout.total_seconds()


@cache
def _coordinator() -> Coordinator:
    """One for the life of the process, so that it also guards the forming of a later group."""
    coordinator = Coordinator(load_mpi())
    failures.report_failed_cells(coordinator)
    atexit.register(coordinator.close)
    return coordinator


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
) -> None:
    """Join the other processes of this MPI job. A process started on its own is a group of one.

    Ranks on one host divide its cores, unless `OMP_NUM_THREADS` or `wb.set_num_threads` has
    chosen a number. A collective raises if it waits for longer than `timeout` (30 minutes).
    `world_size` and `rank` come from MPI, and are only checked against it.
    """
    if group.WORLD is not None:
        raise ValueError(
            "trying to initialize the default process group twice! Call destroy_process_group() "
            "first, or ask is_initialized()"
        )
    if backend is not None and str(backend).lower() not in _BACKENDS:
        raise ValueError(f"backend must be one of {_BACKENDS}, not {backend!r}")
    if init_method not in (None, "env://"):
        raise ValueError(
            f"init_method={init_method!r} is not supported: mpiexec introduces the ranks to one "
            "another, so leave it out"
        )
    limit = seconds(DEFAULT_TIMEOUT if timeout is None else timeout)
    mpi = load_mpi()
    check_one_world(mpi)
    actual = mpi.COMM_WORLD
    if world_size not in (-1, actual.size) or rank not in (-1, actual.rank):
        raise ValueError(
            f"got {world_size=} and {rank=}, but MPI made this process rank {actual.rank} of "
            f"{actual.size}. Choose the number of ranks with `mpiexec -n`."
        )
    group.WORLD = ProcessGroup(_coordinator(), limit)


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Leave the group and take the host's cores back. `init_process_group` may follow."""
    world(group).leave()
    _forget_world()


def _forget_world() -> None:
    group.WORLD = None


def is_initialized() -> bool:
    """Whether this process is in a process group."""
    return group.WORLD is not None


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's number, from 0 to `get_world_size() - 1`."""
    return world(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of processes."""
    return world(group).size()


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's number among those on its host, by which to choose a GPU."""
    if group.WORLD is None and fallback_rank is not None:
        return int(fallback_rank)
    return world().local_rank


def get_backend(group: ProcessGroup | None = None) -> str:
    """What carries the messages, which is always "mpi"."""
    world(group)
    return "mpi"
