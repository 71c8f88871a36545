"""Variances and norms."""

from __future__ import annotations

import math
import warnings
from typing import Any

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.formula import RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.ops.matrices.singular import nuclear_norm
from workbench.ops.reductions import MEAN, reduced_dims
from workbench.spec.dtypes import DTypeLike
from workbench.spec.spec import Dim, Dims

__all__ = ["dist", "norm", "renorm", "renorm_", "std", "std_mean", "var", "var_mean"]


def _degrees_of_freedom(x: Expr, correction: Expr) -> Expr:
    return scalar.maximum(rows.length(x) - scalar.real(correction), 0)


def _variance(x: Expr, correction: Expr) -> Expr:
    # Two passes: the one-pass E[x*x] - E[x]**2 cancels to nothing when the mean is large.
    return rows.sum(scalar.squared_magnitude(x - rows.mean(x))) / _degrees_of_freedom(x, correction)


def _spread(factor: Expr, x: Expr, correction: Expr) -> Expr:
    return scalar.scale(x - rows.mean(x), factor / _degrees_of_freedom(x, correction))


VAR = RowOp(
    "var",
    promotion.floats_or_complex,
    _variance,
    gradient=lambda grad, out, x, correction: _spread(2 * grad, x, correction),
    settings=["correction"],
    per_row=["correction"],
)
STD = RowOp(
    "std",
    promotion.floats_or_complex,
    lambda x, correction: scalar.sqrt(_variance(x, correction)),
    gradient=lambda grad, out, x, correction: _spread(
        where(out == 0, 0, grad / out), x, correction
    ),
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


_P_NORM = _norm(
    lambda x, p: scalar.pow(rows.sum(scalar.pow(abs(x), scalar.real(p))), 1 / scalar.real(p)),
    _norm_gradient,
)
_COMMON_NORMS = {
    0: _norm(lambda x, p: cast(rows.count(x != 0), x.dtype.to_real())),
    1: _norm(lambda x, p: rows.sum(abs(x))),
    2: _norm(
        lambda x, p: scalar.sqrt(rows.sum(scalar.squared_magnitude(x))),
        lambda grad, out, x, p: scalar.scale(x, where(out == 0, 0, grad / out)),
    ),
    math.inf: _norm(lambda x, p: rows.max(abs(x))),
    -math.inf: _norm(lambda x, p: rows.min(abs(x))),
}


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


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm of `input - other`."""
    expect_tensor(input, "dist")
    return norm(input - other, p)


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
    norms = norm(input, p, [each for each in range(spec.ndim) if each != at], keepdim=True)
    is_long = norms > maxnorm
    factors = (maxnorm / (norms.where(is_long, 1) + 1e-7)).where(is_long, 1)
    return mutation.deliver(input * factors, out)


def renorm_(self: Tensor, p: float, dim: Dim, maxnorm: float) -> Tensor:
    """In-place `renorm`."""
    return mutation.apply_in_place(renorm, self, p, dim, maxnorm)
