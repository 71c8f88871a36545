"""Combining rows of a table into rows of a result, with no tensor of all the rows that are read."""

from __future__ import annotations

from typing import NamedTuple

from workbench.core.base import Operand, Tensor, restride
from workbench.core.execution import execute
from workbench.core.op import routine
from workbench.core.primitive import Primitive
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, operand, unify, where
from workbench.kernels.program import Output, Program
from workbench.ops.indexing.selection import TAKE, Selection
from workbench.ops.tensors.factories import counting
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Spec


class Route(NamedTuple):
    """For each index: the row that it reads, and the row that this goes to.

    Both are private int64 tensors of one shape, whose last dimension is 1. They are in range but
    for -1, which leaves the index out.
    """

    sources: Tensor
    targets: Tensor
    rows: int  # Of the result.
    # What the gradient of each row of the table is divided by, if anything.
    frequencies: Tensor | None = None


_IS_TAKEN = (operand(1, dtypes.int64) >= 0) & (operand(4, dtypes.int64) >= 0)


def _row_element(table: int, type: dtypes.dtype) -> Expr:
    """For three operands from `table` on: a table, a row number and the table's stride."""
    return scalar.gather(operand(table, type), _offset(table))


def _offset(table: int) -> Expr:
    return scalar.maximum(operand(table + 1, dtypes.int64), 0) * operand(table + 2, dtypes.int64)


def _rows_of(table: Tensor, numbers: Tensor) -> tuple[Operand, ...]:
    """Those three operands."""
    (_, features), (stride, step) = table._spec.shape, table._spec.strides
    return restride(table, (1, features), (0, step)), numbers, stride


def _types(*tables: dtypes.dtype) -> tuple[dtypes.dtype, ...]:
    return tuple(each for type in tables for each in (type, dtypes.int64, dtypes.int64))


@plan_cache
def _sum_program(table: dtypes.dtype, total: dtypes.dtype, factor: dtypes.dtype) -> Program:
    term = cast(_row_element(0, table), total) * cast(operand(6, factor), total)
    output = Output(where(_IS_TAKEN, term, 0), total, into=3, offset=_offset(3), combine=rows.SUM)
    return Program("embedding_bag", (*_types(table, total), factor), (output,))


@plan_cache
def _dot_program(a: dtypes.dtype, b: dtypes.dtype) -> Program:
    first, second = unify(_row_element(0, a), _row_element(3, b))
    total = rows.sum(where(_IS_TAKEN, first * scalar.conj(second), 0))
    return Program("embedding_bag", _types(a, b), (Output(total, total.dtype, per_row=True),))


def _add_rows(table: Tensor, factors: Tensor, route: Route) -> Tensor:
    """`result[targets[i]] += factors[i] * table[sources[i]]`. Half types add up in float32."""
    total = dtypes.in_registers(dtypes.promote_types(table.dtype, factors.dtype))
    result = table.new_zeros(route.rows, table.shape[1], dtype=total)
    operands = *_rows_of(table, route.sources), *_rows_of(result, route.targets), factors
    shape = *route.sources.shape[:-1], table.shape[1]
    if table.numel() and result.numel():
        execute(_sum_program(table.dtype, total, factors.dtype), shape, *operands)
    return result


def _dot_rows(a: Tensor, b: Tensor, route: Route) -> Tensor:
    """`a[targets[i]] . conj(b[sources[i]])`, in the shape of the route."""
    program, shape = _dot_program(a.dtype, b.dtype), (*route.sources.shape[:-1], a.shape[1])
    result = a.new_zeros(route.sources.shape, dtype=program.outputs[0].dtype)
    operands = *_rows_of(a, route.targets), *_rows_of(b, route.sources), result
    if a.numel() and b.numel():
        execute(program, shape, *operands, reduced=(len(shape) - 1,))
    return result


def _back(route: Route, table_spec: Spec) -> Route:
    return Route(route.targets, route.sources, table_spec.shape[0])


def _table_gradient(grad: Tensor, factors: Tensor, route: Route, table_spec: Spec) -> Tensor:
    result = ADD_ROWS(grad, factors.conj(), _back(route, table_spec))
    return result if route.frequencies is None else result / route.frequencies


ADD_ROWS: Primitive[Tensor] = Primitive(
    "embedding_bag",
    _add_rows,
    table=_table_gradient,
    factors=lambda grad, table, route: DOT_ROWS(grad, table, route),
)
DOT_ROWS: Primitive[Tensor] = Primitive(
    "embedding_bag_per_sample_weights_backward",
    _dot_rows,
    a=lambda grad, b, route: ADD_ROWS(b, grad, route),
    b=lambda grad, a, route, b_spec: ADD_ROWS(a, grad.conj(), _back(route, b_spec)),
)

# The maximum


@plan_cache
def _peak_program(type: dtypes.dtype) -> Program:
    value = _row_element(0, type)
    counted = where(_IS_TAKEN, value, rows.extremes(value.dtype)[0])
    output = Output(counted, type, into=3, offset=_offset(3), combine=rows.MAX)
    return Program("embedding_bag", _types(type, type), (output,))


@plan_cache
def _winner_program(type: dtypes.dtype) -> Program:
    """The least key among the elements that equal their peak. Its last bits are the source row."""
    value, key = _row_element(0, type), operand(9, dtypes.int64) + operand(1, dtypes.int64)
    wins = _IS_TAKEN & rows.is_chosen(value, _row_element(3, type))
    output = Output(
        where(wins, key, _NO_KEY), dtypes.int64, into=6, offset=_offset(6), combine=rows.MIN
    )
    return Program("embedding_bag", (*_types(type, type, dtypes.int64), dtypes.int64), (output,))


_NO_KEY = 1 << 62


@routine("embedding_bag_max_indices")
def _winners(table: Tensor, route: Route, bits: int) -> Tensor:
    features = table.shape[1]
    shape = *route.sources.shape[:-1], features
    peaks = table.new_full((route.rows, features), rows.extremes(table.dtype)[0])
    keys = table.new_full((route.rows, features), _NO_KEY, dtype=dtypes.int64)
    operands = *_rows_of(table, route.sources), *_rows_of(peaks, route.targets)
    execute(_peak_program(table.dtype), shape, *operands)
    turns = counting(route.sources.shape, table.device, 0, 1 << bits)
    operands += *_rows_of(keys, route.targets), turns
    execute(_winner_program(table.dtype), shape, *operands)
    return keys


def max_rows(table: Tensor, route: Route) -> Tensor:
    """The first largest value that is sent to each element, or 0. Neither side may be empty."""
    bits = len(table).bit_length()
    keys = _winners(table.detach(), route, bits)
    is_empty = keys == _NO_KEY
    selection = Selection((keys.bitwise_and_((1 << bits) - 1),), (0,), keys._spec.shape, (None, 1))
    return TAKE(table, selection).masked_fill_(is_empty, 0)
