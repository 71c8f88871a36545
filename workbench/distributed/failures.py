"""What happens when one rank raises: a script's job ends, and a notebook's other ranks raise."""

import os
import sys
import time
import traceback
from types import TracebackType
from typing import Any

from workbench import system
from workbench.core.call_sites import ipython_shell
from workbench.distributed.library import launched_size, running_mpi
from workbench.distributed.rendezvous import Coordinator, Notice

# The launcher drops output that it has not forwarded when the job ends.
SECONDS_TO_FORWARD_OUTPUT = 0.2


def current_traceback() -> str:
    """The exception being handled, as text. Empty if there is none."""
    return "" if sys.exception() is None else traceback.format_exc(chain=False)


def end_job_on_exception() -> None:
    """Have an uncaught exception stop every rank, once its traceback is printed."""
    show, process = sys.excepthook, os.getpid()

    def show_and_abort(
        kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        mpi = running_mpi()
        size = launched_size() if mpi is None else mpi.COMM_WORLD.size
        if size == 1 or os.getpid() != process:
            show(kind, error, frames)
            return
        try:
            show(kind, error, frames)
            rank = "One rank" if mpi is None else f"Rank {mpi.COMM_WORLD.rank}"
            print(f"{rank} of {size} raised this exception, so the job ends.", file=sys.stderr)
            sys.stderr.flush()
            sys.stdout.flush()
            time.sleep(SECONDS_TO_FORWARD_OUTPUT)
        finally:
            if mpi is not None:
                mpi.COMM_WORLD.Abort(1)
            # Until MPI has started, MPICH's launcher ends a job only for a death by signal.
            system.kill_this_process()

    sys.excepthook = show_and_abort


def report_failed_cells(coordinator: Coordinator) -> None:
    """On an ipyparallel engine, which outlives its exceptions, tell the other ranks of each."""
    shell = ipython_shell()
    kernel = getattr(shell, "kernel", None)
    if kernel is None or not coordinator.peers:
        return
    # IPython's events would be tidier, but `view.apply` fires none of them.
    show, prepare = shell.showtraceback, kernel.pre_handler_hook
    has_failed = False

    def show_and_report(*args: Any, **kwargs: Any) -> Any:
        nonlocal has_failed
        has_failed = True
        coordinator.report(Notice.FAIL, current_traceback())
        return show(*args, **kwargs)

    def resume_and_prepare() -> Any:
        nonlocal has_failed
        if has_failed:
            has_failed = False
            coordinator.tell(Notice.RESUME)
        return prepare()

    shell.showtraceback, kernel.pre_handler_hook = show_and_report, resume_and_prepare
