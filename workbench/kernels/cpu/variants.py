"""Choose the arrangement of a loop's kernel, and how the loop may be shared among threads."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from workbench.kernels.cpu import loader, templates
from workbench.kernels.cpu.elementary import POLYNOMIAL_STEPS
from workbench.kernels.cpu.processor import square_side, vector_registers
from workbench.kernels.cpu.templates import Variant
from workbench.kernels.expression import Expr, constant, rewrite, steps
from workbench.kernels.geometry import Axes, Axis, Loop, at_least, count, is_across_memory
from workbench.kernels.lowering import Body, Source
from workbench.spec.caching import plan_cache
from workbench.spec.strides import may_overlap

# Below these sizes a special variant would gain less than compiling it costs.
_WORTH_SPECIALISING, _WORTH_UNROLLING, _WORTH_FIXING = 256, 4096, 1 << 17
_LARGEST_WINDOW, _LONGEST_SIDE = 27, 5
_TRANSPOSING_STRIP = 32
_LONG, _BRIEF = 64, 2048
# By column, threads that shared a strip any narrower would fetch the same cache lines.
_NARROWEST_SHARE = 32


class Choice(NamedTuple):
    loop: Loop  # With at least two kept axes.
    variant: Variant
    strip: int  # The most positions across that one call of the kernel gets.
    unit: int  # Threads get whole multiples of this many positions.
    square: int = 0  # If it only copies across the first two kept axes, in squares of this side.


def choose(loop: Loop) -> Choice:
    body, slots = loop.body, len(loop.body.slots)
    kept = at_least(loop.kept, 2, slots)
    if not loop.reduced:
        return _pointwise(Loop(_without_folds(body), kept, ()))
    loop = Loop(body, kept, loop.reduced)
    along, across = loop.reduced[0], kept[0]
    sizes = tuple(axis.size for axis in loop.reduced)
    is_large = count(kept) * count(loop.reduced) > _WORTH_UNROLLING
    unit, open_sizes = _scatter_unit(loop), (None,) * len(sizes)

    if is_large and max(sizes) <= _LONGEST_SIDE and count(loop.reduced) <= _LARGEST_WINDOW:
        between = tuple(step if 0 <= step <= _LONGEST_SIDE else None for step in across.strides)
        hints = (*_hints(body), *_for_short(body, across))
        variant = Variant(True, _known(loop, along), sizes, between, hints=hints)
        return Choice(loop, variant, across.size, unit)
    if across.size < 4 or not is_across_memory(body, along, across):
        variant = Variant(True, _known(loop, along), open_sizes, hints=_hints(body))
        if _has_polynomial(body):
            is_brief = count(loop.reduced) <= _BRIEF
            variant = variant._replace(is_long=along.size >= _LONG, is_brief=is_brief)
        return Choice(loop, variant, across.size, unit)
    known, is_tall = _known(loop, across), is_large and along.size >= 2 * templates.ROWS_AT_ONCE
    variant = Variant(False, known, open_sizes, is_tall=is_tall, hints=_hints(body))
    if across.size <= _NARROWEST_SHARE and count(kept) * count(loop.reduced) >= _WORTH_FIXING:
        # A loop this short would spend its time finding out how short it is.
        variant = variant._replace(width=across.size, hints=(*variant.hints, "rolled"))
    return Choice(loop, variant, templates.STRIP, max(unit, min(across.size, _NARROWEST_SHARE)))


def _pointwise(loop: Loop) -> Choice:
    kept, strip = loop.kept, loop.kept[0].size
    if other := _copied_across(loop):
        kept = (kept[0], kept[other], *kept[1:other], *kept[other + 1 :])
        side = square_side(vector_registers()[1] // 4, kept[0].size, kept[1].size)
        # Threads get whole blocks of rows.
        return Choice(loop._replace(kept=kept), Variant(False, (), ()), 128, side * strip, side)
    if loop.body.scatters:
        kept = _scatter_order(loop)
        strip = kept[0].size
    elif other := _transposed_axis(loop):
        # Work in narrow strips, so that the cache lines fetched for one row serve the next ones.
        kept = (kept[0], kept[other], *kept[1:other], *kept[other + 1 :])
        # Lines that lie a round number of bytes apart compete for a few places in the cache.
        is_crowded = any(stride % 128 == 0 < stride for stride in kept[0].strides)
        strip = _TRANSPOSING_STRIP * (1 if is_crowded else 4)
    known = _known(loop, kept[0])
    loop = loop._replace(kept=kept)
    hints = ("independent",) if not loop.body.scatters or _scatters_rows(loop) else ()
    variant = Variant(
        False, known, (), hints=hints, is_long=strip >= _LONG and _has_polynomial(loop.body)
    )
    return Choice(loop, variant, strip, _scatter_unit(loop))


@plan_cache
def _without_folds(body: Body) -> Body:
    """The same work for rows of one element."""

    def rule(step: Expr) -> Expr | None:
        if step.op not in ("fold", "running"):
            return None
        fold, part = step.detail
        starts = zip(fold.identity(step.args[0].dtype), step.args, strict=True)
        total: Expr = fold.combine([constant(x, arg.dtype) for x, arg in starts], step.args)[part]
        return total

    if not any(step.op in ("fold", "running") for step in body.steps):
        return body
    stores = [
        dataclasses.replace(
            store,
            value=rewrite([store.value], rule)[0],
            offset=None if store.offset is None else rewrite([store.offset], rule)[0],
            per_row=False,
        )
        for store in body.stores
    ]
    return dataclasses.replace(body, stores=tuple(stores))


def _known(loop: Loop, axis: Axis) -> tuple[int | None, ...]:
    """The strides along this axis that the kernel may assume."""
    elements = count(loop.kept) * count(loop.reduced)
    small = (0, 1, 2, -1) if elements > _WORTH_UNROLLING else (0, 1)
    known = tuple(stride if stride in small else None for stride in axis.strides)
    if elements < _WORTH_SPECIALISING and None in known:
        return tuple(0 if slot.source is Source.VALUE else None for slot in loop.body.slots)
    return known


@plan_cache
def _has_polynomial(body: Body) -> bool:
    return any(step.op == "fma" or step.op in POLYNOMIAL_STEPS for step in body.steps)


def _hints(body: Body) -> tuple[str, ...]:
    return () if body.scatters else ("independent",)


def _for_short(body: Body, axis: Axis) -> tuple[str, ...]:
    """A loop shorter than a vector runs singly, and then finds a maximum's place by branching."""
    has_places = sum(step.op == "fold" for step in body.steps) > 1
    return ("short",) if has_places and 4 <= axis.size < 16 else ()


def _copied_across(loop: Loop) -> int:
    """For a plain copy, the axis along which the source is dense if the target's is not, or 0."""
    body, inner = loop.body, loop.kept[0]
    if len(body.steps) != 1 or len(body.slots) != 2 or body.steps[0].op != "load" or body.scatters:
        return 0
    is_simple = (
        body.slots[0] == body.slots[1] and body.slots[0].step == body.slots[0].dtype.itemsize == 4
    )
    if (
        not is_simple
        or count(loop.kept) < _WORTH_UNROLLING
        or inner.size < 6
        or inner.strides[1] != 1
    ):
        return 0
    dense = (at for at, axis in enumerate(loop.kept) if axis.strides[0] == 1 and axis.size >= 6)
    return next(dense, 0)


def _transposed_axis(loop: Loop) -> int:
    """The axis along which some operand is contiguous though the innermost loop leaps, or 0."""
    inner = loop.kept[0]
    for slot in loop.body.memory_slots:
        if inner.strides[slot] >= 16 and inner.size > 2 * _TRANSPOSING_STRIP:
            for index, axis in enumerate(loop.kept):
                if axis.strides[slot] == 1:
                    return index
    return 0


def _apart_axes(loop: Loop) -> list[bool]:
    """For each kept axis of a scatter, whether its positions are sure to land in different places.

    An offset never leads along an axis that the target's own strides step along. So they are,
    unless those strides overlap one another.
    """
    apart = [True] * len(loop.kept)
    for store in loop.body.stores:
        axes = [(size, abs(strides[store.slot])) for size, strides in loop.kept + loop.reduced]
        moving = [(size, step) for size, step in axes if step]
        overlaps = may_overlap(tuple(x[0] for x in moving), tuple(x[1] for x in moving))
        for index, (size, step) in enumerate(axes[: len(apart)]):
            apart[index] &= size == 1 or (step > 0 and not overlaps)
    return apart


def _scatter_order(loop: Loop) -> Axes:
    """Put innermost an axis along which the target is dense, if that changes no element's turn."""
    kept, target = loop.kept, loop.body.stores[0].slot
    for index, is_apart in enumerate(_apart_axes(loop)):
        if is_apart and kept[index].strides[target] == 1 and kept[index].size >= 8:
            return (kept[index], *kept[:index], *kept[index + 1 :])
    return kept


def _scatters_rows(loop: Loop) -> bool:
    """Whether offsets stay the same along the innermost axis, as for an embedding's gradient."""
    offsets = steps(store.offset for store in loop.body.stores if store.offset is not None)
    strides = [loop.kept[0].strides[step.detail[0]] for step in offsets if step.op == "load"]
    return _apart_axes(loop)[0] and not any(strides)


def _scatter_unit(loop: Loop) -> int:
    """Elements that may land in one place go to one thread, which takes them in order."""
    axes = list(loop.kept) if loop.body.scatters else []
    apart = _apart_axes(loop) if axes else []
    while axes and apart.pop():
        axes.pop()
    return count(axes)


def layout_of(choice: Choice) -> list[int]:
    """The kernel, then the loop's sizes and strides, in the order that `abi.py` gives."""
    body, kept, reduced, *_ = choice.loop
    if choice.square:
        kernel = loader.handwritten("tiles", "make_transposing_loop", choice.square)
    else:
        kernel = loader.generated(templates.kernel_source(body, choice.variant))
    layout = [kernel, len(body.slots), len(reduced), len(kept), choice.strip, choice.unit]
    layout.append(count(kept))
    for size, strides in (*reduced, *kept):
        layout += [
            size,
            *(each * slot.step for each, slot in zip(strides, body.slots, strict=True)),
        ]
    return layout
