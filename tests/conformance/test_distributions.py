"""Distributions give PyTorch's values, gradients, shapes and errors."""

import numpy as np
import pytest
import torch

import workbench as wb

WEIGHTS = [[0.2, 0.0, 0.6], [1.0, 3.0, 4.0]]
LOGITS = [[0.2, -30.0, 0.6], [1.0, 3.0, -4.0]]
SCALED = {"loc": [[0.5], [-2.0]], "scale": [0.3, 1.0, 4.0]}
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
]


def observe(library, name, parameters, draws):
    leaves = {key: library.tensor(each, requires_grad=True) for key, each in parameters.items()}
    module = library.distributions
    p = getattr(module, name)(**leaves)
    q = getattr(module, name)(**{key: each.detach().flip(0) * 0.9 for key, each in leaves.items()})
    value = library.tensor(draws)
    joint, wide = module.Independent(p, 1), p.expand((4, *p.batch_shape))
    seen = {key: getattr(p, key) for key in ("mean", "mode", "variance", "stddev")}
    seen |= {"log_prob": p.log_prob(value), "entropy": p.entropy(), "perplexity": p.perplexity()}
    seen |= {"kl": module.kl_divergence(p, q), "joint_kl": module.kl_divergence(joint, joint)}
    seen |= {"joint": joint.log_prob(value), "wide": wide.log_prob(value[0])}
    if p.has_enumerate_support:
        seen |= {"all": p.enumerate_support(), "each": p.enumerate_support(False)}
        seen |= {"probs": p.probs, "logits": p.logits}
    else:
        seen |= {"cdf": p.cdf(value), "icdf": p.icdf(library.tensor(0.3))}
    (seen["log_prob"].sum() + seen["entropy"].sum()).backward()
    seen |= {f"grad of {key}": leaf.grad for key, leaf in leaves.items()}
    facts = [(tuple(each.batch_shape), tuple(each.event_shape)) for each in (p, joint, wide)]
    for sample in (p.sample(), wide.sample((5, 1)), joint.sample((2,))):
        facts.append((tuple(sample.shape), str(sample.dtype), sample.requires_grad))
    facts.append(p.has_rsample and p.rsample().requires_grad)
    return {key: each.detach().numpy() for key, each in seen.items()}, facts


@pytest.mark.parametrize(("name", "parameters"), CASES)
def test_values_gradients_and_shapes(name, parameters):
    torch.manual_seed(0)
    tensors = {key: torch.tensor(each) for key, each in parameters.items()}
    draws = getattr(torch.distributions, name)(**tensors).sample((4,)).numpy()
    (ours, facts), (theirs, expected) = (observe(x, name, parameters, draws) for x in (wb, torch))
    assert facts == expected
    for key, values in theirs.items():
        np.testing.assert_allclose(ours[key], values, 1e-4, 1e-5, err_msg=key, strict=True)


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
        lambda d, tensor: d.Independent(d.Normal(0.0, 1.0), 1),
    ],
)
def test_mistakes_raise_value_error(mistake):
    for library in (wb, torch):
        with pytest.raises(ValueError):
            mistake(library.distributions, library.tensor)


def test_repr():
    for make in (
        lambda x: x.distributions.Normal(0, 1),
        lambda x: x.distributions.Categorical(x.ones(3)),
    ):
        assert repr(make(wb)) == repr(make(torch))
