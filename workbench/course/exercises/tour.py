"""The exercise of the tour."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, size


def _images(trial: int) -> tuple[Any, ...]:
    return wb.rand(size(), 1, size(3, 5), size(6, 9)), (2, 1, 3, 5, 0)[trial]


@exercise(
    inputs=_images,
    hints=[
        "Start from `wb.zeros_like(images)`, and copy a slice of the images into a slice of that.",
        "The width is the last dimension, and `[..., 2:]` is all but its first two columns.",
        "`[..., :-pixels]` is empty when `pixels` is 0. Count from the width instead.",
    ],
    mistakes={"What leaves on the right comes back on the left.": lambda x, n: x.roll(n, -1)},
)
def shifted(images: wb.Tensor, pixels: int) -> wb.Tensor:
    result = wb.zeros_like(images)
    result[..., pixels:] = images[..., : images.shape[-1] - pixels]
    return result
