"""`tensor.show()`: the first rows as a table, or a picture of your choice."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from workbench.display.card import picture_card, rows_card
from workbench.display.layout import PICTURE_KINDS, with_tokens
from workbench.display.markup import shape_text
from workbench.display.rows import Rows, first_rows
from workbench.display.snapshot import Snapshot

KINDS = ("table", *PICTURE_KINDS)
WIDEST_ROW = 32


class TensorView:
    """A tensor as it was when `show` was called: text for `print`, HTML for a notebook."""

    def __init__(self, text: str, html: Callable[[], str]) -> None:
        self._text = text
        self._html = html

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return self._html()


def show(
    snapshot: Snapshot, n: int = 30, kind: str | None = None, tokens: Sequence[Any] | None = None
) -> TensorView:
    """View the first `n` rows (-1: every row and column). `kind` draws a picture instead."""
    if isinstance(n, bool) or not isinstance(n, Integral) or n < -1:
        raise ValueError(f"n must be a number of rows, or -1 for all of them, but got {n!r}")
    if kind is not None and kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, KINDS))}, but got {kind!r}")
    if tokens is not None:
        if kind not in (None, "attention"):
            raise ValueError(f"tokens label attention maps, not kind={kind!r}")
        snapshot, kind = with_tokens(snapshot, tokens), "attention"

    if n == -1:
        rows = first_rows(snapshot, limit=None, widest=None)
    else:
        rows = first_rows(snapshot, limit=int(n), widest=WIDEST_ROW)
    text = "\n".join([*_lines(rows), _footer(snapshot)])
    if kind is None or kind == "table":
        # Without its reader the snapshot no longer keeps the tensor's memory alive.
        description = replace(snapshot, read=None)
        return TensorView(text, lambda: rows_card(description, rows))
    picture = picture_card(snapshot, kind)
    return TensorView(text, lambda: picture)


def _lines(rows: Rows) -> list[str]:
    width = max((len(text) for row in rows.texts for text in row), default=0)
    # Beyond two dimensions, the position of a line no longer tells which row it is.
    labels = [f"{list(index)}  " if len(index) > 1 else "" for index in rows.indices]
    label_width = max(map(len, labels), default=0)
    lines = []
    for label, row in zip(labels, rows.texts, strict=True):
        cells = [text.rjust(width) for text in row]
        if rows.gap is not None:
            cells.insert(rows.gap, "...")
        lines.append(label.ljust(label_width) + "  ".join(cells))
    if rows.omitted:
        noun = "row" if rows.omitted == 1 else "rows"
        lines.append(f"... [{rows.omitted} more {noun}; use n=-1 to show all]")
    return lines


def _footer(snapshot: Snapshot) -> str:
    parts = [snapshot.dtype + shape_text(snapshot), snapshot.device, snapshot.autograd_note]
    return " ".join(part for part in parts if part)
