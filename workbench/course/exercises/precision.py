"""The exercise of the lesson on precision."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, require, size


def _rows(trial: int) -> tuple[Any, ...]:
    dtype = wb.bfloat16 if trial % 2 else wb.float32
    return (wb.rand(size(), 32) + 3).to(dtype), (wb.rand(size(), 32) + 3).to(dtype)


def _under_autocast(answer: Any, a: wb.Tensor, b: wb.Tensor) -> Any:
    with wb.autocast("cpu"):
        result = answer(a, b)
    require(getattr(result, "dtype", wb.float32) is wb.float32, "The result should be float32.")
    return result


@exercise(
    inputs=_rows,
    observe=_under_autocast,
    atol=2e-3,
    hints=[
        "Autocast turns the operands of `@` into bfloat16, whatever they were.",
        '`wb.autocast("cpu", enabled=False)` switches it off. The inputs may need `.float()` too.',
    ],
)
def distances(a: wb.Tensor, b: wb.Tensor) -> wb.Tensor:
    with wb.autocast("cpu", enabled=False):
        a, b = a.float(), b.float()
        return a.square().sum(1)[:, None] - 2 * a @ b.T + b.square().sum(1)
