"""What every format of checkpoint is read with, and how a pickle refers to storages."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

import numpy as np

from workbench.formats.allowed import Build, usual_spelling
from workbench.formats.errors import FormatError
from workbench.formats.objects import Inert, expect
from workbench.formats.records import STORAGE_TYPES, Bytes, StorageRecord, are_extents
from workbench.formats.standard import as_text
from workbench.formats.unpickling import Unpickler
from workbench.spec import dtypes

# Protocol 0 can store a reference only as text, so it stores the tuple's `repr`.
_AS_TEXT = r"\('storage', <class '([\w.]+)'>, '(\w+)', '([\w:]+)', (\d+)(, None)?\)"


@dataclass(frozen=True)
class Reader:
    """`build` makes the tensor or storage of a record. The rest is for the `Unpickler`."""

    build: Build
    find: Callable[[str], Any]
    encoding: str = "utf-8"
    adopt: Callable[[Inert], None] = lambda record: None

    def load(self, file: IO[bytes], fetch: Callable[[Any], Any]) -> Any:
        return Unpickler(self.find, fetch, self.encoding, self.adopt).load(file)


def storage_type(storage_class: Any) -> dtypes.dtype | None:
    name = storage_class if type(storage_class) is str else expect(storage_class, Inert).class_name
    if (tag := usual_spelling(name).removeprefix("torch.")) not in STORAGE_TYPES:
        raise FormatError(f"the file has a {name[:200]}, a kind of storage that workbench lacks")
    return STORAGE_TYPES[tag]


class Storages(dict[str, StorageRecord]):
    """The storages that a pickle has referred to, by key. Equal keys mean shared memory."""

    def __init__(self, read: Callable[[str, StorageRecord], Bytes], build: Build) -> None:
        self.read, self.build = read, build

    def fetch(self, reference: Any) -> Any:
        if type(reference) is str and (parts := re.fullmatch(_AS_TEXT, reference)):
            reference = ("storage", *parts.group(1, 2, 3), int(parts[4]))
        if as_text(expect(reference, tuple)[0]) == "module":  # Its source code follows, unused.
            return reference[1]
        kind, storage_class, key, location, count, *view = reference
        if as_text(kind) != "storage":
            raise ValueError("a reference is not to a storage")
        storage = self.build(self.record(as_text(key), storage_class, as_text(location), count))
        if not view or view[0] is None or storage is None:
            return storage
        _, start, length = expect(
            view[0], tuple
        )  # Before 0.4 one storage could be part of another.
        return storage[expect(start, int) : start + expect(length, int)]

    def record(self, key: str, storage_class: Any, location: str, count: Any) -> StorageRecord:
        if not are_extents((count,)):
            raise ValueError("a storage has an impossible size")
        type = storage_type(storage_class)
        # No record may lead back to itself: a cycle would keep the file mapped after its tensors.
        layout = StorageRecord(type, count, location, lambda: np.empty(0, np.uint8))
        record = replace(layout, read=partial(self.read, key, layout))
        known = self.setdefault(key, record)
        if not count:  # PyTorch lets empty storages of different types share a key.
            return record
        if (known.element, known.count) != (record.element, count):
            raise FormatError(f"the file describes storage {key} in two different ways")
        return known
