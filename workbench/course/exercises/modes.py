"""The exercise of the lesson on modes."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench import nn
from workbench.course import exercise, size
from workbench.modes import Mode


def _network(trial: int) -> tuple[Any, ...]:
    a, b, c = size(2, 4), size(5, 7), size(8, 10)
    return nn.Sequential(nn.Linear(a, b), nn.Tanh(), nn.Linear(b, c)), wb.randn(size(), a)


def _counted(answer: Any, model: nn.Module, x: wb.Tensor) -> dict[str, Any]:
    with answer() as forward:
        loss = model(x).square().sum()
    with answer() as backward:
        loss.backward()
    return {"the forward pass's total": forward.total, "the backward pass's total": backward.total}


@exercise(
    inputs=_network,
    observe=_counted,
    hints=[
        "Run the op with `result = op(*args)`, and return that whatever its name is.",
        "`result.numel()` counts the elements, and `args[0].shape[-1]` the columns.",
    ],
)
class CountProducts(Mode):
    total = 0

    def op(self, op: Any, args: Any) -> Any:
        result = op(*args)
        if op.name in ("linear", "mm"):
            self.total += result.numel() * args[0].shape[-1]
        return result
