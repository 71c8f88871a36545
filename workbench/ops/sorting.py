"""Sorting, and the largest few elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.core import mutation, promotion
from workbench.core.base import Operand, Tensor, allocate, expect_tensor
from workbench.core.dispatch import public
from workbench.core.execution import copy_values, filled, launch
from workbench.core.formula import Pointwise, RowOp
from workbench.core.op import routine
from workbench.kernels import rows, scalar
from workbench.kernels.backend import Launch, backend_for
from workbench.kernels.expression import Expr, cast, where
from workbench.kernels.faults import fault_error
from workbench.kernels.work import OpaqueWork
from workbench.ops.composing import length_along, named, unnamed
from workbench.ops.creation import counting
from workbench.ops.extremes import ValuesAndIndices, deliver_pair
from workbench.ops.gathering import gather_own
from workbench.ops.joining import cat
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Dim, Spec, contiguous_spec

_LAST_KEY = 2**63 - 1  # Only an int64 element can have this key.
_MOST_SEARCHES = 12
# Grouping is for when it spares at least half of the sorting, and there is much to sort.
_LEAST_PER_CHOICE, _LEAST_GROUPED = 16, 1 << 14


def _sort_key(x: Expr, descending: Expr) -> Expr:
    """An int64 that orders as `x` does, with NaN last, so that one kernel sorts every dtype."""
    if x.dtype.is_floating_point:
        size = cast(
            scalar.reinterpret(abs(x), dtypes.int64 if x.dtype is dtypes.float64 else dtypes.int32),
            dtypes.int64,
        )
        key = where(scalar.isnan(x), _LAST_KEY - 1, where(x < 0, -size, size))
    else:
        key = cast(x, dtypes.int64)
    return where(descending, ~key, key)


SORT_KEY = Pointwise("sort", promotion.ordered, _sort_key, own_dtype=["descending"])


@plan_cache
def _sorter(keys: Spec) -> Launch:
    length = keys.shape[-1]
    sorter = backend_for(keys.device).sort(keys.device, keys.numel // length, length)
    return Launch(sorter.run, OpaqueWork("sort", (0, 1)))


@routine("argsort")
def _sort_rows(keys: Tensor) -> Tensor:
    spec = keys._spec
    order = allocate(spec)
    if not spec.ndim or not spec.numel:
        order.zero_()
    elif status := launch(_sorter(spec), keys, order):
        raise fault_error(status, f"sort of {spec}")
    return order


@public
def argsort(
    input: Tensor,
    dim: Dim = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    axis: Dim | None = None,
) -> Tensor:
    """The indices that sort `input` along `dim`. Equal elements always keep their order."""
    spec = expect_tensor(input, "argsort")
    at = spec.dim(dim if axis is None else axis)
    is_last = at >= spec.ndim - 1
    keys = SORT_KEY.binary(input if is_last else input.detach().movedim(at, -1), bool(descending))
    keys = keys.contiguous()
    order = _sort_rows(keys)
    return order if is_last else order.movedim(-1, at).contiguous().detach()


@public
def sort(
    input: Tensor,
    dim: Dim = -1,
    descending: bool = False,
    *,
    stable: bool | None = False,
    axis: Dim | None = None,
    out: tuple[Tensor, Tensor] | None = None,
) -> ValuesAndIndices:
    """The elements in order along `dim`, and where each came from. NaN counts as the largest."""
    dim = dim if axis is None else axis
    order = argsort(input, dim, descending)
    return deliver_pair(gather_own(input, input._spec.dim(dim), order), order, out)


def _next_in_order(key: Expr, last_key: Expr, last_place: Expr) -> tuple[Expr, Expr]:
    is_later = (key > last_key) | ((key == last_key) & (rows.position() > last_place))
    least = rows.min(where(is_later, key, _LAST_KEY))
    return least, rows.first_position(is_later & (key == least))


_NEXT = RowOp("topk", promotion.ordered, _next_in_order, per_row=["last_key", "last_place"])


def _first_few(input: Tensor, count: int, at: int, descending: bool) -> Tensor:
    """The start of `argsort`, by looking `count` times for the key that follows the last one."""
    keys, found = SORT_KEY(input.detach(), descending), []
    last: Sequence[Operand] = ~_LAST_KEY, -1
    for _ in range(count):
        last = _, place = _NEXT((at,), True, keys, *last)
        found.append(place)
    return cat(found, at).contiguous()


def _first_of_groups(input: Tensor, count: int, at: int, descending: bool) -> Tensor:
    """The start of `argsort`. It lies in the `count` groups whose own first keys come first.

    So of `n` keys, only about `2 * sqrt(n * count)` are sorted.
    """
    keys = SORT_KEY(unnamed(input.detach()).movedim(at, -1), descending)
    width = math.isqrt(keys.shape[-1] // count)
    if spare := -keys.shape[-1] % width:  # Coming last, these lose every tie.
        keys = cat([keys, keys.new_full((*keys.shape[:-1], spare), _LAST_KEY)], -1)
    groups = argsort(keys.unflatten(-1, (-1, width)).amin(-1)).narrow(-1, 0, count)
    places = (sort(groups).values.unsqueeze(-1) * width + counting((width,), keys.device)).flatten(
        -2
    )
    chosen = argsort(gather_own(keys, keys.ndim - 1, places)).narrow_copy(-1, 0, count)
    order = gather_own(places, keys.ndim - 1, chosen).movedim(-1, at)
    return named(order.contiguous().detach(), input._spec.names)


@public
def topk(
    input: Tensor,
    k: int,
    dim: Dim = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: tuple[Tensor, Tensor] | None = None,
) -> ValuesAndIndices:
    """The `k` largest or smallest elements along `dim`, in order, and their indices."""
    spec = expect_tensor(input, "topk")
    at = spec.dim(dim)
    length = length_along(spec, at)
    if not 0 <= k <= length:
        raise RuntimeError(f"topk: k={k} is out of range for dimension {dim} of {spec}")
    # A search is much quicker than a sort, but has a fixed cost, and finds only one element.
    if 0 < k <= min(_MOST_SEARCHES, spec.numel // 512):
        order = _first_few(input, k, at, bool(largest))
    elif k and length >= _LEAST_PER_CHOICE * k and spec.numel >= _LEAST_GROUPED:
        order = _first_of_groups(input, k, at, bool(largest))
    else:
        order = argsort(input, at, largest)
        order = order.narrow_copy(at, 0, k) if spec.ndim else order
    return deliver_pair(gather_own(input, at, order), order, out)


@public
def msort(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements in order along the first dimension."""
    return mutation.deliver(sort(input, 0).values, out)


def run_starts(values: Tensor, dim: int = -1) -> Tensor:
    """Whether each element along `dim` is the first, or differs from the one before it."""
    spec = values._spec
    starts = filled(contiguous_spec(spec.shape, dtypes.bool, spec.device), True)
    if (rest := spec.shape[dim] - 1) > 0:
        differs = values.narrow(dim, 1, rest) != values.narrow(dim, 0, rest)
        copy_values(starts.narrow(dim, 1, rest), differs)
    return starts
