"""The distances between all pairs of points, with no tensor of all their differences.

A row op runs over a view that pairs the points up. Its own derivative would be as large as that
view, so the gradient is a second row op, which sums over a point's partners as it goes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

from workbench.core import promotion
from workbench.core.base import Tensor, restride
from workbench.core.formula import Pointwise, RowOp
from workbench.core.primitive import Primitive
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.ops.indexing.selection import PUT, TAKE, Selection
from workbench.ops.reduction.statistics import norm_op
from workbench.ops.rescaling import UNIT, over
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import counting
from workbench.spec import dtypes, shapes

# From the differences

# The derivative of a `p`-norm by an element that is not 0. As in PyTorch, ties do not share it.
_SLOPES: dict[float | None, Callable[[Expr, Expr, Expr], Expr]] = {
    0: lambda x, norm, p: scalar.sign(x) * 0,
    1: lambda x, norm, p: scalar.sign(x),
    2: lambda x, norm, p: over(x, norm),
    math.inf: lambda x, norm, p: where(abs(x) == norm, scalar.sign(x), 0),
    None: lambda x, norm, p: scalar.scale(scalar.sign(x), scalar.pow(abs(x) / norm, p - 1)),
}


@functools.cache
def _ops(order: float | None) -> tuple[RowOp, RowOp]:
    """For one of the orders above: the distance of two points, and the gradient of one point."""
    norm, rule = norm_op(3 if order is None else order).formula, promotion.floats_or_complex

    def distance(a: Expr, b: Expr, p: Expr) -> Expr:
        if order == 2 and a.dtype is dtypes.float32:
            # These squares all fit, so a point's distance from itself costs no rescaled sum.
            difference = cast(a - b, dtypes.float64)
            return cast(scalar.sqrt(rows.sum(difference * difference)), a.dtype)
        return norm(a - b, p)  # type: ignore[no-any-return]

    def pull(b: Expr, a: Expr, distance: Expr, grad: Expr, p: Expr) -> Expr:
        distance, grad, p = map(scalar.real, (distance, grad, p))
        if order == 2 and a.dtype is dtypes.float32:
            # One division for each pair. Its result may not fit, but the sum is in float64 anyway.
            weight = cast(grad, dtypes.float64) / cast(distance, dtypes.float64)
            terms = where(distance == 0, 0, cast(a - b, dtypes.float64) * weight)
            return cast(rows.sum(terms), a.dtype)
        slope = scalar.scale(_SLOPES[order](a - b, distance, p), grad)
        # A distance of 0 has no slope. Only one of order 2 is smooth where `a == b`.
        is_flat = distance == 0 if order == 2 else (distance == 0) | (a == b)
        return rows.sum(where(is_flat, 0, slope))

    return (
        RowOp("cdist", rule, distance, settings=["p"], per_row=["p"]),
        RowOp("cdist_backward", rule, pull, settings=["p"], per_row=["a", "p"]),
    )


def _paired_shape(a: Tensor, b: Tensor) -> shapes.Shape:
    batch = shapes.broadcast([a.shape[:-2], b.shape[:-2]])
    return (*batch, a.shape[-2], *b.shape[-2:])


def _by_feature(points: Tensor) -> Tensor:
    """Many points side by side in memory, so that a vector serves several pairs at once."""
    is_ready = points.shape[-2] < 16 or points.stride(-2) == 1
    return points if is_ready else points.mT.contiguous().mT


def _by_differences(a: Tensor, b: Tensor, p: float) -> Tensor:
    b = _by_feature(b)
    shape, (distance, _) = _paired_shape(a, b), _ops(p if p in _SLOPES else None)
    return distance((len(shape) - 1,), False, a.unsqueeze(-2).expand(shape), b.unsqueeze(-3), p)[0]


def _pull(grad: Tensor, out: Tensor, a: Tensor, b: Tensor, p: float) -> Tensor:
    shape, (_, pull) = _paired_shape(a, b), _ops(p if p in _SLOPES else None)
    partners = b.unsqueeze(-3).expand(shape)
    return pull((len(shape) - 2,), False, partners, a, out.unsqueeze(-1), grad.unsqueeze(-1), p)[0]


BY_DIFFERENCES = Primitive(
    "cdist",
    _by_differences,
    a=_pull,
    b=lambda grad, out, a, b, p: _pull(grad.mT, out.mT, b, a, p),
)

# From a matrix product


def _distance(dot: Expr, a_squared: Expr, b_squared: Expr, a_unit: Expr, b_unit: Expr) -> Expr:
    """From the products of two points that were each divided by their unit."""
    unit = scalar.maximum(a_unit, b_unit)
    a, b = a_unit / unit, b_unit / unit
    squared = a_squared * a * a + b_squared * b * b - 2 * dot * a * b
    return where(squared <= 0, 0, scalar.sqrt(squared) * unit)


_DISTANCE = Pointwise("cdist", promotion.floats, _distance)
# The root has no slope at 0; as for any norm, we take 0.
_WEIGHT = Pointwise(
    "cdist_backward",
    promotion.floats,
    lambda grad, distance, unit: where(distance == 0, 0, grad * (unit / distance)),
)


def _units(points: Tensor) -> Tensor:
    return UNIT((points.ndim - 1,), True, points.detach())[0]


def _by_product(a: Tensor, b: Tensor) -> Tensor:
    a_unit, b_unit = _units(a), _units(b)
    a, b = a / a_unit, b / b_unit
    a_squared, b_squared = ((x * x).sum(-1, keepdim=True) for x in (a, b))
    return _DISTANCE.in_place(a @ b.mT, a_squared, b_squared.mT, a_unit, b_unit.mT)


def _pull_by_product(grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The sum of `grad * (a - b) / distance` over the partners, in the units of each `a`."""
    unit = _units(a)
    weights = _WEIGHT(grad, out, unit)
    return (a / unit) * weights.sum(-1, keepdim=True) - (weights @ b) / unit


_BY_PRODUCT = Primitive(
    "euclidean_dist",
    _by_product,
    a=_pull_by_product,
    b=lambda grad, out, a, b: _pull_by_product(grad.mT, out.mT, b, a),
)


def by_product(a: Tensor, b: Tensor) -> Tensor:
    """By `|a - b|**2 = |a|**2 - 2 a.b + |b|**2`, which is quick but inexact for close points."""
    if b.numel():
        # Far from the origin all points are close. Move it to the nearest corner of their box.
        low, high = b.detach().aminmax(dim=-2, keepdim=True)
        corner = (low.clamp(min=0) + high.clamp(max=0)).nan_to_num(0, 0, 0)
        a, b = a - corner, b - corner
    return _BY_PRODUCT(a, b)


# Within one set of points, each pair once

_PAIRS_AT_ONCE, _MOST_BLOCKS = 1 << 16, 64


def _pair_number(i: Expr, j: Expr, count: Expr, alone: Expr) -> Expr:
    """Where the pair comes in (0, 1), (0, 2), ... (1, 2), ...; or `alone` if it is no pair."""
    low, high = scalar.minimum(i, j), scalar.maximum(i, j)
    return where(i == j, alone, low * count - (low * (low + 1) >> 1) + high - low - 1)


_PAIR_NUMBER = Pointwise("pdist", promotion.int_to_long, _pair_number)


def _blocks(count: int, is_triangle: bool) -> Iterator[slice]:
    """Points with about equally many partners in all, so that one block reuses another's memory."""
    start, pairs = 0, max(_PAIRS_AT_ONCE, count * count // _MOST_BLOCKS)
    pairs //= 2 if is_triangle else 1  # There, some of each block's pairs come twice.
    while start < count:
        stop = min(start + pairs // (count - start if is_triangle else count), count)
        yield slice(start, stop)
        start = stop


def _pairs(points: Tensor, block: slice, first: int, alone: int) -> Selection:
    """The pairs of each point in `block` with each from `first` on."""
    count, place = len(points), points.device
    own = counting((block.stop - block.start, 1), place, block.start)
    numbers = _PAIR_NUMBER(own, counting((count - first,), place, first), count, alone)
    return Selection((numbers,), (0,), numbers._spec.shape, (None, None))


def _within(points: Tensor, p: float) -> Tensor:
    pairs = math.comb(len(points), 2)
    # Each point's distance from itself goes to one spare element.
    result = points.new_empty(pairs + 1, dtype=points.dtype.to_real())
    partners = _by_feature(points)
    for block in _blocks(len(points), is_triangle=True):
        distances = _by_differences(points[block], partners[block.start :], p)
        PUT.in_place(result, _pairs(points, block, block.start, pairs), distances)
    return restride(result, (pairs,), (1,))


def _pull_within(grad: Tensor, out: Tensor, points: Tensor, p: float) -> Tensor:
    if len(points) < 2:
        return points.new_zeros(points.shape)
    pulls = []
    for block in _blocks(len(points), is_triangle=False):
        pairs = _pairs(points, block, 0, 0)
        weights, distances = TAKE(grad, pairs), TAKE(out, pairs)
        weights.diagonal(block.start).zero_()  # These stand for no pair.
        distances.diagonal(block.start).zero_()
        pulls.append(_pull(weights, distances, points[block], points, p))
    return cat(pulls)


WITHIN = Primitive("pdist", _within, points=_pull_within)
