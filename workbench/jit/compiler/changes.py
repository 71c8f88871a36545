"""Decide what becomes of each change that a traced call has made to Python state.

An assignment is repeated by every replay, and guarded by the value from before it. Appending to a
log, and counting in a variable that nothing reads, happen only while tracing. Anything else makes
the call unrepeatable: it is run as it is, and the next one is traced afresh.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import numpy as np

from workbench.core.base import Tensor
from workbench.jit.compiler.results import tensors_in
from workbench.jit.compiler.spots import (
    MISSING,
    Owner,
    Spot,
    fingerprint_of,
    is_dense_tensor,
    is_plain,
    is_same_plain,
    own_attributes,
)
from workbench.jit.compiler.tracing import Obstacle, Trace
from workbench.jit.compiler.watching import READS_RATES
from workbench.nn.parameter import Parameter


class Unrepeatable(Exception):
    """The call changed the program's state so that no later call will be like it."""


def note_changes(trace: Trace) -> list[str]:
    """Stop checking logs and counters. Returns the counters' labels."""
    names, counters = trace.watcher.names, []
    for spot in trace.watcher.options_passed_at_run_time():
        spot.is_checked = False
    for spot in trace.watcher.spots:
        parent, then, now = spot.parent, spot.value, spot.read()
        if parent is not None and (parent.is_log or not parent.is_checked):
            spot.is_checked, spot.write = False, None
        if not spot.is_checked:
            continue
        if spot.attributes is not None and own_attributes(then) != spot.attributes:
            raise Unrepeatable(f"it gives {spot.label} a new attribute")
        if spot.fingerprint is not None and fingerprint_of(then) != spot.fingerprint:
            raise Unrepeatable(f"it changes {spot.label}")
        if spot.has_other_keys():
            spot.is_log = _is_log(spot, trace)
            if not spot.is_log and not (spot.owner is Owner.CALL and type(then) in (list, dict)):
                raise Unrepeatable(f"it adds to {spot.label} or takes from it")
        if now is then or (is_plain(then) and is_same_plain(now, then)):
            continue
        if parent is not None and parent.has_other_keys():
            spot.write = None  # The whole container is filled again.
        elif parent is None and type(now) is int and spot.label in names.counted - names.used:
            spot.is_checked = False
            counters.append(spot.label)
        elif not _can_assign(spot, now):
            raise Unrepeatable(f"it changes {spot.label}")
    return counters


def _can_assign(spot: Spot, now: object) -> bool:
    if spot.write is None or spot.value is MISSING or isinstance(now, Parameter):
        return False
    # An optimizer reads its options before the kernels run, and an assignment would come after.
    return next(tensors_in(now), None) is not None or (
        is_plain(now) and spot.owner is not Owner.OPTIMIZER
    )


def _is_log(spot: Spot, trace: Trace) -> bool:
    """Whether the call has appended to a list, and has used nothing that was in it."""
    items, length = spot.value, len(spot.children)
    if (
        spot.owner is not Owner.PROGRAM
        or not isinstance(items, list | deque)
        or len(items) < length
    ):
        return False
    old, new = list(items)[:length], list(items)[length:]
    if any(
        item is not child.value for item, child in zip(old, spot.children.values(), strict=True)
    ):
        return False
    if not old:  # The first tensor may be state, which later calls will find there.
        return next(tensors_in(new), None) is None
    return not any(is_dense_tensor(x) and trace.find(x._storage) for x in tensors_in(old))


def check_for_hidden_inputs(trace: Trace) -> None:
    """Refuse data that a replay would silently go on using as it was."""
    if trace.steps_a_scheduler and trace.watcher.names.mentions(*READS_RATES):
        raise Obstacle("it both steps a scheduler and reads a learning rate")
    for spot in trace.watcher.spots:
        value, label = spot.value, spot.label
        if isinstance(value, Iterator):
            raise Obstacle(f"{label} is an iterator; take the next item outside, and pass it in")
        if isinstance(value, Tensor) and not is_dense_tensor(value):
            raise Obstacle(f"{label} is a sparse or quantized tensor")
        if isinstance(value, np.ndarray) and (spot.first or spot).fingerprint is None:
            raise Obstacle(f"{label} is a NumPy array too large to watch; use a tensor")
