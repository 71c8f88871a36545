"""Bind the twister's kernels to a count.

A kernel that moves a generator's state keeps the GIL, so two threads never get the same numbers.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench import system
from workbench.kernels.backend import Launch
from workbench.kernels.cpu import host_memory, loops, pool
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.twister_state import FEW_WEIGHTS, TwisterState
from workbench.kernels.work import OpaqueWork

# What NumPy can do too, so that a first cell does not wait for the compiler. It cannot keep the
# GIL, so it takes a lock, and stops for good once any kernel has been loaded.
_FROM_WORDS: dict[str, Callable[..., Any]] = {
    "words": lambda take, count: take(count).astype(np.uint32),
    "words_below": lambda take, count, limit: take(count) % limit,
    "pairs": lambda take, count: take(2 * count).reshape(-1, 2) @ np.uint64([2**32, 1]),  # type: ignore[arg-type]
}
_numpy_calls_left = loops.TINY_CALLS
_lock = threading.RLock()
system.hold_during_fork(_lock)


@uninterrupted()  # It may be the first to import the compiler.
def _bound(maker: tuple[Any, ...], layout: list[int], operands: int) -> Callable[..., int]:
    global _numpy_calls_left
    from workbench.kernels.cpu import loader

    with _lock:
        _numpy_calls_left = 0
    return pool.bind(loader.handwritten("twister", *maker), layout, [False] * operands, 1, 0)


def draw(name: str, count: int, parameters: int) -> Launch:
    """`run(state, out, *parameters)` takes addresses, fills `out` and moves the state on.

    No recorder gets it."""

    def run_until_hot(address: int, out: int, *given: Any) -> int:
        global _numpy_calls_left
        with _lock:
            if _numpy_calls_left and count <= loops.TINY_ELEMENTS and name in _FROM_WORDS:
                _numpy_calls_left -= 1
                state = TwisterState.from_address(address)
                twister = state.in_numpy()
                values = _FROM_WORDS[name](twister.random_raw, count, *given)
                host_memory.read(None, out, values.nbytes)[:] = values.view(np.uint8)
                reached, after = twister.state["state"], TwisterState.from_buffer_copy(state)
                after.words[:], after.position = reached["key"].tolist(), reached["pos"]
                state.assign(after)
                return 0
        launch.run = _bound(("make_draw", name), [count, False], 2 + parameters)
        return launch.run(address, out, *given)

    launch = Launch(run_until_hot)
    return launch


def reserve(words: int, normals: int) -> Callable[..., int]:
    """`run(state, copy)` copies the state, and moves it past a draw that is yet to be made."""
    return _bound(("make_reserve",), [words, normals], 2)


def reserved_draw(name: str, count: int, parameters: int) -> Launch:
    """`draw` from such a copy, which stays as it is. So it may run at any time, and again."""
    run = _bound(("make_draw", name), [count, True], 2 + parameters)
    return Launch(run, OpaqueWork("random_bits", (1,)))


def choices(rows: int, length: int, count: int) -> Callable[..., int]:
    """`run(state, out, weights)` is `multinomial`. It draws nothing from impossible weights."""
    return _bound(("make_choices", FEW_WEIGHTS), [rows, length, count], 3)
