"""Special functions of each element, as in `torch.special`."""

from __future__ import annotations

import math
from collections.abc import Callable

from workbench.core import promotion
from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, where
from workbench.kernels.special import bessel, gamma, normal, polynomials
from workbench.ops.pointwise.gamma_functions import (
    digamma,
    digamma as psi,
    igamma as gammainc,
    igammac as gammaincc,
    lgamma as gammaln,
    mvlgamma as multigammaln,
)
from workbench.ops.pointwise.rounding import round
from workbench.ops.pointwise.special_functions import (
    erfinv,
    i0,
    logit,
    polygamma,
    sinc,
    sine_ratio,
    times_logarithm,
    xlogy,
)
from workbench.ops.pointwise.transcendental import erf, erfc, exp2, expm1, log1p, sigmoid as expit
from workbench.ops.reduction.sums import log_softmax, logsumexp, softmax

__all__ = [
    "bessel_j0",
    "bessel_j1",
    "bessel_y0",
    "bessel_y1",
    "chebyshev_polynomial_t",
    "chebyshev_polynomial_u",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammainc",
    "gammaincc",
    "gammaln",
    "hermite_polynomial_h",
    "hermite_polynomial_he",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "laguerre_polynomial_l",
    "legendre_polynomial_p",
    "log1p",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "modified_bessel_i0",
    "modified_bessel_i1",
    "modified_bessel_k0",
    "modified_bessel_k1",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "round",
    "scaled_modified_bessel_k0",
    "scaled_modified_bessel_k1",
    "sinc",
    "softmax",
    "spherical_bessel_j0",
    "xlog1py",
    "xlogy",
    "zeta",
]


def _real_op(
    name: str, formula: Callable[..., Expr], gradient: Callable[..., Expr] | None = None
) -> Pointwise:
    return Pointwise(f"special_{name}", promotion.int_to_real_float, formula, gradient)


ENTR = _real_op(
    "entr",
    lambda x: where(x < 0, -math.inf, where(x == 0, 0, -x * scalar.log(x))),
    lambda grad, out, x: -grad * (1 + scalar.log(x)),
)


@public
def entr(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`-x * log(x)` of each element: 0 at 0, and -inf below it."""
    return ENTR.unary(input, out)


XLOG1PY = times_logarithm("special_xlog1py", scalar.log1p, pole=-1)


@public
def xlog1py(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input * log1p(other)`, and 0 where `input` is 0."""
    return XLOG1PY.binary(input, other, out)


ZETA = _real_op("zeta", gamma.zeta)


@public
def zeta(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Hurwitz's zeta function: the sum of `(other + k) ** -input` over all k >= 0."""
    return ZETA.binary(input, other, out)


ERFCX = _real_op("erfcx", normal.erfcx)


@public
def erfcx(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`exp(x * x) * erfc(x)` of each element, without overflow on the way."""
    return ERFCX.unary(input, out)


NDTR = _real_op("ndtr", normal.ndtr)


@public
def ndtr(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The chance that a standard normal variable is below each element."""
    return NDTR.unary(input, out)


LOG_NDTR = _real_op(
    "log_ndtr",
    normal.log_ndtr,
    lambda grad, out, x: grad * math.sqrt(2 / math.pi) / normal.erfcx(-x / normal.ROOT_TWO),
)


@public
def log_ndtr(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`log(ndtr(x))` of each element, accurate far into both tails."""
    return LOG_NDTR.unary(input, out)


NDTRI = _real_op(
    "ndtri",
    normal.ndtri,
    lambda grad, out, p: grad * math.sqrt(2 * math.pi) * scalar.exp(out * out / 2),
)


@public
def ndtri(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `ndtr`: the quantiles of the standard normal distribution."""
    return NDTRI.unary(input, out)


I0E = _real_op("i0e", bessel.i0e)


@public
def i0e(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`exp(-abs(x)) * i0(x)` of each element."""
    return I0E.unary(input, out)


I1 = _real_op("i1", bessel.i1)


@public
def i1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order 1."""
    return I1.unary(input, out)


I1E = _real_op("i1e", bessel.i1e)


@public
def i1e(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`exp(-abs(x)) * i1(x)` of each element."""
    return I1E.unary(input, out)


# As in PyTorch, autograd does not follow the functions from here on.


def _untracked(name: str, formula: Callable[..., Expr]) -> Callable[..., Tensor]:
    op = _real_op(name, formula)

    def apply(*operands: Operand, out: Tensor | None) -> Tensor:
        return op(
            *(each.detach() if hasattr(each, "detach") else each for each in operands), out=out
        )

    return apply


_BESSEL_J0 = _untracked("bessel_j0", lambda x: bessel.first_kind(0, x))


@public
def bessel_j0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Bessel function of the first kind and order 0."""
    return _BESSEL_J0(input, out=out)


_BESSEL_J1 = _untracked("bessel_j1", lambda x: bessel.first_kind(1, x))


@public
def bessel_j1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Bessel function of the first kind and order 1."""
    return _BESSEL_J1(input, out=out)


_BESSEL_Y0 = _untracked("bessel_y0", lambda x: bessel.second_kind(0, x))


@public
def bessel_y0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Bessel function of the second kind and order 0."""
    return _BESSEL_Y0(input, out=out)


_BESSEL_Y1 = _untracked("bessel_y1", lambda x: bessel.second_kind(1, x))


@public
def bessel_y1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Bessel function of the second kind and order 1."""
    return _BESSEL_Y1(input, out=out)


_MODIFIED_BESSEL_I0 = _untracked("modified_bessel_i0", bessel.i0)


@public
def modified_bessel_i0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    return _MODIFIED_BESSEL_I0(input, out=out)


_MODIFIED_BESSEL_I1 = _untracked("modified_bessel_i1", bessel.i1)


@public
def modified_bessel_i1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order 1."""
    return _MODIFIED_BESSEL_I1(input, out=out)


_MODIFIED_BESSEL_K0 = _untracked(
    "modified_bessel_k0", lambda x: bessel.decaying(0, x, is_scaled=False)
)


@public
def modified_bessel_k0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The modified Bessel function of the second kind and order 0."""
    return _MODIFIED_BESSEL_K0(input, out=out)


_MODIFIED_BESSEL_K1 = _untracked(
    "modified_bessel_k1", lambda x: bessel.decaying(1, x, is_scaled=False)
)


@public
def modified_bessel_k1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The modified Bessel function of the second kind and order 1."""
    return _MODIFIED_BESSEL_K1(input, out=out)


_SCALED_MODIFIED_BESSEL_K0 = _untracked(
    "scaled_modified_bessel_k0", lambda x: bessel.decaying(0, x, is_scaled=True)
)


@public
def scaled_modified_bessel_k0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`exp(x) * modified_bessel_k0(x)` of each element."""
    return _SCALED_MODIFIED_BESSEL_K0(input, out=out)


_SCALED_MODIFIED_BESSEL_K1 = _untracked(
    "scaled_modified_bessel_k1", lambda x: bessel.decaying(1, x, is_scaled=True)
)


@public
def scaled_modified_bessel_k1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`exp(x) * modified_bessel_k1(x)` of each element."""
    return _SCALED_MODIFIED_BESSEL_K1(input, out=out)


_SPHERICAL_BESSEL_J0 = _untracked(
    "spherical_bessel_j0", lambda x: where(scalar.isinf(x), 0, sine_ratio(x))
)


@public
def spherical_bessel_j0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`sin(x) / x` of each element, and 1 at 0."""
    return _SPHERICAL_BESSEL_J0(input, out=out)


_CHEBYSHEV_T = _untracked("chebyshev_polynomial_t", polynomials.chebyshev_t)


@public
def chebyshev_polynomial_t(x: Operand, n: Operand, *, out: Tensor | None = None) -> Tensor:
    """Chebyshev's polynomial of the first kind of degree `n`, at `x`."""
    return _CHEBYSHEV_T(x, n, out=out)


_CHEBYSHEV_U = _untracked("chebyshev_polynomial_u", polynomials.chebyshev_u)


@public
def chebyshev_polynomial_u(x: Operand, n: Operand, *, out: Tensor | None = None) -> Tensor:
    """Chebyshev's polynomial of the second kind of degree `n`, at `x`."""
    return _CHEBYSHEV_U(x, n, out=out)


_HERMITE_H = _untracked("hermite_polynomial_h", polynomials.hermite_h)


@public
def hermite_polynomial_h(x: Operand, n: Operand, *, out: Tensor | None = None) -> Tensor:
    """The physicists' Hermite polynomial of degree `n`, at `x`."""
    return _HERMITE_H(x, n, out=out)


_HERMITE_HE = _untracked("hermite_polynomial_he", polynomials.hermite_he)


@public
def hermite_polynomial_he(x: Operand, n: Operand, *, out: Tensor | None = None) -> Tensor:
    """The probabilists' Hermite polynomial of degree `n`, at `x`."""
    return _HERMITE_HE(x, n, out=out)


_LAGUERRE = _untracked("laguerre_polynomial_l", polynomials.laguerre)


@public
def laguerre_polynomial_l(x: Operand, n: Operand, *, out: Tensor | None = None) -> Tensor:
    """Laguerre's polynomial of degree `n`, at `x`."""
    return _LAGUERRE(x, n, out=out)


_LEGENDRE = _untracked("legendre_polynomial_p", polynomials.legendre)


@public
def legendre_polynomial_p(x: Operand, n: Operand, *, out: Tensor | None = None) -> Tensor:
    """Legendre's polynomial of degree `n`, at `x`."""
    return _LEGENDRE(x, n, out=out)
