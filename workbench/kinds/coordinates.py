"""Algorithms on the two dense parts of a sparse tensor.

`indices` is `[sparse dimensions, entries]` and `values` is `[entries, *dense dimensions]`. No step
here needs memory in proportion to the whole shape.
"""

from __future__ import annotations

from collections.abc import Sequence

from workbench.core.base import Tensor
from workbench.core.primitive import Primitive
from workbench.ops.indexing.binary_search import searchsorted
from workbench.ops.indexing.gathers import repeat_interleave
from workbench.ops.indexing.row_sums import ADD_ROWS, DOT_ROWS, Route
from workbench.ops.indexing.selection import checked_index
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import arange
from workbench.spec import dtypes
from workbench.spec.spec import Spec


def flat_positions(indices: Tensor, shape: Sequence[int]) -> Tensor:
    """Where each entry would lie in a row-major tensor."""
    positions = indices.new_zeros(indices.shape[1])
    for index, size in zip(indices, shape, strict=False):
        positions = index.add(positions, alpha=size)
    return positions


def distinct(indices: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """One entry for each position, in row-major order; and which of those each entry repeats."""
    positions, order = flat_positions(indices, shape).sort()
    is_first = positions.ne(cat([positions.new_full((1,), -1), positions])[:-1])
    groups = order.scatter(0, order, is_first.cumsum(0) - 1)
    return order[is_first], groups


def added_up(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """`count` sums, where `groups` says which one each of the values belongs to."""
    wide = values.to(dtypes.in_registers(values.dtype))
    totals = wide.new_zeros((count, *values.shape[1:]))
    return totals.index_put_((groups,), wide, accumulate=True).to(values.dtype)


def equal_pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Every `i` and `j` for which `a[i] == b[j]`: a database's sort-merge join."""
    ordered, order = b.sort()
    first, stop = searchsorted(ordered, a), searchsorted(ordered, a, right=True)
    left = repeat_interleave(stop - first)
    shift = stop - (stop - first).cumsum(0)
    return left, order[arange(len(left), device=a.device) + shift[left]]


def _route(row: Tensor, column: Tensor, result: Spec, dense: Spec) -> Route:
    targets = checked_index(row, result, 0, trailing=1)
    return Route(checked_index(column, dense, 0, trailing=1), targets, result.shape[0])


def _product(values: Tensor, dense: Tensor, row: Tensor, column: Tensor, height: int) -> Tensor:
    """`result[row] += value * dense[column]`, for each entry."""
    route = _route(row, column, dense._spec.with_shape((height, dense.shape[1])), dense._spec)
    return ADD_ROWS(dense, values.unsqueeze(1), route).to(dense.dtype)


def _values_gradient(grad: Tensor, dense: Tensor, row: Tensor, column: Tensor) -> Tensor:
    return DOT_ROWS(grad, dense, _route(row, column, grad._spec, dense._spec)).squeeze(1)


PRODUCT: Primitive[Tensor] = Primitive(
    "sparse_addmm",
    _product,
    values=_values_gradient,
    dense=lambda grad, values, row, column, dense_spec: PRODUCT(
        values.conj(), grad, column, row, dense_spec.shape[0]
    ),
)
