"""Choose a kernel variant for a loop, and bind it to the loop's sizes and strides."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import long_rows, pool, tiny
from workbench.kernels.geometry import Loop, count
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.lowering import Body
from workbench.spec.devices import device

# A loop this small runs with NumPy at first, and gets a kernel if it is used again and again.
TINY_ELEMENTS = 0 if os.environ.get("WORKBENCH_ALWAYS_COMPILE") == "1" else 1024
TINY_CALLS = 200

_CHEAP_STEPS = ("constant", "load", "cast", "add", "sub", "mul", "neg", "where", "lt", "le", "eq")


_numpy_calls: WeakKeyDictionary[Body, int] = WeakKeyDictionary()


def loop(place: device, loop: Loop) -> Launch:
    if long_rows.is_worth_splitting(loop):
        return Launch(long_rows.split(loop, _compiled))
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


@uninterrupted()  # It may be the first to import the compiler.
def _compiled(loop: Loop) -> Callable[..., int]:
    from workbench.kernels.cpu import loader, variants

    body, choice = loop.body, variants.choose(loop)
    elements = count(loop.kept) * count(loop.reduced)
    work = elements * (1 + sum(step.op not in _CHEAP_STEPS for step in body.steps))
    if loop.reduced and not choice.variant.by_row and len(loop.kept) == 1:
        # The wider each thread's strip is, the longer are the stretches of memory that it reads.
        work = min(work, pool.WORK_PER_CHUNK * pool.get_num_threads())
    walk, items = loader.handwritten("runtime", "make_walk"), -(-count(loop.kept) // choice.unit)
    return pool.bind(walk, variants.layout_of(choice), body.float_slots, items, work)
