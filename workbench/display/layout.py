"""Which picture a tensor gets, and which of its dimensions go where in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from workbench.display.blocks import Pooling
from workbench.display.markup import shortened
from workbench.display.recognition import guessed_kind, kind_from_names, roles
from workbench.display.snapshot import Array, Snapshot

PICTURE_KINDS = ("heatmap", "image", "attention", "line", "histogram")

# A cell costs at most a byte of PNG, or a few of SVG in a line, so these bound a card's size.
HEATMAP_CELLS = 12_000
IMAGE_CELLS = 18_000
LINE_CELLS = 1_200
LONGEST_SIDE = 240
MOST_PANELS = 16
MOST_LINES = 6

Axes = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """A picture is a set of panels, each a grid of cells. Every dimension has one role."""

    kind: str
    pooling: Pooling
    panels: Axes = ()
    rows: Axes = ()
    columns: Axes = ()
    colors: Axes = ()  # the dimension that holds red, green and blue
    room: float = 1  # the share of the usual size that the picture may take

    def arrange(self, cells: Array) -> Array:
        """Pooled cells as [panel, row, column, color]."""
        groups = (self.panels, self.rows, self.columns, self.colors)
        sizes = [math.prod(cells.shape[axis] for axis in axes) for axes in groups]
        return cells.transpose([axis for axes in groups for axis in axes]).reshape(sizes)

    def panel_titles(self, snapshot: Snapshot) -> list[str]:
        axes = [axis for axis in self.panels if snapshot.shape[axis] > 1]
        if axes and not any(snapshot.dimension_names[axis] for axis in axes):
            axes = [axis for axis in self.panels if axis <= axes[-1]]  # so that it is an index
        names = [shortened(snapshot.dimension_names[axis] or "") for axis in axes]
        spans = [(snapshot.axes[axis].start, self.pooling.extents[axis]) for axis in axes]
        indices = list(product(*(range(start, start + count) for start, count in spans)))
        if len(axes) == 1 and 0 < len(names[0]) <= 8:
            return [f"{names[0]} {at}" for (at,) in indices]
        return [str(list(index)) if index else "" for index in indices]


def axes_label(snapshot: Snapshot, axes: Axes) -> str:
    """Like "batch, dim 1"."""
    telling = [axis for axis in axes if snapshot.shape[axis] > 1] or axes
    return shortened(", ".join(snapshot.axes[axis].title for axis in telling))


def default_kind(snapshot: Snapshot) -> str:
    is_vector = sum(size > 1 for size in snapshot.shape) == 1
    return (
        kind_from_names(snapshot) or guessed_kind(snapshot) or ("line" if is_vector else "heatmap")
    )


def with_tokens(snapshot: Snapshot, tokens: Sequence[Any]) -> Snapshot:
    """Label attention maps with one list of tokens, or with the queries' and the keys'."""
    if isinstance(tokens, str):
        raise TypeError("tokens must be a list of labels, not one string: try list() or .split()")
    given = tokens.tolist() if hasattr(tokens, "tolist") else list(tokens)
    is_pair = len(given) == 2 and all(isinstance(each, list | tuple) for each in given)
    if snapshot.ndim < 2:
        raise ValueError(f"tokens need queries and keys, but the tensor has shape {snapshot.shape}")
    axes, places = list(snapshot.axes), _named_or_last(snapshot, "query", "key", ())
    for (axis,), labels in zip(places, given if is_pair else [given, given], strict=True):
        if len(labels) != snapshot.shape[axis]:
            raise ValueError(
                f"got {len(labels)} tokens for {axes[axis].title} of size {snapshot.shape[axis]}; "
                "if queries and keys differ, pass tokens=(queries, keys)"
            )
        axes[axis] = replace(axes[axis], tokens=tuple(map(str, labels)))
    return replace(snapshot, labels=tuple(axes))


def plan(snapshot: Snapshot, kind: str) -> Layout:
    """Lay out a tensor that has at least one element."""
    needed = {"histogram": 0, "image": 2, "attention": 2}.get(kind, 1)
    if snapshot.ndim < needed:
        raise ValueError(
            f"kind={kind!r} needs at least {needed} dimension{'s' * (needed > 1)}, "
            f"but the tensor has shape {snapshot.shape}"
        )
    if kind == "histogram":
        return Layout(kind, Pooling(snapshot.shape, snapshot.shape))
    if kind == "line":
        return _lines(snapshot)
    if kind == "heatmap":
        return _heatmap(snapshot)
    if kind == "attention":
        return _panels(snapshot, kind, *_named_or_last(snapshot, "query", "key", ()), ())
    colors = _color_axis(snapshot)
    return _panels(snapshot, kind, *_named_or_last(snapshot, "height", "width", colors), colors)


def _color_axis(snapshot: Snapshot) -> Axes:
    """The dimension of size 3 that is named "channel", or unnamed and where images keep it."""
    names, last = roles(snapshot), snapshot.ndim - 1
    if snapshot.ndim < 3 or snapshot.is_complex:
        return ()
    unnamed = [axis for axis in (last - 2, last) if names[axis] is None]
    candidates = [names.index("channel")] if "channel" in names else unnamed
    return tuple(axis for axis in candidates if snapshot.shape[axis] == 3)[:1]


def _named_or_last(snapshot: Snapshot, down: str, across: str, taken: Axes) -> tuple[Axes, Axes]:
    names = roles(snapshot)
    if down in names and across in names:
        return (names.index(down),), (names.index(across),)
    free = _other_axes(snapshot, taken)
    if (
        len(free) > 2
        and snapshot.shape[free[-1]] == 1 < snapshot.shape[free[-3]]
        and down == "height"
    ):
        free = free[:-1]  # Grey images with their channel last.
    return free[-2:-1], free[-1:]


def _other_axes(snapshot: Snapshot, taken: Axes) -> Axes:
    return tuple(axis for axis in range(snapshot.ndim) if axis not in taken)


def _first_few(snapshot: Snapshot, axes: Axes, most: int) -> tuple[int, ...]:
    """Extents that cut the given dimensions down to at most `most` combinations."""
    extents = list(snapshot.shape)
    for axis in reversed(axes):
        extents[axis] = min(extents[axis], most)
        most //= extents[axis]
    return tuple(extents)


def _lines(snapshot: Snapshot) -> Layout:
    names, shape = roles(snapshot), snapshot.shape
    longest = max(reversed(range(snapshot.ndim)), key=shape.__getitem__)
    time = names.index("time") if "time" in names else longest
    panels = _other_axes(snapshot, (time,))
    extents = _first_few(snapshot, panels, MOST_LINES)
    points = min(480, LINE_CELLS // math.prod(extents[axis] for axis in panels))
    factors = tuple(-(-size // points) if axis == time else 1 for axis, size in enumerate(shape))
    return Layout("line", Pooling(factors, extents), panels, columns=(time,))


def _panels(snapshot: Snapshot, kind: str, rows: Axes, columns: Axes, colors: Axes) -> Layout:
    """The first few matrices, each shrunk equally in both directions."""
    panels = _other_axes(snapshot, rows + columns + colors)
    height, width = snapshot.shape[rows[0]], snapshot.shape[columns[0]]
    budget = (IMAGE_CELLS if kind == "image" else HEATMAP_CELLS) // (1 + 2 * snapshot.is_complex)
    # A few photographs that can be recognised are worth more than many that cannot.
    most = 6 if kind == "image" and height * width > 64 * 64 else MOST_PANELS
    extents = _first_few(snapshot, panels, most // (1 + snapshot.is_complex))
    budget //= math.prod(extents[axis] for axis in panels)
    factor = max(1, math.isqrt(height * width // budget), -(-max(height, width) // LONGEST_SIDE))
    while -(-height // factor) * -(-width // factor) > budget:
        factor += 1 + factor // 64
    factors = tuple(factor if axis in rows + columns else 1 for axis in range(snapshot.ndim))
    return Layout(kind, Pooling(factors, extents), panels, rows, columns, colors)


def _heatmap(snapshot: Snapshot) -> Layout:
    """The whole tensor: a panel per matrix if they are few, or else folded into one matrix."""
    shape, axes = snapshot.shape, tuple(range(snapshot.ndim))
    telling = [axis for axis in axes if shape[axis] > 1]
    if len(telling) > 2 and math.prod(shape[: telling[-2]]) <= 8:
        first, fold = telling[-2:]
    else:
        # Fold where the matrix comes out closest to a square.
        first = 0
        fold = min(
            telling[1:] or [snapshot.ndim - 1],
            key=lambda at: max(math.prod(shape[:at]), math.prod(shape[at:])),
        )
    panels, rows, columns = axes[:first], axes[first:fold], axes[fold:]
    budget = HEATMAP_CELLS // (1 + 2 * snapshot.is_complex) // math.prod(shape[:first])
    height, width = math.prod(shape[first:fold]), math.prod(shape[fold:])
    down = min(height, LONGEST_SIDE, max(math.isqrt(budget), budget // min(width, LONGEST_SIDE)))
    if width > 2 * height:
        down = min(height, math.isqrt(budget // 2))
    factors = [1] * snapshot.ndim
    for group, room in ((rows, down), (columns, min(LONGEST_SIDE, budget // down))):
        for axis in group:
            factors[axis] = -(-shape[axis] // room)
            room //= -(-shape[axis] // factors[axis])
    return Layout("heatmap", Pooling(tuple(factors), shape), panels, rows, columns)
