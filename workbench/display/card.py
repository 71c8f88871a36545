"""The tensor card: what a notebook shows for a bare tensor."""

import numpy as np

from workbench.display.facts import histogram_html, statistics_html, warnings_html
from workbench.display.figure import color_scale, figures
from workbench.display.layout import default_kind, plan
from workbench.display.markup import card, note, side_by_side
from workbench.display.notation import counted
from workbench.display.recognition import guessed_kind, kind_from_names
from workbench.display.rows import Rows, first_rows
from workbench.display.snapshot import Snapshot
from workbench.display.summary import summarize
from workbench.display.table import table_html

SMALL_COUNT = 100
SMALL_BYTES = 6_000
MOST_BYTES = 40_000
MOST_ROWS = 30
GUESSES: dict[str | None, str] = {
    "image": 'guessed from the shape: images. For another picture, .show(kind="heatmap")',
    "attention": "guessed from rows that sum to 1: attention. To label it, .show(tokens=[...]); "
    'for another picture, .show(kind="heatmap")',
}


def card_html(snapshot: Snapshot) -> str:
    """Tinted numbers for a small tensor; statistics and a picture for a large one."""
    if snapshot.count > SMALL_COUNT or not snapshot.has_values:
        remark = GUESSES.get(guessed_kind(snapshot), "")
        return picture_card(snapshot, default_kind(snapshot), remark=remark)
    rows = first_rows(snapshot, limit=SMALL_COUNT if snapshot.ndim == 1 else MOST_ROWS, widest=None)
    if snapshot.ndim == 0:
        return card(snapshot, f'<div style="font-size:15px">{rows.texts[0][0]}</div>')

    kind = kind_from_names(snapshot)
    layout = plan(snapshot, kind or "histogram")
    summary = summarize(snapshot, layout.pooling)
    warnings = warnings_html(summary)
    plain = table_html(snapshot, rows, tinted=False, wrap=True)
    # From the richest to the plainest; the first that is small enough wins.
    bodies = [table_html(snapshot, rows, wrap=True), plain]
    if kind is not None:
        bodies.insert(0, side_by_side([*figures(snapshot, layout, summary), plain]))
    for body in bodies:
        html = card(snapshot, warnings, body)
        if len(html.encode()) < SMALL_BYTES:
            return html
    rows = first_rows(snapshot, limit=10, widest=10)
    return card(snapshot, warnings, table_html(snapshot, rows, tinted=False, wrap=True))


def rows_card(snapshot: Snapshot, rows: Rows) -> str:
    """A card of rows that were read earlier."""
    if not rows.texts and not rows.omitted:
        return _card_without_values(snapshot)
    return card(snapshot, table_html(snapshot, rows))


def picture_card(snapshot: Snapshot, kind: str, remark: str = "", with_rows: bool = True) -> str:
    """Statistics of the whole tensor beside a picture of the given kind."""
    if not snapshot.has_values:
        return _card_without_values(snapshot)
    layout = plan(snapshot, kind)
    summary = summarize(snapshot, layout.pooling)
    facts = statistics_html(snapshot, summary)
    with np.errstate(all="ignore"):
        pictures = [] if kind == "histogram" else figures(snapshot, layout, summary)
    if summary.statistics is not None:
        if kind == "histogram":
            pictures = [histogram_html(summary.statistics, None, width=432, height=130)]
        else:
            key = None if kind == "line" else color_scale(layout, summary)
            facts = histogram_html(summary.statistics, key, width=192, height=56) + facts
    parts = [warnings_html(summary), side_by_side([*pictures, facts]), remark and note(remark)]
    if not with_rows:
        return card(snapshot, *parts)

    rows = first_rows(snapshot, limit=40 if snapshot.ndim == 1 else 6, widest=10)
    numbers = table_html(snapshot, rows, tinted=False, wrap=True)
    title = counted(snapshot.count, "value")
    details = f'<details><summary style="opacity:.65">{title}</summary>{numbers}</details>'
    html = card(snapshot, *parts, details)
    return html if len(html.encode()) < MOST_BYTES else card(snapshot, *parts)


def _card_without_values(snapshot: Snapshot) -> str:
    reason = "a meta tensor has a shape but no values" if snapshot.count else "no elements"
    return card(snapshot, note(reason))
