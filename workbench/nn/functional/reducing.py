"""How a loss for each element becomes the result: `"none"`, `"mean"` or `"sum"`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from workbench.core import promotion
from workbench.core.base import Operand, Tensor
from workbench.core.formula import Pointwise, RowOp
from workbench.kernels import rows
from workbench.kernels.expression import Expr
from workbench.nn.arguments import check_choice, narrowed, widened
from workbench.ops import rescaling

REDUCTIONS = ("none", "mean", "sum")


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """`reduction`, unless one of the two flags that it replaced is given."""
    if size_average is None and reduce is None:
        return reduction
    chosen = "mean" if size_average is None or size_average else "sum"
    if reduce is not None and not reduce:
        chosen = "none"
    warnings.warn(f"size_average and reduce are deprecated; use reduction={chosen!r}", stacklevel=3)
    return chosen


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """The losses as they are, their mean or their sum."""
    check_choice(reduction, REDUCTIONS, "reduction")
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


def _mean(losses: Expr) -> Expr:
    return rescaling.mean(losses, rows.length(losses))


class Loss:
    """A loss that is declared by its formula for one element.

    The mean or sum is part of the same kernel, so the elements' losses are never stored.
    """

    def __init__(
        self,
        name: str,
        formula: Callable[..., Expr],
        *,
        settings: Sequence[str] = (),
        node: str | None = None,
    ) -> None:
        def folded(fold: Callable[[Expr], Expr]) -> RowOp:
            @functools.wraps(formula)
            def total(*operands: Expr) -> Expr:
                return fold(formula(*operands))

            return RowOp(name, promotion.floats, total, **options)

        options: dict[str, Any] = {"settings": settings, "node": node}
        self.each = Pointwise(name, promotion.floats, formula, **options)
        self.totals = {"mean": folded(_mean), "sum": folded(rows.sum)}

    def __call__(self, reduction: str, input: Tensor, *others: Operand) -> Tensor:
        spec = input._spec
        if reduction not in self.totals:
            return reduced(self.each(input, *others), reduction)
        # Broadcasting and lining names up are the pointwise family's work.
        if spec.ndim == 0 or any(
            isinstance(other, Tensor) and (other._spec.shape != spec.shape or other._spec.names)
            for other in others
        ):
            return narrowed(reduced(self.each(widened(input), *others), reduction), input, *others)
        return self.totals[reduction](tuple(range(spec.ndim)), False, input, *others)[0]
