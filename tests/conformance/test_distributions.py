"""Distributions give PyTorch's values, gradients, shapes and errors."""

import contextlib
from functools import partial

import numpy as np
import pytest
import torch

import workbench as wb

WEIGHTS = [[0.2, 0.0, 0.6], [1.0, 3.0, 4.0]]
LOGITS = [[0.2, -30.0, 0.6], [1.0, 3.0, -4.0]]
SCALED = {"loc": [[0.5], [-2.0]], "scale": [0.3, 1.0, 4.0]}
LOCS = [[0.0, 1.0], [2.0, -1.0], [0.5, 0.5]]
POSITIVE = [[0.5, 1.5, 3.0], [2.0, 7.0, 0.8]]
CHANCES = [[0.1, 0.5, 0.95], [0.3, 0.6, 0.2]]
PROPERTIES = [
    *("mean", "mode", "variance", "stddev", "probs", "logits"),
    *("covariance_matrix", "precision_matrix", "scale_tril"),
]
CASES = [
    ("Normal", SCALED),
    ("LogNormal", SCALED),
    ("Laplace", SCALED),
    ("Uniform", {"low": [[-1.0], [0.5]], "high": [1.0, 2.0, 3.0]}),
    ("Exponential", {"rate": [[0.5, 1.0, 3.0]] * 2}),
    ("Bernoulli", {"probs": [[0.0, 0.5, 1.0], [0.1, 0.2, 0.9]]}),
    ("Bernoulli", {"logits": LOGITS}),
    ("Categorical", {"probs": WEIGHTS}),
    ("Categorical", {"logits": LOGITS}),
    ("Categorical", {"logits": [[0.0, -np.inf, 1.0], [1.0, 2.0, 3.0]]}),
    ("OneHotCategorical", {"logits": LOGITS}),
    ("Gamma", {"concentration": [[0.5], [3.0]], "rate": [0.3, 1.0, 4.0]}),
    ("Beta", {"concentration1": [[0.7], [3.0]], "concentration0": [0.8, 1.0, 4.0]}),
    ("Dirichlet", {"concentration": [[0.7, 1.0, 2.0], [3.0, 4.0, 9.0]]}),
    ("Poisson", {"rate": [[0.5, 1.0, 9.0]] * 2}),
    ("Multinomial", {"total_count": 5, "probs": WEIGHTS}),
    ("MultivariateNormal", {"loc": LOCS, "covariance_matrix": [[[2.0, 0.5], [0.5, 1.0]]]}),
    ("MultivariateNormal", {"loc": LOCS, "precision_matrix": [[[2.0, 0.5], [0.5, 1.0]]]}),
    ("MultivariateNormal", {"loc": LOCS, "scale_tril": [[[2.0, 0.0], [0.5, 1.0]]]}),
    *((name, SCALED) for name in ("Cauchy", "Gumbel")),
    ("LogisticNormal", {"loc": LOCS, "scale": [0.3, 1.0]}),
    ("StudentT", {"df": [0.9, 1.5, 7.0], **SCALED}),
    ("GeneralizedPareto", {**SCALED, "concentration": [-0.3, 0.2, 0.7]}),
    ("FisherSnedecor", {"df1": [[1.5], [6.0]], "df2": [1.5, 3.0, 9.0]}),
    ("Chi2", {"df": POSITIVE}),
    *((name, {"scale": POSITIVE}) for name in ("HalfNormal", "HalfCauchy")),
    ("Pareto", {"scale": [[0.5], [3.0]], "alpha": [0.9, 1.5, 4.0]}),
    ("Weibull", {"scale": [[0.5], [3.0]], "concentration": [1.0, 1.5, 4.0]}),
    ("Kumaraswamy", {"concentration1": [[0.7], [3.0]], "concentration0": [0.8, 1.5, 4.0]}),
    ("InverseGamma", {"concentration": POSITIVE, "rate": [0.3, 1.0, 4.0]}),
    ("VonMises", {"loc": [[0.5], [-2.0]], "concentration": [0.3, 1.0, 9.0]}),
    *((name, {"probs": CHANCES}) for name in ("Geometric", "ContinuousBernoulli")),
    ("Binomial", {"total_count": 5, "probs": CHANCES}),
    ("Binomial", {"total_count": 5, "logits": LOCS}),
    ("NegativeBinomial", {"total_count": 2.5, "probs": CHANCES}),
    ("RelaxedBernoulli", {"temperature": [2.0], "probs": CHANCES}),
    ("RelaxedOneHotCategorical", {"temperature": [2.0], "probs": CHANCES}),
    ("OneHotCategoricalStraightThrough", {"logits": LOGITS}),
    (
        "LowRankMultivariateNormal",
        {"loc": LOCS, "cov_factor": [[1.0], [2.0]], "cov_diag": [1.0, 3.0]},
    ),
    ("Wishart", {"df": [2.5, 6.0], "scale_tril": [[[2.0, 0.0], [0.5, 1.0]]]}),
    ("LKJCholesky", {"dim": 4, "concentration": [0.7, 3.0]}),
]
# What PyTorch has and workbench refuses.
LACKING = {
    "Multinomial": {"entropy", "perplexity"},
}


def make(library, name, parameters, change=lambda tensor: tensor.requires_grad_()):
    arguments = {
        key: change(library.tensor(each)) if isinstance(each, list) else each
        for key, each in parameters.items()
    }
    return getattr(library.distributions, name)(**arguments), arguments


def observe(library, name, parameters, draws):
    module, value = library.distributions, library.tensor(draws)
    p, arguments = make(library, name, parameters)
    q, _ = make(library, name, parameters, lambda tensor: tensor.flip(0) * 0.9)
    joint, wide = module.Independent(p, 1), p.expand((4, *p.batch_shape))

    def blank(sample):
        return library.zeros_like(sample) + sample.requires_grad

    questions = {
        **{key: partial(getattr, p, key) for key in PROPERTIES if hasattr(type(p), key)},
        "log_prob": lambda: p.log_prob(value),
        "entropy": p.entropy,
        "perplexity": p.perplexity,
        "cdf": lambda: p.cdf(value),
        "icdf": lambda: p.icdf(library.tensor(0.3)),
        "outcomes": p.enumerate_support,
        "outcomes once": lambda: p.enumerate_support(False),
        "kl": lambda: module.kl_divergence(p, q),
        "joint kl": lambda: module.kl_divergence(joint, module.Independent(q, 1)),
        "joint log_prob": lambda: joint.log_prob(value),
        "wide log_prob": lambda: wide.log_prob(value[0]),
        "sample": lambda: blank(joint.sample()),
        "wide sample": lambda: blank(wide.sample((5, 1))),
        "rsample": lambda: blank(p.rsample((2,))),
    }
    seen = {}
    for key, question in questions.items():
        with contextlib.suppress(NotImplementedError):
            seen[key] = question()
    seen["log_prob"].sum().backward()
    seen |= {f"grad {key}": x.grad for key, x in arguments.items() if library.is_tensor(x)}
    shapes = [(tuple(each.batch_shape), tuple(each.event_shape)) for each in (p, joint, wide)]
    return {key: each.detach().numpy() for key, each in seen.items()}, shapes


@pytest.mark.parametrize(("name", "parameters"), CASES)
def test_values_gradients_and_shapes(name, parameters):
    torch.manual_seed(0)
    draws = make(torch, name, parameters)[0].sample((4,)).numpy()
    (ours, shapes), (theirs, expected) = (observe(x, name, parameters, draws) for x in (wb, torch))
    assert shapes == expected
    assert set(ours) == set(theirs) - LACKING.get(name, set())
    if name == "Kumaraswamy":  # PyTorch's mode is always NaN.
        theirs["mode"][1, 1:] = (2 / 3.5) ** (1 / 3), (2 / 11) ** (1 / 3)
    if name == "Wishart":  # PyTorch's divergence disagrees with the textbook formula.
        theirs["kl"][:], theirs["joint kl"][...] = (1.77959, 3.3049), 5.08449
    for key, values in ours.items():
        np.testing.assert_allclose(values, theirs[key], 1e-4, 1e-5, err_msg=key, strict=True)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda d, tensor: d.Normal(0.0, 0.0),
        lambda d, tensor: d.Normal(np.nan, 1.0),
        lambda d, tensor: d.Normal([0.0], 1.0),
        lambda d, tensor: d.Normal(0.0, 1.0).log_prob(0.5),
        lambda d, tensor: d.Normal(tensor([0.0, 1.0]), 1.0).log_prob(tensor([0.0] * 3)),
        lambda d, tensor: d.Uniform(1.0, 1.0),
        lambda d, tensor: d.Uniform(0.0, 1.0).log_prob(tensor(2.0)),
        lambda d, tensor: d.Bernoulli(),
        lambda d, tensor: d.Bernoulli(1.5),
        lambda d, tensor: d.Categorical(tensor(1.0)),
        lambda d, tensor: d.Categorical(tensor([2.0, -1.0])),
        lambda d, tensor: d.Categorical(tensor([0.0, 0.0])),
        lambda d, tensor: d.Categorical(logits=tensor([0.0, np.nan])),
        lambda d, tensor: d.Categorical(tensor([1.0, 1.0])).log_prob(tensor(2)),
        lambda d, tensor: d.Categorical(tensor([1.0, 1.0])).log_prob(tensor(0.5)),
        lambda d, tensor: d.OneHotCategorical(tensor([1.0, 1.0])).log_prob(tensor([1.0, 1.0])),
        lambda d, tensor: d.MultivariateNormal(tensor([0.0]), tensor([[-1.0]])),
        lambda d, tensor: d.Poisson(1.0).log_prob(tensor(0.5)),
        lambda d, tensor: d.Independent(d.Normal(0.0, 1.0), 1),
    ],
)
def test_mistakes_raise_value_error(mistake):
    for library in (wb, torch):
        with pytest.raises(ValueError):
            mistake(library.distributions, library.tensor)


def test_repr():
    for build in (
        lambda x: x.distributions.Normal(0, 1),
        lambda x: x.distributions.Categorical(x.ones(3)),
    ):
        assert repr(build(wb)) == repr(build(torch))


def families(t):
    members = {name: getattr(t.distributions, name) for name in t.distributions.__all__}
    base = t.distributions.exp_family.ExponentialFamily
    return {name for name, x in members.items() if isinstance(x, type) and issubclass(x, base)}


def test_the_same_classes_are_exponential_families():
    assert families(wb) == families(torch)


@pytest.mark.parametrize("name", sorted(families(torch) - {"ExponentialFamily"}))
def test_natural_parameters(name):
    def make(t, scale):
        x = t.tensor(CHANCES, dtype=t.float64) * scale
        if name == "Wishart":
            return t.distributions.Wishart(x.sum(), x @ x.T)  # PyTorch's KL sums over a batch.
        return getattr(t.distributions, name)(*[x, x + 1][: 1 + (name in "Normal Gamma Beta")])

    p, q, theirs = make(wb, 1), make(wb, 0.7), make(torch, 1)
    for a, b in zip(p._natural_params, theirs._natural_params, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-9)
    generic = p._expected_exponent(p) - p._expected_exponent(q)
    expected = torch.distributions.kl_divergence(theirs, make(torch, 0.7))
    np.testing.assert_allclose(generic, expected.detach(), atol=1e-6)
    if name not in ("Beta", "Dirichlet", "Poisson"):
        generic = wb.distributions.ExponentialFamily.entropy(p)
        np.testing.assert_allclose(generic, theirs.entropy(), atol=1e-6)


def own_family(t):
    class Waiting(t.distributions.ExponentialFamily):
        _mean_carrier_measure = 0
        _natural_params = property(lambda self: (-self.rate,))

        def __init__(self, rate):
            self.rate = rate
            super().__init__(rate.shape, validate_args=False)

        def _log_normalizer(self, x):
            return -(-x).log()

    return Waiting


def test_a_family_of_ones_own():
    def run(t, family):
        a, b = (t.tensor(rates, requires_grad=True) for rates in POSITIVE)
        return a, b, t.distributions.kl_divergence(family(a), family(b)) + 3 * family(a).entropy()

    *_, expected = run(torch, own_family(torch))
    *ours, found = run(wb, own_family(wb))
    np.testing.assert_allclose(found.detach(), expected.detach(), rtol=1e-5)
    with wb.no_grad():
        assert run(wb, own_family(wb))[-1].equal(found)
    # PyTorch's general formulas cut the gradient off, so its closed ones are the oracle.
    *theirs, closed = run(torch, torch.distributions.Exponential)
    pairs = wb.autograd.grad(found.sum(), ours), torch.autograd.grad(closed.sum(), theirs)
    for a, b in zip(*pairs, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5)
    with pytest.raises(NotImplementedError, match="Waiting and q type Normal"):
        wb.distributions.kl_divergence(own_family(wb)(ours[0]), wb.distributions.Normal(0, 1))
