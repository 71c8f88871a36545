"""The gamma function's logarithm, its derivatives and its incomplete forms."""

from __future__ import annotations

import math
import operator

from workbench.core import mutation, promotion
from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.expression import Expr
from workbench.kernels.special import gamma
from workbench.ops.pointwise.function_pairs import binary, unary
from workbench.spec.caching import plan_cache

LGAMMA = Pointwise("lgamma", promotion.int_to_real_float, lambda x: scalar.lgamma(x))
lgamma, lgamma_ = unary(LGAMMA, "`log(abs(gamma(x)))` of each element.")


DIGAMMA = Pointwise("digamma", promotion.int_to_real_float, gamma.digamma)
digamma, digamma_ = unary(DIGAMMA, "The derivative of `lgamma` at each element.")


POLYGAMMA = Pointwise("polygamma", promotion.int_to_real_float, gamma.polygamma, settings=["n"])


@public
def polygamma(self: Tensor, n: int) -> Tensor:
    """The `n`-th derivative of `digamma` at each element."""
    if operator.index(n) < 0:
        raise RuntimeError(f"polygamma(n, x) does not support negative n, got {n}")
    return POLYGAMMA(n, self) if n else digamma(self)


@public
def polygamma_(self: Tensor, n: int) -> Tensor:
    """In-place `polygamma`."""
    return mutation.apply_in_place(polygamma, self, n)


@plan_cache
def _multivariate(p: int) -> Pointwise:
    if operator.index(p) < 1:
        raise RuntimeError(f"mvlgamma: p has to be greater than or equal to 1, got {p}")

    def formula(x: Expr) -> Expr:
        total = scalar.lgamma(x) + p * (p - 1) / 4 * math.log(math.pi)
        return sum((scalar.lgamma(x - k / 2) for k in range(1, p)), total)

    return Pointwise(
        "mvlgamma", lambda common: promotion.int_to_real_float(promotion.numbers(common)), formula
    )


@public
def mvlgamma(input: Tensor, p: int, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of the gamma function in `p` dimensions, for elements above `(p - 1) / 2`."""
    return _multivariate(p).unary(input, out)


@public
def mvlgamma_(self: Tensor, p: int) -> Tensor:
    """In-place `mvlgamma`."""
    return _multivariate(p).in_place(self)


IGAMMA = Pointwise("igamma", promotion.floats, gamma.lower_gamma)
igamma, igamma_ = binary(
    IGAMMA, "The chance that a gamma variable of shape `input` is below `other`."
)


IGAMMAC = Pointwise("igammac", promotion.floats, gamma.upper_gamma)
igammac, igammac_ = binary(IGAMMAC, "`1 - igamma(input, other)`, accurate where that is small.")
