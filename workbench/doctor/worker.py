"""Run checks in another process: a bad kernel can hang, crash, or spoil CUDA for good."""

from __future__ import annotations

import multiprocessing
import traceback
from typing import Any

from workbench.doctor.checks import CHECKS, compare


def _serve(connection: Any) -> None:
    while True:
        name = connection.recv()
        try:
            compare(CHECKS[name])
        except Exception:
            connection.send(traceback.format_exc(limit=-4).rstrip())
        else:
            connection.send(None)


class Worker:
    """One process serves until a check fails, and the next check gets a new one."""

    def __init__(self) -> None:
        self._process: Any = None

    def check(self, name: str, timeout: float) -> str | None:
        """What went wrong, if anything."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        problem: str | None = f"no answer in {timeout:g} s"
        try:
            self._connection.send(name)
            if self._connection.poll(timeout):
                problem = self._connection.recv()
        except (EOFError, OSError):
            self._process.join(timeout)
            problem = f"the process ended with status {self._process.exitcode}"
        if problem:
            self.close()
        return problem

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None
