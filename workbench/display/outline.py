"""A table whose rows nest and fold: a model's layers, or the calls that it made.

Columns are padded with spaces, so they line up across folds and the text form is the same table.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape

from workbench.display.colors import POSITIVE
from workbench.display.markup import badge, faint, folded, letters, shortened

MOST_OPEN_ROWS = 40
LONGEST_CELL = 64
DIVIDER = "  "


@dataclass
class Row:
    """`cells[0]` is the row's name. A minor row, such as a parameter's, starts out hidden."""

    cells: list[str]
    children: list[Row] = field(default_factory=list)
    is_minor: bool = False
    picture: str = ""  # HTML that follows the cells
    remark: str = ""
    alarm: str = ""


@dataclass(frozen=True)
class Outline:
    """`alignments` has a "<" or a ">" for each heading. Columns that are empty are left out."""

    headings: Sequence[str]
    alignments: str
    rows: Sequence[Row]

    def text(self) -> str:
        """Minor rows appear only if they raise an alarm."""
        shown = [(depth, row) for depth, row in self._walk() if row.alarm or not row.is_minor]
        widths = self._widths(shown)
        lines = [DIVIDER.join(self._padded(self.headings, 0, widths))]
        for depth, row in shown:
            alarm = f"✕ {row.alarm}" if row.alarm else ""
            ending = filter(None, [alarm, row.remark])
            lines.append(DIVIDER.join([*self._padded(row.cells, depth, widths), *ending]))
        return "\n".join(line.rstrip() for line in lines)

    def html(self) -> str:
        """Rows are unfolded level by level while they fit on a screen, and above any alarm."""
        everything = list(self._walk())
        widths = self._widths(everything)
        depths = sorted(depth for depth, row in everything if not row.is_minor)
        first_hidden = max(depths[MOST_OPEN_ROWS], 1) if len(depths) > MOST_OPEN_ROWS else None
        has_few = len(everything) <= MOST_OPEN_ROWS // 2 and len(depths) <= 1
        done: dict[int, tuple[str, bool]] = {}
        for depth, row in reversed(everything):  # Children before their parents.
            inner = [done[id(child)] for child in row.children]
            has_alarm = any(alarm for _, alarm in inner)
            line = self._line(row, depth, widths)
            if inner:
                fits = first_hidden is None or depth + 1 < first_hidden
                has_major = not all(child.is_minor for child in row.children)
                is_open = has_alarm or has_few or (fits and has_major)
                body = "".join(html for html, _ in inner)
                line = folded(line, body, is_open, "list-style-position:outside")
            done[id(row)] = line if inner else f"<div>{line}</div>", has_alarm or bool(row.alarm)
        heading = escape(DIVIDER.join(self._padded(self.headings, 0, widths)))
        return (
            '<div style="white-space:pre;padding-left:16px;line-height:1.7">'
            f'<div style="opacity:.65">{heading}</div>'
            f"{''.join(done[id(row)][0] for row in self.rows)}</div>"
        )

    def _walk(self) -> Iterator[tuple[int, Row]]:
        stack = [(0, row) for row in reversed(self.rows)]
        while stack:
            depth, row = stack.pop()
            yield depth, row
            stack += [(depth + 1, child) for child in reversed(row.children)]

    def _widths(self, rows: Sequence[tuple[int, Row]]) -> list[int]:
        table = [_fitted(row.cells, depth) for depth, row in rows]
        widths = [
            max((letters(cells[column]) for cells in table if column < len(cells)), default=0)
            for column in range(len(self.headings))
        ]
        return [
            width and max(width, len(heading))
            for width, heading in zip(widths, self.headings, strict=True)
        ]

    def _padded(self, cells: Sequence[str], depth: int, widths: list[int]) -> list[str]:
        texts = _fitted([*cells, *[""] * (len(widths) - len(cells))], depth)
        padded = []
        for text, width, alignment in zip(texts, widths, self.alignments, strict=True):
            if width:
                room = " " * (width - letters(text))
                padded.append(text + room if alignment == "<" else room + text)
        return padded

    def _line(self, row: Row, depth: int, widths: list[int]) -> str:
        name, *rest = map(escape, self._padded(row.cells, depth, widths))
        cells = DIVIDER.join([name if row.is_minor else f"<b>{name}</b>", *rest])
        ending = [badge(f"✕ {row.alarm}") if row.alarm else row.picture]
        ending += [faint(row.remark)] if row.remark else []
        return DIVIDER.join([cells, *filter(None, ending)])


def _fitted(cells: Sequence[str], depth: int) -> list[str]:
    texts = [shortened(cell, LONGEST_CELL) for cell in cells]
    return ["  " * depth + texts[0], *texts[1:]]


def bar(width: int, color: tuple[int, int, int] = POSITIVE, title: str = "") -> str:
    """A bar for a row's picture, `width` pixels long."""
    tint, tip = ",".join(map(str, color)), f' title="{escape(title)}"' if title else ""
    return (
        f'<span{tip} style="display:inline-block;height:8px;'
        f'width:{width}px;background:rgba({tint},.85)"></span>'
    )


def share_bar(share: float) -> str:
    """A bar whose length shows a share of the whole."""
    return bar(max(round(80 * share), 1), title=f"{share:.1%}")
