import numpy as np
import pytest
import scipy.stats

import workbench as wb
from workbench import distributions as d


@pytest.fixture(autouse=True)
def seeded():
    wb.manual_seed(0)


@pytest.mark.parametrize(
    ("name", "parameters", "reference"),
    [
        ("Normal", (1, 2), scipy.stats.norm(1, 2)),
        ("LogNormal", (0, 0.5), scipy.stats.lognorm(0.5)),
        ("Laplace", (1, 2), scipy.stats.laplace(1, 2)),
        ("Uniform", (1, 3), scipy.stats.uniform(1, 2)),
        ("Gamma", (0.3, 2), scipy.stats.gamma(0.3, scale=0.5)),
        ("Gamma", (7, 2), scipy.stats.gamma(7, scale=0.5)),
        ("Beta", (0.5, 3), scipy.stats.beta(0.5, 3)),
        ("Exponential", (4,), scipy.stats.expon(scale=0.25)),
    ],
)
def test_samples_follow_the_density(name, parameters, reference):
    distribution = getattr(d, name)(*parameters)
    draws = distribution.sample((5000,))
    assert scipy.stats.kstest(draws.numpy(), reference.cdf).pvalue > 1e-3
    np.testing.assert_allclose(distribution.log_prob(draws), reference.logpdf(draws), atol=1e-4)


def test_each_row_of_a_batch_draws_from_its_own_classes():
    probs = np.array([[0.25, 0, 0.75], [0, 0.9, 0.1]], np.float32)
    draws = d.Categorical(wb.tensor(probs)).sample((50, 100)).numpy()
    shares = (draws[..., None] == np.arange(3)).mean((0, 1))
    np.testing.assert_allclose(shares, probs, rtol=0.15)
    for kind in (d.OneHotCategorical, d.Bernoulli, d.Poisson):
        np.testing.assert_allclose(kind(wb.tensor(probs)).sample((5000,)).mean(0), probs, rtol=0.15)


def test_vectors():
    counts = d.Multinomial(8, wb.tensor([[1.0, 3.0], [1.0, 0.0]])).sample((2000,))
    assert (counts.sum(-1) == 8).all()
    np.testing.assert_allclose(counts.mean(0), [[2, 6], [8, 0]], rtol=0.1)
    covariance = wb.tensor([[2.0, -1.0], [-1.0, 3.0]])
    draws = d.MultivariateNormal(wb.ones(2), covariance).sample((10_000,))
    np.testing.assert_allclose(np.cov(draws.numpy().T), covariance, rtol=0.1)


def test_tiny_concentrations_give_corners_and_not_nan():
    dirichlet = d.Dirichlet(wb.tensor([1e-5, 3e-5]))
    draws = dirichlet.sample((4000,))
    assert dirichlet.log_prob(draws).isfinite().all()
    np.testing.assert_allclose(draws.mean(0), [0.25, 0.75], rtol=0.1)


def test_gradients_flow_through_rsample():
    loc, scale = wb.tensor(1.0, requires_grad=True), wb.tensor(2.0, requires_grad=True)
    draws = d.Normal(loc, scale).rsample((5000,))
    draws.square().mean().backward()
    assert (loc.grad.item(), scale.grad.item()) == pytest.approx((2, 4), abs=0.25)


def test_validation_can_be_turned_off():
    assert d.Uniform(0, 1, validate_args=False).log_prob(wb.tensor(2.0)).item() == -wb.inf
    with pytest.raises(ValueError, match="support"):
        d.Uniform(0, 1).log_prob(wb.tensor(2.0))


def test_divergence_of_subclasses_and_of_unknown_pairs():
    class Mine(d.Normal):
        pass

    assert d.kl_divergence(Mine(0, 1), d.Normal(2, 1)).item() == 2
    with pytest.raises(NotImplementedError, match="Mine and q type Bernoulli"):
        d.kl_divergence(Mine(0, 1), d.Bernoulli(0.5))
    d.register_kl(Mine, d.Bernoulli)(lambda p, q: q.probs)
    assert d.kl_divergence(Mine(0, 1), d.Bernoulli(0.5)).item() == 0.5


def test_a_multinomial_count_of_an_impossible_class_has_no_chance():
    counts = wb.distributions.Multinomial(2, logits=wb.tensor([0.0, -wb.inf]))
    assert counts.log_prob(wb.tensor([[2.0, 0.0], [1.0, 1.0]])).tolist() == [0, -wb.inf]
