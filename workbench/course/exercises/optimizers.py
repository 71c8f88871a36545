"""The exercises on optimizers."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import workbench as wb
from workbench.course import exercise, require, size


def _plan(trial: int) -> tuple[Any, ...]:
    return size(1, 9) / 10, 0 if trial == 4 else size(3, 6), size(12, 20)


def _rates(answer: Any, peak: float, warmup: int, total: int) -> dict[str, Any]:
    plan = f"(peak {peak}, warmup {warmup}, total {total})"
    steps = range(total + 1)
    return {f"the rate at step {n} {plan}": answer(n, peak, warmup, total) for n in steps}


@exercise(
    inputs=_plan,
    observe=_rates,
    hints=[
        "There are two cases. While `step < warmup`, the rate is `peak` times the share done.",
        "After that, the share of the decay that is done is `(step - warmup) / (total - warmup)`.",
        "`(1 + math.cos(math.pi * share)) / 2` falls from 1 to 0 as the share goes from 0 to 1.",
    ],
)
def scheduled_rate(step: int, peak: float, warmup: int, total: int) -> float:
    if step < warmup:
        return peak * step / warmup
    share = (step - warmup) / (total - warmup)
    return peak * (1 + math.cos(math.pi * share)) / 2


def _gradients(trial: int) -> tuple[Any, ...]:
    scale = (5, 0.01, 2, 0, 100)[trial]
    shapes = [(size(), size()), (size(),), (2, size(), 2)]
    return [scale * wb.randn(shape) for shape in shapes], size(1, 4) / 2


def _one_by_one(gradients: list[wb.Tensor], limit: float) -> Any:
    return [clipped.reference([g], limit)[0] for g in gradients]


@exercise(
    inputs=_gradients,
    forbid=["clip_grad_norm_"],
    hints=[
        "First find one length for them all: add up `(g**2).sum()`, and take the square root.",
        "If the length is above the limit, the factor is `limit / length`. Otherwise it is 1.",
    ],
    mistakes={
        "Each tensor was clipped alone, which changes the direction of the whole.": _one_by_one
    },
)
def clipped(gradients: list[wb.Tensor], limit: float) -> list[wb.Tensor]:
    length = math.sqrt(sum(float((g**2).sum()) for g in gradients))
    factor = limit / length if length > limit else 1.0
    return [factor * g for g in gradients]


def _start(trial: int) -> tuple[Any, ...]:
    return [wb.randn(size(), size()), wb.randn(size())], size(1, 3) / 10, (0, 0.5, 0.2)[trial % 3]


def _steps(answer: Any, start: list[wb.Tensor], lr: float, decay: float) -> dict[str, wb.Tensor]:
    matrix, vector = parameters = [each.clone().requires_grad_() for each in start]
    optimizer, seen = answer(iter(parameters), lr, decay), {}
    for step in range(1, 6):
        optimizer.zero_grad()
        require(matrix.grad is None and vector.grad is None, "`zero_grad` left a gradient.")
        loss = (matrix**2).sum() * step
        (loss if step == 3 else loss + vector.sin().sum()).backward()
        optimizer.step()
        when = f"after step {step}, with the decay {decay}"
        seen[f"the first parameter {when}"] = matrix.detach().clone()
        idle = " (it had no gradient in step 3)" * (step >= 3)
        seen[f"the second parameter {when}{idle}"] = vector.detach().clone()
    return seen


@exercise(
    inputs=_start,
    observe=_steps,
    atol=1e-4,
    forbid=["optim"],
    hints=[
        "Keep `list(parameters)`, and for each parameter its own `m`, `s` and `t`, all 0 at first.",
        "In `step`, loop under `wb.no_grad()`, and `continue` where `.grad` is None.",
        "`w *= ...` and `w -= ...` change the model's own tensor. `w = w - ...` makes a new one.",
    ],
)
class AdamW:
    def __init__(self, parameters: Iterable[wb.Tensor], lr: float, decay: float) -> None:
        self.parameters, self.lr, self.decay = list(parameters), lr, decay
        self.states = [(0, wb.zeros_like(w), wb.zeros_like(w)) for w in self.parameters]

    def zero_grad(self) -> None:
        for w in self.parameters:
            w.grad = None

    def step(self) -> None:
        with wb.no_grad():
            for index, w in enumerate(self.parameters):
                if w.grad is None:
                    continue
                t, m, s = self.states[index]
                t, m, s = t + 1, 0.9 * m + 0.1 * w.grad, 0.999 * s + 0.001 * w.grad**2
                self.states[index] = t, m, s
                w *= 1 - self.lr * self.decay
                w -= self.lr * (m / (1 - 0.9**t)) / ((s / (1 - 0.999**t)).sqrt() + 1e-8)
