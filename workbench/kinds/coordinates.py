"""Algorithms on the two dense parts of a sparse tensor.

`indices` is `[sparse dimensions, entries]` and `values` is `[entries, *dense dimensions]`. No step
here needs memory in proportion to the whole shape.
"""

from __future__ import annotations

from collections.abc import Sequence

from workbench.core.base import Tensor, restride
from workbench.core.execution import execute, filled
from workbench.core.primitive import Primitive
from workbench.kernels import rows, scalar
from workbench.kernels.expression import operand
from workbench.kernels.program import Output, Program
from workbench.ops.indexing.selection import checked_index
from workbench.ops.shapes.concatenation import cat
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache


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


@plan_cache
def _product_program(type: dtypes.dtype) -> Program:
    """`result[row] += value * dense[column]`, for each entry and each column of the result."""
    row, row_stride, column, column_stride = (operand(i, dtypes.int64) for i in range(3, 7))
    term = operand(2, type) * scalar.gather(operand(1, type), column * column_stride)
    output = Output(term, type, into=0, offset=row * row_stride, combine=rows.SUM)
    return Program("sparse_mm", (type, type, type, *[dtypes.int64] * 4), (output,))


def _product(values: Tensor, dense: Tensor, row: Tensor, column: Tensor, height: int) -> Tensor:
    count, width = len(values), dense.shape[1]
    result = filled(dense._spec.with_shape((height, width)), 0)
    if count and width:
        execute(
            _product_program(dense.dtype),
            (count, width),
            restride(result, (count, width), (0, 1)),
            restride(dense, (count, width), (0, dense.stride(1))),
            values.unsqueeze(1),
            checked_index(row, result._spec, 0).unsqueeze(1),
            width,
            checked_index(column, dense._spec, 0).unsqueeze(1),
            dense.stride(0),
        )
    return result


PRODUCT: Primitive[Tensor] = Primitive(
    "sparse_addmm",
    _product,
    values=lambda grad, dense, row, column: (grad[row] * dense[column].conj()).sum(1),
    dense=lambda grad, values, row, column, dense_spec: PRODUCT(
        values.conj(), grad, column, row, dense_spec.shape[0]
    ),
)
