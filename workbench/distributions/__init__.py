"""Probability distributions: sample from them, and score values with differentiable `log_prob`."""

import typing as _typing

from workbench.core import namespaces as _namespaces
from workbench.distributions import (
    constraints as constraints,
    continuous,
    counts,
    discrete,
    gamma,
    heavy_tails,
    kl as kl,
    matrices,
    normal,
    relaxed,
    transformed_distribution,
    transforms as transforms,
    trials,
    utils as utils,
)
from workbench.distributions.constraint_registry import (
    biject_to as biject_to,
    transform_to as transform_to,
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
from workbench.distributions.exp_family import ExponentialFamily as ExponentialFamily
from workbench.distributions.gamma import (
    Beta as Beta,
    Chi2 as Chi2,
    Dirichlet as Dirichlet,
    Gamma as Gamma,
)
from workbench.distributions.heavy_tails import (
    Cauchy as Cauchy,
    FisherSnedecor as FisherSnedecor,
    GeneralizedPareto as GeneralizedPareto,
    Gumbel as Gumbel,
    StudentT as StudentT,
)
from workbench.distributions.independent import Independent as Independent
from workbench.distributions.kl import kl_divergence as kl_divergence, register_kl as register_kl
from workbench.distributions.lowrank_multivariate_normal import (
    LowRankMultivariateNormal as LowRankMultivariateNormal,
)
from workbench.distributions.matrices import LKJCholesky as LKJCholesky, Wishart as Wishart
from workbench.distributions.mixture_same_family import MixtureSameFamily as MixtureSameFamily
from workbench.distributions.multivariate_normal import MultivariateNormal as MultivariateNormal
from workbench.distributions.normal import Normal as Normal
from workbench.distributions.relaxed import (
    ContinuousBernoulli as ContinuousBernoulli,
    OneHotCategoricalStraightThrough as OneHotCategoricalStraightThrough,
    RelaxedBernoulli as RelaxedBernoulli,
    RelaxedOneHotCategorical as RelaxedOneHotCategorical,
)
from workbench.distributions.transformed_distribution import (
    HalfCauchy as HalfCauchy,
    HalfNormal as HalfNormal,
    InverseGamma as InverseGamma,
    Kumaraswamy as Kumaraswamy,
    LogisticNormal as LogisticNormal,
    LogNormal as LogNormal,
    Pareto as Pareto,
    TransformedDistribution as TransformedDistribution,
    Weibull as Weibull,
)
from workbench.distributions.transforms import (
    AbsTransform as AbsTransform,
    AffineTransform as AffineTransform,
    CatTransform as CatTransform,
    ComposeTransform as ComposeTransform,
    CorrCholeskyTransform as CorrCholeskyTransform,
    CumulativeDistributionTransform as CumulativeDistributionTransform,
    ExpTransform as ExpTransform,
    IndependentTransform as IndependentTransform,
    LowerCholeskyTransform as LowerCholeskyTransform,
    PositiveDefiniteTransform as PositiveDefiniteTransform,
    PowerTransform as PowerTransform,
    ReshapeTransform as ReshapeTransform,
    SigmoidTransform as SigmoidTransform,
    SoftmaxTransform as SoftmaxTransform,
    SoftplusTransform as SoftplusTransform,
    StackTransform as StackTransform,
    StickBreakingTransform as StickBreakingTransform,
    TanhTransform as TanhTransform,
    Transform as Transform,
    identity_transform as identity_transform,
)
from workbench.distributions.trials import (
    Binomial as Binomial,
    Geometric as Geometric,
    NegativeBinomial as NegativeBinomial,
)
from workbench.distributions.von_mises import VonMises as VonMises

__all__ = [*_namespaces.exports(globals()), "constraints", "kl", "transforms"]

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
    **dict.fromkeys(
        ("cauchy", "fishersnedecor", "generalized_pareto", "gumbel", "studentT"), heavy_tails
    ),
    chi2=gamma,
    **dict.fromkeys(("binomial", "geometric", "negative_binomial"), trials),
    **dict.fromkeys(
        (
            "half_cauchy",
            "half_normal",
            "inverse_gamma",
            "kumaraswamy",
            "logistic_normal",
            "pareto",
            "weibull",
        ),
        transformed_distribution,
    ),
    **dict.fromkeys(("continuous_bernoulli", "relaxed_bernoulli", "relaxed_categorical"), relaxed),
    **dict.fromkeys(("lkj_cholesky", "wishart"), matrices),
)

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _namespaces.not_implemented(__name__, name)
