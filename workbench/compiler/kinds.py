"""The calls that a compiled function has seen, sorted by the shapes and numbers in them."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from workbench.compiler.replay.guards import Miss
from workbench.compiler.replay.sources import MISSING
from workbench.compiler.replay.trace import Obstacle
from workbench.compiler.replay.variant import Variant
from workbench.core.base import Tensor

MOST_KINDS = 1024
MOST_VARIANTS = 8  # Of one kind.
# A variant's memory grows with its kernels, so this bounds that of all of them.
MOST_KERNELS = 16_000
# When there is no room, a kind that has been idle for this many calls makes way.
IDLE_CALLS = 4 * MOST_KINDS
# Enough for a cache of keys and values. A larger argument is told apart by its guards alone.
_DEEPEST, _LONGEST = 3, 256


@dataclass
class Python:
    """What is known of running the Python, which holds whatever the integers are."""

    obstacle: Obstacle | None = None
    failures: int = 0  # Traces in a row that gave no variant.
    is_worth_deferring: bool = False


@dataclass
class Kind:
    variants: list[Variant] = field(default_factory=list)  # The one last used comes first.
    misses: int = 0
    python: Python = field(default_factory=Python)
    last_used: int = 0

    def put_first(self, variant: Variant) -> None:
        others = [each for each in self.variants if each is not variant]
        self.variants = [variant, *others[: MOST_VARIANTS - 1]]


class Kinds:
    """Calls that never repeat must not evict those that do, so those stay until they are idle."""

    def __init__(self) -> None:
        self.table: OrderedDict[object, Kind] = OrderedDict()  # The one last used comes last.
        self._calls, self._lock = 0, threading.Lock()

    def of(self, args: Any, kwargs: Any, miss: Miss) -> Kind:
        """`miss` tells of a tensor that changes outside the arguments, such as a module's cache."""
        values = _leaves((*args, *kwargs.values()), _DEEPEST)
        if miss.now is not MISSING and all(x is not miss.now for x in values) and miss.is_resized:
            values.append(miss.now)
        self._calls += 1
        shapes = tuple([_shape_of(x) if isinstance(x, Tensor) else type(x) for x in values])
        general = self._find(shapes)
        if int not in shapes:
            return general
        # An integer may be a position in a sequence, or a count that never repeats.
        kind = self._find((shapes, *[x for x in values if type(x) is int]))
        kind.python = general.python
        return kind

    def _find(self, key: object) -> Kind:
        with self._lock:
            kind = self.table.pop(key, None) or Kind()
            if len(self.table) < MOST_KINDS or self._drop_oldest():
                self.table[key], kind.last_used = kind, self._calls
        return kind

    def make_room(self, kind: Kind) -> bool:
        """Whether this kind can have another variant."""
        with self._lock:
            while kind.last_used and self._kernels() >= MOST_KERNELS:
                if not self._drop_oldest(spares_new=True):
                    return bool(kind.variants)
        return kind.last_used > 0

    def _kernels(self) -> int:
        variants = (variant for kind in self.table.values() for variant in kind.variants)
        return sum(len(variant.executable.recorded.kernels) for variant in variants)

    def _drop_oldest(self, spares_new: bool = False) -> bool:
        key, oldest = next(iter(self.table.items()))
        is_idle = self._calls - oldest.last_used >= IDLE_CALLS
        if is_spare := is_idle or not (oldest.variants or spares_new):
            self.table.pop(key, None)
        return is_spare


def _leaves(values: Iterable[Any], depth: int) -> list[Any]:
    found = []
    for value in values:
        if depth and type(value) in (tuple, list, dict) and len(value) <= _LONGEST:
            found += _leaves(value.values() if type(value) is dict else value, depth - 1)
        else:
            found.append(value)
    return found


def _shape_of(tensor: Tensor) -> object:
    return tensor._spec.shape, tensor._spec.dtype


def bytes_in(args: Any, kwargs: Any) -> int:
    """The size of a call's tensors, and at least 1."""
    values = _leaves((*args, *kwargs.values()), _DEEPEST)
    return 1 + sum([x._spec.nbytes for x in values if isinstance(x, Tensor)])
