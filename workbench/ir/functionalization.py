"""Functionalization: views and writes, told in values that never change.

A `Base` has one current value, from which its views follow. A write to a view is undone through
each parent in turn, which gives the base a new value; its views follow again when next read.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Base(Generic[Value]):
    """A block of memory, as the values that it has held."""

    def __init__(self, value: Value) -> None:
        self.history = [value]
        self.version = 0  # How many writes there have been.

    def read(self) -> Value:
        return self.history[-1]

    def write(self, value: Value) -> None:
        if value is not self.read():
            self.history.append(value)
            self.version += 1


class View(ABC, Generic[Value]):
    """Some of a base's elements. `value` holds them as they were at the base's `version`."""

    value: Value
    version: int | None = None

    def __init__(self, parent: Base[Value] | View[Value]) -> None:
        self.parent = parent
        self.base: Base[Value] = parent.base if isinstance(parent, View) else parent

    @abstractmethod
    def follow(self, parent: Value) -> Value:
        """What the view holds while its parent holds `parent`."""

    @abstractmethod
    def undo(self, parent: Value, view: Value) -> Value:
        """What becomes of `parent` once the view holds `view`."""

    @property
    def is_current(self) -> bool:
        return self.version == self.base.version

    def chain(self) -> list[View[Value]]:
        """This view, its parent, and so on up to the base, which is left out."""
        found = [self]
        while isinstance(parent := found[-1].parent, View):
            found.append(parent)
        return found

    def read(self) -> Value:
        if not self.is_current:
            for view in reversed(self.chain()):
                if not view.is_current:
                    view.value, view.version = view.follow(view.parent.read()), self.base.version
        return self.value

    def write(self, value: Value) -> None:
        for view in self.chain():
            value = view.undo(view.parent.read(), value)
        self.base.write(value)
