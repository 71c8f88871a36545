"""A summary in words and bars: warnings, statistics and the histogram."""

import math

import numpy as np

from workbench.display import svg
from workbench.display.blocks import Pooling
from workbench.display.colors import ALARM, NEGATIVE, POSITIVE, Scale, hex_color
from workbench.display.histogram import Histogram
from workbench.display.markup import badge, faint, note
from workbench.display.notation import brief
from workbench.display.snapshot import Snapshot
from workbench.display.summary import Statistics, Summary, summarize

FEW_VALUES = 6


def warnings_html(summary: Summary) -> str:
    """A badge for each kind of non-finite value, with its count and first index."""
    color = ",".join(map(str, ALARM))
    badges = [
        f'<span style="background:rgba({color},.18);padding:2px 6px;border-radius:4px;'
        f'white-space:nowrap"><b>{svg.SYMBOLS[label]} {found.number:,} {label}</b>'
        f"{', first' if found.number > 1 else ''} at {list(found.index)}</span>"
        for label, found in reversed(summary.non_finite.items())
    ]
    return f'<div style="margin:4px 0">{" ".join(badges)}</div>' if badges else ""


def statistics_html(snapshot: Snapshot, summary: Summary) -> str:
    statistics = summary.statistics
    if statistics is None:
        return note("no finite values")
    if snapshot.dtype == "bool":
        shares = {"True": snapshot.count - statistics.zeros, "False": statistics.zeros}
        lines = [(label, *_share(number, snapshot)) for label, number in shares.items()]
    else:
        lines = [("mean", _mean(statistics, 4), ""), ("std", brief(statistics.std), "")]
        for label, found in (("min", statistics.minimum), ("max", statistics.maximum)):
            lines.append((label, brief(found.number), f"at {list(found.index)}"))
        if statistics.zeros:
            lines.append(("zeros", *_share(statistics.zeros, snapshot)))
    body = "".join(
        f"<div>{faint(label.ljust(5, chr(160)))} {value} {faint(remark) if remark else ''}</div>"
        for label, value, remark in lines
    )
    subject = "magnitudes" if snapshot.is_complex else "values"
    if summary.non_finite:
        return body + note(f"of the finite {subject}")
    return body + (note("of the magnitudes") if snapshot.is_complex else "")


def _mean(statistics: Statistics, digits: int) -> str:
    # The mean of centred data is rounding noise, which differs from machine to machine.
    is_centred = abs(statistics.mean) < 1e-6 * statistics.std < math.inf
    return "≈0" if is_centred else brief(statistics.mean, digits)


def gist(snapshot: Snapshot, with_histogram: bool = True) -> str:
    """A tensor's values in one line: themselves if they are few, or else their statistics."""
    if not snapshot.has_values:
        return ""
    summary = summarize(snapshot, Pooling(snapshot.shape, snapshot.shape))
    parts = [
        badge(f"{svg.SYMBOLS[label]} {found.number:,} {label}")
        for label, found in reversed(summary.non_finite.items())
    ]
    statistics = summary.statistics
    if snapshot.count <= FEW_VALUES:
        values = snapshot.values(tuple(slice(0, size) for size in snapshot.shape)).ravel().tolist()
        parts.append(", ".join(f"{x:.3g}" if snapshot.is_complex else brief(x) for x in values))
    elif statistics is not None and snapshot.dtype == "bool":
        parts.append(f"{snapshot.count - statistics.zeros:,} of {snapshot.count:,} True")
    elif statistics is not None:
        low, high = brief(statistics.minimum.number, 3), brief(statistics.maximum.number, 3)
        words = f"{low} to {high}, mean {_mean(statistics, 3)}, std {brief(statistics.std, 3)}"
        if low == high:
            words = f"all {low}"
        elif with_histogram:
            parts.append(sparkline(statistics.histogram))
        parts.append(f"magnitudes {words}" if snapshot.is_complex else words)
    return " ".join(parts)


def _share(number: int, snapshot: Snapshot) -> tuple[str, str]:
    percent = brief(100 * number / snapshot.count, 3)
    return (
        f"{number:,}",
        f"({'>99.9' if percent == '100' and number < snapshot.count else percent}%)",
    )


def histogram_html(statistics: Statistics, scale: Scale | None, width: int, height: int) -> str:
    """The histogram. Given a scale, its axis doubles as the key to a picture's colours."""
    histogram = statistics.histogram
    counts, bins = histogram.counts, len(histogram.counts)
    centres = _spread(histogram.low, histogram.high, bins)
    step = width / bins
    bar = min(step - (1 if bins > 16 else 2), 40)
    bars = {POSITIVE: "", NEGATIVE: ""}
    for at, (number, centre) in enumerate(zip(counts, centres, strict=True)):
        if number:
            # Even a single value gets a bar that can be seen.
            tall = max(round(height * number / max(counts)), 1)
            left = at * step + (step - bar) / 2
            outline = f"M{left:.4g} {height + 4}v-{tall}h{bar:.3g}v{tall}"
            bars[NEGATIVE if centre < 0 else POSITIVE] += outline
    shapes = [
        f"<path d='{outline}' fill='{hex_color(color)}' opacity='.8'/>"
        for color, outline in bars.items()
        if outline
    ]
    axis = f"y='{height + 5}' width='{width}'"
    baseline = height + 18
    if scale is None:
        shapes.append(f"<rect {axis} height='1' opacity='.5'/>")
    else:
        key = scale.levels(np.array([centres]))
        shapes.append(svg.bitmap(key, scale.palette, f"{axis} height='7'"))
        baseline += 6

    low, high = (
        brief(int(end) if isinstance(statistics.minimum.number, int) and abs(end) < 1e6 else end, 3)
        for end in (histogram.low, histogram.high)
    )
    if bins == 1:
        shapes.append(svg.text(width / 2, baseline, low, "middle"))
    else:
        shapes += [svg.text(0, baseline, low), svg.text(width, baseline, high, "end")]
        if histogram.sampled and (2 * max(len(low), len(high)) + 9) * svg.LETTER_WIDTH < width:
            shapes.append(svg.text(width / 2, baseline, "sampled", "middle"))
    description = f"Histogram of the values from {low} to {high}"
    html = f"<div>{svg.picture(width, baseline + 4, shapes, description)}</div>"
    if has_outliers(statistics):
        html += note("outliers lie beyond this range")
    return html


def sparkline(histogram: Histogram) -> str:
    """A histogram as small as a word, without an axis. Its colours tell the signs apart."""
    counts = histogram.counts
    step, bars = 72 / max(len(counts), 12), {POSITIVE: "", NEGATIVE: ""}
    centres = _spread(histogram.low, histogram.high, len(counts))
    for at, (number, centre) in enumerate(zip(counts, centres, strict=True)):
        if number:
            # The root, or the zeros after a ReLU would flatten everything else.
            tall = max(round(13 * math.sqrt(number / max(counts))), 1)
            bars[NEGATIVE if centre < 0 else POSITIVE] += f"M{(at + 0.5) * step:.3g} 13v-{tall}"
    shapes = [
        f"<path d='{outline}' stroke='{hex_color(color)}' stroke-width='{step:.2g}'/>"
        for color, outline in bars.items()
        if outline
    ]
    ends = f"{brief(histogram.low, 2)} to {brief(histogram.high, 2)}"
    return f'<span title="{ends}">{svg.picture(72, 13, shapes, f"Histogram from {ends}")}</span>'


def has_outliers(statistics: Statistics) -> bool:
    low, high = float(statistics.minimum.number), float(statistics.maximum.number)
    return low < statistics.histogram.low or high > statistics.histogram.high


def _spread(low: float, high: float, count: int) -> list[float]:
    """Evenly spaced values; unlike `np.linspace`, safe when `high - low` overflows."""
    shares = [at / max(count - 1, 1) for at in range(count)]
    return [low * (1 - share) + high * share for share in shares]
