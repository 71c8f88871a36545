"""Before each collective the ranks meet, and tell one another what they are about to do.

MPI itself waits for ever for a rank that has failed, and mixes up the data of calls that do not
match. A rendezvous turns both into errors. A rank can also walk away from one, which it cannot from
a collective, so after an error or an interrupt in a notebook the ranks are still in step.
"""

from __future__ import annotations

import enum
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from workbench import system

# Engines start a cell at slightly different times, so one whose last cell failed gets this long
# to show that it has gone on to the next.
SECONDS_TO_RESUME = 2.0
# A rank that has waited this long stops spinning, and leaves its core to others.
SECONDS_TO_SPIN = 0.05
# MPI delivers a short message without further help from its sender, which may be idle by then.
LONGEST_REPORT = 3000
# A probe that finds nothing may itself bring a message in, so one miss does not mean there is none.
QUIET_PROBES = 4


class Notice(enum.IntEnum):
    """What one rank can tell the others."""

    JOIN = enum.auto()  # It is in `init_process_group`.
    CALL = enum.auto()  # It is at a collective.
    WITHDRAW = enum.auto()  # It has stopped waiting there.
    FAIL = enum.auto()  # Its notebook cell ended with an exception.
    RESUME = enum.auto()  # It has started another cell.
    BREAK = enum.auto()  # It dropped out of a collective that others had begun.
    LEAVE = enum.auto()  # It has destroyed the group.
    EXIT = enum.auto()  # Its process is ending.


@dataclass
class Peer:
    """What is known of another rank."""

    rank: int
    # Its arrivals at rendezvous that this rank has yet to complete, oldest first.
    arrivals: deque[tuple[Notice, Any]] = field(default_factory=deque)
    failed_at: float | None = None
    has_left: bool = False
    has_exited: bool = False
    report: str = ""  # The traceback with which it failed or left.

    def has_come(self, kind: Notice) -> bool:
        # Calls that it made in an earlier group mean nothing to the next.
        while kind is Notice.JOIN and self.arrivals and self.arrivals[0][0] is Notice.CALL:
            self.arrivals.popleft()
        return bool(self.arrivals) and self.arrivals[0][0] is kind

    def why_absent(self, kind: Notice, since: float) -> str | None:
        """Why it will not come to a rendezvous, or None if it still may."""
        if self.has_exited:
            return "has exited"
        if kind is Notice.CALL and (self.has_left or self.arrivals):
            return "has left the process group"
        if self.failed_at is None:
            return None
        is_overdue = time.monotonic() > max(since, self.failed_at) + SECONDS_TO_RESUME
        return "has failed" if is_overdue else None


class Coordinator:
    """Notices to and from all other ranks, over a communicator that carries nothing else."""

    def __init__(self, mpi: Any) -> None:
        self.mpi = mpi
        self.rank: int = mpi.COMM_WORLD.rank
        self.size: int = mpi.COMM_WORLD.size
        self.peers = {rank: Peer(rank) for rank in range(self.size) if rank != self.rank}
        self.is_broken = False
        self._is_in_call = False  # Between a rendezvous and the end of its transfers.
        self._channel, self._opening = mpi.COMM_WORLD.Idup()
        self._status = mpi.Status()
        self._sending: list[Any] = []
        self._abandoned: list[object] = []
        self._process = os.getpid()

    @property
    def is_usable(self) -> bool:
        """False in a forked child, such as a loader's worker, and once MPI has ended."""
        return self._process == os.getpid() and not self.mpi.Is_finalized()

    def tell(self, notice: Notice, content: Any = None) -> None:
        if self.is_usable and self._opening.Test():
            self._sending = [request for request in self._sending if not request.Test()]
            for rank in self.peers:
                self._sending.append(self._channel.isend(content, rank, notice.value))

    def report(self, notice: Notice, traceback: str) -> None:
        self.tell(notice, traceback.encode(errors="replace")[-LONGEST_REPORT:])

    @contextmanager
    def rendezvous(self, kind: Notice, call: str, note: Any, timeout: float) -> Iterator[list[Any]]:
        """Wait until every rank is at the same `call`, and give each one's small `note`.

        The block makes the call's transfers. Leaving it early breaks the group, since what the
        others have sent would be taken for the data of a later call.
        """
        try:
            yield self._meet(kind, call, note, timeout)
            self._is_in_call = False
        finally:
            self._break_if_in_call()

    def _meet(self, kind: Notice, call: str, note: Any, timeout: float) -> list[Any]:
        self._break_if_in_call()  # An interrupt can slip past a `with`.
        if not self.is_usable:
            raise RuntimeError(f"{call} was called in a forked process, or after MPI had ended")
        since = time.monotonic()
        if kind is Notice.JOIN:  # The old group is over, so nobody need hear of its troubles.
            self.is_broken = True
        self._wait(self._opening.Test, call, timeout)

        def has_everyone_come() -> bool:
            self._listen()
            if kind is Notice.CALL:
                self._check_not_broken(call)
            absent = [peer for peer in self.peers.values() if not peer.has_come(kind)]
            # The rank with a traceback is the likeliest cause of the others' absence.
            for peer in sorted(absent, key=lambda peer: not peer.report):
                if reason := peer.why_absent(kind, since):
                    report = f" with this exception:\n\n{peer.report}" if peer.report else ""
                    raise RuntimeError(f"{call} cannot finish: rank {peer.rank} {reason}{report}")
            return not absent

        try:
            self.tell(kind, (call, note))
            self._wait(has_everyone_come, call, timeout)
            self._is_in_call = True
        except BaseException:
            self.tell(Notice.WITHDRAW)
            raise
        arrivals = [peer.arrivals.popleft()[1] for peer in self.peers.values()]
        arrivals.insert(self.rank, (call, note))
        if kind is Notice.JOIN:
            self.is_broken = False
        for rank, (other, _) in enumerate(arrivals):
            if other != arrivals[0][0]:
                self._is_in_call = False
                raise RuntimeError(
                    "every rank must make the same collective calls in the same order, but rank 0 "
                    f"is at {arrivals[0][0]} and rank {rank} is at {other}"
                )
        return [note for _, note in arrivals]

    def finish(self, request: Any, memory: object, call: str, timeout: float) -> None:
        """Wait for a collective on `memory` that all ranks have met for."""

        def is_done() -> bool:
            if request.Test():
                return True
            self._listen()
            self._check_not_broken(call)
            return False

        try:
            self._wait(is_done, call, timeout, may_sleep=False)
        except BaseException:
            # A collective cannot be cancelled, so MPI may write to this memory at any later time.
            self._abandoned.append((request, memory))
            raise

    def close(self) -> None:
        """Say goodbye and hear all others do so: MPI must not end with messages unread."""
        if not self.is_usable or not self._opening.Test():
            return
        self.tell(Notice.EXIT)
        while not all(peer.has_exited for peer in self.peers.values()):
            time.sleep(0.002)
            self._listen()
        self.mpi.Request.Waitall(self._sending)

    def _break_if_in_call(self) -> None:
        if self._is_in_call:
            self._break()
            self._is_in_call = False

    def _break(self) -> None:
        if not self.is_broken:
            self.is_broken = True
            self.tell(Notice.BREAK)

    def _check_not_broken(self, call: str) -> None:
        if self.is_broken:
            raise RuntimeError(
                f"{call} cannot finish: a rank failed or was interrupted in mid-transfer. "
                "Call destroy_process_group() and init_process_group() on every rank."
            )

    def _wait(
        self, is_done: Callable[[], bool], call: str, timeout: float, may_sleep: bool = True
    ) -> None:
        """Poll, since Python cannot interrupt a call that blocks inside MPI."""
        start = time.monotonic()
        while not is_done():
            waited = time.monotonic() - start
            if waited > timeout:
                raise RuntimeError(
                    f"{call} on rank {self.rank} timed out: not every rank took part within "
                    f"{timeout:g} s"
                )
            if may_sleep and waited > SECONDS_TO_SPIN:
                time.sleep(0.0005)
            else:
                system.yield_processor()

    def _listen(self) -> None:
        misses, status = 0, self._status
        while misses < QUIET_PROBES:
            if self._channel.Iprobe(status=status):
                content = self._channel.recv(source=status.source, tag=status.tag)
                self._hear(self.peers[status.source], Notice(status.tag), content)
                misses = 0
            else:
                misses += 1

    def _hear(self, peer: Peer, notice: Notice, content: Any) -> None:
        match notice:
            case Notice.JOIN | Notice.CALL:
                peer.arrivals.append((notice, content))
                peer.failed_at, peer.has_left, peer.report = None, False, ""
            case Notice.WITHDRAW if peer.arrivals:
                peer.has_left = peer.arrivals.pop()[0] is Notice.JOIN
            case Notice.WITHDRAW:  # Too late: this rank has gone on from that rendezvous.
                self._break()
            case Notice.BREAK:
                self.is_broken = True
            case Notice.FAIL:
                peer.failed_at, peer.report = time.monotonic(), content.decode(errors="ignore")
            case Notice.RESUME:
                peer.failed_at, peer.report = None, ""
            case Notice.LEAVE:
                peer.has_left, peer.report = True, content.decode(errors="ignore")
            case Notice.EXIT:
                peer.has_exited = True
