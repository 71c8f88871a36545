"""Transforms, the distributions built on others, and `rsample`'s gradients, against PyTorch."""

import pickle

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import workbench as wb

TRANSFORMS = [
    *(f"{name}Transform()" for name in ("Exp", "Sigmoid", "Softplus", "Tanh", "StickBreaking")),
    "CorrCholeskyTransform()",
    "AffineTransform(row, -row, event_dim=1)",
    "AffineTransform(1.0, -2.0).inv",
    "ComposeTransform([ExpTransform(), PowerTransform(-row)])",
    "ComposeTransform([TanhTransform(), ReshapeTransform((2, 3), (6,)), StickBreakingTransform()])",
    "IndependentTransform(ExpTransform(cache_size=1), 2)",
    "CatTransform([ExpTransform(), TanhTransform()], -1, [1, 2])",
    "CumulativeDistributionTransform(Normal(row, 2.0))",
    "biject_to(constraints.interval(-1.0, row))",
    "biject_to(constraints.independent(constraints.less_than(2.0), 1))",
]
ONE_WAY = [
    "transform_to(constraints.simplex)",
    "transform_to(constraints.lower_cholesky)",
    "transform_to(constraints.positive_definite)",
]


def numbers(library, *shape):
    return library.tensor(np.random.default_rng(0).normal(size=shape), requires_grad=True)


def build(library, text):
    names = vars(library.distributions) | {"row": library.tensor([0.5, 1.0, 2.0]).double()}
    return eval(text, names)


def agree(scenario, **tolerances):
    for ours, theirs in zip(scenario(wb), scenario(torch), strict=True):
        if isinstance(theirs, torch.Tensor):
            wb.testing.assert_close(ours, wb.tensor(theirs.detach().numpy()), **tolerances)
        else:
            assert ours == theirs


@pytest.mark.parametrize("text", TRANSFORMS)
def test_transform(text):
    def scenario(library):
        transform, x, d = build(library, text), numbers(library, 4, 2, 3), library.distributions
        y = transform(x)
        loc = numbers(library, 2, 3)
        p, q = (d.TransformedDistribution(d.Normal(loc, s), transform) for s in (1.0, 2.0))
        log_prob = p.expand((4, *p.batch_shape)).log_prob(y)
        yield from (y, transform.inv(y.clone()), transform.log_abs_det_jacobian(x, y), log_prob)
        yield from library.autograd.grad(log_prob.sum(), (x, loc))
        yield from map(tuple, (p.batch_shape, p.event_shape, p.rsample((5,)).shape))
        yield d.kl_divergence(p, q)
        if not p.event_shape and "Cat" not in text:
            yield from (p.cdf(y), p.icdf(x.sigmoid()))

    agree(scenario)


@pytest.mark.parametrize("text", ONE_WAY)
def test_transform_to(text):
    def scenario(library):
        transform = build(library, text)
        y = transform(numbers(library, 2, 3, 3))
        return y, transform.inv(y), transform.codomain.check(y), transform.codomain.check(-y)

    agree(scenario)


def test_a_stack_is_a_cat_of_single_slices():
    d, x = wb.distributions, numbers(wb, 4, 2)
    stacked, joined = (
        d.TransformedDistribution(d.Normal(x, 1), kind([d.ExpTransform(), d.TanhTransform()], -1))
        for kind in (d.StackTransform, d.CatTransform)
    )
    y = stacked.sample()
    wb.testing.assert_close(stacked.log_prob(y), joined.log_prob(y))


def test_a_transformed_distribution_can_be_pickled():
    p, x = wb.distributions.Weibull(1.0, 2.0), wb.tensor(0.5)
    assert pickle.loads(pickle.dumps(p)).log_prob(x) == p.log_prob(x)


def test_a_cache_inverts_what_has_rounded():
    x, tanh = wb.tensor([30.0]), wb.distributions.TanhTransform(cache_size=1)
    assert tanh.inv(tanh(x)) is x


def test_a_mixture():
    def scenario(library):
        d, loc = library.distributions, numbers(library, 4, 3, 2)
        choice = d.Categorical(logits=numbers(library, 4, 3))
        for parts in (d.Independent(d.Normal(loc, 0.5), 1), d.Laplace(loc[..., 0], 2.0)):
            p = d.MixtureSameFamily(choice, parts)
            library.manual_seed(0)
            x = p.sample((5,))
            yield from (x, p.mean, p.variance, p.expand((5, 4)).log_prob(x))
            yield from library.autograd.grad(p.log_prob(x).sum(), loc, retain_graph=True)
        yield p.cdf(x)

    agree(scenario)


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}(row, row + 1)" for name in ("Cauchy", "Gumbel", "Pareto", "Weibull", "Gamma")),
        *(f"{name}(row, row + 1)" for name in ("Kumaraswamy", "FisherSnedecor", "InverseGamma")),
        *(f"{name}(row)" for name in ("HalfNormal", "StudentT")),
        *(f"{name}(logits=row)" for name in ("ContinuousBernoulli", "Geometric")),
        *(f"Relaxed{name}(row[0], logits=row)" for name in ("Bernoulli", "OneHotCategorical")),
        "GeneralizedPareto(row, row, row - 1)",
        "LowRankMultivariateNormal(row, row[:, None], row)",
        "VonMises(row, row)",
    ],
)
def test_a_seed_gives_the_same_samples(text):
    def scenario(library):
        library.manual_seed(1)
        yield build(library, text).sample((4,))

    agree(scenario)


@pytest.mark.parametrize(
    ("text", "variance"),
    [
        ("Binomial(7, logits=row)", None),
        ("NegativeBinomial(row, logits=-row)", None),
        ("Wishart(row + 1, row.new_tensor([[2, 0.5], [0.5, 1]]))", None),
        ("LKJCholesky(4, row)", [1 / 4, 1 / 5, 1 / 7]),
    ],
)
def test_samples_have_the_right_moments(text, variance):
    p = build(wb, text)
    x = p.sample((20_000,))
    assert p.support.check(x).all()
    if variance:  # That of every correlation is 1 / (2 * concentration + dim - 1).
        x = (x @ x.mT)[..., [1, 2, 3], [0, 0, 2]].mT
    wb.testing.assert_close(x.mean(0), x[0] * 0 if variance else p.mean, rtol=0.05, atol=0.03)
    expected = x.new_tensor([variance] * 3) if variance else p.variance
    wb.testing.assert_close(x.var(0), expected, rtol=0.1, atol=0)


def test_the_gradient_of_each_gamma_draw():
    def scenario(library):
        shape = library.tensor(
            [[0.05, 0.5, 3, 40, 1e4]] * 30, dtype=library.float64, requires_grad=True
        )
        rate = library.full_like(shape, 2, requires_grad=True)
        library.manual_seed(0)
        x = library.distributions.Gamma(shape, rate).rsample()
        return library.autograd.grad(x.log().sum(), (shape, rate))

    agree(scenario, rtol=2e-3, atol=0)  # PyTorch's is an approximation.


@pytest.mark.parametrize("name", ["Beta", "Dirichlet"])
def test_the_mean_gradient_of_shares(name):
    shape = wb.tensor([[0.01, 0.02], [0.5, 2.0], [6.0, 3.0]], requires_grad=True)
    p = wb.distributions.Beta(*shape.T) if name == "Beta" else wb.distributions.Dirichlet(shape)
    found, expected = (
        wb.autograd.grad(each.view(3, -1)[:, 0].sum(), shape, create_graph=True)[0]
        for each in (p.rsample((40_000,)).mean(0), p.mean)
    )
    wb.testing.assert_close(found, expected, rtol=0.15, atol=0)
    with pytest.raises((RuntimeError, NotImplementedError), match="rsample"):
        found.sum().backward()


@pytest.mark.parametrize(
    "pair",
    [
        *(
            f"{name}(row, row + 1), Normal(row, 2.0)"
            for name in ("Beta", "Gamma", "Gumbel", "Uniform")
        ),
        "Gamma(row, 2.0), Exponential(row)",
        "LowRankMultivariateNormal(row, row[:, None], row), MultivariateNormal(-row, row.diag())",
    ],
)
def test_divergences_between_classes(pair):
    agree(lambda library: [build(library, f"kl_divergence({pair})")])
