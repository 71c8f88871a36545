"""Modes whose behaviour follows from one plain value: autocast, and the default device.

Since the value says all that such a mode will do, `wb.compile` checks it as it checks grad mode,
and a checkpoint puts it back to run a function again.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, TypeVar

from workbench.modes import Entry, Mode, listener, on_calls

Value = TypeVar("Value")
Snapshot = tuple[tuple[str, Any], ...]

_settings: dict[str, Setting[Any]] = {}
_snapshots: dict[Snapshot, Snapshot] = {}  # Equal ones are one object, which is quick to guard.


class _Thread(threading.local, Generic[Value]):
    def __init__(self, value: Value) -> None:
        self.value = value
        self.entry: Entry | None = None
        self.outer: list[tuple[Any, Entry | None]] = []


class Setting(Mode, Generic[Value]):
    """It has a value in each thread, and is on wherever that is not the default."""

    def __init__(self, name: str, default: Value) -> None:
        self.default, self._thread = default, _Thread(default)
        _settings[name] = self

    @property
    def value(self) -> Value:
        return self._thread.value

    def set(self, value: Value) -> None:
        """Change it until further notice, or until the end of the block that this is in."""
        own = self._thread
        if own.entry:
            own.entry.remove()
        own.value, own.entry = value, None if value == self.default else Entry(self)
        if own.entry:
            own.entry.push()

    def begin(self, value: Value) -> None:
        """Start a block."""
        own = self._thread
        own.outer.append((own.value, own.entry))
        own.entry = None
        self.set(value)

    def end(self) -> None:
        own = self._thread
        self.set(self.default)
        own.value, own.entry = own.outer.pop()


def snapshot() -> Snapshot:
    """The settings that differ from their defaults in this thread, and are not hidden."""
    if not on_calls:
        return ()
    found = tuple(
        (name, each.value)
        for name, each in _settings.items()
        if each.value != each.default and listener("call", type(each))
    )
    return _snapshots.setdefault(found, found)


@contextmanager
def restoring(settings: Snapshot) -> Iterator[None]:
    """A block with the settings as they were."""
    values = dict(settings)
    with ExitStack() as stack:
        for name, each in list(_settings.items()):
            each.begin(values.get(name, each.default))
            stack.callback(each.end)
        yield
