"""The exercise of the lesson on borrowed models."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench import nn
from workbench.course import exercise


def _model(trial: int) -> tuple[Any, ...]:
    body = nn.Sequential(nn.Embedding(5, 4), nn.LayerNorm(4), nn.Linear(4, 4, bias=trial < 3))
    body.register_parameter("scale", nn.Parameter(wb.ones(4)))
    return (nn.ModuleDict({"body": body.requires_grad_(trial % 2 == 0), "head": nn.Linear(4, 2)}),)


def _flags(answer: Any, model: nn.Module) -> dict[str, bool]:
    answer(model)
    return {f"`{name}.requires_grad`": x.requires_grad for name, x in model.named_parameters()}


@exercise(
    inputs=_model,
    observe=_flags,
    hints=[
        "`model.named_parameters()` gives pairs such as `head.bias` and its tensor.",
        "Set `requires_grad` both ways: some biases start frozen, and some weights do not.",
    ],
)
def thaw_biases(model: nn.Module) -> None:
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name.endswith("bias"))
