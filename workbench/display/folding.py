"""A graph as plain data, and its boxes gathered into a tree of parts that can be folded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby

MOST_CHILDREN = 24
DEEPEST = 24

Path = tuple[str, ...]


@dataclass(frozen=True)
class Box:
    """One step of a graph. `inputs` are the positions of earlier boxes."""

    label: str
    detail: str = ""
    note: str = ""
    inputs: tuple[int, ...] = ()
    group: Path = ()  # the names of the frames around it, outermost first
    role: str = "op"  # or "input", "parameter", "layer", "constant", "output", "result" (the last)
    state: str = ""  # or "active", "done", "waiting", "alarm"


@dataclass(frozen=True)
class Group:
    """What to write beside a group's name, and beneath it while it is folded."""

    kind: str = ""
    note: str = ""
    detail: str = ""  # by default that of its last box


def scopes(dotted: str) -> Path:
    """The groups of a module: "a.b" lies in "a" and then in "a.b"."""
    return tuple(accumulate(dotted.split("."), "{}.{}".format)) if dotted else ()


@dataclass(eq=False)
class Part:
    """A box, or an unbroken run of the boxes of one group.

    Being unbroken in the order of execution, a part can be folded without making a cycle. So a
    module that is called twice is two parts.
    """

    name: str = ""
    path: Path | None = None  # None for a box, and for a stretch of a group that is too long
    parent: Part | None = None
    children: list[Part] = field(default_factory=list)
    box: int | None = None

    def walk(self) -> Iterator[Part]:
        """This part and all within it, in order."""
        stack = [self]
        while stack:
            yield (part := stack.pop())
            stack += reversed(part.children)

    def boxes(self) -> list[int]:
        return [part.box for part in self.walk() if part.box is not None]

    def ancestors(self) -> Iterator[Part]:
        part = self.parent
        while part is not None:
            yield part
            part = part.parent


def gather(boxes: Sequence[Box]) -> tuple[Part, list[Part]]:
    """The tree of parts, and the part of each box."""
    first_user: dict[int, int] = {}
    for index, box in enumerate(boxes):
        for source in box.inputs:
            first_user.setdefault(source, index)
    # A box without inputs can stand anywhere, so it joins its first user instead of ending a run.
    joining: dict[int, list[int]] = {}
    for source, user in first_user.items():
        if not boxes[source].inputs:
            joining.setdefault(user, []).append(source)

    leaves = [Part(box=index) for index in range(len(boxes))]
    trail = [Part(path=())]
    for index, box in enumerate(boxes):
        if not box.inputs and index in first_user:
            continue
        path = box.group[:DEEPEST]
        del trail[len(shared(trail[-1].path or (), path)) + 1 :]
        while len(trail) <= len(path):
            trail.append(Part(path[len(trail) - 1], path[: len(trail)], trail[-1]))
            trail[-2].children.append(trail[-1])
        for source in joining.get(index, ()):
            home = leaves[source].parent = trail[len(shared(boxes[source].group, path))]
            # In an outer group, it goes before the run that is still open.
            home.children.insert(len(home.children) - (home is not trail[-1]), leaves[source])
        leaves[index].parent = trail[-1]
        trail[-1].children.append(leaves[index])

    numbers = {box: number for number, box in enumerate(trail[0].boxes(), start=1)}
    for part in list(trail[0].walk()):
        if len(part.children) > MOST_CHILDREN and any(each.children for each in part.children):
            part.children = _modules_and_stretches(part, numbers)
        while len(part.children) > MOST_CHILDREN:
            part.children = _stretches(part, numbers)
    return trail[0], leaves


def shared(first: Path, second: Path) -> Path:
    """The groups that lie around both."""
    pairs = enumerate(zip(first, second, strict=False))
    return first[: next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))]


def _modules_and_stretches(part: Part, numbers: dict[int, int]) -> list[Part]:
    """Fold the loose boxes between groups first, since a group has a name to show."""
    children = []
    for is_group, members in groupby(part.children, lambda child: bool(child.children)):
        run = list(members)
        for start in range(0, len(run), MOST_CHILDREN):
            piece = run[start : start + MOST_CHILDREN]
            children += piece if is_group or len(piece) < 3 else [_stretch(part, piece, numbers)]
    return children


def _stretches(part: Part, numbers: dict[int, int]) -> list[Part]:
    """Cut a long run into stretches, so that no picture has more boxes than can be read."""
    count = len(part.children)
    size = min(20, -(-count // 4))
    return [_stretch(part, part.children[at : at + size], numbers) for at in range(0, count, size)]


def _stretch(parent: Part, children: list[Part], numbers: dict[int, int]) -> Part:
    stretch = Part(parent=parent, children=children)
    for child in children:
        child.parent = stretch
    inside = stretch.boxes()
    stretch.name = f"steps {numbers[inside[0]]}-{numbers[inside[-1]]}"
    return stretch


def unfolded(root: Part, needed: Sequence[Part], room: int = MOST_CHILDREN) -> set[Part]:
    """The parts to draw open: level after level while there is room, and those around `needed`."""
    opened, level, count = {root}, root.children, len(root.children)
    while level := [part for part in level if part.children]:
        count += sum(len(part.children) - 1 for part in level)
        if count > room:
            break
        opened.update(level)
        level = [child for part in level for child in part.children]
    for part in needed:
        opened.update(part.ancestors())
    return opened
