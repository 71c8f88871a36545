"""Sorting, searching and counting against NumPy, on long inputs full of ties and odd values."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import workbench as wb
from workbench.ops.ordering.ranks import Ranks, _order_by_keys, indices_of

ODD_VALUES = np.array([math.nan, math.inf, -math.inf, 0.0, -0.0, 1, -1, 2.5], np.float32)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("k", [1, 5, 6])
def test_topk_of_a_large_tensor_is_the_start_of_a_stable_sort(rng, k, largest):
    x = wb.tensor(rng.choice(ODD_VALUES, (600, 6)))
    values, indices = x.sort(descending=largest, stable=True)
    top = x.topk(k, largest=largest)
    assert_array_equal(top.indices, indices[:, :k])
    assert_array_equal(top.values, values[:, :k])


def test_sort_is_stable_and_puts_nan_last(rng):
    data = rng.choice(ODD_VALUES, 1000)
    assert_array_equal(wb.tensor(data).argsort(), np.argsort(data, kind="stable"))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [0, 1, 2, 15, 16, 17, 255, 256, 5000])
def test_searchsorted(rng, length, side):
    table = np.sort(rng.integers(0, 300, length)).astype(np.float32)
    values = np.concatenate([np.arange(-1, 302, dtype=np.float32), ODD_VALUES])
    found = wb.searchsorted(wb.tensor(table), wb.tensor(values), side=side)
    assert_array_equal(found, np.searchsorted(table, values, side))


def test_isin_never_finds_nan_and_is_not_misled_by_it():
    members = wb.tensor([math.nan, math.nan, math.nan, 0.0, 2.5, math.inf])
    assert_array_equal(wb.isin(wb.tensor(ODD_VALUES), members), np.isin(ODD_VALUES, members))


@pytest.mark.parametrize("columns", [1, 2, 3, 7])
def test_unique_rows(rng, columns):
    data = rng.integers(-1, 2, (400, columns))
    found = wb.unique(wb.tensor(data), return_inverse=True, return_counts=True, dim=0)
    expected = np.unique(data, return_inverse=True, return_counts=True, axis=0)
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


def test_each_nan_is_unique():
    assert_array_equal(wb.tensor([math.nan, 1, math.nan, 1]).unique(), [1, math.nan, math.nan])


def test_a_backward_pass_through_unique_raises():
    x = wb.tensor([1.0, 1.0, 2.0], requires_grad=True)
    with pytest.raises(NotImplementedError, match="unique has no derivative"):
        (x.unique().sum() + x.sum()).backward()


def test_mode_is_the_smallest_of_the_most_frequent(rng):
    data = rng.integers(0, 5, (50, 12))
    values, indices = wb.tensor(data).mode()
    assert_array_equal(values, stats.mode(data, axis=1).mode)
    assert_array_equal(data[np.arange(50), indices], values)


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles_with_missing_values(rng, method):
    data, q = rng.normal(size=(4, 33)).astype(np.float32), [0, 0.125, 0.5, 0.75, 1]
    data[1:, ::3] = math.nan
    for name in ("quantile", "nanquantile"):
        found = getattr(wb, name)(wb.tensor(data), wb.tensor(q), 1, interpolation=method)
        assert_allclose(found, getattr(np, name)(data, q, 1, method=method), atol=1e-6)


def test_medians_and_running_extremes_with_nan():
    x = wb.tensor([3, math.nan, 1, 2, math.nan, 5])
    assert math.isnan(x.median()) and x.median(0).indices == 1
    assert x.nanmedian() == 2 and x.nanmedian(0).indices == 3
    assert x.cummax(0).indices.tolist() == [0, 1, 1, 1, 4, 4]


def test_logcumsumexp_of_a_long_row_and_of_infinities():
    assert_allclose(wb.zeros(10**6).logcumsumexp(0)[-1], math.log(10**6), rtol=1e-6)
    x = wb.tensor([-math.inf, -math.inf, 1000, 1000, math.inf, 0])
    expected = [-math.inf, -math.inf, 1000, 1000 + math.log(2), math.inf, math.inf]
    assert_allclose(x.logcumsumexp(0), expected, rtol=1e-6)


def test_histograms_keep_both_ends_and_drop_what_is_outside():
    x = wb.tensor([-1, 0, 0.5, 1, 2, 4, 5, math.nan, math.inf])
    assert x.histc(4, 0, 4).tolist() == [2, 1, 1, 1]
    assert x.histogram(4, range=(0, 4)).hist.tolist() == [2, 1, 1, 1]
    with pytest.raises(RuntimeError, match="not a finite range"):
        x.histc(4)


def test_bincount_adds_small_weights_without_drift():
    total = wb.zeros(10**6, dtype=wb.int64).bincount(wb.full((10**6,), 0.1))
    assert_allclose(total, [10**5], rtol=1e-6)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("shape", "dim", "k"), [((20011,), 0, 50), ((3, 1003, 7), 1, 62)])
def test_topk_of_long_rows_is_the_start_of_a_stable_sort(shape, dim, k, largest):
    wb.manual_seed(0)
    extremes = wb.tensor([-(2**63), 0, 2**63 - 1])
    with_nan = wb.randn(shape).masked_fill(wb.rand(shape) < 0.001, float("nan"))
    for x in (
        with_nan,
        wb.randint(300, shape),
        extremes[wb.randint(3, shape)],
        extremes[2].expand(shape),
    ):
        x = x.refine_names(..., "last")
        found, expected = x.topk(k, dim, largest), x.sort(dim, largest)
        for part, whole in zip(found, expected, strict=True):
            wb.testing.assert_close(part, whole.narrow(dim, 0, k), rtol=0, atol=0, equal_nan=True)
            assert part.names == x.names


def rows_of_every_kind(rng, dtype, length):
    """Spread out, full of ties, in order, in reverse, all equal, and at the ends of the range."""
    if np.issubdtype(dtype, np.floating):
        spread, odd = rng.normal(size=length) * 100, rng.choice(ODD_VALUES, length)
    else:
        limits = np.iinfo(dtype)
        spread = rng.integers(limits.min, limits.max, length, dtype, endpoint=True)
        odd = rng.choice(np.array([limits.min, 0, 1, limits.max], dtype), length)
    ties, ordered = rng.integers(0, 4, length), np.sort(spread)
    return np.stack(
        [x.astype(dtype) for x in (spread, odd, ties, ordered, ordered[::-1], ties * 0)]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int64, np.uint8])
@pytest.mark.parametrize("length", [1, 7, 41, 700, 5000])
def test_every_rank_agrees_with_a_stable_sort(rng, dtype, length):
    data = rows_of_every_kind(rng, dtype, length)
    order, numbers = np.argsort(data, kind="stable"), (data == data).sum(1)
    backwards = length - 1 - np.argsort(data[:, ::-1], kind="stable")[:, ::-1]
    each = np.arange(len(data))
    for x in (wb.tensor(data).t(), wb.tensor(data.T.copy())):
        assert_array_equal(x.argsort(0).t(), order)
        # Not `np.sort`, whose AVX-512 code can misplace float16 values beside NaN.
        assert_array_equal(x.sort(0).values.t(), np.take_along_axis(data, order, 1))
        for k in {1, min(5, length), length // 3 + 1, length}:
            assert_array_equal(x.topk(k, 0, largest=False).indices.t(), order[:, :k])
            assert_array_equal(x.topk(k, 0).indices.t(), backwards[:, :k])
            assert_array_equal(x.kthvalue(k, 0).indices, order[:, k - 1])
        middle = np.maximum(numbers - 1, 0) // 2
        assert_array_equal(x.nanmedian(0).indices, order[each, middle])
        rank = np.where(numbers == length, middle, numbers)
        assert_array_equal(x.median(0).indices, order[each, rank])


@pytest.mark.parametrize(
    "shape", [(), (0,), (5,), (3, 0), (4, 1), (3, 4, 5), (2, 1, 3, 2)], ids=str
)
@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_nonzero_lists_coordinates_in_order(rng, shape, share):
    mask = np.asarray(rng.random(shape) < share)
    assert_array_equal(wb.tensor(mask).nonzero(), np.argwhere(mask))
    assert_array_equal(
        wb.tensor(mask).float().permute([*range(len(shape))][::-1]).nonzero(), np.argwhere(mask.T)
    )


def test_the_mode_of_many_rows(rng):
    data = rng.integers(0, 5, (3, 4000, 30))
    assert_array_equal(wb.tensor(data).mode().values, stats.mode(data, axis=2).mode)


@pytest.mark.parametrize("ranks", [(3, 0, True), (100, 0, True), (1, 17), (1, "median")], ids=str)
def test_the_way_of_other_devices_finds_the_same_ranks(rng, ranks):
    x = wb.tensor(rows_of_every_kind(rng, np.float32, 5000))
    assert_array_equal(_order_by_keys(x, 1, Ranks(*ranks)), indices_of(x, 1, Ranks(*ranks)))


def test_counting_and_searching_a_block_at_a_time(rng):
    data, edges = rng.integers(0, 50, (2, 150_001)), np.arange(0, 50, 7)
    x = wb.tensor(data, names=("row", None))
    assert_array_equal(wb.tensor(data.ravel()).bincount(), np.bincount(data.ravel()))
    assert_array_equal(wb.tensor(data).float().histc(50, 0, 50), np.bincount(data.ravel()))
    found = wb.bucketize(x, wb.tensor(edges))
    assert_array_equal(found, np.searchsorted(edges, data))
    assert found.names == x.names
