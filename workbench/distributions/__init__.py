"""Probability distributions: sample from them, and score values with differentiable `log_prob`."""

from workbench.distributions import constraints, kl
from workbench.distributions.continuous import Exponential, Laplace, Uniform
from workbench.distributions.counts import Multinomial, Poisson
from workbench.distributions.discrete import Bernoulli, Categorical, OneHotCategorical
from workbench.distributions.distribution import Distribution
from workbench.distributions.gamma import Beta, Dirichlet, Gamma
from workbench.distributions.independent import Independent
from workbench.distributions.kl import kl_divergence, register_kl
from workbench.distributions.multivariate_normal import MultivariateNormal
from workbench.distributions.normal import LogNormal, Normal

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Gamma",
    "Independent",
    "Laplace",
    "LogNormal",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "Poisson",
    "Uniform",
    "constraints",
    "kl",
    "kl_divergence",
    "register_kl",
]
