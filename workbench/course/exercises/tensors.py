"""The exercises on tensors and broadcasting."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, size


def _pictures(trial: int) -> tuple[Any, ...]:
    return (wb.rand(1 if trial == 4 else size(7, 9), size(5, 6), size(3, 4)),)


@exercise(
    inputs=_pictures,
    loops=False,
    hints=[
        "It takes two reductions: one adds up the ink, and one finds a position.",
        "A row runs across the width. Summing over the width leaves `[n, height]`.",
        "`argmax(dim=...)` gives the position of the largest value along a dimension.",
    ],
    mistakes={
        "That is the inkiest column.": lambda x: x.sum(1).argmax(1),
        "That is the amount of ink. `argmax` gives the position.": lambda x: x.sum(2).amax(1),
    },
)
def inkiest_row(pictures: wb.Tensor) -> wb.Tensor:
    return pictures.sum(dim=2).argmax(dim=1)


def _matrix(trial: int) -> tuple[Any, ...]:
    # A square hides a missing keepdim from the broadcasting rule, but not from the values.
    return (3 * wb.randn((4, 4) if trial == 0 else (size(2, 4), size(5, 7))),)


@exercise(
    inputs=_matrix,
    loops=False,
    hints=[
        "Subtract each row's smallest value, and divide by its largest minus its smallest.",
        "`amin` and `amax` take a `dim`. Which dimension must disappear to leave a value per row?",
        "`x.amin(dim=1, keepdim=True)` has the shape `[n, 1]`, which broadcasts along the rows.",
    ],
    mistakes={
        "Shapes line up at the right, so row j's range went to column j. Use `keepdim`.": (
            lambda x: (x - x.amin(1)) / (x.amax(1) - x.amin(1))
        ),
        "That uses the range of the whole matrix.": lambda x: (x - x.min()) / (x.max() - x.min()),
    },
)
def stretch_rows(x: wb.Tensor) -> wb.Tensor:
    low, high = x.amin(dim=1, keepdim=True), x.amax(dim=1, keepdim=True)
    return (x - low) / (high - low)


def _labelled(trial: int) -> tuple[Any, ...]:
    classes = (3, 4, 2, 5, 1)[trial]
    labels = wb.cat([wb.arange(classes), wb.randint(classes, (size(7, 9),))])
    return wb.randn(len(labels), size(6, 7)), labels[wb.randperm(len(labels))], classes


@exercise(
    inputs=_labelled,
    loops=False,
    hints=[
        "Make a `[classes, n]` table that holds 1 where example i has the label c, and else 0.",
        "`wb.arange(classes)[:, None] == labels` is that table, and `.float()` makes it numbers.",
        "The table `@ x` adds up the rows of each class. The table's row sums count them.",
    ],
    mistakes={
        "Those are the sums. Divide each by the size of its class.": (
            lambda x, labels, classes: (wb.arange(classes)[:, None] == labels).float() @ x
        )
    },
)
def class_means(x: wb.Tensor, labels: wb.Tensor, classes: int) -> wb.Tensor:
    members = (wb.arange(classes)[:, None] == labels).float()
    return members @ x / members.sum(dim=1, keepdim=True)
