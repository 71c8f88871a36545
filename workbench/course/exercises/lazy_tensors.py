"""The exercise of the lesson on lazy tensors."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench import lazy
from workbench.course import exercise, require


def _image(trial: int) -> tuple[Any, ...]:
    return (wb.rand(64) + (2, 6, 3.8, 4.2, 0)[trial],)


def _lazily(answer: Any, image: wb.Tensor) -> Any:
    lazy.barrier()
    runs = lazy.stats().runs
    with lazy.mode():
        result = answer(image)
    require(lazy.stats().runs == runs, "Something looked at a value, which ended the trace.")
    return result


@exercise(
    inputs=_image,
    observe=_lazily,
    hints=[
        "`if`, `.item()` and `float()` all look. A comparison alone gives a tensor, and does not.",
        "Work out both results, and let `wb.where` choose.",
    ],
)
def brighten(image: wb.Tensor) -> wb.Tensor:
    return wb.where(image.mean() < 4.5, image * 2, image)
