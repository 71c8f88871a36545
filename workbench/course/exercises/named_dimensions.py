"""The exercise of the lesson on named dimensions."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, size

_ORDERS = [("batch", "height", "width"), ("width", "batch", "height"), ("height", "width", "batch")]


def _images(trial: int) -> tuple[Any, ...]:
    images = wb.rand(size(), size(3, 4), size(5, 6)).rename("batch", "height", "width")
    return images.align_to(*_ORDERS[trial % 3]), ("height", "width")[trial % 2]


def _with_names(answer: Any, images: wb.Tensor, along: str) -> dict[str, Any]:
    result = answer(images, along)
    return {"the result": result, "the result's names": getattr(result, "names", None)}


@exercise(
    inputs=_images,
    observe=_with_names,
    trials=6,
    hints=[
        "A weighted mean is the sum of weight times position, divided by the sum of the weights.",
        "`wb.arange(images.size(along), names=(along,))` lines up with the right dimension.",
        'Sum over `["height", "width"]`, so that each image keeps its own total.',
    ],
)
def centre_of_ink(images: wb.Tensor, along: str) -> wb.Tensor:
    position = wb.arange(images.size(along), names=(along,))
    return (images * position).sum(["height", "width"]) / images.sum(["height", "width"])
