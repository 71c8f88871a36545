"""Probability distributions: sample from them, and score values with differentiable `log_prob`."""

import typing as _typing

from workbench.core import namespaces as _namespaces
from workbench.distributions import (
    constraints as constraints,
    continuous,
    counts,
    discrete,
    gamma,
    kl as kl,
    normal,
)
from workbench.distributions.continuous import (
    Exponential as Exponential,
    Laplace as Laplace,
    Uniform as Uniform,
)
from workbench.distributions.counts import Multinomial as Multinomial, Poisson as Poisson
from workbench.distributions.discrete import (
    Bernoulli as Bernoulli,
    Categorical as Categorical,
    OneHotCategorical as OneHotCategorical,
)
from workbench.distributions.distribution import Distribution as Distribution
from workbench.distributions.gamma import Beta as Beta, Dirichlet as Dirichlet, Gamma as Gamma
from workbench.distributions.independent import Independent as Independent
from workbench.distributions.kl import kl_divergence as kl_divergence, register_kl as register_kl
from workbench.distributions.multivariate_normal import MultivariateNormal as MultivariateNormal
from workbench.distributions.normal import LogNormal as LogNormal, Normal as Normal

__all__ = [*_namespaces.exports(globals()), "constraints", "kl"]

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
