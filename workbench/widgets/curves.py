"""The pictures of a training run: a curve for each logged value, and gradient norms by layer."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from workbench.display import svg
from workbench.display.colors import ALARM, POSITIVE, fraction, hex_color
from workbench.display.markup import shortened
from workbench.display.notation import brief
from workbench.display.snapshot import Array

WIDTH, HEIGHT = 220, 110
LEFT, TOP = 62, 6
POINTS = 110
MOST_DOTS = 30
MOST_LAYERS = 24
BLUE = hex_color(POSITIVE)
RUN_COLORS = (BLUE, "#f06300", "#14a37f", "#a374e0", "#c9a100", "#2fb1d6", "#a8765a", svg.INK)


def curve(name: str, runs: Mapping[int, tuple[Array, Array]], last_step: int) -> str:
    """Values against steps, for each run by its number, on one scale.

    Where they crowd, a line of means runs inside a band of extremes.
    """
    shapes = [
        f"<rect x='{LEFT}' y='{TOP}' width='{WIDTH}' height='{HEIGHT}' opacity='.08'/>",
        svg.text(LEFT, TOP + HEIGHT + 13, "0"),
        svg.text(LEFT + WIDTH / 2, TOP + HEIGHT + 13, "step", "middle"),
        svg.text(LEFT + WIDTH, TOP + HEIGHT + 13, f"{last_step:,}", "end"),
    ]
    finite = np.concatenate([values[np.isfinite(values)] for _, values in runs.values()])
    axis, to_pixels = _axis(finite if finite.size else np.zeros(1))
    shapes += axis if finite.size else []
    for run, (steps, values) in runs.items():
        order = np.argsort(steps, kind="stable")
        xs, values = LEFT + WIDTH * steps[order] / max(last_step, 1), values[order]
        is_finite = np.isfinite(values)
        if is_finite.any():
            shapes += _trace(xs[is_finite], values[is_finite], to_pixels, run)
        if not is_finite.all():
            columns = np.unique(np.rint(xs[~is_finite]))
            shade = "".join(f"M{x:.0f} {TOP}v{HEIGHT}" for x in columns.tolist())
            first = int(is_finite.argmin())
            shapes += [
                f"<path d='{shade}' stroke='{hex_color(ALARM)}' stroke-width='2' opacity='.25'/>",
                svg.markers(trouble(values[first]), [(xs[first], TOP + HEIGHT / 2)]),
            ]
    description = f"Curve of {shortened(name)} against the step"
    return svg.picture(LEFT + WIDTH + 6, TOP + HEIGHT + 17, shapes, description)


def key(run: int) -> str:
    """A sample of a run's line."""
    line = f"<path d='M2 5h24' {_pen(run)} stroke-width='2'{_dashes(run)}/>"
    return svg.picture(28, 10, [line], f"Line of run {run + 1}")


def _pen(run: int) -> str:
    color = RUN_COLORS[run % len(RUN_COLORS)]
    return f"fill='none' stroke='{color}' stroke-linejoin='round' stroke-linecap='round'"


def _dashes(run: int) -> str:
    """So that no run is told by colour alone."""
    return f" stroke-dasharray='{('5 3', '1 3', '8 3 1 3')[(run - 1) % 3]}'" if run else ""


def trouble(value: float) -> str:
    """The display's name for a value that is not finite."""
    return "NaN" if math.isnan(value) else str(float(value))


def _axis(values: Array) -> tuple[list[str], Callable[[Array], Array]]:
    """The labels and rules of the vertical axis, and the map from values to pixels."""
    low, high = float(values.min()), float(values.max())
    is_logarithmic = low > 0 and high > 20 * low
    scale = np.log10 if is_logarithmic else np.asarray
    ends = float(scale(low)), float(scale(high))

    def to_pixels(numbers: Array) -> Array:
        return np.asarray(TOP + HEIGHT - 3 - (HEIGHT - 6) * fraction(scale(numbers), *ends))

    shapes = [
        svg.text(LEFT - 5, TOP + (8 if low < high else HEIGHT / 2 + 3), brief(high, 3), "end")
    ]
    if low < high:
        shapes.append(svg.text(LEFT - 5, TOP + HEIGHT, brief(low, 3), "end"))
    if is_logarithmic:
        shapes.append(svg.text(LEFT - 5, TOP + HEIGHT / 2 + 3, "log", "end"))
        powers = np.arange(math.ceil(ends[0]), math.floor(ends[1]) + 1)
        levels = to_pixels(10.0 ** powers[:: len(powers) // 8 + 1])
        rules = "".join(f"M{LEFT} {y:.0f}.5h{WIDTH}" for y in levels.tolist())
        shapes.append(f"<path d='{rules}' stroke='{svg.INK}' opacity='.2'/>")
    return shapes, to_pixels


def _trace(xs: Array, values: Array, to_pixels: Callable[[Array], Array], run: int) -> list[str]:
    # Counted back from the newest value, so that the line does not end on a noisy, half-empty bin.
    bins = ((xs[-1] - xs) * (POINTS / WIDTH)).astype(np.intp)
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    counts = np.diff(starts, append=len(xs))
    centres = np.add.reduceat(xs, starts) / counts
    with np.errstate(all="ignore"):
        line = _points(centres, to_pixels(np.add.reduceat(values, starts) / counts))

    shapes, color = [], RUN_COLORS[run % len(RUN_COLORS)]
    if len(starts) < len(xs):
        upper = _points(centres, to_pixels(np.maximum.reduceat(values, starts)))
        lower = _points(centres, to_pixels(np.minimum.reduceat(values, starts)))
        shapes.append(f"<path d='M{' '.join(upper + lower[::-1])}' fill='{color}' opacity='.25'/>")
    dots = "".join(f"M{point}h0" for point in (line if len(line) <= MOST_DOTS else line[-1:]))
    return [
        *shapes,
        f"<path d='M{' '.join(line)}' {_pen(run)} stroke-width='1.5'{_dashes(run)}/>",
        f"<path d='{dots}' {_pen(run)} stroke-width='5'/>",
    ]


def _points(xs: Array, ys: Array) -> list[str]:
    return [f"{x:.1f} {y:.1f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]


def norm_bars(norms: dict[str, float]) -> str:
    """A bar for each layer on a logarithmic scale, on which a vanishing gradient stands out."""
    # Neighbours in a deep model share a bar.
    names, share = list(norms), -(-len(norms) // MOST_LAYERS)
    groups = [names[at : at + share] for at in range(0, len(names), share)]
    labels = [
        shortened(group[0]) + f" and {len(group) - 1} more" * (len(group) > 1) for group in groups
    ]
    sizes = [total_norm([norms[name] for name in group]) for group in groups]

    powers = [math.log10(size) for size in sizes if 0 < size < math.inf] or [0.0]
    lowest, highest = min(min(powers) - 0.5, max(powers) - 3), max(powers)
    left = round(8 + svg.LETTER_WIDTH * max(map(len, labels)))
    room, pitch = 130, min(max(HEIGHT // len(groups), 12), 18)
    shapes = []
    for at, (label, size) in enumerate(zip(labels, sizes, strict=True)):
        middle, length = TOP + (at + 0.5) * pitch, 0.0
        if not math.isfinite(size):
            length = 12
            shapes.append(svg.markers(trouble(size), [(left + 6, middle)]))
        elif size > 0:
            length = room * (math.log10(size) - lowest) / (highest - lowest)
            shapes.append(
                f"<path d='M{left} {middle}h{length:.0f}' stroke='{BLUE}' "
                f"stroke-width='{pitch - 4}' opacity='.7'/>"
            )
        shapes.append(svg.text(left - 6, middle + 3, label, "end"))
        shapes.append(svg.text(left + length + 5, middle + 3, brief(size, 2)))
    description = "Bars of the latest gradient norm of each layer, on a logarithmic scale"
    return svg.picture(left + room + 56, TOP + len(groups) * pitch + 2, shapes, description)


def total_norm(norms: list[float]) -> float:
    """The norm of several vectors joined into one."""
    # `hypot` would let an inf hide a NaN.
    return math.nan if any(map(math.isnan, norms)) else math.hypot(*norms)
