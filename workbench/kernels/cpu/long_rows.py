"""Share a few very long rows, as in `x.sum()`, among threads.

Threads normally take whole rows. Here each row is cut into pieces that are folded as rows of their
own, and then the pieces' results are folded. The cut depends on the shape alone, so the rounding
does not change with the number of threads.

The launch's layout is the number of stages, the number of the loop's own arguments and the bytes of
scratch memory. Then for each stage: the length of its launch, the launch, and what to add to each
argument. Those after the loop's own start out as the address of the scratch memory.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from workbench.kernels.cpu import abi, pool
from workbench.kernels.expression import Expr, node, substitute, with_args
from workbench.kernels.geometry import Axes, Axis, Loop, count, is_across_memory
from workbench.kernels.lowering import Slot, Source, Store, schedule
from workbench.spec import dtypes

_LEAST_ELEMENTS = 1 << 18
_FEWEST_PIECES, _MOST_PIECES = 8, 64
# Rows side by side in memory are shared out in wide strips, so even this many make few shares.
_MOST_ROWS_ACROSS = 64


def is_worth_splitting(loop: Loop) -> bool:
    body, kept, reduced, *_ = loop
    if not reduced or reduced[-1].size < _FEWEST_PIECES or count(kept) > _MOST_ROWS_ACROSS:
        return False
    if count(kept) * count(reduced) < _LEAST_ELEMENTS or body.scatters:
        return False
    if kept and not is_across_memory(body, reduced[0], kept[0]):
        return False
    folds = [step for step in body.steps if step.op in ("fold", "running")]
    is_simple = all(
        f.op == "fold" and len(f.args) == 1 and f.dtype is not dtypes.bool for f in folds
    )
    return is_simple and len(body.slots) + 2 * len(folds) <= abi.MAX_ARGUMENTS


def split(loop: Loop, bind: Callable[[Loop], Any]) -> Callable[..., int]:
    """`bind` compiles an ordinary loop. Each fold gets slots for its pieces and its total."""
    from workbench.kernels.cpu import loader

    body, own, rows = loop.body, len(loop.body.slots), count(loop.kept)
    folds = [fold for each in schedule(body) for fold in each.folds]
    slots = body.slots + tuple(Slot(Source.MEMORY, fold.dtype) for fold in folds * 2)
    pieces_of = {fold: own + index for index, fold in enumerate(folds)}
    total_of = {fold: slot + len(folds) for fold, slot in pieces_of.items()}
    # For each fold and row: the pieces' results, that of the leftover elements, and the total.
    fold_bytes = 8 * rows * (_MOST_PIECES + 2)
    starts = [fold_bytes * index for index in range(len(folds))]
    starts = [0] * own + starts + [start + 8 * rows * (_MOST_PIECES + 1) for start in starts]
    layout = [0, own, fold_bytes * len(folds) + 8]

    def widened(
        size: int, strides: tuple[int, ...], in_pieces: int = 0, in_totals: int = 0
    ) -> Axis:
        return Axis(size, strides + (in_pieces,) * len(folds) + (in_totals,) * len(folds))

    steps = [count(loop.kept[:index]) for index in range(len(loop.kept))]
    kept = tuple(widened(*axis, step, step) for axis, step in zip(loop.kept, steps, strict=True))
    *inner, outer = (widened(*axis) for axis in loop.reduced)
    length = -(-outer.size // _MOST_PIECES)
    pieces, leftover = divmod(outer.size, length)
    between = widened(pieces, tuple(length * stride for stride in outer.strides[:own]), rows)

    def add_stage(stores: list[Store], more: Axes, reduced: Axes, piece: int = 0) -> None:
        part = dataclasses.replace(body, slots=slots, stores=tuple(stores))
        launch = memoryview(bind(Loop(part, kept + more, reduced, loop.is_hot)).__self__).cast("q")
        moves = zip(starts, between.strides, slots, strict=True)
        layout.extend([len(launch), *launch])
        layout.extend(start + piece * stride * slot.step for start, stride, slot in moves)
        layout[0] += 1

    def load(fold: Expr, slot: int, varies: bool) -> Expr:
        return node("load", fold.dtype, detail=(slot, 0), varies=varies)

    def row_store(slot: int, value: Expr) -> Store:
        return Store(slot, 0, value, per_row=True, offset=None)

    def given_totals(stores: list[Store]) -> list[Store]:
        pairs = zip(stores, substitute([store.value for store in stores], totals), strict=True)
        return [dataclasses.replace(store, value=value) for store, value in pairs]

    totals: dict[Expr, Expr] = {}
    for each in schedule(body):
        pairs = zip(each.folds, substitute(each.folds, totals), strict=True)
        per_piece = [row_store(pieces_of[fold], value) for fold, value in pairs]
        per_piece += given_totals(each.stores)
        add_stage(per_piece, (between,), (*inner, outer._replace(size=length)))
        if leftover:
            add_stage(per_piece, (), (*inner, outer._replace(size=leftover)), pieces)
        combined = [
            row_store(total_of[fold], with_args(fold, [load(fold, pieces_of[fold], varies=True)]))
            for fold in each.folds
        ]
        if combined:
            add_stage(combined, (), (widened(pieces + bool(leftover), (0,) * own, rows),))
        totals |= {fold: load(fold, total_of[fold], varies=False) for fold in each.folds}
    if per_row := [store for store in body.stores if store.per_row]:
        add_stage(given_totals(per_row), (), ())
    stages = loader.handwritten("runtime", "make_stages")
    return pool.bind(stages, layout, body.float_slots, 1, pool.WORK_PER_CHUNK)
