"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula for it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from workbench.core.other_libraries import refuse_foreign
from workbench.distributions.continuous import Exponential, Laplace, Uniform
from workbench.distributions.counts import Poisson
from workbench.distributions.discrete import Bernoulli, Categorical, Chance, OneHotCategorical
from workbench.distributions.distribution import Distribution
from workbench.distributions.exp_family import ExponentialFamily
from workbench.distributions.gamma import Beta, Dirichlet, Gamma, expected_log, log_beta
from workbench.distributions.heavy_tails import EULER, Cauchy, Gumbel
from workbench.distributions.independent import Independent
from workbench.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from workbench.distributions.matrices import Wishart
from workbench.distributions.multivariate_normal import MultivariateNormal
from workbench.distributions.normal import Normal
from workbench.distributions.relaxed import ContinuousBernoulli
from workbench.distributions.transformed_distribution import (
    HalfCauchy,
    HalfNormal,
    LogNormal,
    Pareto,
    TransformedDistribution,
)
from workbench.distributions.trials import Binomial, Geometric
from workbench.kernels import recording
from workbench.nn.functional import logsigmoid
from workbench.ops.pointwise.special_functions import xlogy
from workbench.spec import names as name_rules
from workbench.tensor import Tensor

__all__ = ["kl_divergence", "register_kl"]

Formula: TypeAlias = Callable[[Any, Any], Tensor]

_formulas: dict[tuple[type, type], Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """A decorator that teaches `kl_divergence` the formula for a pair of classes."""

    def register(formula: Formula) -> Formula:
        _formulas[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expectation under `p` of `p.log_prob(x) - q.log_prob(x)`, for each of the batch."""
    for each in p, q:
        refuse_foreign(each, "kl_divergence")
    # Batches line up by name, but the formulas sum over the dimensions after them by position.
    events = [tuple(each._names()[len(each.batch_shape) :]) for each in (p, q)]
    name_rules.pair_from_right(events, max(map(len, events)))
    if recorder := recording.current():
        known = dict(_formulas)
        recorder.require(lambda: _formulas == known, "a KL formula was registered")
    for p_class, q_class in itertools.product(type(p).__mro__, type(q).__mro__):
        if (p_class, q_class) in _formulas:
            return _formulas[p_class, q_class](p, q)
    raise _no_formula(p, q)


def _no_formula(p: Distribution, q: Distribution) -> NotImplementedError:
    return NotImplementedError(
        f"No KL(p || q) is implemented for p type {type(p).__name__} and q type {type(q).__name__}"
    )


@register_kl(ExponentialFamily, ExponentialFamily)
def _one_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_formula(p, q)
    return p._expected_exponent(p) - p._expected_exponent(q)


@register_kl(Normal, Normal)
@register_kl(LogNormal, LogNormal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() + distance.square() - 1) / 2 - ratio.log()


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"the vectors have different lengths: {p.event_shape}, {q.event_shape}")
    return q._squared_lengths(p._factor) / 2 - q.log_prob(p.loc) - p.entropy()


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ((a - b) * expected_log(a)).sum(-1)


@register_kl(Beta, Beta)
def _betas(p: Beta, q: Beta) -> Tensor:
    return _dirichlets(p._pair, q._pair)


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-distance / p.scale).exp() + distance / q.scale - 1 - ratio.log()


@register_kl(Exponential, Exponential)
def _exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - 1 - ratio.log()


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((p.low < q.low) | (p.high > q.high), math.inf)


def _is_ruled_out(q: Categorical | Chance, probs: Tensor, logits: Tensor) -> Tensor:
    """Judged by the parameter that was given, which is stored first: the other is rounded."""
    given = next(name for name in vars(q) if name in ("probs", "logits"))
    return probs == 0 if given == "probs" else logits == -math.inf


def _outcome_term(p: Tensor, is_ruled_out: Tensor, log_ratio: Tensor) -> Tensor:
    """What `p` rules out costs nothing; what only `q` rules out costs without limit."""
    return (p * log_ratio).masked_fill(is_ruled_out, math.inf).masked_fill(p == 0, 0)


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _choices(p: Categorical, q: Categorical) -> Tensor:
    return _outcome_term(p.probs, _is_ruled_out(q, q.probs, q.logits), p.logits - q.logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Chance, q: Chance) -> Tensor:
    no_ones, no_zeros = (
        _is_ruled_out(q, q.probs, q.logits),
        _is_ruled_out(q, 1 - q.probs, -q.logits),
    )
    ones = _outcome_term(p.probs, no_ones, logsigmoid(p.logits) - logsigmoid(q.logits))
    zeros = _outcome_term(1 - p.probs, no_zeros, logsigmoid(-p.logits) - logsigmoid(-q.logits))
    return ones + zeros


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError(f"the outcomes of {p} and {q} have different dimensions")
    return p._total(kl_divergence(p.base_dist, q.base_dist))


@register_kl(Geometric, Geometric)
def _geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _bernoullis(p, q) / p.probs


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("there is no formula where q has the larger total_count")
    return (p.total_count * _bernoullis(p, q)).masked_fill(p.total_count > q.total_count, math.inf)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return xlogy(p.rate, p.rate) - xlogy(p.rate, q.rate) - p.rate + q.rate


@register_kl(Gamma, Gamma)
def _gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    distance = (p.scale - q.scale).square() + (p.loc - q.loc).square()
    return (distance / (4 * p.scale * q.scale)).log1p()


@register_kl(Gumbel, Gumbel)
def _gumbels(p: Gumbel, q: Gumbel) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc) / q.scale
    tail = ((1 + ratio).lgamma() - distance).exp()
    return EULER * (ratio - 1) - ratio.log() + distance + tail - 1


@register_kl(Pareto, Pareto)
def _paretos(p: Pareto, q: Pareto) -> Tensor:
    ratio, shift = q.alpha / p.alpha, q.alpha * (p.scale / q.scale).log()
    return (shift + ratio - 1 - ratio.log()).masked_fill(p.scale < q.scale, math.inf)


@register_kl(HalfCauchy, HalfCauchy)
@register_kl(HalfNormal, HalfNormal)
def _halves(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    is_same = p.transforms == q.transforms and p.event_shape == q.event_shape
    if not is_same or not all(each.bijective for each in p.transforms):
        raise NotImplementedError("there is a formula only for the same bijective transforms")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(LowRankMultivariateNormal, LowRankMultivariateNormal)
@register_kl(LowRankMultivariateNormal, MultivariateNormal)
@register_kl(MultivariateNormal, LowRankMultivariateNormal)
def _low_rank_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    trace = (q.precision_matrix * p.covariance_matrix).sum((-2, -1))
    return trace / 2 - q.log_prob(p.loc) - p.entropy()


@register_kl(ContinuousBernoulli, ContinuousBernoulli)
def _continuous_bernoullis(p: ContinuousBernoulli, q: ContinuousBernoulli) -> Tensor:
    return -q.log_prob(p.mean) - p.entropy()


@register_kl(Wishart, Wishart)
def _wisharts(p: Wishart, q: Wishart) -> Tensor:
    trace = (q.precision_matrix * p.mean).sum((-2, -1))
    growth = (q.df - q.event_shape[0] - 1) * p._expected_log_determinant()
    return (trace - growth) / 2 + q._log_volume() - p.entropy()


def _from_normal(p: Distribution, q: Normal) -> Tensor:
    """A normal `log_prob` is quadratic, so its expectation follows from two moments."""
    return p.variance / (2 * q.variance) - q.log_prob(p.mean) - p.entropy()


def _from_exponential(p: Distribution, q: Exponential) -> Tensor:
    return q.rate * p.mean - q.rate.log() - p.entropy()


for _kind in (Beta, Exponential, Gamma, Gumbel, Laplace, Uniform):
    register_kl(_kind, Normal)(_from_normal)
for _kind in (Beta, Gamma):
    register_kl(_kind, Exponential)(_from_exponential)
