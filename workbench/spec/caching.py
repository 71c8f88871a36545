"""Bounded caches for work that depends on specs alone, and so is done once and not per call."""

import threading
import weakref
from collections.abc import Callable
from functools import lru_cache
from time import perf_counter
from typing import Any, TypeVar, cast

Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., object])

# A program whose shapes depend on its data must not grow without limit.
ENTRIES_PER_CACHE = 4096
ENTRIES_PER_TABLE = 512


class Stopwatch(threading.local):
    """Adds up the time that a thread spends in its blocks. Nested ones count once."""

    seconds = 0.0
    _started: tuple[float, ...] = ()

    def __enter__(self) -> None:
        self._started += (perf_counter() - self.seconds,)

    def __exit__(self, *exception: object) -> None:
        self.seconds = perf_counter() - self._started[-1]
        self._started = self._started[:-1]


# One-off work: making plans, and compiling or loading their kernels.
planning = Stopwatch()
_clearers: list[Callable[[], None]] = []


def plan_cache(function: Function) -> Function:
    """Remember the most recent results of `function`, whose arguments must be hashable."""
    cached = lru_cache(maxsize=ENTRIES_PER_CACHE, typed=True)(function)
    _clearers.append(cached.cache_clear)
    return cast(Function, cached)


class PlanTable(dict[Any, Value]):
    """A plan cache for the hottest paths: `table[key]` costs a third of a cached call."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make = make
        _tables[id(self)] = self

    def __missing__(self, key: Any) -> Value:
        if len(self) >= ENTRIES_PER_TABLE:
            self.clear()
        with planning:
            value = self[key] = self._make(key)
        return value


_tables: weakref.WeakValueDictionary[int, PlanTable[Any]] = weakref.WeakValueDictionary()


def clear_plans() -> None:
    """Forget every plan, after a change to a setting that plans depend on."""
    for clear in _clearers:
        clear()
    for table in list(_tables.values()):
        table.clear()
