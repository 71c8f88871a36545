"""Two tensors of one shape beside their difference."""

from dataclasses import replace

import numpy as np

from workbench.display.card import SMALL_COUNT
from workbench.display.colors import SIGNED, Scale
from workbench.display.figure import TITLES, color_scale
from workbench.display.layout import default_kind, plan
from workbench.display.lines import draw_lines
from workbench.display.markup import note, side_by_side
from workbench.display.notation import brief
from workbench.display.panels import draw_values
from workbench.display.rows import first_rows
from workbench.display.snapshot import Snapshot
from workbench.display.summary import summarize
from workbench.display.table import table_html

WIDEST_TABLE = 10


def pictures_html(snapshots: dict[str, Snapshot]) -> str:
    """The first two share a colour scale. A third is their difference, zero where they agree."""
    shown = {title: each for title, each in snapshots.items() if each.has_values and each.ndim}
    is_small = all(
        each.count <= SMALL_COUNT and (each.ndim == 1 or each.shape[-1] <= WIDEST_TABLE)
        for each in shown.values()
    )
    bodies = _tables(list(shown.values())) if is_small else _figures(shown)
    pairs = zip(shown, bodies, strict=True)
    return side_by_side(f"<div><b>{title}</b></div>{body}" for title, body in pairs)


def _tables(snapshots: list[Snapshot]) -> list[str]:
    tables = []
    for number, snapshot in enumerate(snapshots):
        rows = first_rows(snapshot, limit=SMALL_COUNT if snapshot.ndim == 1 else 12, widest=None)
        if number == 2:  # Dots where they agree, so that the rest stands out.
            pairs = zip(rows.values.tolist(), rows.texts, strict=True)
            texts = [[t if v else "·" for v, t in zip(*pair, strict=True)] for pair in pairs]
            rows = replace(rows, texts=texts)
        tables.append(table_html(snapshot, replace(rows, omitted=0), wrap=True))
        tables[-1] += note(f"… {rows.omitted} more") if rows.omitted else ""
    return tables


def _figures(snapshots: dict[str, Snapshot]) -> list[str]:
    kinds = ["line" if default_kind(each) == "line" else "heatmap" for each in snapshots.values()]
    layouts = [
        replace(plan(each, kind), room=0.5)
        for each, kind in zip(snapshots.values(), kinds, strict=True)
    ]
    pairs = list(zip(snapshots.values(), layouts, strict=True))
    summaries = [summarize(snapshot, layout.pooling) for snapshot, layout in pairs]
    scales = [
        color_scale(layout, summary) for layout, summary in zip(layouts, summaries, strict=True)
    ]
    if len(scales) > 1:
        low, high = min(scales[0].low, scales[1].low), max(scales[0].high, scales[1].high)
        scales[:2] = [Scale(low, high, SIGNED)] * 2
    figures = []
    for number, (title, snapshot) in enumerate(snapshots.items()):
        layout, summary, scale = layouts[number], summaries[number], scales[number]
        description = f"{TITLES[layout.kind]} of {title}"
        if layout.kind == "line":
            figures.append(draw_lines(snapshot, layout, summary, description))
            continue
        circled = (np.nan_to_num(summary.low) < 0) | (summary.high > 0) if number == 2 else None
        picture = draw_values(snapshot, layout, summary, scale, description, circled)
        figures.append(
            picture + note(f"colours from {brief(scale.low, 3)} to {brief(scale.high, 3)}")
        )
    return figures
