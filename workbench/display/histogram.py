"""Counting values into bins, over a range that a few outliers cannot stretch."""

from dataclasses import dataclass

import numpy as np

from workbench.display.colors import fraction
from workbench.display.snapshot import Array

BINS = 48
# An outlier lies this many times the width of the middle 98% beyond that middle.
FENCE = 3


@dataclass(frozen=True)
class Histogram:
    low: float  # the range of the values that are no outliers
    high: float
    median: float
    counts: list[int]
    sampled: bool


def count_values(sample: Array, extremes: Array, integers: bool, sampled: bool) -> Histogram:
    """Bin a sample. The known `extremes` show rare values that the sample has missed."""
    quantiles = np.quantile(sample, [0.01, 0.5, 0.99], method="nearest")
    first, median, last = map(float, quantiles)
    if first < last:
        lowest, highest = first - FENCE * (last - first), last + FENCE * (last - first)
        sample = sample[(sample >= lowest) & (sample <= highest)]
        extremes = extremes[(extremes >= lowest) & (extremes <= highest)]
    low, high = float(extremes.min(initial=sample.min())), float(extremes.max(initial=sample.max()))

    bins, top = BINS, high
    if low == high:
        bins = 1
    elif integers and high - low < 1e6:
        # Equally many integers to each bin, or an even spread would look like a comb.
        per_bin = -(-int(high - low + 1) // BINS)
        bins = -(-int(high - low + 1) // per_bin)
        top = low + bins * per_bin

    def tally(values: Array) -> Array:
        positions = fraction(values, low, top) * bins + 1e-9  # an edge belongs to the next bin
        return np.bincount(np.minimum(positions.astype(np.intp), bins - 1), minlength=bins)

    counts = np.maximum(tally(sample), tally(extremes) > 0)
    return Histogram(low, high, median, counts.tolist(), sampled)
