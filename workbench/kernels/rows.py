"""Formulas over a row: all the elements that one reduction combines.

A formula may mix single elements with folds of their row. The loop templates work out the passes:

    shifted = x - rows.max(x)
    softmax = exp(shifted) / rows.sum(exp(shifted))
"""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.kernels import scalar
from workbench.kernels.expression import Expr, cast, constant, node, steps, where
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind, Number, dtype

Values = Sequence[Expr]


@dataclass(frozen=True, eq=False)
class Fold:
    """An associative way to combine a row, whose state may be several values."""

    name: str
    identity: Callable[[dtype], Sequence[Number]]
    combine: Callable[[Values, Values], Values]

    def total(self, *values: Expr, part: int = 0) -> Expr:
        """The combination of the whole row."""
        return node("fold", values[part].dtype, *values, detail=(self, part), varies=False)

    def running(self, *values: Expr, part: int = 0) -> Expr:
        """The combination of the row up to and including the current element."""
        return node("running", values[part].dtype, *values, detail=(self, part), varies=True)


def extremes(type: dtype) -> tuple[Number, Number]:
    if type.kind is Kind.INTEGER:
        return int(np.iinfo(type.numpy).min), int(np.iinfo(type.numpy).max)
    return (False, True) if type is dtypes.bool else (-math.inf, math.inf)


SUM = Fold("sum", lambda type: [0], lambda a, b: [a[0] + b[0]])
PRODUCT = Fold("product", lambda type: [1], lambda a, b: [a[0] * b[0]])
MAX = Fold("max", lambda type: [extremes(type)[0]], lambda a, b: [scalar.maximum(a[0], b[0])])
MIN = Fold("min", lambda type: [extremes(type)[1]], lambda a, b: [scalar.minimum(a[0], b[0])])

sum, product, max, min = SUM.total, PRODUCT.total, MAX.total, MIN.total


def position() -> Expr:
    """Where the current element is in its row, counted in row-major order."""
    return node("position", dtypes.int64, varies=True)


def length(like: Expr) -> Expr:
    """The number of elements in a row, in the real dtype of `like`."""
    return cast(node("row_length", dtypes.int64, varies=False), like.dtype.to_real())


def mean(x: Expr) -> Expr:
    total = sum(x)
    return scalar.scale(total, 1 / length(x)) if x.dtype.is_complex else total / length(x)


def sum_if(condition: Expr, x: Expr) -> Expr:
    """The sum of a row for which `condition` holds. Other rows get 0, and cost no pass."""
    return sum(where(condition, x, 0))


def condition_of(folds: Values) -> Expr | None:
    """The condition of these folds, if all are a `sum_if` with the same one."""
    conditions = set()
    for fold in folds:
        term = fold.args[0]
        is_sum = all(each == 0 for each in fold.detail[0].identity(term.dtype))
        if not is_sum or term.op != "where" or term.args[2] is not constant(0, term.dtype):
            return None
        conditions.add(term.args[0])
    return conditions.pop() if [each.varies for each in conditions] == [False] else None


def count(condition: Expr) -> Expr:
    return sum(cast(condition, dtypes.int64))


def is_chosen(x: Expr, extreme: Expr) -> Expr:
    """Whether `x` is its row's maximum or minimum; a NaN in the row is both."""
    return (x == extreme) | scalar.isnan(x)


def first_position(condition: Expr) -> Expr:
    return min(where(condition, position(), extremes(dtypes.int64)[1]))


def passes_before(value: Expr, known: dict[Expr, int]) -> int:
    """How many passes over the row must finish before `value` can be computed."""
    for step in steps([value], stop=known.__contains__):
        if step not in known:
            inner = builtins.max((known[arg] for arg in step.args), default=0)
            known[step] = inner + (step.op == "fold")
    return known[value]
