"""`wb.debug.compare`: where two tensors differ, and what the difference looks like."""

from __future__ import annotations

from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np

from workbench.core.base import aligned
from workbench.debug.compare_hints import Tolerance, hints
from workbench.display.difference import pictures_html
from workbench.display.markup import badge, framed, note
from workbench.display.notation import brief
from workbench.display.outline import Outline, Row
from workbench.display.snapshot import Array, Index, Snapshot
from workbench.inspection.snapshots import snapshot_of
from workbench.ops.tensors.from_data import tensor
from workbench.tensor import Tensor
from workbench.testing import TOLERANCES

MOST_LISTED = 5


@dataclass(frozen=True, repr=False)
class Comparison:
    """True if the tensors agree. It prints as text, and a notebook adds pictures.

    `mismatches` counts the elements that differ, and is None if they could not be compared.
    `worst` is the index of the largest difference, and `hints` are likely explanations.
    """

    mismatches: int | None
    worst: Index | None
    hints: list[str]
    _heading: str
    _verdict: str
    _remarks: list[str]
    _table: Outline | None = None
    _pictures: str = ""

    def __bool__(self) -> bool:
        return self.mismatches == 0

    def __repr__(self) -> str:
        lines = [self._heading, self._verdict, *(f"hint: {hint}" for hint in self.hints)]
        return "\n".join([*lines, *([self._table.text()] if self._table else []), *self._remarks])

    def _repr_html_(self) -> str:
        verdict = escape(f"✓ {self._verdict}") if self else badge(f"✕ {self._verdict}")
        parts = [f'<div style="margin:4px 0">{verdict}</div>']
        parts += [f"<div>hint: <b>{escape(hint)}</b></div>" for hint in self.hints]
        parts.append(self._pictures)
        if self._table:
            parts.append(f'<div style="margin:8px 0 4px">{self._table.html()}</div>')
        return framed("compare", self._heading, *parts, *map(note, self._remarks))


def compare(
    a: Any, b: Any, *, rtol: float | None = None, atol: float | None = None, equal_nan: bool = False
) -> Comparison:
    """Find where two tensors, arrays or lists differ, and guess why.

    Elements agree if `|a - b| <= atol + rtol * |b|`. The tolerances default to those of
    `wb.testing.assert_close` for the coarser dtype. Dtypes and devices may differ.
    """
    first, second = _as_tensor(a, "a"), _as_tensor(b, "b")
    defaults = max(TOLERANCES.get(each.dtype.to_real(), (0.0, 0.0)) for each in (first, second))
    rtol, atol = defaults[0] if rtol is None else rtol, defaults[1] if atol is None else atol
    if not (rtol >= 0 and atol >= 0):
        raise ValueError(f"compare(): rtol and atol cannot be negative, got {rtol} and {atol}")
    tolerance = Tolerance(rtol, atol, equal_nan)
    heading, remarks = f"a: {first._spec} · b: {second._spec}", []
    if (matched := aligned(second, first._spec.names))._spec.names != second._spec.names:
        remarks.append("b's dimensions were put in the order of a's names")
    if first.is_meta or second.is_meta:
        shapes = "equal" if first.shape == matched.shape else "different"
        verdict = f"a meta tensor has no values to compare; the shapes are {shapes}"
        return Comparison(None, None, [], heading, verdict, remarks)

    views = {"a": snapshot_of(first), "b": snapshot_of(matched)}
    x, y = (view.values((slice(None),) * view.ndim) for view in views.values())
    with np.errstate(all="ignore"):
        if x.shape != y.shape:
            found, pictures = hints(x, y, tolerance), pictures_html(views)
            return Comparison(
                None, None, found, heading, "the shapes differ", remarks, None, pictures
            )
        differing = ~tolerance.close(x, y)
        count, difference = int(np.count_nonzero(differing)), _difference(x, y)
        if rtol or atol:
            remarks.append(f"tolerance: rtol={rtol:g}, atol={atol:g}")
        if count == 0:
            largest = float(np.nan_to_num(np.abs(difference)).max(initial=0))
            verdict = (
                f"close: the largest difference is {brief(largest, 2)}" if largest else "equal"
            )
            return Comparison(0, None, [], heading, verdict, remarks)
        worst = _worst(difference, differing)
        views["a - b"] = _snapshot_of(np.where(differing, difference, 0), views["a"])
        share = brief(100 * count / x.size, 3)
        return Comparison(
            count,
            worst[0],
            hints(x, y, tolerance),
            heading,
            f"{count:,} of {x.size:,} differ{'s' * (count == 1)} ({share}%)",
            remarks,
            _listing(worst, x, y, difference),
            pictures_html(views),
        )


def _as_tensor(value: Any, name: str) -> Tensor:
    if isinstance(value, Tensor):
        plain = value.detach()
        return plain.dequantize() if plain.is_quantized else plain.to_dense()
    if isinstance(value, np.ndarray | np.generic | list | tuple | int | float | complex):
        return tensor(value)
    raise TypeError(
        f"compare(): {name} must be a tensor, an array, a list or a number, not "
        f"{type(value).__name__}"
    )


def _difference(x: Array, y: Array) -> Array:
    if x.dtype.kind in "fc" or y.dtype.kind in "fc":
        return np.asarray(x - y)
    exact = np.asarray(x.astype(np.int64) - y.astype(np.int64))
    rough = np.asarray(x.astype(np.float64) - y.astype(np.float64))
    fits = np.abs(rough) < 2**62  # Beyond, integers wrap around; within, floats lose digits.
    return exact if fits.all() else np.where(fits, exact, rough)


def _worst(difference: Array, differing: Array) -> list[Index]:
    """The indices of the largest differences, with NaN before all."""
    sizes = np.where(differing, np.nan_to_num(np.abs(difference), nan=np.inf), -1).ravel()
    found: list[Index] = []
    while len(found) < MOST_LISTED and sizes[at := int(sizes.argmax())] >= 0:
        found.append(tuple(map(int, np.unravel_index(at, difference.shape))))
        sizes[at] = -1
    return found


def _listing(indices: list[Index], x: Array, y: Array, difference: Array) -> Outline:
    def written(value: Any, digits: int) -> str:
        return f"{value:.{digits}g}" if isinstance(value, float | complex) else str(value)

    rows = []
    for index in indices:
        pair = x[index].item(), y[index].item()
        # As few digits as tell the two apart.
        digits = next((n for n in range(4, 17) if len({written(v, n) for v in pair}) == 2), 17)
        texts = [written(value, digits) for value in pair]
        rows.append(Row([str(list(index)), *texts, written(difference[index].item(), 3)]))
    return Outline(("largest at", "a", "b", "a - b"), "<>>>", rows)


def _snapshot_of(values: Array, like: Snapshot) -> Snapshot:
    return replace(like, dtype=values.dtype.name, read=lambda block: np.asarray(values[block]))
