"""The storage diagram: a view's elements above the row of memory that they lie in.

An element has the same colour and the same position number in both.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import islice, pairwise, product

import numpy as np

from workbench.display import svg
from workbench.display.colors import NEUTRAL, POSITIVE, hex_color
from workbench.display.markup import card, letters, note, shape_text, shortened
from workbench.display.notation import brief, byte_size, counted
from workbench.display.snapshot import Array, Index, Snapshot

WIDTH = 760
MOST_ROWS, MOST_COLUMNS, MOST_MATRICES = 6, 12, 4
CELL_HEIGHT = 28
MOST_ARCS = 4
LONGEST_MAP = 1 << 25
MAP_CELLS = 380
# From the first position to the last. All are dark enough for white text.
RAMP = np.array([(112, 72, 190), (11, 108, 219), (14, 130, 108), (176, 104, 0)])
UNDRAWN = "#5f6b7c"  # in the view, but beyond the corner of it that is drawn


@dataclass(frozen=True, repr=False)
class StorageDiagram:
    """How a view maps onto memory. It prints as text, and a notebook draws it."""

    _text: str
    _html: str

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return self._html


@dataclass(frozen=True)
class Placement:
    """A view, and the whole storage as a vector. Strides and the offset count elements."""

    view: Snapshot
    memory: Snapshot
    strides: tuple[int, ...]
    offset: int
    itemsize: int
    is_contiguous: bool

    def diagram(self) -> StorageDiagram:
        """Both forms, of the values as they are now."""
        heading = f"strides {self.strides} · offset {self.offset:,}"
        lines = [f"{self.view.dtype}{shape_text(self.view)} · {heading}"]
        if not self.view.count:
            html = card(self.view, note(heading), note("no elements"))
            return StorageDiagram(f"{lines[0]}\nno elements", html)
        formula, facts = self._formula(), self._facts()
        for leading in self._matrices:
            lines.append(f"positions{f' of {_caption(leading)}' if leading else ''}:")
            lines += self._matrix_lines(leading)
        parts = [f"<div>{escape(heading)}</div><div>{escape(formula)}</div>", self._picture()]
        return StorageDiagram(
            "\n".join([lines[0], formula, *lines[1:], *facts]),
            card(self.view, *parts, *map(note, facts)),
        )

    def _position(self, index: Index) -> int:
        return self.offset + sum(at * step for at, step in zip(index, self.strides, strict=True))

    @cached_property
    def _last(self) -> int:
        return self._position(tuple(size - 1 for size in self.view.shape))

    @cached_property
    def _variables(self) -> list[str]:
        plain = "ijkl" if self.view.ndim <= 4 else [f"i{axis}" for axis in range(self.view.ndim)]
        return [
            shortened(name or plain[at], 12) for at, name in enumerate(self.view.dimension_names)
        ]

    def _formula(self) -> str:
        terms = [f"{step}·{name}" for step, name in zip(self.strides, self._variables, strict=True)]
        index = ", ".join(self._variables)
        return f"element [{index}] is at position {' + '.join([str(self.offset), *terms])}"

    @cached_property
    def _used(self) -> Array | None:
        """Which positions from the view's first to its last it reads; None if they are too many."""
        if self._last - self.offset >= LONGEST_MAP:
            return None
        used = np.zeros(self._last - self.offset + 1, bool)
        used[0] = True
        for size, step in zip(self.view.shape, self.strides, strict=True):
            done = 1
            while step and done < size:  # Each pass doubles the positions covered.
                more = min(done, size - done)
                used[more * step :] |= used[: -more * step]
                done += more
        return used

    def _facts(self) -> list[str]:
        total = self.memory.count
        size = byte_size(total * self.itemsize)
        facts = [f"the storage holds {counted(total, 'element')} ({size})"]
        if self._used is not None:
            distinct = int(np.count_nonzero(self._used))
            facts[0] += f", and the view reads {'all' if distinct == total else f'{distinct:,}'}"
            if distinct < self.view.count:
                facts.append(f"its {self.view.count:,} elements overlap: one write changes several")
        axes = zip(self._variables, self.view.shape, self.strides, strict=True)
        if repeated := [name for name, length, step in axes if length > 1 and step == 0]:
            facts.append(f"stride 0: stepping along {' or '.join(repeated)} stays in place")
        if self.is_contiguous:
            return [*facts, "contiguous: reading row by row walks straight through memory"]
        return [*facts, "not contiguous: reading row by row jumps, so contiguous() makes a copy"]

    # The corner of the view that is drawn.

    @cached_property
    def _matrices(self) -> list[Index]:
        ranges = [range(min(size, MOST_MATRICES)) for size in self.view.shape[:-2]]
        return list(islice(product(*ranges), MOST_MATRICES))

    @cached_property
    def _sides(self) -> tuple[int, int]:
        rows, columns = (1, 1, *self.view.shape)[-2:]
        return rows, columns

    def _corner(self, leading: Index) -> list[list[int]]:
        """The positions of the first rows and columns of one matrix."""
        rows, columns = self._sides
        widest = MOST_COLUMNS if len(self._matrices) == 1 else MOST_COLUMNS // 2
        return [
            [
                self._position((*leading, row, column)[2 - min(self.view.ndim, 2) :])
                for column in range(min(columns, widest))
            ]
            for row in range(min(rows, MOST_ROWS))
        ]

    def _matrix_lines(self, leading: Index) -> list[str]:
        corner, (rows, columns) = self._corner(leading), self._sides
        width, more = len(str(corner[-1][-1])), "  ..." * (len(corner[0]) < columns)
        lines = ["".join(f"  {at:>{width}}" for at in row) + more for row in corner]
        return lines + ["  ..."] * (len(corner) < rows)

    def _value(self, position: int) -> str:
        if self.memory.read is None:
            return "?"
        value = self.memory.values((slice(position, position + 1),)).item()
        if isinstance(value, complex):
            return f"{value.real:.2g}{value.imag:+.2g}j"
        return brief(value, 3)

    def _picture(self) -> str:
        corners = [self._corner(leading) for leading in self._matrices]
        drawn = sorted({at for corner in corners for row in corner for at in row})
        values = {at: self._value(at) for at in drawn}
        longest = max(*map(len, values.values()), len(str(self.memory.count - 1)) * 0.9)
        cell = max(round(longest * svg.LETTER_WIDTH) + 8, 30)
        stops = np.linspace(0, 1, len(RAMP))
        shares = np.linspace(0, 1, len(drawn))
        channels = np.rint([np.interp(shares, stops, channel) for channel in RAMP.T]).astype(int)
        colors = {at: hex_color(tuple(rgb)) for at, rgb in zip(drawn, channels.T, strict=True)}

        shapes, right, top = self._draw_view(corners, cell, values, colors)
        strip, end, top = self._draw_memory(top + 8, cell, colors)
        shapes += strip
        if self.memory.count > WIDTH // cell:
            shapes += self._draw_map(top + 22, end)
            top += 40
        description = f"A view of shape {self.view.shape} above its memory: {self._formula()}"
        width = max(right, end, 300) + 2
        return f'<div style="margin:6px 0">{svg.picture(width, top, shapes, description)}</div>'

    def _draw_view(
        self,
        corners: list[list[list[int]]],
        cell: int,
        values: Mapping[int, str],
        colors: Mapping[int, str],
    ) -> tuple[list[str], float, float]:
        shapes = [svg.text(0, 10, "the view: each value above its position")]
        rows, columns = len(corners[0]), len(corners[0][0])
        has_captions = self.view.ndim > 2
        width, height = columns * cell + 36, rows * CELL_HEIGHT + 28 + 12 * has_captions
        per_line = max(WIDTH // width, 1)
        for number, (leading, corner) in enumerate(zip(self._matrices, corners, strict=True)):
            left = 16 + number % per_line * width
            top = 30 + 12 * has_captions + number // per_line * height
            shapes.append(svg.text(left, top - 16, _caption(leading) if leading else ""))
            for column in range(columns * (self.view.ndim > 0)):
                shapes.append(
                    svg.text(left + (column + 0.5) * cell, top - 4, str(column), "middle")
                )
            for row, positions in enumerate(corner):
                y = top + row * CELL_HEIGHT
                shapes.append(svg.text(left - 5, y + 17, str(row) * (self.view.ndim > 1), "end"))
                for column, at in enumerate(positions):
                    shapes.append(_cell(left + column * cell, y, cell, values[at], at, colors[at]))
            if columns < self._sides[1]:
                shapes.append(svg.text(left + columns * cell + 2, top + 14, "…"))
            if rows < self._sides[0]:
                shapes.append(svg.text(left + cell / 2, y + CELL_HEIGHT + 8, "…", "middle"))
        if more := math.prod(self.view.shape[:-2]) - len(corners):
            shapes[0] = svg.text(0, 10, f"the view ({more:,} more matrices are left out)")
        return shapes, min(len(corners), per_line) * width, y + CELL_HEIGHT + 12

    def _draw_memory(
        self, top: float, cell: int, colors: Mapping[int, str]
    ) -> tuple[list[str], float, float]:
        """The positions that tell most, with an arc for one step along each dimension."""
        pairs = zip(self.strides, self._variables, self.view.shape, strict=True)
        steps = sorted((step, name) for step, name, size in pairs if size > 1)[:MOST_ARCS]
        landings = [self.offset + step for step, _ in steps]
        near = [at + ahead for ahead in range(WIDTH // cell) for at in (self.offset, *landings)]
        total = self.memory.count
        slots = _slots([self.offset, *landings, 0, total - 1], near, total, cell)
        level = top + 16 * len(steps) + 8
        shapes, centres, x = [], {}, 0.0
        for before, at in pairwise([-1, *slots]):
            if at > before + 1:
                shapes.append(svg.text(x + 7, level + 17, "…", "middle"))
                x += 16
            color = colors.get(at, UNDRAWN if self._reads(at) else None)
            shapes.append(_cell(x, level, cell, self._value(at), at, color))
            centres[at], x = x + cell / 2, x + cell
        labels = [f"next {name}: {step:+}" for step, name in steps]
        stops = [centres[at] + 8 * (at == self.offset) for at in landings]
        arcs, right = _arcs(centres[self.offset], stops, labels, level)
        are_all_read = all(at in colors or self._reads(at) for at in slots)
        caption = "the memory" if are_all_read else "the memory: pale cells are not in the view"
        shapes += [*arcs, svg.text(0, level + CELL_HEIGHT + 11, caption)]
        return shapes, max(x, right), level + CELL_HEIGHT + 15

    def _reads(self, position: int) -> bool:
        if self._used is not None:
            return self.offset <= position <= self._last and self._used[position - self.offset]
        # Exact unless the view's steps interleave, as only overlapping windows do.
        rest = position - self.offset
        for step, size in sorted(zip(self.strides, self.view.shape, strict=True), reverse=True):
            rest -= step and step * min(max(rest, 0) // step, size - 1)
        return rest == 0

    def _draw_map(self, top: float, width: float) -> list[str]:
        """The whole storage in one bar, tinted by how much of each stretch the view reads."""
        total = self.memory.count
        edges = [total * at // min(MAP_CELLS, total) for at in range(min(MAP_CELLS, total) + 1)]
        levels = []
        for start, stop in pairwise(edges):
            within = slice(max(start - self.offset, 0), max(stop - self.offset, 0))
            if self._used is None:
                share = float(start <= self._last and stop > self.offset)
            else:
                share = np.count_nonzero(self._used[within]) / (stop - start)
            levels.append(math.ceil(share * 4))
        palette = [(*NEUTRAL, 35), *((*POSITIVE, alpha) for alpha in (110, 160, 210, 255))]
        what = "where the view lies" if self._used is None else "what the view reads"
        return [
            svg.bitmap(
                np.array([levels]), palette, f"y='{top - 14}' width='{width:.0f}' height='16'"
            ),
            svg.text(0, top + 14, "0"),
            svg.text(width / 2, top + 14, f"the whole storage; blue is {what}", "middle"),
            svg.text(width, top + 14, f"{total - 1:,}", "end"),
        ]


def _arcs(
    origin: float, stops: list[float], labels: list[str], level: float
) -> tuple[list[str], float]:
    """Arrows that nest, from one cell to others, and how far right their labels reach."""
    shapes, right = [], 0.0
    for number, (stop, label) in enumerate(zip(stops, labels, strict=True)):
        peak, length = level - 16 * number - 13, letters(label) * svg.LETTER_WIDTH
        is_in_the_way = any(other < stop + length + 10 for other in stops[number + 1 :])
        x = (stops[-1] if is_in_the_way else stop) + 7
        outline = f"M{origin - 3 * number:.0f} {level - 1:.0f}V{peak + 4:.0f}q0-4 4-4"
        outline += f"H{stop - 4:.0f}q4 0 4 4V{level - 6:.0f}"
        shapes += [
            f"<path d='{outline}' fill='none' stroke='{svg.INK}'/>",
            f"<path d='M{stop - 3:.0f} {level - 7:.0f}h6l-3 6z'/>",
            svg.text(x, peak + 4, label),
        ]
        right = max(right, x + length)
    return shapes, right


def _slots(needed: list[int], wanted: list[int], total: int, cell: int) -> list[int]:
    """As many positions as fit in one row."""
    if total <= WIDTH // cell:
        return list(range(total))
    chosen = set(needed)
    for at in [*wanted, *range(needed[0], max(needed[0] - WIDTH // cell, -1), -1)]:
        if at < total and len(chosen) < (WIDTH - 16 * len(set(needed))) // cell:
            chosen.add(at)
    return sorted(chosen)


def _caption(leading: Index) -> str:
    return f"[{', '.join(map(str, leading))}, :, :]"


def _cell(x: float, y: float, width: int, value: str, position: int, color: str | None) -> str:
    paint, ink = (f"fill='{color}'", " fill='#fff'") if color else ("opacity='.13'", "")
    middle = f"x='{width // 2 - 1}'"
    return (
        f"<g transform='translate({x:.0f} {y:.0f})' text-anchor='middle'{ink}>"
        f"<rect width='{width - 2}' height='{CELL_HEIGHT - 2}' rx='3' {paint}/>"
        f"<text {middle} y='12' font-weight='bold'>{value}</text>"
        f"<text {middle} y='23' font-size='9' opacity='.85'>{position}</text></g>"
    )
