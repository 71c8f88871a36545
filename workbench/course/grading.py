"""Running a copy's steps with nbgrader, whatever they do to the kernel."""

from __future__ import annotations

import logging
import tempfile
from dataclasses import dataclass
from typing import Any

from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader.preprocessors import Execute
from nbgrader.utils import determine_grade, setenv

from workbench.course.copies import Step
from workbench.course.notebooks import Notebook

LONGEST_REASON = 200
_QUIET = logging.Logger(__name__, logging.CRITICAL)


@dataclass(frozen=True)
class Result:
    points: float = 0.0
    error: str = ""


def run_steps(steps: list[Step], timeout: int) -> dict[int, Result]:
    """Each step's result, by its position.

    A step that hangs or ends the kernel is dropped, and the rest start again in a new kernel. An
    interrupt would be quicker, but a loop can swallow one.
    """
    results: dict[int, Result] = {}
    dropped: set[int] = set()
    while len(results) < len(steps):
        live = [position for position in range(len(steps)) if position not in dropped]
        runner = _Runner(kernel_name="python3", timeout=timeout, log=_QUIET)
        runner.interrupt_on_timeout, runner.shutdown_kernel = False, "immediate"
        cells, failure = [_cell(steps[position]) for position in live], ""
        with tempfile.TemporaryDirectory() as folder, setenv(NBGRADER_EXECUTION="autograde"):
            try:
                runner.preprocess(new_notebook(cells=cells), {"metadata": {"path": folder}})
            except CellTimeoutError:
                failure = f"still running after {timeout} s"
            except DeadKernelError:
                failure = "it ended Python"
        for position, cell in zip(live[: runner.finished], cells, strict=False):
            results[position] = _result(cell)
        if failure:
            dropped.add(live[runner.finished])
            results[live[runner.finished]] = Result(error=failure)
    return results


def _cell(step: Step) -> Notebook:
    metadata = {"nbgrader": step.check.metadata.nbgrader} if step.check else {}
    return new_code_cell(step.source, metadata=metadata)


def _result(cell: Notebook) -> Result:
    for output in cell.outputs:
        if output.output_type == "error":
            kind = "" if output.ename == "WrongAnswer" else f"{output.ename}: "
            return Result(error=(kind + output.evalue).partition("\n")[0][:LONGEST_REASON])
    return Result(determine_grade(cell)[0] if "nbgrader" in cell.metadata else 0.0)


class _Runner(Execute):  # type: ignore[misc]
    finished = 0

    def preprocess_cell(self, cell: Notebook, resources: Any, index: int) -> Any:
        outcome = super().preprocess_cell(cell, resources, index)
        self.finished += 1
        return outcome

    def on_cell_executed(self, **event: Any) -> None:
        # `exit()` ends the kernel a moment later, when the next cell would get the blame.
        payloads = event["execute_reply"]["content"].get("payload", ())
        if any(payload.get("source") == "ask_exit" for payload in payloads):
            raise DeadKernelError("exit()")
        super().on_cell_executed(**event)

    def output(self, outputs: Any, message: Any, *details: Any) -> Any:
        # Prints could fill the memory, and nbgrader would count a warning as a failure.
        if message["msg_type"] in ("error", "execute_result"):
            return super().output(outputs, message, *details)
        return None
