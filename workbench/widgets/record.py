"""What a `Monitor` has seen so far, as numbers, as text and as HTML. It holds no clock readings."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from html import escape
from itertools import islice
from typing import Any

import numpy as np

from workbench.display import svg
from workbench.display.markup import badge, faint, note, shortened, side_by_side
from workbench.display.notation import brief, counted
from workbench.display.snapshot import Array
from workbench.widgets.curves import curve, key, norm_bars, trouble

MOST_CURVES = 24
GRADIENT_NORM = "gradient norm"
NO_GRADIENTS = "no gradients: call step() after backward() and before zero_grad()"


class Record:
    """Series of (step, value) pairs, and the latest gradient norm of each layer."""

    def __init__(self) -> None:
        # Steps and values alternate in one array. A pair goes in with one call, so neither an
        # interrupt nor another thread can find half of it.
        self.series: dict[str, array[float]] = {}
        self.layer_norms: dict[str, float] | None = None

    def add(self, name: str, step: int, value: float) -> None:
        try:
            self.series[name].fromlist([step, value])
        except KeyError:
            self.series[name] = array("d", (step, value))

    def columns(self) -> dict[str, tuple[Array, Array]]:
        """A copy of each series as its steps and its values, with the gradient norm last."""
        names = sorted(self.series, key=GRADIENT_NORM.__eq__)
        copies = {name: np.frombuffer(self.series[name][:]) for name in names}
        return {name: (pairs[0::2], pairs[1::2]) for name, pairs in copies.items()}

    def latest(self) -> dict[str, str]:
        return {shortened(name): brief(pairs[-1], 3) for name, pairs in self.series.copy().items()}

    def lines(self) -> list[str]:
        lines = []
        for name, (steps, values) in self.columns().items():
            problem = _first_problem(steps, values)
            lines.append(f"{name}: {_change(values)}" + (f" ({problem})" if problem else ""))
        return lines + [NO_GRADIENTS] * (self.layer_norms == {})

    def html(self, last_step: int, runs: Mapping[str, "Record"] | None = None) -> str:
        """`runs` are drawn together, this one among them."""
        parts = curves_html(runs or {"": self}, last_step)
        if norms := self.layer_norms:
            title = f"<div><b>gradient norm</b> {faint('by layer, log')}</div>"
            parts.append(title + norm_bars(norms))
        return parts[0] + side_by_side(parts[1:]) + (note(NO_GRADIENTS) if norms == {} else "")

    def history(self) -> "History":
        return History({name: Series(ys, xs) for name, (xs, ys) in self.columns().items()})


class Series(list[float]):
    """A list of values, whose `steps` says when each was logged."""

    def __init__(self, values: Iterable[float] = (), steps: Iterable[float] = ()) -> None:
        super().__init__(map(float, values))
        self.steps = [int(step) for step in steps]


class History(dict[str, Series]):
    """A `Series` for each name."""

    def to_dataframe(self) -> Any:
        """A pandas table with a row for each step, and more if a name was logged twice in one."""
        import pandas

        table: dict[tuple[int, int], dict[str, float]] = {}
        for name, series in self.items():
            seen: Counter[int] = Counter()
            for step, value in zip(series.steps, series, strict=True):
                table.setdefault((step, seen[step]), {})[name] = value
                seen[step] += 1
        rows = sorted(table)
        index = pandas.Index([step for step, _ in rows], dtype="int64", name="step")
        return pandas.DataFrame([table[row] for row in rows], index, list(self), dtype=float)


def curves_html(runs: Mapping[str, Record], last_step: int) -> list[str]:
    """First the key and the warnings, and then a figure for each name that some run has logged."""
    series: dict[str, dict[int, tuple[Array, Array]]] = {}
    badges, figures = [], []
    for run, (title, record) in enumerate(runs.items()):
        for name, (steps, values) in record.columns().items():
            series.setdefault(name, {})[run] = steps, values
            if problem := _first_problem(steps, values):
                subject = shortened(f"{title} {name}" if title else name, 64 if title else 32)
                badges.append(badge(f"{svg.SYMBOLS[problem.split()[1]]} {subject}: {problem}"))
    for name, columns in islice(series.items(), MOST_CURVES):
        changes = [
            _change(values if len(runs) == 1 else values[-1:]) for _, values in columns.values()
        ]
        title = f"<div><b>{escape(shortened(name))}</b> {faint(' · '.join(changes))}</div>"
        figures.append(title + curve(name, columns, last_step))
    if len(series) > MOST_CURVES:
        figures.append(note(f"and {counted(len(series) - MOST_CURVES, 'more curve')}"))
    keys = [f"{key(run)} {escape(shortened(title))}" for run, title in enumerate(runs) if title]
    lines = filter(None, [" &nbsp; ".join(keys), " ".join(badges)])
    return ["".join(f'<div style="margin:4px 0">{line}</div>' for line in lines), *figures]


def _change(values: Array) -> str:
    return " → ".join(
        brief(float(values[at]), 3).replace("nan", "NaN") for at in (0, -1)[: len(values)]
    )


def _first_problem(steps: Array, values: Array) -> str:
    first = int(np.isfinite(values).argmin())
    if math.isfinite(values[first]):
        return ""
    return f"first {trouble(values[first])} at step {int(steps[first]):,}"
