"""A layered layout: give each item a row, order the rows to untangle wires, then straighten them.

This is Sugiyama's method. All wires that leave one outlet share a trunk, so a weight that is used
a hundred times costs one line.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

ROW_GAP = 20
ITEM_GAP = 14
WIRE_GAP = 8
WIDEST_ROW = 720
SWEEPS = 4


@dataclass(eq=False)
class Item:
    """Something to place. Without a size, it is a point that wires pass through."""

    width: float = 0
    height: float = 0
    x: float = 0  # of the centre
    y: float = 0  # of the top
    row: int = 0
    depth: int = 0  # the longest chain of steps that leads here
    above: list[Link] = field(default_factory=list)
    below: list[Link] = field(default_factory=list)


class Link(NamedTuple):
    """A wire from the bottom of one item to the top of another, at offsets from their centres."""

    source: Item
    outlet: float
    target: Item
    inlet: float


class Placed(NamedTuple):
    """A layout's size, its wires cut into pieces that join neighbouring rows, and those rows."""

    width: float
    height: float
    links: list[Link]
    spans: list[tuple[float, float]]  # the top and bottom of each row


def place(items: list[Item], links: list[Link], entries: list[Item], exits: list[Item]) -> Placed:
    """Set `x` and `y` of items whose links all point to later ones.

    `entries` and `exits` are points on the top and the bottom edge.
    """
    rows = _rows(items, links, entries, exits)
    pieces = _cut(links, rows)
    for row in rows:
        _settle(row, [(0.0, 1.0)] * len(row))
    _untangle(rows)
    _straighten(rows)

    everything = [item for row in rows for item in row]
    left = min(item.x - item.width / 2 for item in everything)
    spans, top = [], 0.0
    for row in rows:
        for item in row:
            item.x, item.y = item.x - left, top
        bottom = top + max(item.height for item in row)
        spans.append((top, bottom))
        # A wire that travels far sideways needs more room to turn.
        reach = max((abs(_slant(link, left)) for item in row for link in item.below), default=0)
        top = bottom + ROW_GAP + min(reach // 24, 16)
    return Placed(max(item.x + item.width / 2 for item in everything), bottom, pieces, spans)


def _slant(link: Link, shift: float) -> float:
    return link.target.x - shift + link.inlet - link.source.x - link.outlet


def _rows(
    items: list[Item], links: list[Link], entries: list[Item], exits: list[Item]
) -> list[list[Item]]:
    """Each item as late as possible, so that a parameter sits right above the op that uses it."""
    users, sources = defaultdict(list), defaultdict(list)
    for link in links:
        users[link.source].append(link.target)
        sources[link.target].append(link.source)
    filled: dict[int, float] = defaultdict(float)
    for item in reversed(items):
        item.row = min((user.row for user in users[item]), default=0) - 1
        while filled[item.row] and filled[item.row] + item.width > WIDEST_ROW:
            item.row -= 1
        filled[item.row] += item.width + ITEM_GAP
    for entry in entries:
        entry.row, entry.depth = min(filled) - 1, 2
    for item in items:
        item.depth = max((source.depth + 1 for source in sources[item]), default=0)
        if sources[item] and not users[item]:  # A dead end stays near what it reads.
            earliest = max(source.row for source in sources[item]) + 1
            free = (at for at in range(earliest, item.row) if filled[at] + item.width <= WIDEST_ROW)
            item.row = next(free, item.row)
            filled[item.row] += item.width + ITEM_GAP
    everything = [*entries, *items, *exits]
    numbers = {row: at for at, row in enumerate(sorted({item.row for item in everything}))}
    rows: list[list[Item]] = [[] for _ in numbers]
    for item in everything:
        item.row = numbers[item.row]
        rows[item.row].append(item)
    return rows


def _cut(links: list[Link], rows: list[list[Item]]) -> list[Link]:
    """Give long wires a point in every row that they pass."""
    pieces = []
    trunks: dict[tuple[Item, float, int], Item] = {}
    for source, outlet, target, inlet in links:
        end, offset = source, outlet
        for row in range(source.row + 1, target.row):
            if (source, outlet, row) not in trunks:
                point = trunks[source, outlet, row] = Item(row=row, depth=source.depth)
                rows[row].append(point)
                pieces.append(Link(end, offset, point, 0))
            end, offset = trunks[source, outlet, row], 0
        pieces.append(Link(end, offset, target, inlet))
    for piece in pieces:
        piece.source.below.append(piece)
        piece.target.above.append(piece)
    return pieces


def _pulls(item: Item, from_above: bool) -> list[tuple[float, float]]:
    """Where each wire would have the item, and how much it matters: the main path most."""
    side = -1 if from_above else 1
    return [
        (item.x + side * _slant(link, 0), _weight(link))
        for link in (item.above if from_above else item.below)
    ]


def _weight(link: Link) -> float:
    is_on_longest_path = link.target.depth == link.source.depth + 1
    return (link.source.depth + 1.0) ** 2 * (4 if is_on_longest_path else 1)


def _untangle(rows: list[list[Item]]) -> None:
    """Sort each row by where its neighbours are, and keep the order with the fewest crossings."""
    attempts = []
    for from_above in [False, True] * SWEEPS:
        for row in rows if from_above else reversed(rows):
            wishes = {}
            for item in row:
                places = [at for at, _ in _pulls(item, from_above)] or [item.x]
                wishes[item] = sum(places) / len(places)
                # Other things being equal, an op's arguments stand from left to right.
                for link in item.below[:1]:
                    wishes[item] += link.target.above.index(link) / 100
            row.sort(key=wishes.__getitem__)
            _settle(row, [(wishes[item], 1.0) for item in row])
        attempts.append((_crossings(rows), [[(item, item.x) for item in row] for row in rows]))
        if attempts[-1][0] == 0:
            break
    for row, best in zip(rows, min(attempts, key=lambda attempt: attempt[0])[1], strict=True):
        row[:] = [item for item, _ in best]
        for item, x in best:
            item.x = x


def _crossings(rows: list[list[Item]]) -> int:
    total = 0
    for row in rows:
        ends = [
            (item.x + link.outlet, link.target.x + link.inlet)
            for item in row
            for link in item.below
        ]
        total += sum(a < c and b > d for a, b in ends for c, d in ends)
    return total


def _straighten(rows: list[list[Item]]) -> None:
    for from_above in [True, False] * SWEEPS:
        for row in rows if from_above else reversed(rows):
            wishes = []
            for item in row:
                pulls = _pulls(item, from_above)
                weight = max((weight for _, weight in pulls), default=0.01)
                wishes.append((_median(pulls) if pulls else item.x, weight))
            _settle(row, wishes)


def _median(pulls: list[tuple[float, float]]) -> float:
    """Unlike a mean, a median lines up exactly with one of the wires."""
    ordered, remaining = sorted(pulls), sum(weight for _, weight in pulls) / 2
    for at, (position, weight) in enumerate(ordered):
        remaining -= weight
        if abs(remaining) < 1e-9:
            return (position + ordered[at + 1][0]) / 2
        if remaining < 0:
            break
    return position


def _settle(row: list[Item], wishes: list[tuple[float, float]]) -> None:
    """Put items as near to their wishes as their order allows: those that collide move as one."""
    offsets = [0.0]
    for left, right in pairwise(row):
        gap = ITEM_GAP if left.width or right.width else WIRE_GAP
        offsets.append(offsets[-1] + left.width / 2 + gap + right.width / 2)
    trains: list[tuple[float, list[tuple[float, float]]]] = []
    for (wish, weight), offset in zip(wishes, offsets, strict=True):
        start, pulls = wish - offset, [(wish - offset, weight)]
        while trains and trains[-1][0] > start:
            pulls = trains.pop()[1] + pulls
            start = _median(pulls)
        trains.append((start, pulls))
    starts = (start for start, pulls in trains for _ in pulls)
    for item, start, offset in zip(row, starts, offsets, strict=True):
        item.x = start + offset
