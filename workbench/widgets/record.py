"""What a `Monitor` has seen so far, as numbers, as text and as HTML. It holds no clock readings."""

import math
from array import array
from html import escape

import numpy as np

from workbench.display import svg
from workbench.display.markup import badge, faint, note, shortened, side_by_side
from workbench.display.notation import brief
from workbench.display.snapshot import Array
from workbench.widgets.curves import curve, norm_bars, trouble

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

    def html(self, last_step: int) -> str:
        badges, figures = [], []
        for name, (steps, values) in self.columns().items():
            title = f"<div><b>{escape(shortened(name))}</b> {faint(_change(values))}</div>"
            figures.append(title + curve(name, steps, values, last_step))
            if problem := _first_problem(steps, values):
                symbol = svg.SYMBOLS[problem.split()[1]]
                badges.append(badge(f"{symbol} {shortened(name)}: {problem}"))
        if norms := self.layer_norms:
            title = f"<div><b>gradient norm</b> {faint('by layer, log')}</div>"
            figures.append(title + norm_bars(norms))
        return (
            (f'<div style="margin:4px 0">{" ".join(badges)}</div>' if badges else "")
            + side_by_side(figures)
            + (note(NO_GRADIENTS) if norms == {} else "")
        )


def _change(values: Array) -> str:
    return " → ".join(
        brief(float(values[at]), 3).replace("nan", "NaN") for at in (0, -1)[: len(values)]
    )


def _first_problem(steps: Array, values: Array) -> str:
    first = int(np.isfinite(values).argmin())
    if math.isfinite(values[first]):
        return ""
    return f"first {trouble(values[first])} at step {int(steps[first]):,}"
