"""Timing a statement fairly: warmed up, on a chosen number of threads, and waiting for GPUs."""

from __future__ import annotations

import statistics
import sys
import textwrap
import time
import timeit
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.display.outline import Outline, Row
from workbench.kernels import recording
from workbench.kernels.cpu.pool import get_num_threads, set_num_threads
from workbench.kernels.cuda import devices

__all__ = ["Compare", "Measurement", "TaskSpec", "Timer", "select_unit", "timer"]


def timer() -> float:
    """The clock, once all queued work is done."""
    recording.before_access(None)
    for gpu in list(devices.opened.values()):
        gpu.synchronize()
    return time.perf_counter()


def select_unit(t: float) -> tuple[str, float]:
    """The unit that suits `t` seconds, and its length."""
    units = [("s", 1.0), ("ms", 1e-3), ("us", 1e-6)]
    return next((each for each in units if t >= each[1]), ("ns", 1e-9))


@dataclass(frozen=True)
class TaskSpec:
    """What was timed, and what `Compare` calls it."""

    stmt: str
    setup: str = "pass"
    global_setup: str = ""
    label: str | None = None
    sub_label: str | None = None
    description: str | None = None
    env: str | None = None
    num_threads: int = 1

    @property
    def title(self) -> str:
        """The labels, or else the statement."""
        return ": ".join(filter(None, [self.label or self.stmt, self.sub_label]))


@dataclass(repr=False)
class Measurement:
    """The seconds that each block of `number_per_run` runs took. Statistics are for one run."""

    number_per_run: int
    raw_times: list[float]
    task_spec: TaskSpec

    def __getattr__(self, name: str) -> Any:
        if name not in (*TaskSpec.__dataclass_fields__, "title"):
            raise AttributeError(f"a Measurement has no attribute {name!r}")
        return getattr(self.task_spec, name)

    @property
    def times(self) -> list[float]:
        """The seconds of one run, in each block."""
        return [each / self.number_per_run for each in self.raw_times]

    @property
    def mean(self) -> float:
        """The mean of `times`."""
        return statistics.fmean(self.times)

    @property
    def median(self) -> float:
        """The median of `times`."""
        return statistics.median(self.times)

    @property
    def iqr(self) -> float:
        """The width of the middle half of `times`."""
        return float(np.subtract(*np.percentile(self.times, [75, 25])))

    @staticmethod
    def merge(measurements: Iterable[Measurement]) -> list[Measurement]:
        """One measurement for each task, with all its times."""
        merged: dict[TaskSpec, Measurement] = {}
        for each in measurements:
            task = each.task_spec
            merged.setdefault(task, Measurement(1, [], task)).raw_times.extend(each.times)
        return list(merged.values())

    def __repr__(self) -> str:
        (unit, size), count = select_unit(self.median), len(self.raw_times)
        spread = f", IQR {self.iqr / size:.2f} {unit}" if count >= 4 else ""
        return "\n".join(
            [
                *filter(None, [self.title, self.description]),
                f"  {'Median: ' * (count > 1)}{self.median / size:.2f} {unit}{spread}",
                f"  blocks: {count}, runs each: {self.number_per_run}, threads: {self.num_threads}",
            ]
        )


class Timer:
    """Python's `timeit.Timer`, for tensors. `wb` and `torch` both name this library in `stmt`."""

    def __init__(
        self,
        stmt: str = "pass",
        setup: str = "pass",
        global_setup: str = "",
        timer: Callable[[], float] = timer,
        globals: dict[str, Any] | None = None,
        label: str | None = None,
        sub_label: str | None = None,
        description: str | None = None,
        env: str | None = None,
        num_threads: int = 1,
        language: str = "python",
    ) -> None:
        if not isinstance(stmt, str) or language not in ("python", "py") or global_setup:
            raise ValueError("a Timer takes a string of Python, and no global_setup")
        stmt, setup = textwrap.dedent(stmt).strip(), textwrap.dedent(setup).strip()
        names = dict.fromkeys(("wb", "torch"), sys.modules["workbench"]) | (globals or {})
        self._timer = timeit.Timer(stmt, setup, timer, names)
        self._task = TaskSpec(stmt, setup, "", label, sub_label, description, env, num_threads)

    @contextmanager
    def _warmed_up(self) -> Iterator[None]:
        outer = get_num_threads()
        try:
            set_num_threads(self._task.num_threads)
            self._timer.timeit(3)  # The first calls compile kernels.
            yield
        finally:
            set_num_threads(outer)

    def timeit(self, number: int = 1_000_000) -> Measurement:
        """Time one block of `number` runs."""
        with self._warmed_up():
            return Measurement(number, [self._timer.timeit(number)], self._task)

    def _until(
        self,
        is_enough: Callable[[Measurement], bool],
        shortest_block: float,
        callback: Callable[[int, float], object] | None,
    ) -> Measurement:
        with self._warmed_up():
            number = 1
            while self._timer.timeit(number) < shortest_block and number < 10**9:
                number *= 10
            result = Measurement(number, [], self._task)
            while not (result.raw_times and is_enough(result)):
                result.raw_times.append(self._timer.timeit(number))
                if callback:
                    callback(number, result.raw_times[-1])
        return result

    def blocked_autorange(
        self, callback: Callable[[int, float], object] | None = None, min_run_time: float = 0.2
    ) -> Measurement:
        """Time blocks, each long enough to hide the clock's cost, for `min_run_time` seconds."""
        return self._until(lambda x: sum(x.raw_times) >= min_run_time, min_run_time / 200, callback)

    def adaptive_autorange(
        self,
        threshold: float = 0.1,
        *,
        min_run_time: float = 0.01,
        max_run_time: float = 10.0,
        callback: Callable[[int, float], object] | None = None,
    ) -> Measurement:
        """Time blocks until their spread is below `threshold` times their median."""

        def is_enough(x: Measurement) -> bool:
            is_steady = len(x.raw_times) > 3 and x.iqr < threshold * x.median
            return sum(x.raw_times) >= (min_run_time if is_steady else max_run_time)

        return self._until(is_enough, 1e-3, callback)


class Compare:
    """Medians: a table for each `label`, with rows by `sub_label` and columns by `description`."""

    def __init__(self, results: Iterable[Measurement]) -> None:
        self._results: list[Measurement] = []
        self._is_trimmed, self._marks = False, ""
        self.extend_results(results)

    def extend_results(self, results: Iterable[Measurement]) -> None:
        """Add measurements."""
        for each in results:
            if not isinstance(each, Measurement):
                raise ValueError(f"Expected a Measurement, got {type(each).__name__}")
            self._results.append(each)

    def trim_significant_figures(self) -> None:
        """Show two significant figures."""
        self._is_trimmed = True

    def colorize(self, rowwise: bool = False) -> None:
        """Mark the quickest of each column, or of each row, with a star."""
        self._marks = "row" if rowwise else "column"

    def print(self) -> None:
        """Print the tables."""
        print(self)

    def __str__(self) -> str:
        groups: dict[str, list[Measurement]] = {}
        for each in Measurement.merge(self._results):
            groups.setdefault(each.label or "", []).append(each)
        return "\n\n".join(self._table(*group) for group in groups.items())

    def _table(self, label: str, results: list[Measurement]) -> str:
        unit, size = select_unit(min(each.median for each in results))
        medians = {
            ((x.num_threads, x.env or "", x.sub_label or x.stmt), x.description or ""): x.median
            for x in sorted(results, key=lambda each: each.num_threads)
        }
        rows, columns = (list(dict.fromkeys(each)) for each in zip(*medians, strict=True))

        def cell(*place: Any) -> str:
            if place not in medians:
                return ""
            along = int(self._marks == "column")
            best = min(value for key, value in medians.items() if key[along] == place[along])
            shown = medians[place] / size
            text = f"{float(f'{shown:.2g}'):g}" if self._is_trimmed else f"{shown:.1f}"
            return "* " * bool(self._marks and medians[place] == best) + text

        lines = [
            Row([" ".join(row[1:]).strip(), str(row[0]), *(cell(row, x) for x in columns)])
            for row in rows
        ]
        table = Outline([label, "threads", *columns], "<" + ">" * (len(columns) + 1), lines)
        return f"{table.text()}\nTimes are in {unit}."
