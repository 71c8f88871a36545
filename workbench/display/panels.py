"""Grids of coloured cells: heatmaps, attention maps, images and phases."""

import math
from dataclasses import dataclass

import numpy as np

from workbench.display import svg
from workbench.display.colors import ALARM, NEUTRAL, Palette, Scale, fraction, hex_color
from workbench.display.layout import Axes, Layout, axes_label
from workbench.display.markup import letters, shortened
from workbench.display.snapshot import Array, Snapshot
from workbench.display.summary import NON_FINITE, Summary

WIDTH, HEIGHT = 450, 230
GAP = 8
MOST_MARKERS = 12
TOKEN_PITCH = 12
MOST_TOKENS = 48
LONGEST_TOKEN = 12


@dataclass(frozen=True)
class _Frame:
    """Where the panels lie, in pixels."""

    width: float
    height: float
    corners: list[tuple[int, int]]
    below: int = 0  # the room for tokens under the last panels


def shown_values(summary: Summary, layout: Layout) -> Array:
    """The one value that stands for each cell, as [panel, row, column, color]."""
    low, high = layout.arrange(summary.low), layout.arrange(summary.high)
    if layout.kind == "image":
        return np.asarray(low / 2 + high / 2)  # extremes would turn edges into speckle
    # A mean would dilute an outlier; the value farthest from the typical one keeps it.
    typical = summary.statistics.histogram.median if summary.statistics else 0.0
    return np.where(high / 2 - typical / 2 >= typical / 2 - low / 2, high, low)


def draw_values(
    snapshot: Snapshot,
    layout: Layout,
    summary: Summary,
    scale: Scale,
    description: str,
    circled: Array | None = None,
) -> str:
    """The outliers (or the cells in `circled`) get a ring if they are few."""
    values = shown_values(summary, layout)
    flags = layout.arrange(summary.flags).max(axis=3)
    marks = {label: flags == code for code, label in enumerate(NON_FINITE, start=1)}
    if circled is not None:
        marks["outlier"] = layout.arrange(circled).any(axis=3)
    elif summary.statistics is not None:
        bulk = summary.statistics.histogram
        beyond = (summary.low < bulk.low) | (summary.high > bulk.high)
        marks["outlier"] = layout.arrange(beyond).any(axis=3)
    if layout.colors:
        pixels = np.rint(fraction(values, scale.low, scale.high) * 255)
        return draw_panels(snapshot, layout, pixels, None, marks, description)
    pixels = scale.levels(values[..., 0])
    pixels[np.isnan(values[..., 0])] = len(scale.palette)
    palette = [*scale.palette, (*NEUTRAL, 0)]
    return draw_panels(snapshot, layout, pixels, palette, marks, description)


def draw_panels(
    snapshot: Snapshot,
    layout: Layout,
    pixels: Array,
    palette: Palette | None,
    marks: dict[str, Array],
    description: str,
) -> str:
    """Draw [panel, row, column] pixels with titles, axes, and marks on the cells given."""
    count, rows, columns = pixels.shape[:3]
    titles = layout.panel_titles(snapshot)
    frame = _frame(snapshot, layout, count, rows, columns, has_titles=any(titles))
    size = f"width='{frame.width:.0f}' height='{frame.height:.0f}'"
    right = max(x for x, _ in frame.corners) + frame.width
    bottom = frame.corners[-1][1] + frame.height

    def windows(name: str, sheet: Array, sheet_palette: Palette | None) -> str:
        """All panels share one PNG, and each shows its own part of it."""
        # Enlarging first keeps big cells sharp in browsers that smooth every image.
        zoom = max(1, min(8, math.isqrt(16_000 // (count * rows * columns))))
        attributes = f"id='{name}' width='{columns}' height='{count * rows}'"
        stacked = sheet.reshape(count * rows, *sheet.shape[2:])
        return f"<defs>{svg.bitmap(stacked, sheet_palette, attributes, zoom)}</defs>" + "".join(
            f"<svg x='{x:.0f}' y='{y:.0f}' {size} viewBox='0 {panel * rows} {columns} {rows}' "
            f"preserveAspectRatio='none'><use href='#{name}'/></svg>"
            for panel, (x, y) in enumerate(frame.corners)
        )

    borders = "".join(
        f"M{x - 0.5} {y - 0.5}h{frame.width + 1}v{frame.height + 1}h-{frame.width + 1}z"
        for x, y in frame.corners
    )
    shapes = [
        windows("v", pixels, palette),
        f"<path d='{borders}' fill='none' stroke='{svg.INK}' opacity='.45'/>",
    ]
    titles = _fitted_titles(titles, frame.width + GAP - 2 if count > 1 else math.inf)
    for title, (x, y) in zip(titles, frame.corners, strict=True):
        shapes.append(svg.text(x, y - 4, title))

    # Symbols would bury each other in a large region of NaN or inf, so that is hatched.
    hatched = np.zeros((count, rows, columns), bool)
    for kind, cells in marks.items():
        places = np.argwhere(cells).tolist()
        if len(places) > MOST_MARKERS:
            if kind == "outlier":
                continue
            hatched |= cells
            places = places[:1]
        points = [
            (
                frame.corners[panel][0] + (column + 0.5) * frame.width / columns,
                frame.corners[panel][1] + (row + 0.5) * frame.height / rows,
            )
            for panel, row, column in places
        ]
        shapes.append(svg.markers(kind, points))
    if hatched.any():
        stencil = windows("s", hatched, [(0, 0, 0, 255), (255, 255, 255, 255)])
        shapes.insert(1, _hatching(stencil))

    labels, width, height = _axes(snapshot, layout, frame, right, bottom)
    return svg.picture(width, height, shapes + labels, description)


def _fitted_titles(titles: list[str], room: float) -> list[str]:
    """The longest form in which every title fits over its panel."""
    for form in (str, lambda title: title.replace(", ", ","), lambda title: title.strip("[]")):
        titles = list(map(form, titles))
        if max(map(letters, titles)) * svg.LETTER_WIDTH <= room:
            return titles
    titles = [title.rpartition(" ")[2] for title in titles]
    return titles if max(map(letters, titles)) * svg.LETTER_WIDTH <= room else [""] * len(titles)


def _ticks(snapshot: Snapshot, axes: Axes) -> list[str]:
    """Tokens, or the first and last index. Folded dimensions have no single index."""
    telling = [axis for axis in axes if snapshot.shape[axis] > 1]
    if len(axes) == 1 and (tokens := snapshot.axes[axes[0]].tokens):
        # Spaces and line ends are tokens too, and must be seen.
        visible = (token.replace("\n", "↵").replace(" ", "␣") for token in tokens)
        return [shortened(token, LONGEST_TOKEN) for token in visible]
    if len(telling) != 1:
        return []
    start = snapshot.axes[telling[0]].start
    return [str(start), str(start + snapshot.shape[telling[0]] - 1)]


def _has_tokens(snapshot: Snapshot, layout: Layout) -> bool:
    sides = layout.rows + layout.columns
    return layout.kind == "attention" and all(snapshot.axes[axis].tokens for axis in sides)


def _room_for(texts: list[str]) -> int:
    return round(svg.LETTER_WIDTH * max(map(letters, texts), default=0))


def _hatching(stencil: str) -> str:
    return (
        "<pattern id='h' width='5' height='5' patternUnits='userSpaceOnUse' "
        f"patternTransform='rotate(45)'><g fill='{hex_color(ALARM)}'>"
        "<path d='M0 0h5v5H0' opacity='.15'/><path d='M0 0h1v5H0' opacity='.7'/></g></pattern>"
        f"<mask id='m'>{stencil}</mask>"
        "<rect width='100%' height='100%' fill='url(#h)' mask='url(#m)'/>"
    )


def _frame(
    snapshot: Snapshot, layout: Layout, count: int, rows: int, columns: int, has_titles: bool
) -> _Frame:
    """Choose the number of panels per line that makes them largest."""
    down, across = (
        math.prod(snapshot.shape[axis] for axis in axes) for axes in (layout.rows, layout.columns)
    )
    # True proportions, up to the point where a panel would become a sliver.
    aspect = min(max(across / down, 0.8), 12)
    title = 14 if has_titles else 0
    room = WIDTH * layout.room * (0.45 if snapshot.is_complex and layout.kind != "line" else 1)

    def width_with(per_line: int) -> float:
        lines = -(-count // per_line)
        tallest = min((HEIGHT + 20 * (lines - 1)) / lines - title, 24 * rows + 40)
        return min((room + GAP) / per_line - GAP, tallest * aspect)

    per_line = max(
        range(1, count + 1), key=lambda n: width_with(n) * (1.3 if count % n == 0 else 1)
    )
    width = max(width_with(per_line), 8)
    height = max(width / aspect, 8) if layout.rows else 18
    # A whole number of pixels per cell, where that changes little, keeps the cells equal.
    if abs(width / columns - height / rows) < 0.01 and width >= 2 * columns:
        width, height = width // columns * columns, width // columns * rows
    width, height = round(width), round(height)
    left, below = 20 + (_room_for(_ticks(snapshot, layout.rows)) if count == 1 else 0), 0
    if _has_tokens(snapshot, layout):
        # Every token of a sentence gets a line of its own.
        pitch: float = max(TOKEN_PITCH, min(width // across, 28))
        pitch /= -(-max(down, across) // MOST_TOKENS)
        width, height = max(round(across * pitch), 12), max(round(down * pitch), 12)
        per_line = min(count, 4, max(720 // int(width + GAP), 1))
        left = 22 + _room_for(_ticks(snapshot, layout.rows))
        below = 6 + _room_for(_ticks(snapshot, layout.columns))
    corners = [
        (
            left + panel % per_line * (width + GAP),
            GAP + title // 2 + panel // per_line * (height + max(GAP, title + 4)),
        )
        for panel in range(count)
    ]
    return _Frame(width, height, corners, below)


def _axes(
    snapshot: Snapshot, layout: Layout, frame: _Frame, right: float, bottom: float
) -> tuple[list[str], float, float]:
    """The labels, and the size of a picture that holds them."""
    left, top = frame.corners[0]
    across = axes_label(snapshot, layout.columns)
    down = axes_label(snapshot, layout.rows) if layout.rows else ""
    if layout.kind == "attention" and across.startswith("dim ") and down.startswith("dim "):
        across, down = f"key ({across})", f"query ({down})"
    row_ticks, column_ticks = _ticks(snapshot, layout.rows), _ticks(snapshot, layout.columns)
    shapes, baseline = [], bottom + frame.below + 12
    if _has_tokens(snapshot, layout):
        for y in dict.fromkeys(y for _, y in frame.corners):
            for at, token in _spaced(row_ticks, frame.height):
                shapes.append(svg.text(left - 4, y + at + 3, token, "end"))
        for x in dict.fromkeys(x for x, _ in frame.corners):
            for at, token in _spaced(column_ticks, frame.width):
                shapes.append(svg.text(x + at + 3, bottom + 4, token, "end", upright=True))
    elif len(frame.corners) == 1:
        if len(row_ticks) == 2 and frame.height >= 22:
            for level, tick in zip((top + 8, bottom), row_ticks, strict=True):
                shapes.append(svg.text(left - 4, level, tick, "end"))
        if len(column_ticks) == 2 and 2 * _room_for(column_ticks) + 6 < frame.width:
            shapes.append(svg.text(left, baseline, column_ticks[0]))
            shapes.append(svg.text(right, baseline, column_ticks[1], "end"))
            if 2 * _room_for(column_ticks) + _room_for([across]) + 12 > frame.width:
                baseline += 12
    # A title is centred on its side, unless it is the longer of the two.
    centre = max((left + right) / 2, left + _room_for([across]) / 2)
    middle = max((top + bottom) / 2, _room_for([down]) / 2 + 1)
    shapes += [
        svg.text(centre, baseline, across, "middle"),
        svg.text(11, middle, down, "middle", True),
    ]
    width = max(right + GAP, centre + _room_for([across]) / 2 + 2)
    return shapes, width, max(baseline + 4, middle + _room_for([down]) / 2 + 2)


def _spaced(tokens: list[str], length: float) -> list[tuple[float, str]]:
    """As many tokens as can be read along a side, each with the middle of its cell."""
    pitch = length / len(tokens)
    every = math.ceil((TOKEN_PITCH - 1) / pitch)
    return [((at + 0.5) * pitch, tokens[at]) for at in range(0, len(tokens), every)]
