"""Elements and values chosen by rank: medians, quantiles and the mode."""

from __future__ import annotations

import math
import operator
from typing import Literal, overload

from workbench.core import mutation, promotion, return_types
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public, public_partial
from workbench.core.formula import RowOp
from workbench.core.return_types import ValuesAndIndices
from workbench.kernels import rows
from workbench.kernels.expression import where
from workbench.modes import listener
from workbench.ops.composites import every_example, length_along, named, unnamed
from workbench.ops.indexing.gathers import gather_own
from workbench.ops.ordering.ranks import Ranks, ranked
from workbench.ops.ordering.sorts import run_starts, sort
from workbench.ops.reduction.extremes import deliver_pair
from workbench.ops.shapes.blocks import in_blocks
from workbench.spec import dtypes, names as name_rules
from workbench.spec.devices import META
from workbench.spec.spec import Dim

Pair = tuple[Tensor, Tensor]


def _position(input: Tensor, dim: Dim, function: str) -> int:
    spec = expect_tensor(input, function)
    at = spec.dim(dim)
    if not length_along(spec, at):
        raise IndexError(f"{function}(): there is no element to choose along {at} of {spec}")
    return at


@public
def kthvalue(
    input: Tensor, k: int, dim: Dim = -1, keepdim: bool = False, *, out: Pair | None = None
) -> ValuesAndIndices:
    """The `k`-th smallest element along `dim`, counting from 1, and its index."""
    at = _position(input, dim, "kthvalue")
    if not 1 <= (k := operator.index(k)) <= length_along(input._spec, at):
        raise RuntimeError(f"kthvalue: k={k} is out of range for dimension {at} of {input._spec}")
    return deliver_pair(return_types.kthvalue, *ranked(input, at, Ranks(1, k - 1), keepdim), out)


_RUN_LENGTH = RowOp(
    "mode",
    promotion.any_dtype,
    lambda is_start: rows.position() - rows.MAX.running(where(is_start, rows.position(), 0)),
)


@public
def mode(
    input: Tensor, dim: Dim = -1, keepdim: bool = False, *, out: Pair | None = None
) -> ValuesAndIndices:
    """The most frequent element along `dim`, the smallest on a tie, and where it last occurs."""
    at = _position(input, dim, "mode")

    def place(block: Tensor) -> Tensor:
        values, order = sort(block, at)
        end_of_longest = _RUN_LENGTH((at,), True, run_starts(values, at))[0].argmax(at, True)
        return order.gather(at, end_of_longest)

    indices = in_blocks(place, input.detach() if input.ndim else input.detach().unsqueeze(0), at)
    values = gather_own(input, at, indices)
    if not keepdim or not input.ndim:
        values, indices = values.squeeze(at), indices.squeeze(at)
    return deliver_pair(return_types.mode, values, indices, out)


def _median(
    input: Tensor,
    dim: Dim | None,
    keepdim: bool,
    out: Pair | None,
    function: Literal["median", "nanmedian"],
) -> Tensor | ValuesAndIndices:
    if dim is None:
        return _overall_median(input, function)
    found = ranked(input, _position(input, dim, function), Ranks(1, function), keepdim)
    kind = return_types.median if function == "median" else return_types.nanmedian
    return deliver_pair(kind, *found, out)


def _overall_median(input: Tensor, function: Literal["median", "nanmedian"]) -> Tensor:
    if not expect_tensor(input, function).numel:
        return input.sum().to(input.dtype) * (math.nan if input.is_floating_point() else 0)
    value, _ = ranked(unnamed(input.detach()).flatten(), 0, Ranks(1, function), keepdim=False)
    # A mode may be computing tangents.
    if not (input.requires_grad or (input.is_floating_point() and listener("op"))):
        return value
    # Every element that equals the median gets an equal share of the gradient.
    ties = (input == value) | (input.isnan() & value.isnan())
    return input.where(ties, -math.inf).max()


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(
    input: Tensor, dim: Dim, keepdim: bool = False, *, out: Pair | None = None
) -> ValuesAndIndices: ...
@public
def median(
    input: Tensor,
    dim: Dim | None = None,
    keepdim: bool = False,
    *,
    axis: Dim | None = None,
    out: Pair | None = None,
) -> Tensor | ValuesAndIndices:
    """The middle element, the lower of two, or NaN if there is one; along `dim`, with indices."""
    return _median(input, dim if axis is None else axis, keepdim, out, "median")


@overload
def nanmedian(input: Tensor) -> Tensor: ...
@overload
def nanmedian(
    input: Tensor, dim: Dim, keepdim: bool = False, *, out: Pair | None = None
) -> ValuesAndIndices: ...
@public
def nanmedian(
    input: Tensor, dim: Dim | None = None, keepdim: bool = False, *, out: Pair | None = None
) -> Tensor | ValuesAndIndices:
    """The `median` of the elements that are not NaN."""
    return _median(input, dim, keepdim, out, "nanmedian")


_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}


def _fractions(input: Tensor, q: float | Tensor, function: str) -> Tensor:
    spec = expect_tensor(input, function)
    if not spec.numel or spec.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"{function}() takes a non-empty float32 or float64 tensor, got {spec}")
    if not isinstance(q, Tensor):
        is_valid, q = 0 <= q <= 1, input.new_full((), q)
    elif q.ndim > 1 or q.dtype is not spec.dtype:
        raise RuntimeError(f"{function}(): q must be 0-d or a vector, like {spec}; got {q._spec}")
    else:
        is_valid = q.device is META or bool(every_example((q >= 0) & (q <= 1)).all())
    if not is_valid:
        raise RuntimeError(f"{function}(): q must be in the range [0, 1]")
    return q


def _quantile(
    skips_nan: bool,
    input: Tensor,
    q: float | Tensor,
    dim: Dim | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Tensor | None = None,
) -> Tensor:
    function = "nanquantile" if skips_nan else "quantile"
    fractions, spec = _fractions(input, q, function), input._spec
    if interpolation not in ("linear", "midpoint", *_ROUNDINGS):
        raise RuntimeError(
            f"{function}(): interpolation must be linear, lower, higher, midpoint or nearest, "
            f"got {interpolation!r}"
        )
    reduced = range(spec.ndim) if dim is None else [spec.dim(dim)]
    lines = input.flatten() if dim is None or not spec.ndim else input.movedim(dim, -1)
    ordered = unnamed(lines).sort().values
    last, missing = ordered.shape[-1] - 1, ordered.isnan().sum(-1, keepdim=True)
    # Beyond 2**24 elements, float32 cannot tell neighbouring ranks apart.
    steps = unnamed(fractions).flatten().to(spec.dtype if last <= 2**24 else dtypes.float64)
    ranks = steps * (last - missing).clamp_(min=0)
    if not skips_nan:
        ranks = ranks.masked_fill(missing > 0, last)
    if interpolation in _ROUNDINGS:
        values = ordered.gather(-1, getattr(ranks, _ROUNDINGS[interpolation])().long())
    else:
        below, above = ranks.long(), ranks.ceil().long()
        weight = 0.5 if interpolation == "midpoint" else (ranks - below).to(spec.dtype)
        low, high = ordered.gather(-1, below), ordered.gather(-1, above)
        values = low.lerp(high, weight)

    kept = [each for each in range(spec.ndim) if keepdim or each not in reduced]
    shape = [1 if each in reduced else spec.shape[each] for each in kept]
    result = values.movedim(-1, 0).reshape([*fractions.shape, *shape])
    names = name_rules.tidy([*fractions.names, *(input.names[each] for each in kept)])
    return mutation.deliver(named(result, names), out)


quantile = public_partial(
    "quantile",
    _quantile,
    False,
    """The value that a fraction `q` of the elements lie below. A vector `q` adds a first dimension.

    Between two elements it interpolates: linear, lower, higher, midpoint or nearest.
    """,
)
nanquantile = public_partial(
    "nanquantile", _quantile, True, "The `quantile` of the elements that are not NaN."
)
