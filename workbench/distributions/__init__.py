"""Probability distributions: sample from them, and score values with differentiable `log_prob`."""

import typing as _typing

from workbench.core import namespaces as _namespaces
from workbench.distributions import constraints, continuous, counts, discrete, gamma, kl, normal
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

# PyTorch has a file for each class, and programs import from those.
_namespaces.add_submodules(
    __name__,
    bernoulli=discrete,
    beta=gamma,
    categorical=discrete,
    dirichlet=gamma,
    exponential=continuous,
    laplace=continuous,
    log_normal=normal,
    multinomial=counts,
    one_hot_categorical=discrete,
    poisson=counts,
    uniform=continuous,
)

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _namespaces.not_implemented(__name__, name)
