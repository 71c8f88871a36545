"""Variances, covariances and norms."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public, public_partial
from workbench.core.formula import RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.ops import rescaling
from workbench.ops.composites import every_example, named, paired, unnamed
from workbench.ops.matrices.singular import nuclear_norm
from workbench.ops.pointwise.complex_numbers import view_as_complex, view_as_real
from workbench.ops.reduction.sums import MEAN, reduced_dims
from workbench.ops.rescaling import UNIT
from workbench.spec import dtypes, names as name_rules
from workbench.spec.devices import META
from workbench.spec.dtypes import DTypeLike, Kind
from workbench.spec.spec import Dim, Dims, Spec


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


def _spread(
    op: RowOp,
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
    dims = dim if axis is None else axis
    result, _ = _deviation(op, input, dims, unbiased, correction, keepdim or keepdims)
    return mutation.deliver(result, out)


var = public_partial(
    "var",
    _spread,
    VAR,
    "The variance over `dim`, dividing by the count less `correction` (1 by default).",
)
std = public_partial(
    "std",
    _spread,
    STD,
    "The standard deviation over `dim`, dividing by the count less `correction` (1 by default).",
)


def _with_mean(
    op: RowOp,
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    result, dims = _deviation(op, input, dim, unbiased, correction, keepdim)
    return result, MEAN(dims, keepdim, input)[0]


var_mean = public_partial("var_mean", _with_mean, VAR, "`var` and `mean` together.")
std_mean = public_partial("std_mean", _with_mean, STD, "`std` and `mean` together.")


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


def norm_op(order: float) -> RowOp:
    """The op for `x, order`."""
    return _COMMON_NORMS.get(order, _P_NORM)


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
    return mutation.deliver(norm_op(order)(dims, keepdim, source, order)[0], out)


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
    result = (wide / divisors).mul_(norms.new_ones(()).where(~is_long, maxnorm))
    return mutation.deliver(result.to(spec.dtype), out)


@public
def renorm_(self: Tensor, p: float, dim: Dim, maxnorm: float) -> Tensor:
    """In-place `renorm`."""
    return mutation.apply_in_place(renorm, self, p, dim, maxnorm)


def _weights(given: Tensor, data: Spec, kind: Kind, argument: str) -> Tensor:
    spec, count = expect_tensor(given, "cov", argument), (data.shape or (1,))[-1]
    if spec.ndim > 1 or spec.numel != count or spec.dtype.kind is not kind:
        raise RuntimeError(
            f"cov: {argument} must be {count} {kind.name.lower()} values, one for each "
            f"observation, got {spec}"
        )
    if spec.device is not META and every_example(given < 0).any():
        raise RuntimeError(f"cov: {argument} cannot be negative")
    return unnamed(paired(given, data, "cov", [-1]))


def _units(data: Tensor) -> Tensor:
    """For each row, a power of two about as large as its largest element."""
    return UNIT((max(data.ndim - 1, 0),), True, data.detach())[0]


@public
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariance matrix of variables that are the rows of `input`; columns are observations.

    `fweights` says how often each observation occurred, and `aweights` how much it matters.
    """
    spec = expect_tensor(input, "cov")
    if spec.ndim > 2 or spec.dtype is dtypes.bool:
        raise RuntimeError(f"cov expects numbers in at most two dimensions, got {spec}")
    data = unnamed(input if spec.ndim == 2 else input.reshape(1, spec.numel))
    type = promotion.int_to_float(spec.dtype)
    if aweights is not None:
        type = dtypes.promote_ranked([[type, expect_tensor(aweights, "cov", "aweights").dtype]])
    data = data.to(dtypes.in_registers(type))  # A half type could not even count the observations.
    count, real = data.shape[1], data.dtype.to_real()
    weights = importance = data.new_ones(count, dtype=real)
    if aweights is not None:
        weights = importance = _weights(aweights, spec, Kind.FLOAT, "aweights").to(real)
    if fweights is not None:
        weights = weights * _weights(fweights, spec, Kind.INTEGER, "fweights")
    total = weights.sum()
    freedom = total - correction * (1 if aweights is None else (weights * importance).sum() / total)
    if spec.device is not META:
        if (fweights is not None or aweights is not None) and total == 0:
            raise RuntimeError("cov: the weights sum to zero, so they cannot be normalized")
        if freedom <= 0:
            warnings.warn(f"cov(): degrees of freedom is <= 0 for {spec}", stacklevel=2)
    # With weights that add up to less than 1, no sum is larger than the result could be.
    unit = 2 * _units(total.view(1))
    centred, weights, total, freedom = data, weights / unit, total / unit, freedom / unit
    for _ in range(2):  # The second turn takes out the first mean's rounding error.
        centred = centred - (centred * weights).sum(1, keepdim=True) / total
    result = (centred @ (centred * weights).mH / freedom.clamp(min=0)).to(type)
    variables = 0 if spec.ndim == 2 else None
    return named(result, name_rules.follow(spec.names, [variables, None])).squeeze()


@public
def corrcoef(input: Tensor) -> Tensor:
    """The correlation, from -1 to 1, of each pair of variables that are the rows of `input`."""
    spec = expect_tensor(input, "corrcoef")
    if spec.dtype is dtypes.bool:
        raise RuntimeError(f"corrcoef expects numbers, got {spec}")
    type = promotion.int_to_float(spec.dtype)
    data = input.to(dtypes.in_registers(type))
    covariance = cov(data / _units(data))  # A variable's unit makes no difference.
    if not covariance.ndim:
        return (covariance / covariance).to(type)
    deviations = covariance.diagonal().real.sqrt()
    result = covariance / deviations.unsqueeze(1) / unnamed(deviations)
    # Rounding can take a perfect correlation just past 1.
    if result.is_complex():
        return view_as_complex(view_as_real(result).clamp(-1, 1))
    return result.clamp(-1, 1).to(type)
