"""Rows of numbers as HTML tables, tinted by value."""

from html import escape
from itertools import groupby

import numpy as np

from workbench.display.colors import ALARM, NEGATIVE, POSITIVE, hex_color, strength
from workbench.display.markup import note, short_names, side_by_side
from workbench.display.notation import counted, labelled
from workbench.display.rows import Rows
from workbench.display.snapshot import Snapshot

VECTOR_COLUMNS = 10
DEEPEST_TINT = 0.6  # text in either theme stays legible on top of this


def table_html(snapshot: Snapshot, rows: Rows, tinted: bool = True, wrap: bool = False) -> str:
    """One table per matrix. With `wrap`, a vector runs left to right instead of downwards."""
    cells = _cells(rows, tinted)
    names = short_names(snapshot)
    if not cells:
        tables = []
    elif snapshot.ndim == 0:
        tables = [_table("", [("", cells[0])])]
    elif snapshot.ndim == 1 and wrap:
        flat = [row[0] for row in cells]
        starts = range(0, len(flat), VECTOR_COLUMNS)
        lines = [(f"{at}" if starts[-1] else "", flat[at : at + VECTOR_COLUMNS]) for at in starts]
        tables = [_table(_heading(names[0], list(range(len(lines[0][1]))), None, lines), lines)]
    elif snapshot.ndim == 1:
        tables = [_table("", [(str(at), row) for at, row in enumerate(cells)])]
    else:
        tables = []
        corner = f"{names[-2]} \\ {names[-1]}".strip() if any(names[-2:]) else ""
        pairs = zip(rows.indices, cells, strict=True)
        for leading, group in groupby(pairs, key=lambda pair: pair[0][:-1]):
            lines = [(str(index[-1]), row) for index, row in group]
            caption = note(f"[{labelled(names[:-2], leading)}, :, :]") if leading else ""
            tables.append(caption + _table(_heading(corner, rows.columns, rows.gap, lines), lines))
    notice = f"… {counted(rows.omitted, 'more row')}; use show(n=-1) to show all"
    return side_by_side(tables) + (note(notice) if rows.omitted else "")


# HTML allows end tags and quotes to be left out here, which a small card needs to stay small.
def _table(heading: str, lines: list[tuple[str, list[str]]]) -> str:
    body = "".join(
        # Notebook themes stripe table rows, and the stripes would pass for tints.
        "<tr style=background:none>"
        + (f"<td style=opacity:.5>{label}" if label else "")
        + "".join(cells)
        for label, cells in lines
    )
    return f'<table style="margin:0;text-align:right;white-space:nowrap">{heading}{body}</table>'


def _heading(
    corner: str, columns: list[int], gap: int | None, lines: list[tuple[str, list[str]]]
) -> str:
    labels = [str(column) for column in columns]
    if gap is not None:
        labels.insert(gap, "…")
    if lines[0][0]:
        labels.insert(0, escape(corner))
    return '<tr style="background:none;opacity:.5">' + "".join(f"<td>{label}" for label in labels)


def _cells(rows: Rows, tinted: bool) -> list[list[str]]:
    cells = [[f"<td>{text}" for text in row] for row in rows.texts]
    with np.errstate(all="ignore"):
        values = np.abs(rows.values) if rows.values.dtype.kind == "c" else rows.values
    values = values.astype(np.float64)
    finite = values[np.isfinite(values)]
    if tinted and finite.size:
        tints = strength(values, float(finite.min()), float(finite.max()))
        opacities = np.rint(np.abs(tints) * DEEPEST_TINT * 10) / 10
        for row, column in np.argwhere(opacities):
            color = ",".join(map(str, POSITIVE if tints[row, column] > 0 else NEGATIVE))
            tint = f"rgba({color},{str(opacities[row, column]).lstrip('0')})"
            cells[row][column] = f"<td style=background:{tint}>{rows.texts[row][column]}"
    for row, column in np.argwhere(~np.isfinite(rows.values)):
        text = rows.texts[row][column]
        cells[row][column] = f"<td style=color:{hex_color(ALARM)}><b><u>{text}</u></b>"
    if rows.gap is not None:
        for line in cells:
            line.insert(rows.gap, "<td>…")
    return cells
