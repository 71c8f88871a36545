"""Python's `multiprocessing`, and `spawn`, which runs a function in several processes.

The tensors that `spawn` is given are shared. A queue copies one unless it is shared already.
"""

from __future__ import annotations

import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from workbench import system
from workbench.core import spawning

__all__ = [
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "spawn",
    "start_processes",
]


class _ProcessFailure(Exception):
    def __init__(self, msg: str, error_index: int = 0, pid: int = 0, exit_code: int = 1) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.pid, self.exit_code = msg, error_index, pid, exit_code


class ProcessRaisedException(_ProcessFailure):
    """A process's function raised. The message has its traceback."""


class ProcessExitedException(_ProcessFailure):
    """A process was killed, or exited with a code other than 0."""


def _run(function: Callable[..., object], index: int, args: tuple[Any, ...], errors: Any) -> None:
    try:
        function(index, *args)
    except KeyboardInterrupt:
        pass  # The parent has it too.
    except Exception:
        errors.send(traceback.format_exc())
        raise SystemExit(1) from None


class ProcessContext:
    """The processes that `spawn` started."""

    def __init__(self, processes: list[Any], errors: list[Any]) -> None:
        self.processes, self._errors = processes, errors

    def pids(self) -> list[int]:
        """Their ids."""
        return [each.pid for each in self.processes]

    def join(self, timeout: float | None = None) -> bool:
        """Wait, and say whether all have ended. If one fails, end the others and raise."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            codes = [each.exitcode for each in self.processes]
            for index, code in enumerate(codes):
                if (report := self._report(index)) or code:
                    self._fail(index, report, code or 1)
            if None not in codes:
                return True
            running = [
                x.sentinel for x, code in zip(self.processes, codes, strict=True) if code is None
            ]
            pipes = [each for each in self._errors if not each.closed]
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            if not system.wait([*running, *pipes], left):
                return False

    def _report(self, index: int) -> str | None:
        pipe = self._errors[index]
        try:
            return pipe.recv() if not pipe.closed and pipe.poll() else None
        except (EOFError, BrokenPipeError):
            pipe.close()
            return None

    def _fail(self, index: int, report: str | None, code: int) -> None:
        self._end_all()
        pid = self.processes[index].pid
        if report:
            message = f"Process {index} terminated with the following error:\n{report}"
            raise ProcessRaisedException(message, index, pid)
        cause = f"signal {-code}" if code < 0 else f"exit code {code}"
        raise ProcessExitedException(f"process {index} terminated with {cause}", index, pid, code)

    def _end_all(self) -> None:
        for each in self.processes:
            each.terminate()
        for each in self.processes:
            each.join(5)
            each.kill()
            each.join()


def start_processes(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Run `fn(index, *args)` in `nprocs` processes. Without `join`, return at once."""
    context: Any = multiprocessing.get_context(start_method)
    group = ProcessContext([], [])

    def calls() -> Iterator[tuple[Any, ...]]:
        for index in range(nprocs):
            ours, theirs = context.Pipe(duplex=False)
            group._errors.append(ours)
            with theirs:
                yield fn, index, args, theirs

    try:
        group.processes += spawning.start(context, _run, calls(), daemon, args)
        if not join:
            return group
        group.join()
    except BaseException:
        group._end_all()
        raise
    return None


spawn = start_processes


def __getattr__(name: str) -> Any:
    if name.startswith("__") or not hasattr(multiprocessing, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(multiprocessing, name)
