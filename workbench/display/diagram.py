"""The display of any graph: autograd's, a script's, a lazy tensor's or a symbol's.

No picture has more boxes than can be read. What does not fit is folded into one box, whose own
picture opens beside it with a click.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import NamedTuple

from workbench.display.folding import Box, Group, Part, Path, gather, scopes, shared, unfolded
from workbench.display.markup import faint, folded, framed, note, shortened
from workbench.display.notation import counted
from workbench.display.wiring import FRAME, LONGEST_LINE, Drawing, Place

__all__ = ["Box", "Diagram", "Group", "scopes"]

MOST_BYTES = 500_000
MOST_LINES = 60
MOST_OUTSIDE = 6


class Picture(NamedTuple):
    html: str
    size: tuple[int, int]
    places: dict[Part, Place]  # of the boxes, and of the titles of the frames
    closed: list[Part]  # the boxes that stand for more


@dataclass(frozen=True, eq=False, repr=False)
class Diagram:
    """A graph that prints as a list of steps, and that a notebook draws.

    `note_width` reserves that many letters for the note of every box, so that the layout stays
    still while notes change.
    """

    boxes: Sequence[Box]
    title: str = ""
    groups: Mapping[Path, Group] = field(default_factory=dict)
    note_width: int = 0
    focus: str | None = None
    most_bytes: int | None = None

    def __post_init__(self) -> None:
        for index, box in enumerate(self.boxes):
            if not all(0 <= source < index for source in box.inputs):
                raise ValueError(f"box {index} can read only earlier boxes, not {box.inputs}")

    def marked(
        self, states: Mapping[int, str] | None = None, notes: Mapping[int, str] | None = None
    ) -> Diagram:
        """The same graph with other states and notes for the boxes at some positions."""
        boxes = list(self.boxes)
        for index, state in (states or {}).items():
            boxes[index] = replace(boxes[index], state=state)
        for index, text in (notes or {}).items():
            boxes[index] = replace(boxes[index], note=text)
        return replace(self, boxes=boxes)

    def only(self, name: str) -> Diagram:
        """The first group or stretch of that name, such as "encoder.0" or "steps 21-40"."""
        names = dict.fromkeys(part.name for part in self._tree[0].walk() if part.name)
        if name not in names:
            raise ValueError(f"this graph has no part {name!r}; its first are {list(names)[:12]}")
        return replace(self, focus=name)

    def text(self) -> str:
        """Every step on a line of its own. `repr` leaves out the middle of a long list."""
        order = self._tree[0].boxes()
        numbers = {index: number for number, index in enumerate(order, start=1)}
        lines, path = [f"{self.title or 'graph'}: {self._census(self._root)}"], Path()
        for index in self._root.boxes():
            box = self.boxes[index]
            inner = next(part.path for part in self._tree[1][index].ancestors() if _is_group(part))
            assert inner is not None
            for depth in range(len(shared(path, inner)), len(inner)):
                kind = self.groups.get(inner[: depth + 1], Group()).kind
                lines.append("  " * (depth + 1) + f"{inner[depth]}: {kind}".rstrip())
            path = inner
            call = f"({', '.join(f'%{numbers[at]}' for at in box.inputs)})" if box.inputs else ""
            facts = [box.label + call, box.detail, box.note, box.state and f"[{box.state}]"]
            step = "  ".join(filter(None, facts)).replace("\n", " ")
            lines.append("  " * (len(path) + 1) + f"%{numbers[index]} = {step}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        lines, half = self.text().splitlines(), MOST_LINES // 2
        if len(lines) > MOST_LINES + 1:
            lines[half:-half] = [f"  ... [{len(lines) - MOST_LINES} more lines in .text()]"]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        root, title = self._root, self.focus or self.title or "graph"
        if not root.children:
            return framed(title, "", note("no steps"))
        # Breadth first, so that if the budget runs out, it is the finest detail that is missing.
        pictures: dict[Part, Picture] = {}
        queue, size = [root], 0
        for part in queue:
            if size < (self.most_bytes or MOST_BYTES):
                pictures[part] = picture = self.picture(part)
                size += len(picture.html) + 800 * len(picture.closed)
                queue += picture.closed
        bodies: dict[Part, str] = {}
        for part, picture in reversed(pictures.items()):
            entries = "".join(
                self._entry(inner, picture, bodies.pop(inner, None)) for inner in picture.closed
            )
            bodies[part] = (
                '<div style="position:relative;display:flex;align-items:flex-start">'
                f'<div style="flex:none;width:{picture.size[0]}px">{picture.html}</div>'
                f"{entries}</div>"
            )
        hint = " · click a + box to open it" * bool(pictures[root].closed)
        return framed(title, self._census(root) + hint, bodies[root])

    def window(self, box: int, height: int) -> str:
        """The part of the picture around one box, for where there is no room for all of it."""
        leaf = self._tree[1][box]
        picture = self.picture(self._root, unfolded(self._root, [leaf]))
        place, (width, whole) = picture.places[leaf], picture.size
        top = min(max(place.top + place.height // 2 - height // 2, 0), max(whole - height, 0))
        left = f"clamp(100% - {width}px,50% - {place.left + place.width // 2}px,0px)"
        return (
            f'<div style="height:{min(height, whole)}px;width:{width}px;max-width:100%;'
            f'overflow:hidden"><div style="width:{width}px;margin:{-top}px 0 0 {left}">'
            f"{picture.html}</div></div>"
        )

    @cached_property
    def _tree(self) -> tuple[Part, list[Part]]:
        return gather(self.boxes)

    @cached_property
    def _root(self) -> Part:
        whole = self._tree[0]
        return next((part for part in whole.walk() if part.name == self.focus), whole)

    def _census(self, part: Part) -> str:
        roles = Counter(self.boxes[index].role for index in part.boxes())
        roles["op"] += roles["result"]
        counts = [
            counted(roles[role], role) for role in ("layer", "op", "parameter") if roles[role]
        ]
        return " · ".join(counts) or "no ops"

    def _title(self, part: Part) -> str:
        if part.path is None:
            return self._contents(part)
        name, kind = _relative(part.name, part), self._group(part).kind
        return shortened(f"{name} · {kind}" if kind else name, LONGEST_LINE)

    def _contents(self, stretch: Part) -> str:
        """A stretch is called after the groups that it runs through, or else after its ops."""
        depth = len(next(each.path for each in stretch.ancestors() if _is_group(each)) or ())
        groups = [each for each in stretch.walk() if each.path and len(each.path) == depth + 1]
        boxes = [self.boxes[index] for index in stretch.boxes()]
        names = [_relative(each.name, each) for each in groups]
        names = names or [box.label for box in boxes if box.inputs] or [box.label for box in boxes]
        ends = names if len(names) == 1 else [names[0], names[-1]]
        return " … ".join(shortened(name, (LONGEST_LINE - 5) // len(ends)) for name in ends)

    def _group(self, part: Part) -> Group:
        return self.groups.get(part.path or (), Group()) if part.path else Group()

    def _entry(self, part: Part, picture: Picture, body: str | None) -> str:
        """An unseen summary lies over the box. Without styles, it is a line under the picture."""
        title, name = self._title(part), "" if part.path else part.name
        place = picture.places[part]
        edge = place.left + place.width
        over = (
            f"position:absolute;left:{place.left}px;top:{place.top}px;width:{place.width}px;"
            f"height:{place.height}px;overflow:hidden;opacity:0;cursor:pointer"
        )
        beside = (
            f'<div style="position:absolute;left:{edge}px;top:{place.top + 9}px;'
            f'width:{picture.size[0] - edge + 8}px;border-top:2px dotted {FRAME}"></div>'
            f'<div style="margin:{place.top}px 0 0 8px;padding-left:8px;white-space:nowrap;'
            f'border-left:2px solid {FRAME}"><b>{escape(title)}</b> {faint(name)}'
            f"{body or note(f'to draw this part: .only({part.name!r})')}</div>"
        )
        return folded(escape(title), beside, style=over)

    def _face(self, part: Part) -> Box:
        """What stands for a part that is drawn as one box: for a group, its result."""
        if part.box is not None:
            return replace(box := self.boxes[part.box], label=_relative(box.label, part))
        inside = [self.boxes[index] for index in part.boxes()]
        states = {box.state for box in inside}
        state = "alarm" if "alarm" in states else states.pop() if len(states) == 1 else ""
        remark = self._group(part).note or self._census(part)
        label = f"+ {self._title(part)}"
        return Box(
            label, self._group(part).detail or inside[-1].detail, remark, role="group", state=state
        )

    def picture(self, root: Part, opened: set[Part] | None = None) -> Picture:
        """The image of one part, with the frames `opened`, or else as many as fit."""
        leaves, inside = self._tree[1], root.boxes()
        active = [leaves[index] for index in inside if self.boxes[index].state == "active"]
        opened = opened or unfolded(root, active[:1])
        frames = [part for part in root.walk() if part in opened]
        faces = {
            part: self._face(part)
            for frame in frames
            for part in frame.children
            if part not in opened
        }
        shown_as = {index: part for part in faces for index in part.boxes()}

        # What comes from beyond this part is drawn in outline, and the last few of it as one.
        read = (source for index in inside for source in self.boxes[index].inputs)
        beyond = list(dict.fromkeys(source for source in read if source not in shown_as))
        for position, source in enumerate(beyond):
            shown_as[source] = leaves[beyond[min(position, MOST_OUTSIDE - 1)]]
            box = self.boxes[source]
            if position >= MOST_OUTSIDE:
                box = Box(f"{len(beyond) - MOST_OUTSIDE + 1:,} more")
            faces[shown_as[source]] = Box(box.label, box.detail, role="outside")

        titles = {frame: self._title(frame) for frame in frames}
        drawing = Drawing(root, faces, titles, self.note_width)
        pairs = (
            (shown_as[at], shown_as[index]) for index in inside for at in self.boxes[index].inputs
        )
        for start, end in dict.fromkeys(pairs):
            if start is not end:
                drawing.connect(start, end)
        labels = shortened(", ".join(box.label for box in faces.values()), 200)
        description = f"Graph of {self._census(root)}, from top to bottom: {labels}"
        html = drawing.html(description)
        return Picture(
            html, drawing.size, drawing.places, [part for part in faces if part.children]
        )


def _relative(name: str, part: Part) -> str:
    """A dotted name without its beginning, if that is long and the frame around it says it."""
    outer = next((frame.name for frame in part.ancestors() if frame.path), "")
    return name[len(outer) :] if len(outer) > 6 and name.startswith(f"{outer}.") else name


def _is_group(part: Part) -> bool:
    return part.path is not None
