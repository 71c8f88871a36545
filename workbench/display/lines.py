"""Line plots. Where a point stands for many values, the line widens to a band that holds all."""

from itertools import groupby

import numpy as np

from workbench.display import svg
from workbench.display.colors import ALARM, POSITIVE, fraction, hex_color
from workbench.display.layout import Layout, axes_label
from workbench.display.notation import brief
from workbench.display.snapshot import Array, Snapshot
from workbench.display.summary import NON_FINITE, Summary

WIDTH = 440
GAP = 10
MOST_MARKERS = 4
# Coordinates are whole quarter pixels: smooth enough, and short to write.
FINE = 4


def draw_lines(snapshot: Snapshot, layout: Layout, summary: Summary, description: str) -> str:
    """One strip per series, each on its own scale, so no series is told by colour."""
    lows, highs, flags = (
        layout.arrange(cells)[:, 0, :, 0] for cells in (summary.low, summary.high, summary.flags)
    )
    count, points = lows.shape
    height = round(min(130, 250 // count - GAP) * layout.room)
    xs = np.linspace(0, WIDTH, points) if points > 1 else np.array([WIDTH / 2])
    titles = layout.panel_titles(snapshot)
    ranges = [
        (float(np.fmin.reduce(low)), float(np.fmax.reduce(high)))
        for low, high in zip(lows, highs, strict=True)
    ]
    labels = [["" if np.isnan(end) else brief(end, 3) for end in ends] for ends in ranges]
    left = round(10 + svg.LETTER_WIDTH * max(len(label) for ends in labels for label in ends))

    shapes = []
    for series in range(count):
        strip = [
            f"<rect width='{WIDTH}' height='{height}' opacity='.08'/>",
            svg.text(-6, 8, labels[series][1], "end"),
            svg.text(-6, height, labels[series][0], "end"),
            svg.text(WIDTH + 6, height / 2 + 3, titles[series]),
            _band(xs, lows[series], highs[series], ranges[series], height),
            _trouble(xs, flags[series], height),
        ]
        top = GAP + series * (height + GAP)
        shapes.append(f"<g transform='translate({left} {top})'>{''.join(strip)}</g>")
    first = snapshot.axes[layout.columns[0]].start
    baseline = count * (height + GAP) + 13
    shapes += [
        svg.text(left, baseline, str(first)),
        svg.text(left + WIDTH / 2, baseline, axes_label(snapshot, layout.columns), "middle"),
        svg.text(left + WIDTH, baseline, str(first + snapshot.shape[layout.columns[0]] - 1), "end"),
    ]
    width = left + WIDTH + 10 + svg.LETTER_WIDTH * max(map(len, titles))
    return svg.picture(width, baseline + 3, shapes, description)


def _band(xs: Array, low: Array, high: Array, ends: tuple[float, float], height: int) -> str:
    if np.isnan(ends[0]):
        return ""

    def to_pixels(values: Array) -> Array:
        return np.asarray((1 - fraction(values, *ends)) * height)

    outline = ""
    upper, lower = np.stack([xs, to_pixels(high)], 1), np.stack([xs, to_pixels(low)], 1)
    is_band = not np.array_equal(upper, lower)
    for run in _runs(~np.isnan(low)):
        # Out along the maxima and back along the minima.
        corners = np.concatenate([upper[run], lower[run][::-1]]) if is_band else upper[run]
        corners = np.rint(corners * FINE).astype(int)
        steps = " ".join(map(str, np.diff(corners, axis=0).ravel().tolist())) or "0 0"
        outline += f"M{corners[0, 0]} {corners[0, 1]}l{steps.replace(' -', '-')}"
    color = hex_color(POSITIVE)
    zero = ""
    if ends[0] < 0 < ends[1]:
        level = float(to_pixels(np.zeros(())))
        zero = f"<path d='M0 {level:.0f}h{WIDTH}' stroke='{svg.INK}' opacity='.4'/>"
    return (
        f"{zero}<path transform='scale({1 / FINE})' d='{outline}' stroke='{color}' "
        f"fill='{color if is_band else 'none'}' fill-opacity='.4' "
        f"stroke-width='{FINE if is_band else FINE * 1.4}' "
        "stroke-linejoin='round' stroke-linecap='round'/>"
    )


def _trouble(xs: Array, flags: Array, height: int) -> str:
    """Shade where values are not finite, and put a symbol on the first few such stretches."""
    margin = max(WIDTH / len(xs) / 2, 1)
    spans = [
        (max(xs[run.start] - margin, 0), min(xs[run.stop - 1] + margin, WIDTH))
        for run in _runs(flags > 0)
    ]
    if not spans:
        return ""
    shade = "".join(f"M{start:.0f} 0H{stop:.0f}v{height}H{start:.0f}" for start, stop in spans)
    shapes = f"<path d='{shade}' fill='{hex_color(ALARM)}' opacity='.25'/>"
    for code, label in enumerate(NON_FINITE, start=1):
        level = {"inf": 0, "-inf": height}.get(label, height / 2)
        runs = _runs(flags == code)[:MOST_MARKERS]
        shapes += svg.markers(label, [(float(xs[run].mean()), level) for run in runs])
    return shapes


def _runs(mask: Array) -> list[slice]:
    """The stretches of consecutive True."""
    runs, start = [], 0
    for is_set, group in groupby(mask.tolist()):
        stop = start + len(list(group))
        if is_set:
            runs.append(slice(start, stop))
        start = stop
    return runs
