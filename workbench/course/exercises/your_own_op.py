"""The exercise of the lesson on writing an op."""

from __future__ import annotations

import inspect
from typing import Any

import workbench as wb
from workbench.course import exercise


def _slopes(trial: int) -> tuple[Any, ...]:
    return (wb.rand(40) * 2 - 1).requires_grad_(), 0.3 + trial / 10


def _as_an_op(answer: Any, slope: wb.Tensor, limit: float) -> Any:
    return wb.pointwise(inspect.unwrap(answer))(slope, limit)


@exercise(
    inputs=_slopes,
    observe=_as_an_op,
    hints=[
        "Use `wb.exp` and `abs`, and `wb.where` in place of `if`.",
        "The ground is too steep where `abs(slope) > limit`. The 0.05 has no part in that.",
    ],
)
def speed(slope: wb.Tensor, limit: float) -> wb.Tensor:
    return wb.where(abs(slope) > limit, 0, 6 * wb.exp(-3.5 * abs(slope + 0.05)))
