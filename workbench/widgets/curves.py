"""The pictures of a training run: a curve for each logged value, and gradient norms by layer."""

import math

import numpy as np

from workbench.display import svg
from workbench.display.colors import ALARM, POSITIVE, fraction, hex_color
from workbench.display.markup import shortened
from workbench.display.notation import brief
from workbench.display.snapshot import Array

WIDTH, HEIGHT = 220, 110
LEFT, TOP = 56, 6
POINTS = 110
MOST_DOTS = 30
MOST_LAYERS = 24
BLUE = hex_color(POSITIVE)


def curve(name: str, steps: Array, values: Array, last_step: int) -> str:
    """Values against steps. Where they crowd, a line of means runs inside a band of extremes."""
    order = np.argsort(steps, kind="stable")
    steps, values = steps[order], values[order]
    is_finite = np.isfinite(values)
    xs = LEFT + WIDTH * steps / max(last_step, 1)
    shapes = [
        f"<rect x='{LEFT}' y='{TOP}' width='{WIDTH}' height='{HEIGHT}' opacity='.08'/>",
        svg.text(LEFT, TOP + HEIGHT + 13, "0"),
        svg.text(LEFT + WIDTH / 2, TOP + HEIGHT + 13, "step", "middle"),
        svg.text(LEFT + WIDTH, TOP + HEIGHT + 13, f"{last_step:,}", "end"),
    ]
    if is_finite.all():
        shapes += _trace(xs, values)
    else:
        shapes += _trace(xs[is_finite], values[is_finite]) if is_finite.any() else []
        columns = np.unique(np.rint(xs[~is_finite]))
        shade = "".join(f"M{x:.0f} {TOP}v{HEIGHT}" for x in columns.tolist())
        first = int(is_finite.argmin())
        shapes += [
            f"<path d='{shade}' stroke='{hex_color(ALARM)}' stroke-width='2' opacity='.25'/>",
            svg.markers(trouble(values[first]), [(xs[first], TOP + HEIGHT / 2)]),
        ]
    description = f"Curve of {shortened(name)} against the step"
    return svg.picture(LEFT + WIDTH + 6, TOP + HEIGHT + 17, shapes, description)


def trouble(value: float) -> str:
    """The display's name for a value that is not finite."""
    return "NaN" if math.isnan(value) else str(float(value))


def _trace(xs: Array, values: Array) -> list[str]:
    low, high = float(values.min()), float(values.max())
    is_logarithmic = low > 0 and high > 20 * low
    scale = np.log10 if is_logarithmic else np.asarray
    ends = float(scale(low)), float(scale(high))

    def to_pixels(numbers: Array) -> Array:
        return np.asarray(TOP + HEIGHT - 3 - (HEIGHT - 6) * fraction(scale(numbers), *ends))

    # Counted back from the newest value, so that the line does not end on a noisy, half-empty bin.
    bins = ((xs[-1] - xs) * (POINTS / WIDTH)).astype(np.intp)
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    counts = np.diff(starts, append=len(xs))
    centres = np.add.reduceat(xs, starts) / counts
    with np.errstate(all="ignore"):
        line = _points(centres, to_pixels(np.add.reduceat(values, starts) / counts))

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
    if len(starts) < len(xs):
        upper = _points(centres, to_pixels(np.maximum.reduceat(values, starts)))
        lower = _points(centres, to_pixels(np.minimum.reduceat(values, starts)))
        shapes.append(f"<path d='M{' '.join(upper + lower[::-1])}' fill='{BLUE}' opacity='.25'/>")
    pen = f"fill='none' stroke='{BLUE}' stroke-linejoin='round' stroke-linecap='round'"
    dots = "".join(f"M{point}h0" for point in (line if len(line) <= MOST_DOTS else line[-1:]))
    return [
        *shapes,
        f"<path d='M{' '.join(line)}' {pen} stroke-width='1.5'/>",
        f"<path d='{dots}' {pen} stroke-width='5'/>",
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
