"""Share one very long row, as in `x.sum()`, among threads.

Threads normally take whole rows. Here the row is cut into pieces that are folded as rows of their
own, and then the pieces' results are folded. The cut depends on the length alone, so the rounding
does not change with the number of threads.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from workbench.kernels.cpu import memory
from workbench.kernels.expression import Expr, node, substitute, with_args
from workbench.kernels.geometry import Axes, Axis, Loop, count
from workbench.kernels.lowering import Slot, Source, Store, schedule
from workbench.spec import dtypes
from workbench.spec.devices import CPU

Run = Callable[..., int]

_SHORTEST_ROW = 1 << 19
_PIECES = 64
# For each fold: the pieces' results, that of the leftover elements, and then the total.
_WORDS = _PIECES + 2


def is_worth_splitting(loop: Loop) -> bool:
    if loop.kept or count(loop.reduced) < _SHORTEST_ROW or loop.reduced[-1].size < _PIECES:
        return False
    folds = [step for step in loop.body.steps if step.op in ("fold", "running")]
    is_simple = all(
        f.op == "fold" and len(f.args) == 1 and f.dtype is not dtypes.bool for f in folds
    )
    return is_simple and all(store.per_row for store in loop.body.stores)


def split(loop: Loop, bind: Callable[[Loop], Run]) -> Run:
    """`bind` compiles an ordinary loop. Each fold gets slots for its pieces and its total."""
    body, own = loop.body, len(loop.body.slots)
    folds = [fold for each in schedule(body) for fold in each.folds]
    slots = body.slots + tuple(Slot(Source.MEMORY, fold.dtype) for fold in folds * 2)
    pieces_of = {fold: own + index for index, fold in enumerate(folds)}
    total_of = {fold: slot + len(folds) for fold, slot in pieces_of.items()}

    def stage(stores: list[Store], kept: Axes, reduced: Axes) -> Run:
        return bind(
            Loop(dataclasses.replace(body, slots=slots, stores=tuple(stores)), kept, reduced)
        )

    def widened(size: int, strides: tuple[int, ...], along_pieces: int = 0) -> Axis:
        return Axis(size, strides + (along_pieces,) * len(folds) + (0,) * len(folds))

    def load(fold: Expr, slot: int, varies: bool) -> Expr:
        return node("load", fold.dtype, detail=(slot, 0), varies=varies)

    *inner, outer = (widened(*axis) for axis in loop.reduced)
    length, leftover = divmod(outer.size, _PIECES)
    between = widened(_PIECES, tuple(length * stride for stride in outer.strides[:own]), 1)
    to_leftover = [
        _PIECES * stride * slot.step for stride, slot in zip(between.strides, slots, strict=True)
    ]
    across_pieces = widened(_PIECES + bool(leftover), (0,) * own, 1)

    stages: list[tuple[Run, list[int] | None]] = []
    totals: dict[Expr, Expr] = {}
    for each in schedule(body):
        pairs = zip(each.folds, substitute(each.folds, totals), strict=True)
        partial = [Store(pieces_of[fold], 0, value, True, None) for fold, value in pairs]
        stages.append((stage(partial, (between,), (*inner, outer._replace(size=length))), None))
        if leftover:
            stages.append(
                (stage(partial, (), (*inner, outer._replace(size=leftover))), to_leftover)
            )
        combined = [
            Store(
                total_of[fold], 0, with_args(fold, [load(fold, pieces_of[fold], True)]), True, None
            )
            for fold in each.folds
        ]
        stages.append((stage(combined, (), (across_pieces,)), None))
        totals |= {fold: load(fold, total_of[fold], False) for fold in each.folds}
    finished = zip(
        body.stores, substitute([store.value for store in body.stores], totals), strict=True
    )
    stages.append(
        (stage([dataclasses.replace(s, value=value) for s, value in finished], (), ()), None)
    )
    allocate = memory.allocator(CPU, 8 * _WORDS * len(folds))

    def run(*arguments: Any) -> int:
        scratch, status = allocate(), 0
        starts = [scratch.address + 8 * _WORDS * index for index in range(len(folds))]
        words = [*arguments, *starts, *(start + 8 * (_WORDS - 1) for start in starts)]
        for launch, shifts in stages:
            status |= launch(*(words if shifts is None else map(_shifted, words, shifts)))
        return status

    return run


def _shifted(word: Any, shift: int) -> Any:
    return word + shift if shift else word
