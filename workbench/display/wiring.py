"""Boxes, frames and wires in SVG.

Each open part is laid out on its own, innermost first, and is then one large item in the layout
around it. A wire that crosses a frame passes through a point on its top or bottom edge.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from html import escape
from itertools import pairwise
from typing import NamedTuple

from workbench.display import svg
from workbench.display.colors import ALARM, POSITIVE, hex_color
from workbench.display.folding import Box, Part
from workbench.display.layering import Item, Link, Placed, place
from workbench.display.markup import letters, shortened

LONGEST_LINE = 40
HEAD, LINE = 18, 13
PADDING = 10
TITLE = 22
ARROW = 6
MARGIN = 6

# An image cannot know the theme, but white text on a solid box is legible in any.
FILLS = {
    "op": "#5f6b7c",
    "input": "#12826c",
    "parameter": "#0b6cdb",
    "layer": "#0b6cdb",
    "constant": "#757575",
    "output": "#12826c",
    "result": "#12826c",
    "group": "#7659c4",
    "outside": svg.INK,
}
FRAME = "#8d74d6"
SIGNS = {"active": "▶ ", "done": "✓ ", "alarm": "✕ "}
STATE_COLORS = {
    "active": "#cc5200",
    "done": hex_color(POSITIVE),
    "alarm": hex_color(ALARM),
}


class Place(NamedTuple):
    left: int
    top: int
    width: int
    height: int


class Drawing:
    """One picture. `faces` has a box for each part that is drawn closed, `titles` the open ones."""

    def __init__(
        self, root: Part, faces: Mapping[Part, Box], titles: Mapping[Part, str], note_width: int
    ) -> None:
        self.root, self.faces, self.titles = root, faces, titles
        self.items = {part: _sized(box, note_width) for part, box in faces.items()}
        self.insets: dict[Part, tuple[float, float]] = {}  # from a frame's corner to its layout
        # Once it is drawn: the picture's size, and the place of each box and each frame's title.
        self.size = (0, 0)
        self.places: dict[Part, Place] = {}
        # Per frame: the points where each source's wire comes in and goes out, and its wires as
        # (source, child that it leaves, child that it reaches), with None for the frame's edge.
        self.entries: dict[Part, dict[Part, Item]] = defaultdict(dict)
        self.exits: dict[Part, dict[Part, Item]] = defaultdict(dict)
        self.wires: dict[Part, dict[tuple[Part, Part | None, Part | None], None]]
        self.wires = defaultdict(dict)

    def connect(self, source: Part, target: Part) -> None:
        """Lead a wire out of the frames around `source` and into those around `target`."""
        up, down = self._way_out(source), self._way_out(target)
        while up[-2] is down[-2]:
            del up[-1], down[-1]
        self.wires[up[-1]][source, up[-2], down[-2]] = None
        for child, frame in pairwise(up[:-1]):
            self.exits[frame].setdefault(source, Item())
            self.wires[frame][source, child, None] = None
        for child, frame in pairwise(down[:-1]):
            self.entries[frame].setdefault(source, Item())
            self.wires[frame][source, None, child] = None

    def _way_out(self, part: Part) -> list[Part]:
        if self.faces[part].role == "outside":
            return [part, self.root]
        way = [part, *part.ancestors()]
        return way[: way.index(self.root) + 1]

    def html(self, description: str) -> str:
        """Lay everything out, and give it as an image."""
        outside = [part for part, box in self.faces.items() if box.role == "outside"]
        frames = [(self.root, [*outside, *self.root.children])]
        for _, children in frames:  # The list grows as it is read.
            frames += [(child, child.children) for child in children if child not in self.faces]
        layouts = {frame: self._lay_out(frame, children) for frame, children in reversed(frames)}

        backdrops, lines, arrows, boxes = [], [], [], []
        symbols: dict[str, int] = {}  # Boxes that look alike are written once.
        corners: dict[Part, tuple[float, float]] = {self.root: (MARGIN, MARGIN)}
        for frame, children in frames:
            left, top = corners[frame]
            closed = {self.items[child] for child in children if child in self.faces}
            for link in layouts[frame].links:
                line, arrow = _wire(link, layouts[frame], left, top, link.target in closed)
                lines.append(line)
                arrows.append(arrow)
            for child in children:
                item = self.items[child]
                x, y = round(left + item.x - item.width / 2), round(top + item.y)
                height = round(item.height) if child in self.faces else TITLE - 4
                self.places[child] = Place(x, y, round(item.width), height)
                if child in self.faces:
                    symbol = symbols.setdefault(_box(self.faces[child], item), len(symbols))
                    boxes.append(f"<use href='#b{symbol}' x='{x}' y='{y}'/>")
                    continue
                backdrops.append(_frame(self.titles[child], item, x, y))
                across, down = self.insets[child]
                corners[child] = left + item.x - item.width / 2 + across, y + down
                for point in self.entries[child].values():
                    lines.append(f"M{corners[child][0] + point.x:.0f} {y}v{down}")
        shapes = [
            "<defs>",
            *(f"<g id='b{symbol}'{rest}</g>" for rest, symbol in symbols.items()),
            "</defs>",
            *backdrops,
            f"<path d='{''.join(lines)}' fill='none' stroke='{svg.INK}' stroke-width='1.2'/>",
            f"<path d='{''.join(arrows)}'/><g text-anchor='middle'>{''.join(boxes)}</g>",
        ]
        whole = layouts[self.root]
        self.size = round(whole.width + 2 * MARGIN), round(whole.height + 2 * MARGIN)
        return svg.picture(*self.size, shapes, description)

    def _lay_out(self, frame: Part, children: Iterable[Part]) -> Placed:
        entries, exits = self.entries[frame], self.exits[frame]
        links = [
            Link(
                entries[source] if start is None else self.items[start],
                self._offset(self.exits, start, source),
                exits[source] if end is None else self.items[end],
                self._offset(self.entries, end, source),
            )
            for source, start, end in self.wires[frame]
        ]
        items = [self.items[child] for child in children]
        placed = place(items, links, [*entries.values()], [*exits.values()])
        if frame is not self.root:
            # No wire may come in through the title.
            title = letters(self.titles[frame]) * svg.LETTER_WIDTH + 2 * PADDING
            first_wire = min((point.x for point in entries.values()), default=title)
            across, down = max(PADDING, title - first_wire), TITLE // 2 if entries else TITLE
            self.insets[frame] = across, down
            self.items[frame] = Item(
                max(across + placed.width + PADDING, title),
                down + placed.height + (0 if exits else PADDING),
            )
        return placed

    def _offset(
        self, points: Mapping[Part, dict[Part, Item]], child: Part | None, source: Part
    ) -> float:
        """How far from a child's centre the wire of `source` crosses its edge."""
        if child is None or child in self.faces:
            return 0
        return self.insets[child][0] + points[child][source].x - self.items[child].width / 2


def _texts(box: Box) -> list[str]:
    return [shortened(text, LONGEST_LINE) for text in (box.label, box.detail, box.note)]


def _sized(box: Box, note_width: int) -> Item:
    label, detail, note = _texts(box)
    longest = max(letters(label) * 1.1 + 2, letters(detail), letters(note), note_width)
    lines = bool(detail) + bool(note or note_width)
    return Item(
        2 * round(longest * svg.LETTER_WIDTH / 2 + 7), HEAD + LINE * lines + 3 * (lines > 0)
    )


def _box(box: Box, item: Item) -> str:
    """A box at the origin: the attributes of its `<g>`, and its content."""
    label, *rest = _texts(box)
    width, height = item.width, item.height
    fill = STATE_COLORS[box.state] if box.state in ("active", "alarm") else FILLS[box.role]
    radius = 9 if box.role in ("input", "output", "result", "outside") else 4
    body = f"<rect width='{width}' height='{height}' rx='{radius}'"
    if box.role == "outside":
        shapes = [f"{body} fill='none' stroke='{fill}' stroke-dasharray='3'/>"]
    else:
        shapes = [
            f"{body} fill='{fill}'/>",
            f"<path d='M4 {HEAD - 0.5}H{width - 4}' stroke='#fff' opacity='.3'/>" * (height > HEAD),
        ]
    if box.state in STATE_COLORS:
        shapes.append(
            f"<rect x='-2' y='-2' width='{width + 4}' height='{height + 4}' rx='{radius + 2}' "
            f"fill='none' stroke='{STATE_COLORS[box.state]}' "
            f"stroke-width='{1 if box.state == 'done' else 2}'/>"
        )
    middle = f"x='{width // 2}'"
    ink = "" if box.role == "outside" else " fill='#fff'"
    label = SIGNS.get(box.state, "") + label
    shapes.append(
        f"<text {middle} y='13' font-size='11' font-weight='bold'{ink}>{escape(label)}</text>"
    )
    for line, text in enumerate(filter(None, rest), start=1):
        shapes.append(f"<text {middle} y='{HEAD + LINE * line - 1}'{ink}>{escape(text)}</text>")
    dimmed = " opacity='.6'" if box.state == "waiting" else ""
    return f"{dimmed}>{''.join(shapes)}"


def _frame(title: str, item: Item, x: int, y: int) -> str:
    return (
        f"<rect x='{x}' y='{y}' width='{item.width:.0f}' height='{item.height:.0f}' rx='7' "
        f"fill='{FRAME}' fill-opacity='.06' stroke='{FRAME}' stroke-opacity='.5'/>"
        f"<text x='{x + 8}' y='{y + 14}' fill='{FRAME}' font-weight='bold'>{escape(title)}</text>"
    )


def _wire(link: Link, placed: Placed, left: float, top: float, ends: bool) -> tuple[str, str]:
    """A line that runs straight to the bottom of its row and then bends, and its arrowhead."""
    source, target = link.source, link.target
    start, stop = source.x + link.outlet, target.x + link.inlet
    if ends:  # Wires from the side arrive to the side, so that their arrowheads stay apart.
        distance = abs(start - stop)
        aside = min(distance, target.width / 2 - 10, max(distance * 0.3, 12))
        stop += math.copysign(aside, start - stop)
    x, y = round(left + start), round(top + source.y + source.height)
    turn, arrival = round(top + placed.spans[source.row][1]), round(top + target.y) - ARROW * ends
    across, down = round(left + stop) - x, arrival - turn
    line = f"M{x} {y}V{arrival}"
    if across:
        bend = f"c0 {down * 0.8:.0f} {across} {down * 0.1:.0f} {across} {down}"
        line = f"M{x} {y}V{turn}{bend}"
    return line, f"M{x + across - 3} {arrival}h6l-3 {ARROW}z" if ends else ""
