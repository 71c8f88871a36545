"""The main picture of a card, with a caption that says how to read it."""

import math

from workbench.display.colors import CYCLIC, GREYS, SIGNED, Scale
from workbench.display.layout import Layout, axes_label
from workbench.display.lines import draw_lines
from workbench.display.markup import note
from workbench.display.panels import draw_panels, draw_values
from workbench.display.snapshot import Snapshot
from workbench.display.summary import Summary

TITLES = {"heatmap": "Heatmap", "image": "Image", "attention": "Attention map", "line": "Line plot"}


def color_scale(layout: Layout, summary: Summary) -> Scale:
    if summary.statistics is None:
        return Scale(0, 0, SIGNED)
    low, high = summary.statistics.histogram.low, summary.statistics.histogram.high
    if layout.kind != "image":
        return Scale(low, high, SIGNED)
    # Stretching the contrast of a photograph would falsify its colours.
    white = 255 if isinstance(summary.statistics.maximum.number, int) and high > 1 else 1
    if (layout.colors or low == high) and 0 <= low <= high <= white:
        return Scale(0, white, GREYS)
    return Scale(low, high, GREYS)


def figures(snapshot: Snapshot, layout: Layout, summary: Summary) -> list[str]:
    """The picture of the values or, for a complex tensor, of magnitudes and of phases."""
    subject = "magnitudes" if snapshot.is_complex else "values"
    description = f"{TITLES[layout.kind]} of the {subject} of a tensor of shape {snapshot.shape}"
    if layout.kind == "line":
        picture = draw_lines(snapshot, layout, summary, description)
    else:
        picture = draw_values(snapshot, layout, summary, color_scale(layout, summary), description)
    parts = [picture + "".join(map(note, _captions(snapshot, layout)))]
    if summary.phase is not None:
        pixels = Scale(-math.pi, math.pi, CYCLIC).levels(layout.arrange(summary.phase)[..., 0])
        picture = draw_panels(snapshot, layout, pixels, CYCLIC, {}, "Phases of the values")
        caption = note("phase: 0 light, ±π dark,") + note("π/2 blue, -π/2 orange")
        if _values_per_cell(layout) > 1:
            caption += note("each cell: first value")
        parts.append(picture + caption)
    if layout.kind == "line":
        return ["".join(parts)]  # one above the other, as they run along the same axis
    return parts


def _values_per_cell(layout: Layout) -> int:
    return math.prod(map(min, layout.pooling.factors, layout.pooling.extents))


def _captions(snapshot: Snapshot, layout: Layout) -> list[str]:
    captions = ["magnitude"] if snapshot.is_complex else []
    shown = math.prod(layout.pooling.extents[axis] for axis in layout.panels)
    total = math.prod(snapshot.shape[axis] for axis in layout.panels)
    if shown < total:
        captions.append(f"first {shown} of {total:,} along {axes_label(snapshot, layout.panels)}")
    if (pooled := _values_per_cell(layout)) > 1:
        if layout.kind == "image":
            captions.append(f"shown at 1/{max(layout.pooling.factors)} size")
        elif layout.kind == "line":
            captions.append(f"each point: range of {pooled:,} values")
        else:
            captions.append(f"each cell: most extreme of {pooled:,}")
    return captions
