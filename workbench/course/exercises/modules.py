"""The exercise of the lesson on modules."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench import nn
from workbench.course import exercise, require, require_close, size


def _batches(trial: int) -> tuple[Any, ...]:
    return (wb.randn(3, size(), size()) + 2,)


def _used(answer: Any, batches: wb.Tensor) -> dict[str, Any]:
    module, seen = answer(batches.shape[-1]), {}
    require(not list(module.parameters()), "It should have no parameters.")
    require(
        "average" in module.state_dict(), "`average` is not a buffer, so it would not be saved."
    )
    for number, batch in enumerate(batches, 1):
        result = module.train(number < 3)(batch.clone().requires_grad_())
        require_close(result, batch)
        require(result.requires_grad, "The result is cut off from the input's gradient.")
        require(not module.average.requires_grad, "`average` holds on to the graph of the input.")
        moment = f"training batch {number}" if module.training else "a batch in eval mode"
        seen[f"`average` after {moment}"] = module.average.clone()
    return seen


@exercise(
    inputs=_batches,
    observe=_used,
    hints=[
        'In `__init__`, call `self.register_buffer("average", wb.zeros(size))`.',
        "`self.training` tells the mode. A tenth of the way is `average + 0.1 * (mean - average)`.",
        "Take the mean of `x.detach()`, or the buffer keeps every batch's graph alive.",
    ],
)
class Smoother(nn.Module):
    average: wb.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("average", wb.zeros(size))

    def forward(self, x: wb.Tensor) -> wb.Tensor:
        if self.training:
            self.average.lerp_(x.detach().mean(0), 0.1)
        return x
