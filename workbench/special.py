"""Special functions of each element, as in `torch.special`."""

from __future__ import annotations

import math
from collections.abc import Callable

from workbench.core import namespaces, promotion
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public_partial
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, where
from workbench.kernels.special import bessel, gamma, normal, polynomials
from workbench.ops.pointwise.function_pairs import Unary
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

# Those that the package has too.
__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "log1p",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "polygamma",
    "psi",
    "round",
    "sinc",
    "softmax",
    "xlogy",
]
_Formula = Callable[..., Expr]


def _real_op(name: str, formula: _Formula, gradient: _Formula | None = None) -> Pointwise:
    return Pointwise(f"special_{name}", promotion.int_to_real_float, formula, gradient)


def _unary(op: Pointwise, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    return op.unary(input, out)


def _binary(op: Pointwise, input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    if not isinstance(input, Tensor):
        expect_tensor(other, op.name, "other")  # One of the two may be a number.
    return op.binary(input, other, out)


def _detached(operand: Operand) -> Operand:
    return operand.detach() if hasattr(operand, "detach") else operand


def _of_detached(op: Pointwise, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    return op(_detached(input), out=out)


def _of_degree(op: Pointwise, x: Operand, n: Operand, *, out: Tensor | None = None) -> Tensor:
    return op(_detached(x), _detached(n), out=out)


def _tracked(name: str, formula: _Formula, doc: str, gradient: _Formula | None = None) -> Unary:
    return public_partial(name, _unary, _real_op(name, formula, gradient), doc)


def _untracked(name: str, formula: _Formula, doc: str) -> Unary:
    return public_partial(name, _of_detached, _real_op(name, formula), doc)


def _polynomial(name: str, formula: _Formula, doc: str) -> Callable[..., Tensor]:
    return public_partial(name, _of_degree, _real_op(name, formula), doc)


entr = _tracked(
    "entr",
    lambda x: where(x < 0, -math.inf, where(x == 0, 0, -x * scalar.log(x))),
    "`-x * log(x)` of each element: 0 at 0, and -inf below it.",
    lambda grad, out, x: -grad * (1 + scalar.log(x)),
)
xlog1py = public_partial(
    "xlog1py",
    _binary,
    times_logarithm("special_xlog1py", scalar.log1p, pole=-1),
    "`input * log1p(other)`, and 0 where `input` is 0.",
)
zeta = public_partial(
    "zeta",
    _binary,
    _real_op("zeta", gamma.zeta),
    "Hurwitz's zeta function: the sum of `(other + k) ** -input` over all k >= 0.",
)
erfcx = _tracked(
    "erfcx", normal.erfcx, "`exp(x * x) * erfc(x)` of each element, without overflow on the way."
)
ndtr = _tracked(
    "ndtr", normal.ndtr, "The chance that a standard normal variable is below each element."
)
log_ndtr = _tracked(
    "log_ndtr",
    normal.log_ndtr,
    "`log(ndtr(x))` of each element, accurate far into both tails.",
    lambda grad, out, x: grad * math.sqrt(2 / math.pi) / normal.erfcx(-x / normal.ROOT_TWO),
)
ndtri = _tracked(
    "ndtri",
    normal.ndtri,
    "The inverse of `ndtr`: the quantiles of the standard normal distribution.",
    lambda grad, out, p: grad * math.sqrt(2 * math.pi) * scalar.exp(out * out / 2),
)
i0e = _tracked("i0e", bessel.i0e, "`exp(-abs(x)) * i0(x)` of each element.")
i1 = _tracked("i1", bessel.i1, "The modified Bessel function of the first kind and order 1.")
i1e = _tracked("i1e", bessel.i1e, "`exp(-abs(x)) * i1(x)` of each element.")

# As in PyTorch, autograd does not follow these.
bessel_j0 = _untracked(
    "bessel_j0",
    lambda x: bessel.first_kind(0, x),
    "The Bessel function of the first kind and order 0.",
)
bessel_j1 = _untracked(
    "bessel_j1",
    lambda x: bessel.first_kind(1, x),
    "The Bessel function of the first kind and order 1.",
)
bessel_y0 = _untracked(
    "bessel_y0",
    lambda x: bessel.second_kind(0, x),
    "The Bessel function of the second kind and order 0.",
)
bessel_y1 = _untracked(
    "bessel_y1",
    lambda x: bessel.second_kind(1, x),
    "The Bessel function of the second kind and order 1.",
)
modified_bessel_i0 = _untracked(
    "modified_bessel_i0", bessel.i0, "The modified Bessel function of the first kind and order 0."
)
modified_bessel_i1 = _untracked(
    "modified_bessel_i1", bessel.i1, "The modified Bessel function of the first kind and order 1."
)
modified_bessel_k0 = _untracked(
    "modified_bessel_k0",
    lambda x: bessel.decaying(0, x, is_scaled=False),
    "The modified Bessel function of the second kind and order 0.",
)
modified_bessel_k1 = _untracked(
    "modified_bessel_k1",
    lambda x: bessel.decaying(1, x, is_scaled=False),
    "The modified Bessel function of the second kind and order 1.",
)
scaled_modified_bessel_k0 = _untracked(
    "scaled_modified_bessel_k0",
    lambda x: bessel.decaying(0, x, is_scaled=True),
    "`exp(x) * modified_bessel_k0(x)` of each element.",
)
scaled_modified_bessel_k1 = _untracked(
    "scaled_modified_bessel_k1",
    lambda x: bessel.decaying(1, x, is_scaled=True),
    "`exp(x) * modified_bessel_k1(x)` of each element.",
)
spherical_bessel_j0 = _untracked(
    "spherical_bessel_j0",
    lambda x: where(scalar.isinf(x), 0, sine_ratio(x)),
    "`sin(x) / x` of each element, and 1 at 0.",
)
chebyshev_polynomial_t = _polynomial(
    "chebyshev_polynomial_t",
    polynomials.chebyshev_t,
    "Chebyshev's polynomial of the first kind of degree `n`, at `x`.",
)
chebyshev_polynomial_u = _polynomial(
    "chebyshev_polynomial_u",
    polynomials.chebyshev_u,
    "Chebyshev's polynomial of the second kind of degree `n`, at `x`.",
)
hermite_polynomial_h = _polynomial(
    "hermite_polynomial_h",
    polynomials.hermite_h,
    "The physicists' Hermite polynomial of degree `n`, at `x`.",
)
hermite_polynomial_he = _polynomial(
    "hermite_polynomial_he",
    polynomials.hermite_he,
    "The probabilists' Hermite polynomial of degree `n`, at `x`.",
)
laguerre_polynomial_l = _polynomial(
    "laguerre_polynomial_l", polynomials.laguerre, "Laguerre's polynomial of degree `n`, at `x`."
)
legendre_polynomial_p = _polynomial(
    "legendre_polynomial_p", polynomials.legendre, "Legendre's polynomial of degree `n`, at `x`."
)

__all__ += namespaces.defined_in(globals())
