"""Counting how many elements fall in each bin."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from workbench.core import mutation, return_types
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.return_types import Histogram
from workbench.ops.composites import (
    expect_floats,
    expect_values,
    laid_along,
    paired,
    unnamed,
    without_derivative,
)
from workbench.ops.indexing.binary_search import bisect
from workbench.ops.shapes.blocks import blocks
from workbench.ops.tensors.factories import linspace
from workbench.spec import dtypes
from workbench.spec.devices import META
from workbench.spec.dtypes import Kind
from workbench.spec.limits import finfo


def _totals(bins: Tensor, count: int, weights: Tensor | None) -> Tensor:
    """The number of elements in each bin, or their weight. Neither is summed in low precision."""
    if weights is None:
        totals = bins.new_zeros(count)
        for block in blocks(bins):
            totals.scatter_(0, bins[block], 1, reduce="add")
        return totals
    return bins.new_zeros(count, dtype=dtypes.float64).index_add(0, bins, weights.double())


@public
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector of integers, or the sum of its weights."""
    spec = expect_tensor(input, "bincount")
    expect_values(spec, "bincount")
    if spec.dtype.kind is not Kind.INTEGER:
        raise NotImplementedError(f"bincount is not implemented for {spec}: it counts integers")
    lowest, highest = (x.item() for x in input.aminmax()) if spec.numel else (0, -1)
    if spec.ndim != 1 or minlength < 0 or lowest < 0:
        raise RuntimeError(
            f"bincount takes a vector and a minlength with no negative values, got {spec} and "
            f"{minlength}"
        )
    weights = paired(weights, spec, "bincount")
    if weights is not None and expect_tensor(weights, "bincount", "weights").shape != spec.shape:
        raise RuntimeError(f"bincount: the weights {weights._spec} do not match {spec}")
    count = max(highest + 1, minlength)
    totals = _totals(unnamed(input).long(), count, weights if spec.numel else None)
    is_single = spec.numel and weights is not None and weights.dtype is dtypes.float32
    return totals.float() if is_single else totals


def _bin_count(bins: Any, function: str) -> int:
    if operator.index(bins) <= 0:
        raise RuntimeError(f"{function}: bins must be > 0, but got {bins}")
    return operator.index(bins)


def _limits(
    values: Tensor, given: Sequence[float] | None, margin: float, function: str
) -> tuple[float, float]:
    """The outer edges: those given, or the values' own. Equal ones move apart by `margin`."""
    if given is not None:
        low, high = map(float, given)
    elif values._spec.numel and values._spec.device is not META:
        low, high = (each.item() for each in values.aminmax())
    else:
        low, high = 0.0, 1.0
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise RuntimeError(f"{function}: [{low}, {high}] is not a finite range")
    return (low - margin, high + margin) if low == high else (low, high)


@public
def histc(
    input: Tensor, bins: int = 100, min: float = 0, max: float = 0, *, out: Tensor | None = None
) -> Tensor:
    """The counts in equal bins from `min` to `max`, or over all the values if the two are equal."""
    spec, count = expect_floats(input, "histc"), _bin_count(bins, "histc")
    values = input.detach().flatten().to(dtypes.in_registers(spec.dtype))
    limits = _limits(values, None if min == max and spec.numel else (min, max), 1, "histc")
    low, high = (values.new_full((), each) for each in limits)
    is_huge = builtins.max(map(abs, limits)) * 2 * count > finfo(values.dtype).max
    unit = 2.0 ** (count.bit_length() + 1) if is_huge else 1.0
    start, end = low / unit, high / unit

    def counts(part: Tensor) -> Tensor:
        places = ((part / unit - start) * count / (end - start)).long().clamp_(0, count - 1)
        if (
            limits[1] - limits[0] <= 2
        ):  # A margin of 1 around equal values is lost if they are large.
            places = places.where(start < end, count // 2)
        # What lies outside goes to one more bin, which is dropped.
        return _totals(
            unnamed(places.where((part >= low) & (part <= high), count)), count + 1, None
        )

    totals = functools.reduce(
        operator.add, (counts(values[each]) for each in blocks(values, count))
    )
    result = totals[:count].to(spec.dtype)
    return mutation.deliver(result, out)


def _edges(values: Tensor, bins: Any, limits: Sequence[float] | None) -> Tensor:
    spec = values._spec
    if not isinstance(bins, Tensor):
        low, high = _limits(values, limits, 0.5, "histogram")
        count = _bin_count(bins, "histogram")
        return linspace(low, high, count + 1, dtype=spec.dtype, device=spec.device)
    if limits is not None:
        raise TypeError("histogram() takes a range only with a number of bins, not with edges")
    if bins.ndim != 1 or len(bins) < 2 or bins.dtype is not spec.dtype:
        raise RuntimeError(
            f"histogram: the edges must be a vector of at least two {spec.dtype.name} values, "
            f"got {bins._spec}"
        )
    return unnamed(bins.detach()).clone()


@public
def histogramdd(
    points: Tensor,
    /,
    bins: int | Sequence[int] | Sequence[Tensor],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """`histogram` of points whose coordinates lie along the last dimension.

    `range` lists the lowest and highest edge of each dimension in turn.
    """
    spec = expect_floats(points, "histogramdd")
    if spec.ndim < 2:
        raise RuntimeError(f"histogramdd: expected at least 2 dimensions, got {spec}")
    columns = unnamed(points.detach()).flatten(0, -2).unbind(1)
    each_bins = bins if isinstance(bins, Sequence) else [bins] * len(columns)
    if len(each_bins) != len(columns) or (range is not None and len(range) != 2 * len(columns)):
        raise RuntimeError(f"histogramdd: bins and range must cover each coordinate of {spec}")
    weight = paired(weight, spec, "histogramdd", builtins.range(spec.ndim - 1))
    if weight is not None and (weight.shape, weight.dtype) != (spec.shape[:-1], spec.dtype):
        raise RuntimeError(f"histogram: {weight._spec} is not one weight for each point of {spec}")

    # Each dimension has one more bin for what lies outside, which is dropped.
    edges, places = [], points.new_zeros(math.prod(spec.shape[:-1]), dtype=dtypes.int64)
    for dim, (values, choice) in enumerate(zip(columns, each_bins, strict=True)):
        edges.append(edge := _edges(values, choice, range and range[2 * dim : 2 * dim + 2]))
        is_inside = (values >= edge[0]) & (values <= edge[-1])
        place = bisect(edge[1:-1], values, right=True).where(is_inside, len(edge) - 1)
        places = place.add(places, alpha=len(edge))
    shape = [len(edge) for edge in edges]
    weights = None if weight is None else weight.detach().flatten()
    totals = _totals(places, math.prod(shape), weights).view(shape)[(slice(-1),) * len(shape)]
    if density:
        totals = totals.double() / totals.sum()
        for dim, edge in enumerate(edges):
            totals = totals / laid_along(edge.diff(), dim, len(edges))
    result = totals.to(spec.dtype).contiguous()
    inputs = [points] if weight is None else [points, weight]
    return return_types.histogramdd(without_derivative(result, "histogram", *inputs), tuple(edges))


@public
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
    out: tuple[Tensor, Tensor] | None = None,
) -> Histogram:
    """The count or weight in each bin, and the edges. `bins` is a number of bins, or their edges.

    A bin includes its left edge, and the last one its right edge too.
    """
    spec = expect_floats(input, "histogram")
    if weight is not None and expect_tensor(weight, "histogram", "weight").numel != spec.numel:
        raise RuntimeError(f"histogram: the weights {weight._spec} do not match {spec}")
    choice: Any = [bins]
    weights = None if weight is None else paired(weight, spec, "histogram").flatten()
    totals, (edges,) = histogramdd(input.reshape(spec.numel, 1), choice, range, weights, density)
    first, second = out or (None, None)
    return return_types.histogram(mutation.deliver(totals, first), mutation.deliver(edges, second))
