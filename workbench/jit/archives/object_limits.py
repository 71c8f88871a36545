"""How much an archive's objects may hold. A short pickle can name one list a million times."""

from __future__ import annotations

from typing import Any, NamedTuple

from workbench.formats.errors import FormatError
from workbench.jit.definitions import Instance

# An object that is referred to twice counts twice, as it would for whatever walks the tree.
MAX_DEPTH, MAX_ITEMS, MAX_OBJECTS = 100, 20_000_000, 200_000
# Objects may take this many items more than the pickles have bytes.
FREE_COPIES = 1 << 16


class Size(NamedTuple):
    items: int = 1
    objects: int = 0
    height: int = 0
    copied: int = 1  # The items that lie in no object. Checking a value's type copies those.


class Limits:
    """Measures values as a pickle makes them, and raises FormatError for one that is too large."""

    def __init__(self, pickle_bytes: int) -> None:
        self._copies_left = FREE_COPIES + pickle_bytes
        # By `id`, with the object itself so that no other can take that.
        self._objects: dict[int, tuple[Instance, Size]] = {}

    def admit_state(self, state: Any) -> Size:
        """Check a value that is about to be copied into an object."""
        size = self.measure(state)
        self._copies_left -= size.copied
        if self._copies_left < 0:
            raise FormatError("the pickle expands to far more data than it holds")
        return size

    def admit_object(self, made: Instance, state: Size) -> None:
        """An object counts as large as the state that it was made from."""
        size = Size(state.items, state.objects + 1, state.height)
        self._objects[id(made)] = made, _within_limits(size)

    def measure(self, value: Any) -> Size:
        # Later instructions can add to a list, so its size is kept only for this one walk.
        containers: dict[int, Size] = {}

        def size_of(part: Any, depth: int) -> Size:
            if isinstance(part, Instance):
                return self._objects[id(part)][1]
            if not isinstance(part, list | tuple | dict):
                return _ONE_ITEM
            if depth > MAX_DEPTH:
                raise FormatError(f"the file's objects nest more than {MAX_DEPTH} deep")
            if id(part) not in containers:
                inner = part.values() if isinstance(part, dict) else part
                containers[id(part)] = _holding([size_of(each, depth + 1) for each in inner])
            return containers[id(part)]

        return size_of(value, 0)


_ONE_ITEM = Size()


def _holding(parts: list[Size]) -> Size:
    size = Size(
        items=1 + sum(part.items for part in parts),
        objects=sum(part.objects for part in parts),
        height=1 + max((part.height for part in parts), default=0),
        copied=1 + sum(part.copied for part in parts),
    )
    return _within_limits(size)


def _within_limits(size: Size) -> Size:
    if size.items > MAX_ITEMS or size.objects > MAX_OBJECTS or size.height > MAX_DEPTH:
        raise FormatError(
            f"the file's objects exceed the limits of {MAX_ITEMS} items, {MAX_OBJECTS} modules "
            f"and {MAX_DEPTH} levels"
        )
    return size
