"""What became of a call, kept for `explain()`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from workbench.compiler.executable import Executable
from workbench.compiler.tape import Cut


@dataclass
class Report:
    # A traced call runs op by op, so its stretches are compiled only if someone asks to see them.
    stretches: Sequence[Executable | Callable[[], Executable]]
    cuts: list[Cut] = field(default_factory=list)
    obstacle: str | None = None  # Why its Python runs.
    labels: dict[int, str] = field(default_factory=dict)  # Of the first stretch's buffers.
    is_worthwhile: bool = True
    first_line_run: int | None = None  # If the statements before it are skipped.

    def executables(self) -> list[Executable]:
        return [each if isinstance(each, Executable) else each() for each in self.stretches]

    def after_skipping(self, head: Report, tail: Report | None, line: int) -> Report:
        """This report of a whole function, now that it is split at `line`."""
        stretches = [*head.stretches, *(tail.stretches if tail else ())]
        return Report(stretches, self.cuts, self.obstacle, head.labels, True, line)
