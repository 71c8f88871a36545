"""Weighted sums of a few samples along one dimension, and their transpose, with no copy of them."""

from __future__ import annotations

import operator
from functools import reduce
from typing import NamedTuple

from workbench.core.base import Tensor, allocate, restride
from workbench.core.execution import filled, run
from workbench.core.primitive import Primitive
from workbench.kernels import rows, scalar
from workbench.kernels.expression import operand
from workbench.kernels.program import Output, Program
from workbench.ops.indexing.selection import offset_of
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import dtype, int64
from workbench.spec.shapes import Shape


class Taps(NamedTuple):
    """`positions` and `weights` are `[tap, output, 1, ...]`, and the positions are below `size`."""

    positions: Tensor
    weights: Tensor
    dim: int
    size: int


@plan_cache
def _programs(type: dtype) -> tuple[Program, Program]:
    source, offset, weight = operand(0, type), offset_of((int64,)), operand(3, type)
    inputs = (type, int64, int64, type)
    gathered = Output(rows.sum(scalar.gather(source, offset) * weight), type, per_row=True)
    spread = Output(operand(4, type) * weight, type, into=0, offset=offset, combine=rows.SUM)
    return Program("upsample", inputs, (gathered,)), Program("upsample", (*inputs, type), (spread,))


# Up to this many taps are operands of their own, which a loop across channels reads only once.
_MOST_SEPARATE_TAPS = 4


@plan_cache
def _separate_taps_program(type: dtype, taps: int) -> Program:
    """The operands are the source and its stride, then each tap's positions and weights."""
    source, stride = operand(0, type), operand(1, int64)
    terms = [
        scalar.gather(source, operand(2 + 2 * tap, int64) * stride) * operand(3 + 2 * tap, type)
        for tap in range(taps)
    ]
    total = reduce(operator.add, terms)
    return Program("upsample", (type, int64, *(int64, type) * taps), (Output(total, type),))


def _run(program: Program, old: Tensor, new: Tensor, taps: Taps, reduced: tuple[int, ...]) -> None:
    """At each tap of each element of `new`. The kernel adds the position in `old` itself."""
    dim, strides = taps.dim, old._spec.strides
    shape = (*new.shape[:dim], len(taps.positions), *new.shape[dim:])
    origin = restride(old, shape, (*strides[:dim], 0, 0, *strides[dim + 1 :]))
    each = restride(new, shape, (*new._spec.strides[:dim], 0, *new._spec.strides[dim:]))
    run(program, shape, origin, taps.positions, strides[dim], taps.weights, each, reduced=reduced)


def _resized(shape: Shape, dim: int, size: int) -> Shape:
    return (*shape[:dim], size, *shape[dim + 1 :])


def _row(table: Tensor, tap: int) -> Tensor:
    shape, strides = table._spec.shape, table._spec.strides
    return restride(table, shape[1:], strides[1:], tap * strides[0])


def _resample(input: Tensor, taps: Taps) -> Tensor:
    spec = input._spec
    result = allocate(spec.with_shape(_resized(spec.shape, taps.dim, taps.positions.shape[1])))
    count, dim, shape = len(taps.positions), taps.dim, result._spec.shape
    if count > _MOST_SEPARATE_TAPS:
        _run(_programs(spec.dtype)[0], input, result, taps, (dim,))
        return result
    origin = restride(input, shape, _resized(spec.strides, dim, 0))
    tables = [_row(table, tap) for tap in range(count) for table in (taps.positions, taps.weights)]
    run(
        _separate_taps_program(spec.dtype, count), shape, origin, spec.strides[dim], *tables, result
    )
    return result


def _spread(input: Tensor, taps: Taps) -> Tensor:
    spec = input._spec
    result = filled(spec.with_shape(_resized(spec.shape, taps.dim, taps.size)), 0)
    _run(_programs(spec.dtype)[1], result, input, taps, ())
    return result


RESAMPLE: Primitive[Tensor] = Primitive(
    "upsample", _resample, input=lambda grad, taps: _SPREAD(grad, taps)
)
_SPREAD: Primitive[Tensor] = Primitive(
    "upsample", _spread, input=lambda grad, taps: RESAMPLE(grad, taps)
)
