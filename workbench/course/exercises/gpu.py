"""The exercise of the lesson on the GPU."""

from __future__ import annotations

import itertools
from typing import Any

import workbench as wb
from workbench.course import exercise, size


def _image(trial: int) -> tuple[Any, ...]:
    return (wb.rand(size(3, 7), size(3, 7)),)


def _launched(answer: Any, image: wb.Tensor) -> wb.Tensor:
    """Every thread of one block of 8 by 8, in turn."""
    out = wb.zeros_like(image)
    for row, column in itertools.product(range(8), repeat=2):
        answer(image.numpy(), out.numpy(), row, column)
    return out


@exercise(
    inputs=_image,
    observe=_launched,
    hints=[
        "The grid is larger than the picture, so first test `row` and `column` against its shape.",
        "Loop over the rows and columns around the pixel, add up the values, and count them.",
        "`range(max(row - 1, 0), min(row + 2, height))` lists the rows that exist.",
    ],
)
def blur(image: Any, out: Any, row: int, column: int) -> None:
    height, width = image.shape
    if row < height and column < width:
        total, count = 0.0, 0
        for r in range(max(row - 1, 0), min(row + 2, height)):
            for c in range(max(column - 1, 0), min(column + 2, width)):
                total += float(image[r, c])
                count += 1
        out[row, column] = total / count
