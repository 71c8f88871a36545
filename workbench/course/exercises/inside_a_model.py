"""The exercise of the lesson on looking inside a model."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import workbench as wb
from workbench.course import exercise, size


def _before_relu(trial: int) -> tuple[Any, ...]:
    return (wb.randn(size(5, 8), 16) - 4 * (wb.arange(16) < 3 * trial + 1),)


def _on_a_step(answer: Any, x: wb.Tensor) -> Any:
    return answer(SimpleNamespace(input=x, output=x.relu()))


@exercise(
    inputs=_before_relu,
    observe=_on_a_step,
    hints=[
        "`step.output` has a row for each example and a column for each unit.",
        "A unit is dead if the largest value in its column is 0. The mean of 0s and 1s is a share.",
    ],
)
def dead_share(step: Any) -> float:
    return float((step.output.amax(0) <= 0).float().mean())
