"""Run a fixed list of launches again and again, on other memory and numbers each time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from workbench.kernels.backend import FAULT_BITS, Call, backend_for
from workbench.spec.devices import device


def chain(calls: Sequence[Call]) -> Callable[..., int]:
    """A function of the words that the calls' arguments refer to. It stops at the first fault."""
    parts: list[Callable[..., int]] = []
    for place, alike in itertools.groupby(calls, key=_chained_on):
        if place is None:
            parts += [partial(run_call, call) for call in alike]
        else:
            parts.append(backend_for(place).chain(place, list(alike)))
    return parts[0] if len(parts) == 1 else partial(_run_parts, parts)


def _chained_on(call: Call) -> device | None:
    return call.device if backend_for(call.device).can_chain(call.launch) else None


def run_call(call: Call, *words: Any) -> int:
    status = call.launch.run(
        *[
            constant if word is None else words[word] + constant if constant else words[word]
            for word, constant in call.arguments
        ]
    )
    return status and status | call.position << FAULT_BITS


def _run_parts(parts: Sequence[Callable[..., int]], *words: Any) -> int:
    for part in parts:
        if status := part(*words):
            return status
    return 0
