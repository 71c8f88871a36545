"""How variables vary together."""

from __future__ import annotations

import warnings

from workbench.core import promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.ops.complex_numbers import view_as_complex, view_as_real
from workbench.ops.composing import named, unnamed
from workbench.ops.pairing import paired
from workbench.ops.rescaling import UNIT
from workbench.spec import dtypes
from workbench.spec import names as name_rules
from workbench.spec.devices import META
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Spec


def _weights(given: Tensor, data: Spec, kind: Kind, argument: str) -> Tensor:
    spec, count = expect_tensor(given, "cov", argument), (data.shape or (1,))[-1]
    if spec.ndim > 1 or spec.numel != count or spec.dtype.kind is not kind:
        raise RuntimeError(
            f"cov: {argument} must be {count} {kind.name.lower()} values, one for each "
            f"observation, got {spec}"
        )
    if spec.device is not META and (given < 0).any():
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
