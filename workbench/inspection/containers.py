"""A tuple, list, dict or dataclass that holds tensors, as the entries of a tree."""

from __future__ import annotations

import dataclasses
import reprlib
from collections import UserDict, deque
from collections.abc import Iterable
from itertools import islice
from typing import Any

from workbench.core.base import Tensor
from workbench.display.markup import shape_text, shortened
from workbench.display.notation import counted
from workbench.display.tree import Entry
from workbench.inspection.snapshots import snapshot_of

MOST_ROWS = 400
MOST_LIST_ITEMS = 50
MOST_SEARCHED = 20_000
DEEPEST = 12


def _items(value: Any) -> tuple[Iterable[tuple[Any, Any]], int] | None:
    """A container's keys and values, and their number."""
    kind = type(value)  # Even `isinstance` can run a proxy's code.
    if issubclass(kind, dict | UserDict):
        return value.items(), len(value)
    if issubclass(kind, tuple | list | deque):
        names = getattr(kind, "_fields", None) or range(len(value))
        return zip(names, value, strict=False), len(value)
    if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.repr:  # type: ignore[attr-defined]
        names = [each.name for each in dataclasses.fields(kind) if each.repr]
        return [(name, getattr(value, name, None)) for name in names], len(names)
    return None


def holds_tensors(value: object) -> bool:
    """The search is bounded, since every value that ends a cell pays for it."""
    queue = [value]
    for each in queue:
        if (items := _items(each)) is not None:
            for _, child in islice(items[0], MOST_SEARCHED - len(queue)):
                if issubclass(type(child), Tensor):
                    return True
                queue.append(child)
    return False


def tree_of(container: object) -> Entry:
    """Level by level, so that if there are too many rows, it is the deepest that are missing."""
    root = Entry("", "")
    queue: list[tuple[Entry, Any, tuple[int, ...]]] = [(root, container, ())]
    for entry, value, around in queue:
        if issubclass(type(value), Tensor):
            _describe_tensor(entry, value)
        elif (items := _items(value)) is None or not holds_tensors(value):
            entry.text = shortened(_short.repr(value), 80)
        else:
            pairs, count = items
            entry.text = f"{shortened(type(value).__name__)} of {counted(count, 'item')}"
            if id(value) in around or len(around) == DEEPEST or len(queue) >= MOST_ROWS:
                continue
            most = MOST_LIST_ITEMS if isinstance(value, tuple | list | deque) else MOST_ROWS
            for key, child in islice(pairs, min(most, MOST_ROWS - len(queue))):
                entry.children.append(Entry(key if type(key) is str else _short.repr(key), ""))
                queue.append((entry.children[-1], child, (*around, id(value))))
            if count > len(entry.children):
                entry.children.append(Entry("…", f"{count - len(entry.children):,} more"))
    return root


_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80


def _describe_tensor(entry: Entry, tensor: Any) -> None:
    if type(tensor).__name__.startswith("Uninitialized"):
        entry.text = repr(tensor)
        return
    entry.card = tensor._repr_html_
    if tensor.is_sparse or tensor.sparse_dim():
        entry.text = shortened(f"{tensor._spec} {str(tensor.layout).rpartition('.')[2]}", 80)
    else:
        entry.snapshot = snapshot = snapshot_of(tensor)
        device = "" if snapshot.device == "cpu" else f" {snapshot.device}"
        entry.text = shortened(snapshot.dtype + shape_text(snapshot) + device, 80)
