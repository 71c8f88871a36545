"""The exercise of the lesson on scripts."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, size


def _image(trial: int) -> tuple[Any, ...]:
    columns = ([0, 1, 1, 0, 0], [0, 0, 1, 0, 1, 0], [1, 1, 0], [0, 1, 0, 0, 1], [0, 0, 0])[trial]
    return ((wb.rand(size(), len(columns)) + 0.1) * wb.tensor(columns),)


def _plain_and_scripted(answer: Any, image: wb.Tensor) -> dict[str, Any]:
    return {"the result": answer(image), "the script's result": wb.jit.script(answer)(image)}


@exercise(
    inputs=_image,
    observe=_plain_and_scripted,
    hints=[
        "A `while` loop can drop the first column for as long as it is blank. Then do the last.",
        "Blank columns in the middle stay. For an image that is all blank, test `image.size(1)`.",
    ],
)
def trimmed(image: wb.Tensor) -> wb.Tensor:
    while image.size(1) > 0 and image[:, 0].sum() == 0:
        image = image[:, 1:]
    while image.size(1) > 0 and image[:, -1].sum() == 0:
        image = image[:, :-1]
    return image
