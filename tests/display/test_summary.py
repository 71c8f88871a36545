import tracemalloc

import numpy as np
import pytest

from workbench.display import blocks
from workbench.display.blocks import Pooling
from workbench.display.summary import Found, summarize


def summarize_whole(snapshot):
    return summarize(snapshot, Pooling(snapshot.shape, snapshot.shape))


@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_numpy_for_any_strides_blocks_and_cells(snapshot_of, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(blocks, "BLOCK_SIZE", int(random.choice([5, 24, 1000])))
    values = random.integers(-9, 9, random.integers(3, 12, random.integers(1, 4))).astype(float)
    values.flat[random.integers(1, values.size, 3)] = [np.nan, np.inf, -np.inf]
    if seed % 3 == 0:
        values = np.broadcast_to(values, (3, *values.shape))
    values = values.transpose(random.permutation(values.ndim))
    factors = tuple(int(random.integers(1, size + 1)) for size in values.shape)
    extents = tuple(
        int(random.integers(1, size + 1)) if factor == 1 else size
        for size, factor in zip(values.shape, factors, strict=True)
    )
    summary = summarize(snapshot_of(values), Pooling(factors, extents))

    def first(mask):
        return tuple(np.argwhere(mask)[0])

    finite, statistics = values[np.isfinite(values)], summary.statistics
    assert statistics.minimum == Found(finite.min(), first(values == finite.min()))
    assert statistics.maximum == Found(finite.max(), first(values == finite.max()))
    assert (statistics.mean, statistics.std) == pytest.approx((finite.mean(), finite.std(ddof=1)))
    assert statistics.zeros == np.sum(finite == 0)
    masks = {"NaN": np.isnan(values), "inf": values == np.inf, "-inf": values == -np.inf}
    assert summary.non_finite == {
        label: Found(mask.sum(), first(mask)) for label, mask in masks.items() if mask.any()
    }
    for cell in np.ndindex(summary.low.shape):
        part = values[tuple(slice(i * f, (i + 1) * f) for i, f in zip(cell, factors, strict=True))]
        kept = part[np.isfinite(part)]
        expected = (kept.min(), kept.max()) if kept.size else (np.nan, np.nan)
        np.testing.assert_equal((summary.low[cell], summary.high[cell]), expected)
        assert (summary.flags[cell] > 0) == (kept.size < part.size)


@pytest.mark.parametrize(
    ("values", "mean", "std"),
    [
        (np.array([-1e308, 0, 1e308]), 0, 1e308),
        (np.array([1e-300, 2e-300, 3e-300]), 2e-300, 1e-300),
        (np.array([1, 2, 3]) + 1e15, 1e15 + 2, 1),
        (2**63 - 1 - np.arange(3), 2**63 - 2, 1),
        (np.array([3 + 4j, 6j, -7]), 6, 1),
    ],
)
def test_moments_survive_extreme_values(snapshot_of, values, mean, std):
    statistics = summarize_whole(snapshot_of(values)).statistics
    assert (statistics.mean, statistics.std) == pytest.approx((mean, std), rel=1e-12, abs=0)


def test_an_outlier_does_not_flatten_the_histogram(snapshot_of):
    values = np.linspace(0, 1, 4800)
    values[7] = 1e9
    histogram = summarize_whole(snapshot_of(values)).statistics.histogram
    assert (histogram.low, histogram.high, sum(histogram.counts)) == (0, 1, 4799)
    assert min(histogram.counts) >= 98


def test_small_integers_get_a_bin_each(snapshot_of):
    histogram = summarize_whole(snapshot_of([1, 1, 2, 4, 4, 4])).statistics.histogram
    assert histogram.counts == [2, 1, 0, 3]


def test_memory_does_not_follow_the_size(snapshot_of):
    snapshot = snapshot_of(np.ones((4000, 4000), np.float32).T)
    tracemalloc.start()
    try:
        summarize(snapshot, Pooling((40, 40), snapshot.shape))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20_000_000
