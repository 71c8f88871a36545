"""Finding the elements that have given ranks in a row's stable order.

On the CPU that is one kernel, which holds a row at a time. Elsewhere it is put together from int64
keys, the back end's sort of whole rows, and reductions.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.core import promotion
from workbench.core.base import Operand, Tensor, allocate
from workbench.core.execution import launch
from workbench.core.formula import Pointwise, RowOp
from workbench.core.op import routine
from workbench.core.views import recording_edges
from workbench.kernels import rows, scalar
from workbench.kernels.backend import Launch, backend_for
from workbench.kernels.cpu import sorting
from workbench.kernels.cpu.sorting import Ranks as Ranks
from workbench.kernels.expression import Expr, cast, where
from workbench.kernels.faults import fault_error
from workbench.kernels.work import OpaqueWork
from workbench.modes import on_ops
from workbench.ops.composites import named, unnamed
from workbench.ops.indexing.gathers import gather_own
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import counting
from workbench.spec import dtypes, names as name_rules
from workbench.spec.caching import plan_cache
from workbench.spec.devices import CPU
from workbench.spec.spec import Spec, contiguous_spec


def indices_of(input: Tensor, at: int, ranks: Ranks) -> Tensor:
    """The indices along `at` of the elements that have these ranks."""
    if _has_kernel(input._spec, ranks):
        return _rank_rows(input, at, ranks, True, False)[0]
    return _order_by_keys(input, at, ranks)


def ranked(input: Tensor, at: int, ranks: Ranks, keepdim: bool = True) -> tuple[Tensor, Tensor]:
    """Those elements, and their indices. One rank may do without its dimension."""
    # The kernel's own copies have no derivative, in either direction.
    if _has_kernel(input._spec, ranks) and not (on_ops or recording_edges([input])):
        indices, values = _rank_rows(input, at, ranks, keepdim, True)
        return values, indices
    indices = indices_of(input, at, ranks)
    values = gather_own(input, at, indices)
    return (values, indices) if keepdim else (values.squeeze(at), indices.squeeze(at))


# On the CPU


def _has_kernel(spec: Spec, ranks: Ranks) -> bool:
    is_plain = spec.device is CPU and not spec.is_flipped
    return is_plain and bool(spec.ndim and ranks.count) and sorting.can_rank(spec.dtype)


@plan_cache
def _plan(
    spec: Spec, at: int, ranks: Ranks, keepdim: bool, with_values: bool
) -> tuple[list[Spec], Launch | None]:
    shape = (*spec.shape[:at], ranks.count, *spec.shape[at + 1 :])
    kept = [dim for dim in range(spec.ndim) if keepdim or dim != at]
    sizes, names = tuple(shape[dim] for dim in kept), name_rules.follow(spec.names, kept)
    types = [dtypes.int64, spec.dtype][: 1 + with_values]
    results = [contiguous_spec(sizes, type, CPU, names) for type in types]
    if not spec.numel:
        return results, None
    kernel = sorting.rank(spec, at, ranks, spec.with_shape(shape), with_values)
    return results, Launch(kernel.run, OpaqueWork("sort", (1, 2)[: len(results)]))


@routine("rank")
def _rank_rows(
    input: Tensor, at: int, ranks: Ranks, keepdim: bool, with_values: bool
) -> list[Tensor]:
    specs, kernel = _plan(input._spec, at, ranks, keepdim, with_values)
    results = list(map(allocate, specs))
    if kernel and (status := launch(kernel, input, *results)):
        raise fault_error(status, f"sort of {input._spec}")
    return results


# On any device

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


def _whole_order(input: Tensor, at: int, descending: bool) -> Tensor:
    is_last = at >= input._spec.ndim - 1
    keys = SORT_KEY.binary(input if is_last else input.detach().movedim(at, -1), descending)
    found = _sort_rows(keys.contiguous())
    return found if is_last else found.movedim(-1, at).contiguous().detach()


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
    groups = _sort_rows(keys.unflatten(-1, (-1, width)).amin(-1)).narrow(-1, 0, count)
    groups = gather_own(groups, keys.ndim - 1, _whole_order(groups, keys.ndim - 1, False))
    places = (groups.unsqueeze(-1) * width + counting((width,), keys.device)).flatten(-2)
    chosen = _sort_rows(gather_own(keys, keys.ndim - 1, places)).narrow_copy(-1, 0, count)
    order = gather_own(places, keys.ndim - 1, chosen).movedim(-1, at)
    return named(order.contiguous().detach(), input._spec.names)


def _middle(order: Expr, x: Expr, skips_nan: Expr) -> Expr:
    """The index of the median, among the indices that sort the row."""
    # NaN sorts last, so the first one has the rank that counts the other elements.
    count = rows.count(~scalar.isnan(x))
    middle = scalar.maximum(count - 1, 0) >> 1
    rank = where(skips_nan | (count == rows.length(count)), middle, count)
    return rows.sum(where(rows.position() == rank, order, 0))


_MIDDLE = RowOp(
    "median", promotion.ordered, _middle, own_dtype=["order", "skips_nan"], per_row=["skips_nan"]
)


def _order_by_keys(input: Tensor, at: int, ranks: Ranks) -> Tensor:
    spec, (count, first, descending) = input._spec, ranks
    # A search is much quicker than a sort, but has a fixed cost, and finds only one element.
    if first == 0 < count <= min(_MOST_SEARCHES, spec.numel // 512):
        return _first_few(input, count, at, descending)
    is_long = spec.numel >= _LEAST_GROUPED and spec.shape[at] >= _LEAST_PER_CHOICE * count
    if first == 0 < count and is_long:
        return _first_of_groups(input, count, at, descending)
    whole = _whole_order(input, at, descending)
    if not spec.ndim or count == spec.shape[at]:
        return whole
    if isinstance(first, str):
        return _MIDDLE((at,), True, whole, input, first == "nanmedian")[0].contiguous()
    return whole.narrow_copy(at, first, count)
