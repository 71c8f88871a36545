"""The exercise of the lesson on compiling."""

from __future__ import annotations

import inspect
from typing import Any

import workbench as wb
from workbench.course import exercise, require


def _batch(trial: int) -> tuple[Any, ...]:
    return (wb.rand(64, 64) * 0.8,)


def _compiled(answer: Any, dark: wb.Tensor) -> None:
    plain = inspect.unwrap(answer)
    require(isinstance(plain(dark), wb.Tensor), "Return a tensor.")
    compiled = wb.compile(plain)
    first, second, bright = compiled(dark), compiled(dark), compiled(1 - dark)
    if plain is not augment.reference:  # To the compiler, this file is part of the library.
        report = compiled.explain()
        require(report.skips_python, f"Its Python has to run, because {report.obstacle}.")
    require(first.shape == dark.shape, "The shape has changed.")
    require(not wb.equal(first, second), "The noise is the same each time.")
    for noise, fault in [
        (first - 2 * dark, "A dark batch is not doubled, with noise of 0.1 added afterwards."),
        (bright - (1 - dark), "A bright batch should get noise of 0.1, and no other change."),
    ]:
        require(abs(noise.mean()) < 0.02 and abs(noise.std() - 0.1) < 0.01, fault)


@exercise(
    inputs=_batch,
    observe=_compiled,
    trials=2,
    hints=[
        "`wb.where(condition, a, b)` takes a condition that is a tensor of one element too.",
        "`wb.randn_like(x)` has a standard deviation of 1.",
    ],
)
def augment(x: wb.Tensor) -> wb.Tensor:
    return wb.where(x.mean() < 0.5, x * 2, x) + 0.1 * wb.randn_like(x)
