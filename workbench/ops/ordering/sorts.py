"""Sorting, the largest few elements, and the distinct ones."""

from __future__ import annotations

import operator
from typing import Any

from workbench.core import mutation, return_types
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.execution import copy_values, filled, signatures
from workbench.core.host import expect_operand
from workbench.core.promotion import common_dtype
from workbench.core.return_types import ValuesAndIndices
from workbench.ops.composites import expect_values, length_along, named, unnamed, without_derivative
from workbench.ops.indexing.binary_search import bisect
from workbench.ops.indexing.gathers import gather_own
from workbench.ops.indexing.masks import true_positions
from workbench.ops.ordering.ranks import SORT_KEY, Ranks, indices_of, ranked
from workbench.ops.reduction.extremes import deliver_pair
from workbench.ops.shapes.concatenation import cat
from workbench.spec import dtypes
from workbench.spec.spec import Dim, contiguous_spec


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
    return indices_of(input, at, Ranks(length_along(spec, at), 0, bool(descending)))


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
    spec = expect_tensor(input, "sort")
    at = spec.dim(dim if axis is None else axis)
    found = ranked(input, at, Ranks(length_along(spec, at), 0, bool(descending)))
    return deliver_pair(return_types.sort, *found, out)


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
    found = ranked(input, at, Ranks(operator.index(k), 0, bool(largest)))
    return deliver_pair(return_types.topk, *found, out)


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


def _dictionary_order(rows: Tensor) -> Tensor:
    """The indices that sort a matrix's rows: by the first column, ties by the second, and so on.

    Two columns of ranks merge into one number that orders as the pair does. That halves the
    columns each time, so the number of sorts is only their logarithm.
    """
    keys, count = rows.t(), len(rows)
    while len(keys) > 1:
        values, order = keys.sort()
        ranks = order.scatter(1, order, run_starts(SORT_KEY(values, False)).cumsum(1))
        ranks = cat([ranks, ranks[-1:]]) if len(ranks) % 2 else ranks
        keys = ranks[1::2].add(ranks[::2], alpha=count + 1)
    return argsort(keys[0])


def _distinct(
    input: Tensor, dim: Dim | None, sorts: bool, return_inverse: bool, return_counts: bool
) -> Any:
    function = "unique" if sorts else "unique_consecutive"
    spec = expect_tensor(input, function)
    expect_values(spec, function)
    source = unnamed(input.detach())
    source, at = (source.flatten(), 0) if dim is None else (source, spec.dim(dim))
    count = source.size(at)
    if dim is not None and (spec.shape.count(0) > 1 or (count and not spec.numel)):
        raise RuntimeError(f"{function}: only dimension {at} of {spec} may be empty")
    source = source.movedim(at, 0) if at else source
    if source.ndim == 1:
        order = argsort(source) if sorts else None
        is_new = run_starts(source if order is None else gather_own(source, 0, order))
    else:
        rows = source.reshape(count, spec.numel // count if count else 1)
        order = _dictionary_order(rows) if sorts else None
        is_new = run_starts((rows if order is None else rows.index_select(0, order)).t()).any(0)
    starts = true_positions(is_new, function)
    values = source.index_select(0, starts if order is None else gather_own(order, 0, starts))
    values = values.movedim(0, at) if at else values
    results = [
        without_derivative(named(values, None if dim is None else spec.names), function, input)
    ]
    if return_inverse:
        groups = is_new.cumsum(0).sub_(1)
        groups = groups if order is None else groups.scatter(0, order, groups)
        results.append(named(groups.view(spec.shape), spec.names) if dim is None else groups)
    if return_counts:
        results.append(starts.diff(append=starts.new_full((1,), count)))
    return results[0] if len(results) == 1 else tuple(results)


@public
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: Dim | None = None,
) -> Any:
    """The distinct elements, or distinct slices along `dim`, always in ascending order.

    On request it also returns where each element went, and how often each one occurs.
    """
    return _distinct(input, dim, True, return_inverse, return_counts)


@public
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: Dim | None = None
) -> Any:
    """`unique` that merges only neighbours, and keeps their order."""
    return _distinct(input, dim, False, return_inverse, return_counts)


@public
def isin(
    elements: Operand,
    test_elements: Operand,
    *,
    assume_unique: bool = False,
    invert: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Whether each of `elements` occurs among `test_elements`."""
    operands = [expect_operand(each, "isin") for each in (elements, test_elements)]
    first = operands[0] if isinstance(operands[0], Tensor) else operands[1]
    if not isinstance(first, Tensor):
        raise TypeError("isin(): at least one argument must be a Tensor")
    type = common_dtype(signatures(operands))
    if type is dtypes.bool or type.is_complex:
        raise RuntimeError(f"isin is not implemented for {type.name}")
    if not isinstance(operands[0], Tensor) or not isinstance(operands[1], Tensor):
        is_whole = isinstance(operands[0], Tensor)
        found = first.eq(operands[1]) if is_whole else first.eq(operands[0]).any().bool()
    else:
        wanted, members = (each.detach().to(type) for each in (operands[0], operands[1]))
        # Sort keys put NaN in order too, which a binary search needs. It is never a member.
        table, keys = SORT_KEY(members.flatten(), False).sort().values, SORT_KEY(wanted, False)
        found = (
            bisect(table, keys, right=False) < bisect(table, keys, right=True)
        ) & ~wanted.isnan()
    return mutation.deliver(~found if invert else found, out)
