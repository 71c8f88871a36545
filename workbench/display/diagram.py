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

from workbench.display.folding import Box, Group, Part, Path, gather, scopes, shared, unfolded
from workbench.display.markup import faint, folded, framed, note, shortened, side_by_side
from workbench.display.notation import counted
from workbench.display.wiring import LONGEST_LINE, Drawing

__all__ = ["Box", "Diagram", "Group", "scopes"]

MOST_BYTES = 500_000
MOST_LINES = 60
MOST_OUTSIDE = 6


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
        pictures: dict[Part, tuple[str, list[Part]]] = {}
        queue, size = [root], 0
        for part in queue:
            if size < MOST_BYTES:
                pictures[part] = self._picture(part)
                size += len(pictures[part][0]) + 200 * len(pictures[part][1])
                queue += pictures[part][1]
        bodies: dict[Part, str] = {}
        for part, (picture, closed) in reversed(pictures.items()):
            entries = "".join(self._entry(inner, bodies.pop(inner, None)) for inner in closed)
            if part is root and entries:
                entries = note("folded parts; click to open") + entries
            bodies[part] = side_by_side([picture, entries])
        return framed(title, self._census(root), bodies[root])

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
        counts = [counted(roles[role], role) for role in ("op", "parameter") if roles[role]]
        return " · ".join(counts) or "no ops"

    def _title(self, part: Part) -> str:
        name, kind = _relative(part.name, part), self._group(part).kind
        return shortened(f"{name} · {kind}" if kind else name, LONGEST_LINE)

    def _group(self, part: Part) -> Group:
        return self.groups.get(part.path or (), Group()) if part.path else Group()

    def _entry(self, part: Part, body: str | None) -> str:
        summary = f"{escape(self._title(part))} {faint(self._census(part))}"
        return folded(summary, body or note(f"to draw this part: .only({part.name!r})"))

    def _face(self, part: Part) -> Box:
        """What stands for a part that is drawn as one box: for a group, its result."""
        if part.box is not None:
            return replace(box := self.boxes[part.box], label=_relative(box.label, part))
        inside = [self.boxes[index] for index in part.boxes()]
        states = {box.state for box in inside}
        state = "alarm" if "alarm" in states else states.pop() if len(states) == 1 else ""
        remark = self._group(part).note or self._census(part)
        label = f"+ {self._title(part)}"
        return Box(label, inside[-1].detail, remark, role="group", state=state)

    def _picture(self, root: Part) -> tuple[str, list[Part]]:
        """The image of one part, and the parts that are folded in it."""
        leaves, inside = self._tree[1], root.boxes()
        active = [leaves[index] for index in inside if self.boxes[index].state == "active"]
        opened = unfolded(root, active[:1])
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
        return drawing.html(description), [part for part in faces if part.children]


def _relative(name: str, part: Part) -> str:
    """A dotted name without its beginning, if that is long and the frame around it says it."""
    outer = next((frame.name for frame in part.ancestors() if frame.path), "")
    return name[len(outer) :] if len(outer) > 6 and name.startswith(f"{outer}.") else name


def _is_group(part: Part) -> bool:
    return part.path is not None
