"""What `step.explain()` shows."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from functools import cached_property, partial
from html import escape
from typing import NamedTuple

from workbench.display import markup
from workbench.jit.compiler.binding import bind
from workbench.jit.compiler.pure import Family, Kernel
from workbench.jit.compiler.replay import Variant
from workbench.jit.graph import Graph, Location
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
    """`before` and `after` are graphs, `kernels` are in running order, and `reasons` say why each
    compile happened. If the function runs eagerly, the graphs are None and `reasons` says why.
    """

    def __init__(self, name: str, latest: Sequence[Variant], reasons: list[str]) -> None:
        self.name, self.reasons = name, reasons
        self._executable = executable = latest[0].executable if latest else None
        self.before: Graph | None = None
        self.after: Graph | None = None
        self.compile_seconds = 0.0
        if executable is not None:
            self.before = executable.recorded.graph(name, latest[0].labels)
            self.after = executable.program.graph(name, latest[0].labels)
            self.compile_seconds = executable.seconds

    @cached_property
    def kernels(self) -> list[KernelReport]:
        return list(map(_report, self._executable.program.kernels if self._executable else ()))

    def _summary(self) -> str:
        if self._executable is None or self.before is None or self.after is None:
            return "runs eagerly" if self.reasons else "has not been called yet"
        return (
            f"{len(self.before.nodes)} kernels became {len(self.after.nodes)}, with "
            f"{self._executable.scratch_bytes:,} bytes of scratch memory; "
            f"compiled in {self.compile_seconds:.3f} s"
        )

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
        sections = [("Compiles", "\n".join(self.reasons)), ("Lines", "\n".join(self._by_line()))]
        sections += [("Before fusion", self.before), ("After fusion", self.after)]  # type: ignore[list-item]
        sections += [(f"Kernel {heading}", source) for heading, source in self._sources()]
        shown = [f"{title}\n{textwrap.indent(str(x).rstrip(), '  ')}" for title, x in sections if x]
        return "\n\n".join([f"{self.name}: {self._summary()}", *shown])

    def _repr_html_(self) -> str:
        parts = [markup.note(reason) for reason in self.reasons]
        if self.before is not None and self.after is not None:
            kernels = (markup.folded(escape(x), _code(source)) for x, source in self._sources())
            parts += [
                markup.folded("Lines", _code("\n".join(self._by_line())), is_open=True),
                markup.folded("Before fusion", self.before._repr_html_()),
                markup.folded("After fusion", self.after._repr_html_(), len(self.after.nodes) < 12),
                markup.folded("Kernels", f'<div style="margin-left:14px">{"".join(kernels)}</div>'),
            ]
        return markup.framed(self.name, self._summary(), *parts)


def _code(text: str) -> str:
    return f'<pre style="margin:2px 0 6px 14px">{escape(text)}</pre>'


def _line(location: Location) -> str:
    return f"{location.line}: {location.source().strip()}".removesuffix(": ")


def _report(kernel: Kernel) -> KernelReport:
    generated = sources_used_by(partial(bind, kernel))
    source = "\n".join([*filter(None, [_PREWRITTEN.get(kernel.family)]), *generated])
    lines = tuple(dict.fromkeys(map(_line, filter(None, kernel.locations))))
    return KernelReport(kernel.name, kernel.shape, lines, source)
