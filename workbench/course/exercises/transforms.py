"""The exercise of the lesson on function transforms."""

from __future__ import annotations

from typing import Any

import workbench as wb
import workbench.nn.functional as F
from workbench.course import exercise, size
from workbench.func import grad, vmap


def _loss(w: wb.Tensor, x: wb.Tensor, y: wb.Tensor) -> wb.Tensor:
    return F.binary_cross_entropy_with_logits(w[:2] @ x + w[2], y)


def _problem(trial: int) -> tuple[Any, ...]:
    n = size(8, 12)
    w, x, y = wb.randn(3), wb.randn(n, 2), wb.randint(0, 2, (n,))
    return _loss, w.double(), x.double(), y.double(), (0.5, 100.0, 0.1, 1.0, 0.3)[trial]


@exercise(
    inputs=_problem,
    loops=False,
    hints=[
        "`vmap(grad(loss), in_dims=(None, 0, 0))(w, x, y)` has a row for each example.",
        "Multiply each row by `limit` over its length, but never by more than 1.",
    ],
)
def clipped_gradient(loss: Any, w: wb.Tensor, x: wb.Tensor, y: wb.Tensor, limit: float) -> Any:
    def one(x: wb.Tensor, y: wb.Tensor) -> Any:
        gradient = grad(loss)(w, x, y)
        return gradient * (limit / gradient.norm()).clamp(max=1)

    return vmap(one)(x, y).mean(0)
