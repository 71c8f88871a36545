"""Random tensors follow their distributions. Seeds are fixed, so no test can fail by chance."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.kernels.cpu import random_stream

COUNT = 50_000
# A right sampler falls below this for one seed in ten thousand.
UNLIKELY = 1e-4


@pytest.fixture(autouse=True)
def seeded():
    wb.manual_seed(0)


def assert_counts_follow(samples, distribution):
    """A chi-squared test over at most 30 bins of about equal probability."""
    values = samples.numpy()
    assert (values == np.floor(values)).all()
    low, high = distribution.support()
    assert low <= values.min() and values.max() <= high
    edges = np.unique(distribution.ppf(np.linspace(0.001, 0.999, 30)))
    edges = edges[edges < high]
    observed = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
    expected = np.diff([0, *distribution.cdf(edges), 1]) * len(values)
    assert stats.chisquare(observed, expected).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("method", "arguments", "distribution"),
    [
        ("uniform_", (-2, 3), stats.uniform(-2, 5)),
        ("normal_", (1, 3), stats.norm(1, 3)),
        ("exponential_", (4,), stats.expon(scale=0.25)),
        ("cauchy_", (1, 2), stats.cauchy(1, 2)),
        ("log_normal_", (0.5, 0.7), stats.lognorm(0.7, scale=math.exp(0.5))),
    ],
)
def test_continuous_distributions(method, arguments, distribution):
    samples = getattr(wb.empty(COUNT), method)(*arguments)
    assert stats.kstest(samples.numpy(), distribution.cdf).pvalue > UNLIKELY


@pytest.mark.parametrize("rate", [0.05, 1.0, 7.3, 400.0, 9e4, 2e5, 1e9])
def test_poisson(rate):
    samples = wb.poisson(wb.full((COUNT,), rate, dtype=wb.float64))
    assert_counts_follow(samples, stats.poisson(rate))


@pytest.mark.parametrize(("n", "p"), [(1, 0.5), (5, 0.2), (30, 0.9), (2000, 0.5), (10**7, 0.7)])
def test_binomial(n, p):
    trials, chance = (wb.full((COUNT,), each, dtype=wb.float64) for each in (n, p))
    assert_counts_follow(wb.binomial(trials, chance), stats.binom(n, p))


def test_certain_counts():
    trials, chance = wb.tensor([[0, 4, 4], [0.5, 0, 1]], dtype=wb.float64)
    assert wb.binomial(trials, chance).tolist() == [0, 0, 4]
    assert wb.poisson(wb.zeros(3, dtype=wb.float64)).tolist() == [0, 0, 0]


def test_whole_numbers():
    assert_counts_follow(wb.empty(COUNT).geometric_(0.3), stats.geom(0.3))
    assert_counts_follow(wb.randint(-3, 9, (COUNT,)), stats.randint(-3, 9))
    assert_counts_follow(wb.bernoulli(wb.full((COUNT,), 0.2)), stats.bernoulli(0.2))


def test_the_forms_of_random_():
    def drawn(*bounds, **keywords):
        return set(wb.empty(3000, dtype=wb.int8).random_(*bounds, **keywords).tolist())

    assert drawn(3) == drawn(to=3) == drawn(0, 3) == {0, 1, 2}
    assert drawn(125, None) == {125, 126, 127}
    assert drawn() == set(range(128))


def test_rounding_never_reaches_the_open_end():
    assert wb.randint(1024, (COUNT,), dtype=wb.bfloat16).float().max() < 1024
    assert wb.empty(COUNT, dtype=wb.float16).exponential_(1e4).float().min() > 0


def test_normal_with_tensors_broadcasts_and_passes_no_gradient():
    mean = wb.tensor([[-5.0], [5.0]], requires_grad=True)
    samples = wb.normal(mean, wb.full((COUNT,), 2.0))
    for row, centre in zip(samples.detach().numpy(), (-5, 5), strict=True):
        assert stats.kstest(row, stats.norm(centre, 2).cdf).pvalue > UNLIKELY
    samples.sum().backward()
    assert mean.grad.tolist() == [[0], [0]]


def test_multinomial_with_replacement():
    weights = wb.tensor([[0, 1, 0, 3, 6, 0.0], [5, 0, 5, 0, 0, 10]])
    draws = wb.multinomial(weights, COUNT, replacement=True)
    for row, chances in zip(draws.numpy(), weights.numpy().astype(float), strict=True):
        counts, is_possible = np.bincount(row, minlength=6), chances > 0
        assert not counts[~is_possible].any()
        expected = chances[is_possible] / chances.sum() * COUNT
        assert stats.chisquare(counts[is_possible], expected).pvalue > UNLIKELY


def test_multinomial_without_replacement_draws_from_what_is_left():
    chances = [0.1, 0.3, 0.6]
    first, second = wb.multinomial(wb.tensor(chances).expand(COUNT, 3), 2).numpy().T
    pairs = [(i, j) for i in range(3) for j in range(3) if i != j]
    observed = [np.sum((first == i) & (second == j)) for i, j in pairs]
    expected = [COUNT * chances[i] * chances[j] / (1 - chances[i]) for i, j in pairs]
    assert stats.chisquare(observed, expected).pvalue > UNLIKELY


def test_threads_that_share_a_generator_take_turns():
    def draw(_):
        return tuple(wb.randint(2**40, (2000,)).tolist())

    expected = set(map(draw, range(60)))
    wb.manual_seed(0)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(draw, range(60))) == expected


@pytest.mark.parametrize("skipped", [0, 5, 624])
def test_numpy_and_the_kernels_draw_alike(monkeypatch, skipped):
    found = []
    for calls_left in (10, 0):
        state = wb.Generator().manual_seed(3)._twister
        outputs = wb.zeros(4, 700, dtype=wb.int64)
        draws = ("words", skipped), ("words", 700), ("pairs", 700), ("words_below", 700, 77)
        monkeypatch.setattr(random_stream, "_numpy_calls_left", calls_left)
        for (name, count, *given), out in zip(draws, outputs, strict=True):
            random_stream.draw(name, count, len(given)).run(int(state), out.data_ptr(), *given)
        found.append((outputs.tolist(), state.in_numpy().random_raw(700).tolist()))
    assert found[0] == found[1]


def test_a_truncated_normal_ends_where_rounding_rejects_everything(monkeypatch):
    monkeypatch.setattr(wb.nn.init, "_MOST_ROUNDS", 20)
    coarse = wb.empty(3, dtype=wb.float16)
    assert (
        wb.nn.init.trunc_normal_(coarse, 1000.35, 0.01, 1000.36, 1000.45).tolist() == [1000.5] * 3
    )
    assert wb.nn.init.trunc_normal_(wb.empty(50), a=1, b=1e200).min() >= 1


def test_meta_tensors_take_no_numbers():
    before = wb.get_rng_state()
    wb.nn.init.trunc_normal_(wb.nn.Linear(3, 4, device="meta").weight)
    assert wb.randperm(5, device="meta").is_meta
    assert wb.equal(wb.get_rng_state(), before)


@pytest.mark.parametrize(("size", "fill"), [(5056, 0), (5056, 255), (5000, 1)])
def test_other_bytes_are_no_state(size, fill):
    before = wb.get_rng_state()
    with pytest.raises(RuntimeError, match="state"):
        wb.set_rng_state(wb.full((size,), fill, dtype=wb.uint8))
    assert wb.equal(wb.get_rng_state(), before)


def test_a_lazy_function_repeats_its_draws():
    x = wb.ones(40)
    with wb.lazy.mode():
        y = wb.nn.functional.dropout(x) + wb.randn(40)
        function = wb.lazy.function(y)
    assert function(x).tolist() == function(x).tolist() == pytest.approx(y.tolist())


def test_a_generator_repeats_its_draws_and_leaves_the_default_alone():
    state = wb.get_rng_state().tolist()
    first, second = (
        wb.multinomial(wb.ones(50), 20, generator=wb.Generator().manual_seed(1)) for _ in range(2)
    )
    assert first.tolist() == second.tolist()
    assert len(set(first.tolist())) == 20
    assert wb.get_rng_state().tolist() == state


@pytest.mark.parametrize(
    "call",
    [
        lambda: wb.multinomial(wb.tensor([1.0, -1, 1]), 1),
        lambda: wb.multinomial(wb.tensor([1.0, math.nan]), 1),
        lambda: wb.multinomial(wb.tensor([1.0, math.inf]), 1),
        lambda: wb.multinomial(wb.tensor([[1.0, 1], [0, 0]]), 1),
        lambda: wb.multinomial(wb.ones(2), 3),
        lambda: wb.poisson(wb.tensor([1.0, -1.0], dtype=wb.float64)),
        lambda: wb.poisson(wb.tensor([1.0, math.nan], dtype=wb.float64)),
        lambda: wb.normal(0.0, wb.tensor([1.0, -1.0])),
        lambda: wb.empty(2).exponential_(0),
        lambda: wb.empty(2).geometric_(1),
        lambda: wb.empty(2).random_(0),
        lambda: wb.empty(2, dtype=wb.float16).uniform_(0, 1e6),
        lambda: wb.randperm(5000, dtype=wb.float16),
    ],
)
def test_impossible_parameters_raise(call):
    with pytest.raises(RuntimeError):
        call()
