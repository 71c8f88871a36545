"""What `step.explain()` shows."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from functools import cached_property, partial
from html import escape
from typing import NamedTuple

from workbench.compiler.binding import bind
from workbench.compiler.kernel_graph import Family, Kernel, Program
from workbench.compiler.report import Report
from workbench.display import markup
from workbench.ir.graph import Graph, Location
from workbench.kernels.listing import sources_used_by

_PREWRITTEN = {
    Family.PRODUCT: "# The library's matrix kernel, which serves every product and convolution.\n",
    Family.OPAQUE: "# A routine of the library's own, not generated.\n",
}


class KernelReport(NamedTuple):
    """One kernel: the ops in it, the indices it visits, the lines behind it, its Numba source."""

    name: str
    shape: tuple[int, ...]
    lines: tuple[str, ...]
    source: str

    def heading(self) -> str:
        return f"{self.name} over {list(self.shape)}"


class Explanation:
    """What became of a compiled function's latest call.

    `before` and `after` are graphs, `kernels` are in running order, and `cuts` are the lines where
    they had to stop for Python. Unless it `skips_python`, `obstacle` says what prevents that.
    `reasons` say why each trace happened.
    """

    def __init__(self, name: str, report: Report | None, reasons: list[str]) -> None:
        self.name, self.reasons, self._report = name, reasons, report
        self._executables = executables = report.executables() if report else []
        self.cuts = [str(cut) for cut in report.cuts] if report else []
        self.obstacle = report and report.obstacle
        self.skips_python = report is not None and report.obstacle is None
        self.compile_seconds = sum(each.seconds for each in executables)
        self.before: Graph | None = None
        self.after: Graph | None = None
        if report is not None:
            labels = report.labels if len(executables) == 1 else {}
            self.before = _joined([each.recorded for each in executables]).graph(name, labels)
            self.after = _joined([each.program for each in executables]).graph(name, labels)

    @cached_property
    def kernels(self) -> list[KernelReport]:
        return [_report(kernel) for each in self._executables for kernel in each.program.kernels]

    def _summary(self) -> str:
        if self.before is None or self.after is None:
            return "has not been called yet"
        scratch = max((each.scratch_bytes for each in self._executables), default=0)
        return (
            f"{len(self.before.nodes)} kernels became {len(self.after.nodes)}, with "
            f"{scratch:,} bytes of scratch memory; compiled in {self.compile_seconds:.3f} s"
        )

    def _python(self) -> str:
        if self._report is None:
            return ""
        if self.skips_python:
            return "Its Python is skipped."
        if (line := self._report.first_line_run) is not None:
            return (
                f"Its Python is skipped up to line {line}. The rest runs because {self.obstacle}."
            )
        text = f"Its Python runs on every call, because {self.obstacle}."
        if not self._report.is_worthwhile:
            text += " Fusing these kernels would not repay recording them, so they run one by one."
        return text

    def _by_line(self) -> list[str]:
        numbers: dict[str, list[str]] = {}
        for number, kernel in enumerate(self.kernels):
            for line in kernel.lines:
                numbers.setdefault(line, []).append(str(number))
        return [f"{line}  →  kernels {', '.join(found)}" for line, found in numbers.items()]

    def _sources(self) -> list[tuple[str, str]]:
        """Each kernel's heading and source, with a source that several share given once."""
        first: dict[str, int] = {}
        return [
            (f"{n}. {kernel.heading()}", kernel.source if at == n else f"# As kernel {at}.\n")
            for n, kernel in enumerate(self.kernels)
            for at in [first.setdefault(kernel.source, n)]
        ]

    def __repr__(self) -> str:
        sections = [("Python", self._python()), ("Cuts", "\n".join(self.cuts))]
        sections += [("Compiles", "\n".join(self.reasons)), ("Lines", "\n".join(self._by_line()))]
        sections += [("Before fusion", self.before), ("After fusion", self.after)]  # type: ignore[list-item]
        sections += [(f"Kernel {heading}", source) for heading, source in self._sources()]
        shown = [f"{title}\n{textwrap.indent(str(x).rstrip(), '  ')}" for title, x in sections if x]
        return "\n\n".join([f"{self.name}: {self._summary()}", *shown])

    def _repr_html_(self) -> str:
        parts = [markup.note(x) for x in (self._python(), *self.reasons) if x]
        parts += [markup.note(f"Cut: {cut}") for cut in self.cuts]
        if self.before is not None and self.after is not None:
            kernels = (markup.folded(escape(x), _code(source)) for x, source in self._sources())
            parts += [
                markup.folded("Lines", _code("\n".join(self._by_line())), is_open=True),
                markup.folded("Before fusion", self.before._repr_html_()),
                markup.folded("After fusion", self.after._repr_html_(), len(self.after.nodes) < 12),
                markup.folded("Kernels", f'<div style="margin-left:14px">{"".join(kernels)}</div>'),
            ]
        return markup.framed(self.name, self._summary(), *parts)


def _joined(programs: Sequence[Program]) -> Program:
    kernels = [kernel for program in programs for kernel in program.kernels]
    return Program(kernels, {state for program in programs for state in program.results})


def _code(text: str) -> str:
    return f'<pre style="margin:2px 0 6px 14px">{escape(text)}</pre>'


def _line(location: Location) -> str:
    return f"{location.line}: {location.source().strip()}".removesuffix(": ")


def _report(kernel: Kernel) -> KernelReport:
    generated = sources_used_by(partial(bind, kernel))
    source = "\n".join([*filter(None, [_PREWRITTEN.get(kernel.family)]), *generated])
    lines = tuple(dict.fromkeys(map(_line, filter(None, kernel.locations))))
    return KernelReport(kernel.name, kernel.shape, lines, source)
