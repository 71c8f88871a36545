"""Differences and integrals of sampled functions."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from workbench.core import mutation, promotion
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.ops.composing import laid_along, unnamed
from workbench.ops.joining import cat
from workbench.ops.pairing import paired
from workbench.spec import dtypes
from workbench.spec.dtypes import Number
from workbench.spec.spec import Dim, Dims


def _part(tensor: Tensor, dim: int, start: int | None, stop: int | None) -> Tensor:
    return tensor[(slice(None),) * dim + (slice(start, stop),)]


@public
def diff(
    input: Tensor,
    n: int = 1,
    dim: Dim = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Each element along `dim` less the one before it, `n` times over, after adding any ends."""
    spec = expect_tensor(input, "diff")
    if not spec.ndim or operator.index(n) < 0:
        raise RuntimeError(f"diff needs at least one dimension and n >= 0, got {spec} and n={n}")
    at = spec.dim(dim)
    pieces = [paired(each, spec, "diff") for each in (prepend, input, append) if each is not None]
    result = input.clone() if n == 0 else input if len(pieces) == 1 else cat(pieces, at)
    for _ in range(min(n, result.shape[at] + 1)):
        later, earlier = _part(result, at, 1, None), _part(result, at, None, -1)
        result = later ^ earlier if result.dtype is dtypes.bool else later - earlier
    return mutation.deliver(result, out)


def _as_fractions(values: Tensor) -> Tensor:
    """Integers could overflow in a sum or a difference."""
    return values.to(promotion.int_to_float(values._spec.dtype))


def _widths(coordinates: Tensor, dim: int) -> Tensor:
    """Integers stay integers, since float32 cannot tell large timestamps apart."""
    return diff(coordinates.to(promotion.int_to_long(coordinates._spec.dtype)), dim=dim)


def _areas(
    y: Tensor, x: Tensor | None, dx: Number | None, dim: Dim, function: str
) -> tuple[Tensor, int]:
    """The area of each trapezoid, and the position of `dim` among their dimensions."""
    spec = expect_tensor(y, function, "y")
    if x is not None and dx is not None:
        raise TypeError(f"{function}() takes either x or dx, but not both")
    if spec.dtype is dtypes.bool or (x is not None and x.dtype is dtypes.bool):
        raise RuntimeError(f"{function} is not defined for bool values")
    at, length = spec.dim(dim), y.size(dim)
    y = _as_fractions(y)
    widths: Operand = 1 if dx is None else dx
    if x is not None:
        x = paired(x, spec, function, [at] if x.ndim == 1 else None)
        if x.ndim == 1:
            x = laid_along(x, at, spec.ndim)
        elif x.ndim < spec.ndim:
            x = x[(None,) * (spec.ndim - x.ndim)]
        if x.shape[at] != length:
            raise RuntimeError(f"{function}: {x._spec} is not one x for each sample of {spec}")
        widths = _widths(x, at)
    return (_part(y, at, 1, None) + _part(y, at, None, -1)) * widths / 2, at


@public
def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: Dim = -1
) -> Tensor:
    """The integral of `y` along `dim` by the trapezoid rule, at the points `x` or `dx` apart."""
    areas, at = _areas(y, x, dx, dim, "trapezoid")
    return areas.sum(at)


@public
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: Dim = -1
) -> Tensor:
    """`trapezoid` from the first sample up to each later one."""
    areas, at = _areas(y, x, dx, dim, "cumulative_trapezoid")
    return areas.cumsum(at)


def _slopes(y: Tensor, at: int, spacing: Operand, edge_order: int) -> Tensor:
    """The slope at each sample of the parabola through it and its two neighbours."""
    length = y.shape[at]
    if length <= edge_order:
        raise RuntimeError(f"gradient: dimension {at} of {y._spec} needs {edge_order + 1} samples")
    y = _as_fractions(y)
    if isinstance(spacing, Tensor) and spacing.ndim:
        if spacing.shape != (length,):
            raise RuntimeError(f"gradient: {spacing._spec} is no coordinate for {at} of {y._spec}")
        widths = _widths(unnamed(paired(spacing, y._spec, "gradient", [at])), 0)
    else:
        widths = y.new_ones(length - 1) * spacing
    widths = laid_along(widths, at, y.ndim)
    secants = diff(y, dim=at) / widths
    left, right = _part(widths, at, None, -1), _part(widths, at, 1, None)
    before, after = _part(secants, at, None, -1), _part(secants, at, 1, None)
    first, last = _part(secants, at, None, 1), _part(secants, at, -1, None)
    if edge_order == 2:
        bends = (after - before) / (left + right)
        first = first - _part(bends * left, at, None, 1)
        last = last + _part(bends * right, at, -1, None)
    return cat([first, (before * right + after * left) / (left + right), last], at)


@public
def gradient(
    samples: Tensor,
    /,
    *,
    spacing: Operand | Sequence[Operand] | None = None,
    dim: Dims = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    """Estimate the derivative of a sampled function along each of `dim`, or along all.

    `spacing` is one distance, or for each dimension a distance or a vector of coordinates.
    """
    spec = expect_tensor(samples, "gradient")
    dims = tuple(range(spec.ndim)) if dim is None else spec.dims(dim)
    spacing = 1 if spacing is None else spacing
    each: Any = spacing if isinstance(spacing, Sequence) else [spacing] * len(dims)
    if len(each) != len(dims):
        raise RuntimeError(f"gradient: expected {len(dims)} spacings for {spec}, got {len(each)}")
    if edge_order not in (1, 2) or spec.dtype is dtypes.uint8:
        raise RuntimeError(
            f"gradient takes signed numbers and edge_order 1 or 2, got {spec} and {edge_order}"
        )
    return tuple(
        _slopes(samples, at, step, edge_order) for at, step in zip(dims, each, strict=True)
    )


trapz = trapezoid
