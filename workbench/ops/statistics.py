"""Variances and norms."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.ops import rescaling
from workbench.ops.matrices.singular import nuclear_norm
from workbench.ops.reductions import MEAN, reduced_dims
from workbench.spec import dtypes
from workbench.spec.dtypes import DTypeLike
from workbench.spec.spec import Dim, Dims


def _degrees_of_freedom(x: Expr, correction: Expr) -> Expr:
    return scalar.maximum(rows.length(x) - scalar.real(correction), 0)


def _centre(x: Expr) -> Expr:
    return rescaling.mean(x, rows.length(x))


def _centred_squares(deviation: Expr, sum: Callable[[Expr], Expr]) -> Expr:
    """The deviations add up to the mean's rounding error, which is taken out again."""
    error = sum(deviation)
    excess = scalar.real(rescaling.over(error, rows.length(error)) * scalar.conj(error))
    return scalar.maximum(sum(scalar.squared_magnitude(deviation)) - excess, 0)


def _scaled_variance(x: Expr, correction: Expr) -> tuple[Expr, Expr]:
    """The variance of `x * factor`, and the factor."""
    # The mean comes first: the one-pass E[x*x] - E[x]**2 cancels to nothing when it is large.
    deviation = x - _centre(x)
    factor = rescaling.factor_for(rows.sum(scalar.squared_magnitude(deviation)))
    scaled = rescaling.difference(x, _centre(x), factor)
    squares = where(
        factor != 1,
        _centred_squares(scaled, partial(rows.sum_if, factor != 1)),
        _centred_squares(deviation, rows.sum),
    )
    return squares / _degrees_of_freedom(x, correction), factor


def _variance(x: Expr, correction: Expr) -> Expr:
    variance, factor = _scaled_variance(x, correction)
    return variance / factor / factor


def _standard_deviation(x: Expr, correction: Expr) -> Expr:
    variance, factor = _scaled_variance(x, correction)
    return scalar.sqrt(variance) / factor


def _std_gradient(grad: Expr, out: Expr, x: Expr, correction: Expr) -> Expr:
    factor = rescaling.factor_for(out * out)
    slope = where(out == 0, 0, grad / (out * factor)) / _degrees_of_freedom(x, correction)
    return scalar.scale(rescaling.difference(x, _centre(x), factor), slope)


VAR = RowOp(
    "var",
    promotion.floats_or_complex,
    _variance,
    gradient=lambda grad, out, x, correction: scalar.scale(
        x - _centre(x), 2 * grad / _degrees_of_freedom(x, correction)
    ),
    settings=["correction"],
    per_row=["correction"],
)
STD = RowOp(
    "std",
    promotion.floats_or_complex,
    _standard_deviation,
    _std_gradient,
    settings=["correction"],
    per_row=["correction"],
)


def _deviation(
    op: RowOp,
    input: Tensor,
    dim: Any,
    unbiased: bool | None,
    correction: float | None,
    keepdim: bool,
) -> tuple[Tensor, tuple[int, ...]]:
    if isinstance(dim, bool):  # The old form, `x.var(False)`.
        dim, unbiased = None, dim
    dims = reduced_dims(input, dim, op.__name__)
    lost = float(unbiased is not False) if correction is None else float(correction)
    result = op(dims, keepdim, input, lost)[0]
    if input._spec.numel <= lost * result._spec.numel and result._spec.numel:
        warnings.warn(
            f"{op.__name__}(): degrees of freedom is <= 0 for {input._spec}", stacklevel=3
        )
    return result, dims


@public
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The variance over `dim`, dividing by the count less `correction` (1 by default)."""
    dims = dim if axis is None else axis
    return mutation.deliver(
        _deviation(VAR, input, dims, unbiased, correction, keepdim or keepdims)[0], out
    )


@public
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` together."""
    result, dims = _deviation(VAR, input, dim, unbiased, correction, keepdim)
    return result, MEAN(dims, keepdim, input)[0]


@public
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The standard deviation over `dim`, dividing by the count less `correction` (1 by default)."""
    dims = dim if axis is None else axis
    return mutation.deliver(
        _deviation(STD, input, dims, unbiased, correction, keepdim or keepdims)[0], out
    )


@public
def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` together."""
    result, dims = _deviation(STD, input, dim, unbiased, correction, keepdim)
    return result, MEAN(dims, keepdim, input)[0]


def _euclidean_norm(x: Expr, p: Expr) -> Expr:
    plain = rows.sum(scalar.squared_magnitude(x))
    factor = rescaling.factor_for(plain)
    scaled = rows.sum_if(factor != 1, scalar.squared_magnitude(scalar.scale(x, factor)))
    return scalar.sqrt(where(factor != 1, scaled, plain)) / factor


def _euclidean_gradient(grad: Expr, out: Expr, x: Expr, p: Expr) -> Expr:
    factor = rescaling.factor_for(out * out)
    return scalar.scale(scalar.scale(x, factor), where(out == 0, 0, grad / (out * factor)))


def _p_norm(x: Expr, p: Expr) -> Expr:
    """In units of the element that counts most. Powers near 0 bring any number into range."""
    order = scalar.real(p)
    leading = where(order > 0, rows.max(abs(x)), rows.min(abs(x)))
    is_scaled = (leading > 0) & (leading < math.inf) & (abs(order) > 0.5)
    unit = where(is_scaled, leading, 1)
    return scalar.pow(rows.sum(scalar.pow(abs(x) / unit, order)), 1 / order) * unit


def _norm_gradient(grad: Expr, out: Expr, x: Expr, p: Expr) -> Expr:
    slope = where((x == 0) | (out == 0), 0, scalar.pow(abs(x) / out, scalar.real(p) - 1))
    return scalar.scale(scalar.sign(x), grad * slope)


def _norm(formula: Any, gradient: Any = None) -> RowOp:
    return RowOp(
        "norm",
        promotion.floats_or_complex,
        formula,
        gradient,
        node="LinalgVectorNormBackward0",
        settings=["p"],
        per_row=["p"],
    )


_P_NORM = _norm(_p_norm, _norm_gradient)
_COMMON_NORMS = {
    0: _norm(lambda x, p: cast(rows.count(x != 0), x.dtype.to_real())),
    1: _norm(lambda x, p: rows.sum(abs(x))),
    2: _norm(_euclidean_norm, _euclidean_gradient),
    math.inf: _norm(lambda x, p: rows.max(abs(x))),
    -math.inf: _norm(lambda x, p: rows.min(abs(x))),
}


@public
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The `p`-norm of the elements over `dim`, taken as one vector. The default is Euclidean."""
    dims = reduced_dims(input, dim, "norm")
    source = input if dtype is None else input.to(dtype)
    if p == "nuc":
        return mutation.deliver(nuclear_norm(source, dims, keepdim), out)
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', got {p!r}")
    order = 2.0 if p is None or isinstance(p, str) else float(p)
    if (order < 0 or order == math.inf) and any(
        input._spec.shape[each] == 0 for each in dims if input.ndim
    ):
        raise RuntimeError(f"the {order}-norm of nothing is undefined, for {input._spec}")
    return mutation.deliver(_COMMON_NORMS.get(order, _P_NORM)(dims, keepdim, source, order)[0], out)


@public
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm of `input - other`."""
    expect_tensor(input, "dist")
    return norm(input - other, p)


@public
def renorm(
    input: Tensor, p: float, dim: Dim, maxnorm: float, *, out: Tensor | None = None
) -> Tensor:
    """Scale down each slice along `dim` whose `p`-norm is above `maxnorm`, to that norm."""
    spec = expect_tensor(input, "renorm")
    if spec.ndim < 2 or isinstance(p, complex) or not p > 0 or not maxnorm >= 0:
        raise RuntimeError(
            f"renorm needs at least 2 dimensions, p > 0 and maxnorm >= 0, got {spec}, {p} and "
            f"{maxnorm}"
        )
    at = spec.dim(dim)
    wide = input.to(dtypes.in_registers(spec.dtype))
    norms = norm(wide, p, [each for each in range(spec.ndim) if each != at], keepdim=True)
    is_long = norms > maxnorm
    # PyTorch's margin of 1e-7 keeps a result below `maxnorm`. It must not swamp a small norm.
    divisors = (norms + (norms.detach() * 1e-6).clamp(max=1e-7)).where(is_long, 1)
    result = wide / divisors * norms.new_ones(()).where(~is_long, maxnorm)
    return mutation.deliver(result.to(spec.dtype), out)


@public
def renorm_(self: Tensor, p: float, dim: Dim, maxnorm: float) -> Tensor:
    """In-place `renorm`."""
    return mutation.apply_in_place(renorm, self, p, dim, maxnorm)
