"""Choose a kernel variant for a loop, and bind it to the loop's sizes and strides."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import pool, splitting, tiny
from workbench.kernels.geometry import Axes, Loop, at_least, count, is_across_memory
from workbench.kernels.lowering import Body, Source
from workbench.spec import dtypes
from workbench.spec.devices import device

# A loop this small runs with NumPy at first, and gets a kernel if it is used again and again.
TINY_ELEMENTS = 0 if os.environ.get("WORKBENCH_ALWAYS_COMPILE") == "1" else 1024
TINY_CALLS = 200

# Below this size a special variant would gain less than compiling it costs.
_WORTH_SPECIALISING = 256
_TRANSPOSING_STRIP = 32
_CHEAP_STEPS = ("constant", "load", "cast", "add", "sub", "mul", "neg", "where", "lt", "le", "eq")


_numpy_calls: WeakKeyDictionary[Body, int] = WeakKeyDictionary()


def loop(place: device, loop: Loop) -> Launch:
    if splitting.is_worth_splitting(loop):
        return Launch(splitting.split(loop, _compiled))
    is_hot = loop.is_hot or _numpy_calls.setdefault(loop.body, 0) >= TINY_CALLS
    if is_hot or count(loop.kept) > TINY_ELEMENTS or not tiny.can_run(loop):
        return Launch(_compiled(loop))

    def run_until_hot(*arguments: Any) -> int:
        _numpy_calls[loop.body] += 1
        if _numpy_calls[loop.body] >= TINY_CALLS:
            launch.run = _compiled(loop)
        return tiny.run(loop, *arguments)

    launch = Launch(run_until_hot)
    return launch


def _compiled(loop: Loop) -> Callable[..., int]:
    from workbench.kernels.cpu import loader, templates

    body, slots = loop.body, loop.body.slots
    kept = at_least(loop.kept, 2, len(slots))
    is_pointwise = not any(step.op in ("fold", "running") for step in body.steps)
    reduced = loop.reduced if is_pointwise else at_least(loop.reduced, 1, len(slots))
    elements = count(kept) * count(reduced)
    is_window = bool(reduced) and max(axis.size for axis in reduced) <= 3 and elements > 4096
    by_row = bool(reduced) and (
        is_window or kept[0].size < 4 or not is_across_memory(body, reduced[0], kept[0])
    )

    strip = kept[0].size if by_row or not reduced else templates.STRIP
    if not reduced and not body.scatters and (other := _transposed_axis(loop, kept)):
        # Work in narrow strips, so that the cache lines fetched for one row serve the next ones.
        kept = (kept[0], kept[other], *kept[1:other], *kept[other + 1 :])
        strip = _TRANSPOSING_STRIP
    known = [stride if stride in (0, 1) else None for stride in (reduced if by_row else kept)[0][1]]
    if elements < _WORTH_SPECIALISING and None in known:
        known = [0 if slot.source is Source.VALUE else None for slot in slots]
    variant = templates.Variant(
        by_row, tuple(known), tuple(axis.size if is_window else None for axis in reduced)
    )

    kernel = loader.generated(templates.kernel_source(body, variant))
    layout = [kernel, len(slots), len(reduced), len(kept), strip]
    for size, strides in (*reduced, *kept):
        layout += [size, *(each * slot.step for each, slot in zip(strides, slots, strict=True))]
    is_float = [slot.source is Source.VALUE and slot.dtype is dtypes.float64 for slot in slots]
    work = elements * (1 + sum(step.op not in _CHEAP_STEPS for step in body.steps))
    if body.scatters:  # Two elements may land in one place, so one thread does them all.
        work = min(work, pool.WORK_PER_CHUNK)
    return pool.bind(
        loader.handwritten("runtime", "make_walk"), layout, is_float, count(kept), work
    )


def _transposed_axis(loop: Loop, kept: Axes) -> int:
    """The axis along which some operand is contiguous though the innermost loop leaps, or 0."""
    for slot in loop.body.memory_slots:
        if kept[0].strides[slot] >= 16 and kept[0].size > 2 * _TRANSPOSING_STRIP:
            for index, axis in enumerate(kept):
                if axis.strides[slot] == 1:
                    return index
    return 0
