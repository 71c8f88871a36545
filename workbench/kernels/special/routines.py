"""What the special functions share: double precision, and derivatives for their loops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from workbench.kernels.expression import Expr, Scalar, cast
from workbench.spec.dtypes import float64

# For a routine that `scalar.call` runs: its derivative by each argument, as in
# `derivatives.PARTIALS`. Each entry stands beside its routine.
ROUTINE_PARTIALS: dict[Callable[..., Any], Callable[..., Sequence[Scalar]]] = {}


def partials_of_call(out: Expr, *args: Expr) -> Sequence[Scalar]:
    if out.detail not in ROUTINE_PARTIALS:
        name = out.detail.__name__.strip("_").replace("_", " ")
        raise NotImplementedError(f"the derivative of the {name} is not implemented")
    return ROUTINE_PARTIALS[out.detail](out, *args)


def in_double(formula: Callable[..., Expr]) -> Callable[..., Expr]:
    """Run a formula in float64, and round its result to the dtype of its last argument."""

    @functools.wraps(formula)
    def rounded(*args: Expr) -> Expr:
        return cast(formula(*(cast(arg, float64) for arg in args)), args[-1].dtype)

    return rounded
