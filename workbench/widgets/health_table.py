"""The health of a training run, as a row of small pictures for each layer."""

import math
from collections.abc import Sequence
from html import escape

import numpy as np

from workbench.display import svg
from workbench.display.colors import POSITIVE, fraction
from workbench.display.markup import badge, faint, note, shortened
from workbench.display.notation import brief
from workbench.display.snapshot import Array
from workbench.widgets.curves import BLUE
from workbench.widgets.health import Probe

WIDTH, HEIGHT = 130, 36
BINS, COLUMNS = 18, 65
MOST_ROWS = 32
WORRYING_SHARE = 0.5
# Healthy ratios of update to weight lie around a thousandth.
USUAL_UPDATE, WORRYING_UPDATES = 1e-3, (1e-6, 0.1)
LEGEND = (
    "Steps run from left to right, and each column of a histogram is one measurement. "
    "dead: units that are positive nowhere in the batch. saturated: outputs where the slope is ≈0."
)

Columns = dict[str, dict[str, tuple[Array, Array]]]


def _columns(probe: Probe) -> Columns:
    return {measure: record.columns() for measure, record in probe.records.items()}


def _worries(columns: Columns, layer: str) -> dict[str, str]:
    """What looks wrong at the latest measurement."""
    latest = {name: float(each[layer][1][-1]) for name, each in columns.items() if layer in each}
    worries = {
        name: f"{latest[name]:.0%} {name}"
        for name in ("dead", "saturated")
        if latest.get(name, 0) > WORRYING_SHARE
    }
    if not WORRYING_UPDATES[0] <= latest.get("update", USUAL_UPDATE) <= WORRYING_UPDATES[1]:
        worries["update"] = f"update {brief(latest['update'], 2)}"
    for name in ("mean", "gradient"):
        if not math.isfinite(latest.get(name, 0)):
            worries[name] = f"{name} not finite"
    return worries


def health_lines(probe: Probe) -> list[str]:
    columns = _columns(probe)
    worries = {layer: _worries(columns, layer) for layer in [*columns["mean"], *columns["update"]]}
    return [f"✕ {layer}: {', '.join(each.values())}" for layer, each in worries.items() if each]


def health_html(probe: Probe, last_step: int) -> str:
    columns = _columns(probe)
    layers = list(dict.fromkeys([*columns["mean"], *columns["update"]]))
    if not layers:
        return ""
    worries = {layer: _worries(columns, layer) for layer in layers}
    # Of a deep model, the layers in trouble and an even choice of the others.
    spread = layers[:: -(-len(layers) // MOST_ROWS)]
    shown = set([*dict.fromkeys([*filter(worries.get, layers), *spread])][:MOST_ROWS])
    # Gradients share one scale, on which their fading from layer to layer shows.
    gradients = {layer: list(probe.gradients.get(layer, ())) for layer in shown}
    powers = _range([entry for each in gradients.values() for entry in each])
    powers = math.floor(max(powers[0], powers[1] - 12)), math.ceil(powers[1] + 1e-9)

    rows = [
        [
            faint(text)
            for text in ("layer", "output", "size of its gradient", "units", "update ÷ weight")
        ]
    ]
    for layer in filter(shown.__contains__, layers):
        cells, worry = [f"<b>{escape(shortened(layer, 40))}</b>", "", "", "", ""], worries[layer]
        if outputs := list(probe.activations.get(layer, ())):
            ends = _range(outputs)
            cells[1] = _histograms(outputs, ends, [brief(end, 2) for end in ends], last_step)
        if gradients[layer]:
            cells[2] = _histograms(gradients[layer], powers, [f"1e{x}" for x in powers], last_step)
        for at, name in ((1, "mean"), (2, "gradient")):
            cells[at] += badge("✕ not finite") if name in worry else ""
        for name in ("dead", "saturated"):
            if layer in columns[name]:
                steps, shares = columns[name][layer]
                text = f"{shares[-1]:.0%} {name}"
                cells[3] = _line(steps, shares, last_step, name) + _remark(text, name in worry)
        if layer in columns["update"]:
            steps, ratios = columns["update"][layer]
            heights = fraction(np.log10(np.maximum(ratios, 1e-30)), -6, 0)
            text = _remark(brief(float(ratios[-1]), 2), "update" in worry)
            cells[4] = _line(steps, heights, last_step, "update", has_rule=True) + text
        rows.append(cells)
    cell = '<div style="display:flex;align-items:center;white-space:nowrap;margin:3px 12px 3px 0">'
    return (
        '<div style="display:grid;grid-template-columns:repeat(5,max-content);margin-top:8px">'
        + "".join(f"{cell}{content}</div>" for row in rows for content in row)
        + "</div>"
        + (
            note(f"{len(shown)} of {len(layers)} layers; .health has all")
            if len(shown) < len(layers)
            else ""
        )
        + note(f"{LEGEND} The rule in the last column is at {USUAL_UPDATE}.")
    )


def _remark(text: str, is_worrying: bool) -> str:
    return badge(f"✕ {text}") if is_worrying else escape(text)


def _range(measurements: Sequence[tuple[int, Array]]) -> tuple[float, float]:
    ends = [float(end) for _, each in measurements if len(each) for end in (each[0], each[-1])]
    return min(ends, default=0), max(ends, default=0)


def _histograms(
    measurements: Sequence[tuple[int, Array]],
    ends: tuple[float, float],
    labels: list[str],
    last_step: int,
) -> str:
    """Each column is the histogram of the measurement that is nearest in time."""
    steps = np.array([step for step, _ in measurements])
    times = (np.arange(COLUMNS) + 0.5) * max(last_step, 1) / COLUMNS
    nearest = np.abs(times[:, None] - steps).argmin(1)
    counts = np.zeros((BINS, COLUMNS))
    for at in np.unique(nearest):
        bins = np.minimum(fraction(measurements[at][1], *ends) * BINS, BINS - 1).astype(np.intp)
        counts[::-1, nearest == at] = np.bincount(bins, minlength=BINS)[:, None]
    counts[:, 1:][:, times[1:] > steps[-1] * 1.04 + 10] = 0  # The future.
    # The root, or the zeros after a ReLU would leave everything else unseen.
    levels = np.rint(15 * np.sqrt(counts / np.maximum(counts.max(0), 1)))
    palette = [(*POSITIVE, 17 * level) for level in range(16)]
    size = f"width='{WIDTH}' height='{HEIGHT}'"
    shapes = [
        f"<rect {size} opacity='.08'/>",
        svg.bitmap(levels, palette, size, zoom=2),
        svg.text(WIDTH + 4, 8, labels[1]),
        svg.text(WIDTH + 4, HEIGHT - 1, labels[0]),
    ]
    width = WIDTH + 6 + svg.LETTER_WIDTH * max(map(len, labels))
    return svg.picture(width, HEIGHT, shapes, f"Histograms from {labels[0]} to {labels[1]} by step")


def _line(steps: Array, heights: Array, last_step: int, name: str, has_rule: bool = False) -> str:
    """`heights` run from 0 to 1."""
    width, every = 80, -(-len(steps) // 80)
    xs, ys = 1 + (width - 2) * steps / max(last_step, 1), 1 + (HEIGHT - 2) * (1 - heights)
    pen = f"stroke='{BLUE}' stroke-width='1.5' stroke-linecap='round'"
    points = " ".join(f"{x:.0f} {y:.0f}" for x, y in zip(xs[::-every], ys[::-every], strict=True))
    shapes = [
        f"<rect width='{width}' height='{HEIGHT}' opacity='.08'/>",
        f"<path d='M0 {HEIGHT / 2}h{width}' stroke='{svg.INK}' opacity='.5'/>" * has_rule,
        f"<path d='M{points}h0' fill='none' {pen}/>",
    ]
    return svg.picture(width + 6, HEIGHT, shapes, f"Curve of {name} by step")
