"""What a profiler recorded, and its tables and traces. Times are in microseconds."""

from __future__ import annotations

import gzip
import json
import os
from dataclasses import dataclass, field, replace

from workbench.debug.profile_table import duration
from workbench.display.notation import byte_size
from workbench.display.outline import Outline, Row
from workbench.formats.files import replacing

_SUMS = (
    "count",
    "cpu_time_total",
    "self_cpu_time_total",
    "cpu_memory_usage",
    "self_cpu_memory_usage",
)


@dataclass
class FunctionEvent:
    """One call of an op or of a labelled block; or, from `key_averages`, `count` of them.

    The profiler waits for a GPU after each op, so the times and bytes cover every device.
    A "self" figure leaves out the events inside this one.
    """

    name: str
    start: float = 0.0
    input_shapes: list[list[int]] = field(default_factory=list)
    stack: list[str] = field(default_factory=list)
    count: int = 1
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0

    @property
    def key(self) -> str:
        """Its name."""
        return self.name

    @property
    def cpu_time(self) -> float:
        """The mean time of a call."""
        return self.cpu_time_total / self.count


class EventList(list[FunctionEvent]):
    """Events in the order in which they began."""

    @property
    def self_cpu_time_total(self) -> float:
        """The time in all events together."""
        return sum(each.self_cpu_time_total for each in self)

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0
    ) -> EventList:
        """One event for each name; or for each name, shapes and line of the program."""
        groups: dict[str, FunctionEvent] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shape else []
            stack = event.stack[:group_by_stack_n]
            total = groups.get(key := repr((event.name, shapes, stack)))
            if total is None:
                groups[key] = replace(event, input_shapes=shapes, stack=stack)
            for name in _SUMS if total else ():
                vars(total)[name] += vars(event)[name]
        return EventList(groups.values())

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
    ) -> str:
        """The events as text, with the largest `sort_by`, such as "cpu_time_total", first."""
        events = list(self)
        if sort_by is not None:
            figure = sort_by.replace("cuda", "cpu").replace("device", "cpu")
            if figure not in (*_SUMS, "cpu_time"):
                raise ValueError(f"sort_by must be one of {_SUMS}, got {sort_by!r}")
            events.sort(key=lambda event: -getattr(event, figure))
        whole = self.self_cpu_time_total
        rows = [
            {
                "Name": each.name[:max_name_column_width],
                "Self %": f"{each.self_cpu_time_total / (whole or 1):.1%}",
                "Self time": duration(each.self_cpu_time_total / 1e6),
                "Total time": duration(each.cpu_time_total / 1e6),
                "Mean time": duration(each.cpu_time / 1e6),
                "Memory": byte_size(each.cpu_memory_usage) if each.cpu_memory_usage else "",
                "Calls": str(each.count),
                "Input shapes": str(each.input_shapes or "")[:max_shapes_column_width],
                "Source": "; ".join(each.stack)[-(max_src_column_width or 0) :],
            }
            for each in (events if row_limit < 0 else events[:row_limit])
        ]
        if not rows:
            return ""
        headings = [name for name in rows[0] if any(row[name] for row in rows)]
        sides = "".join("<" if x in ("Name", "Input shapes", "Source") else ">" for x in headings)
        body = Outline(headings, sides, [Row([row[name] for name in headings]) for row in rows])
        return "\n".join(filter(None, [header, body.text(), f"In all: {duration(whole / 1e6)}"]))

    def __str__(self) -> str:
        return self.table()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the timeline as JSON for Perfetto or chrome://tracing; compressed if `.gz`."""
        spans = [
            {"ph": "X", "name": each.name, "ts": each.start, "dur": each.cpu_time_total}
            | {"pid": os.getpid(), "tid": 0, "args": {"Input Dims": each.input_shapes}}
            for each in self
        ]
        data = json.dumps({"traceEvents": spans}).encode()
        with replacing(path) as draft:
            draft.write_bytes(gzip.compress(data) if os.fspath(path).endswith(".gz") else data)
