"""A GPU has a stream of its own, so its draws are held to their distributions."""

import pytest
from scipy import stats

import workbench as wb

COUNT = 400


def full(value, dtype=wb.float32):
    return wb.full((COUNT,), value, dtype=dtype, device="cuda")


DRAWS = {
    "uniform": (lambda: full(0).uniform_(-2, 3), stats.uniform(-2, 5)),
    "normal": (lambda: full(0).normal_(1, 3), stats.norm(1, 3)),
    "float64 normal": (lambda: full(0, wb.float64).normal_(), stats.norm()),
    "exponential": (lambda: full(0).exponential_(4), stats.expon(scale=0.25)),
    "bernoulli": (lambda: full(0).bernoulli_(0.3), stats.bernoulli(0.3)),
    "integers": (lambda: full(0).random_(3, 9), stats.randint(3, 9)),
    "permutation": (lambda: wb.randperm(COUNT, device="cuda")[:100], stats.randint(0, COUNT)),
    "poisson": (lambda: wb.poisson(full(7)), stats.poisson(7)),
    "binomial": (lambda: wb.binomial(full(20), full(0.7)), stats.binom(20, 0.7)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_follows_its_distribution_and_leaves_the_cpus_stream(cuda, name):
    draw, distribution = DRAWS[name]
    wb.manual_seed(0)
    values, after = draw().cpu().numpy(), wb.rand(3)
    edges = distribution.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
    shares = (values[:, None] <= edges).mean(0)
    assert shares == pytest.approx(distribution.cdf(edges), abs=2 / len(values) ** 0.5)
    wb.manual_seed(0)
    assert wb.equal(after, wb.rand(3))


def test_a_state_holds_the_place_in_a_gpus_stream(cuda):
    first, state = wb.rand(4, device="cuda").tolist(), wb.get_rng_state()
    second = wb.rand(4, device="cuda").tolist()
    wb.set_rng_state(state)
    assert wb.rand(4, device="cuda").tolist() == second != first
