"""The exercise of the lesson on views."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, require, size


def _image(trial: int) -> tuple[Any, ...]:
    side = size(2, 4)
    return wb.rand(side * size(2, 3), side * size(4, 5), 3), side


def _cut(answer: Any, image: wb.Tensor, side: int) -> Any:
    cut = answer(image, side)
    if isinstance(cut, wb.Tensor):
        require(cut.data_ptr() == image.data_ptr(), "That is a copy, not a view of the image.")
    return cut


@exercise(
    inputs=_image,
    observe=_cut,
    hints=[
        "Split the height into `(rows, size)` and the width into `(columns, size)`.",
        "`unflatten` does that, and gives `[rows, size, columns, size, 3]`. Then `permute`.",
    ],
)
def tiles(image: wb.Tensor, size: int) -> wb.Tensor:
    return image.unflatten(1, (-1, size)).unflatten(0, (-1, size)).permute(0, 2, 1, 3, 4)
