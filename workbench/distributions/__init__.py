"""Probability distributions: sample from them, and score values with differentiable `log_prob`."""

from workbench.distributions import constraints, kl
from workbench.distributions.continuous import Exponential, Laplace, Uniform
from workbench.distributions.discrete import Bernoulli, Categorical, OneHotCategorical
from workbench.distributions.distribution import Distribution
from workbench.distributions.independent import Independent
from workbench.distributions.kl import kl_divergence, register_kl
from workbench.distributions.normal import LogNormal, Normal

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Exponential",
    "Independent",
    "Laplace",
    "LogNormal",
    "Normal",
    "OneHotCategorical",
    "Uniform",
    "constraints",
    "kl",
    "kl_divergence",
    "register_kl",
]
