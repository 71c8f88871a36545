"""What a check shows. It is static, so that it survives in an untrusted notebook."""

from __future__ import annotations

import re
from dataclasses import dataclass
from html import escape
from typing import Literal

from workbench.debug.compare_tensors import Comparison

Status = Literal["right", "wrong", "unanswered"]
_MARKS = {
    "right": ("✓", "40,160,80"),
    "wrong": ("✕", "220,60,50"),
    "unanswered": ("…", "128,128,128"),
}
_LEGEND = "In this comparison, a is yours and b is right."


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the answer is right. `message` says why it is not."""

    name: str
    status: Status
    message: str
    hints: tuple[str, ...] = ()
    comparison: Comparison | None = None

    def __bool__(self) -> bool:
        return self.status == "right"

    def __repr__(self) -> str:
        lines = [f"{_MARKS[self.status][0]} {self.name}: {self.message}"]
        if self.comparison is not None:
            lines += [_LEGEND, repr(self.comparison)]
        if self.hints:
            lines.append(f"For help, run `exercises.{self.name}.hint(1)`.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        mark, color = _MARKS[self.status]
        parts = [f"<div><b>{mark} {escape(self.name)}:</b> {_html(self.message)}</div>"]
        if self.comparison is not None:
            parts += [f"<div>{_LEGEND}</div>", self.comparison._repr_html_()]
        if self.hints:
            # Each hint is folded inside the one before, so they open one at a time.
            last = _html(
                f"To see a solution, run `exercises.{self.name}.solution()` in a new cell."
            )
            folded = _fold("Still stuck?", last)
            for number, hint in reversed(list(enumerate(self.hints, 1))):
                folded = _fold(f"Hint {number}", f"<div>{_html(hint)}</div>{folded}")
            parts.append(folded)
        style = f"padding:6px 10px;border-left:4px solid rgb({color});background:rgba({color},0.08)"
        return f'<div style="{style}">{"".join(parts)}</div>'


@dataclass(frozen=True, repr=False)
class Help:
    """A hint or a solution, shown as Markdown."""

    markdown: str

    def __repr__(self) -> str:
        return self.markdown

    def _repr_markdown_(self) -> str:
        return self.markdown


def _fold(summary: str, body: str) -> str:
    return f'<details><summary style="cursor:pointer">{summary}</summary>{body}</details>'


def _html(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)).replace("\n", "<br>")
