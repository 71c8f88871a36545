"""PyTorch's checkpoints: a pickle of the object, with each storage's bytes kept beside it."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from workbench.formats.allowed import Build, find_allowed
from workbench.formats.archive import ZIP_MAGIC, Archive, write_archive
from workbench.formats.errors import FormatError, foreign_format, head_of
from workbench.formats.files import read_block
from workbench.formats.pickling import Pickler
from workbench.formats.records import (
    QUANTIZED_STORAGE_TYPES,
    STORAGE_TYPES,
    Bytes,
    Record,
    StorageRecord,
    are_extents,
)
from workbench.formats.unpickling import Global, Unpickler, expect

# A pickle of one agreed number, in any protocol.
_LEGACY_MAGIC = re.compile(rb"(?s)\x80.(\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19")


def write_checkpoint(file: IO[bytes], value: Any, describe: Callable[[Any], Record | None]) -> None:
    """Nothing is written unless all of `value` can be."""
    pickler = Pickler(describe)
    pickled = pickler.dumps(value)

    def members() -> Iterator[tuple[str, bytes | Bytes]]:
        yield "data.pkl", pickled
        yield "byteorder", b"little"
        for storage, key in pickler.storages.items():
            yield f"data/{key}", storage.read()
        yield "version", b"3\n"

    write_archive(file, members())


def read_checkpoint(file: IO[bytes], build: Build, encoding: str = "utf-8") -> Any:
    """The saved object, with `build(record)` in place of each tensor."""
    head = head_of(file)
    if not head:
        raise EOFError("the file is empty, or has been read to its end: try seek(0)")
    if _LEGACY_MAGIC.match(head):
        return _read_legacy(file, build, encoding)
    if not ZIP_MAGIC.startswith(head[:4]):
        raise foreign_format(head)
    archive = Archive(file)
    if "constants.pkl" in archive:
        raise FormatError("this is a TorchScript module and no checkpoint: use wb.jit.load")
    return read_pickle(archive, "data", partial(find_allowed, build=build), encoding)


def read_pickle(
    archive: Archive, name: str, find: Callable[[str], Any], encoding: str = "utf-8"
) -> Any:
    """The object in `<name>.pkl`, whose storages are in the folder `<name>`."""

    def read(key: str, nbytes: int) -> Bytes:
        if (stored := archive.size_of(f"{name}/{key}")) != nbytes:
            raise FormatError(
                f"storage {key} should have {nbytes} bytes, but the file has {stored}"
            )
        return archive.read(f"{name}/{key}")

    pickled = io.BytesIO(archive.read(f"{name}.pkl").tobytes())
    return Unpickler(find, _Storages(read).fetch, encoding).load(pickled)


class _Storages(dict[str, StorageRecord]):
    """The storages that a pickle has referred to, by key. Equal keys mean shared memory."""

    def __init__(self, read: Callable[[str, int], Bytes]) -> None:
        self.read = read

    def fetch(self, reference: Any) -> StorageRecord:
        kind, storage_class, key, location, count, *view = expect(reference, tuple)
        if kind != "storage" or any(view) or not are_extents((count,)):
            raise ValueError("a reference is not to a whole storage")
        tag = expect(storage_class, Global).name.removeprefix("torch.")
        is_quantized = tag in QUANTIZED_STORAGE_TYPES
        type = (QUANTIZED_STORAGE_TYPES if is_quantized else STORAGE_TYPES)[tag]
        read = partial(self.read, expect(key, str), count * type.itemsize)
        record = StorageRecord(type, count, expect(location, str), read, is_quantized)
        if not count:  # PyTorch lets empty storages of different types share a key.
            self.setdefault(key, record)
            return record
        known = self.setdefault(key, record)
        if (known.dtype, known.count, known.is_quantized) != (type, count, is_quantized):
            raise FormatError(f"the file describes storage {key} in two different ways")
        return known


def _read_legacy(file: IO[bytes], build: Build, encoding: str) -> Any:
    """Five pickles (a magic number, a version, the machine, the object, the keys), then the data.

    Only the object tells how long each storage is, so it is read twice: to find them, then in full.
    """
    starts: dict[str, int] = {}

    def read(key: str, nbytes: int) -> Bytes:
        resume = file.tell()
        file.seek(starts[key])
        block = read_block(file, nbytes)
        file.seek(resume)
        return block

    storages = _Storages(read)
    scout = Unpickler(partial(find_allowed, build=lambda record: record), storages.fetch, encoding)
    for _ in range(3):
        scout.load(file)
    object_start = file.tell()
    scout.load(file)
    keys = scout.load(file)
    if type(keys) is not list or {key if type(key) is str else 0 for key in keys} != set(storages):
        raise FormatError("the file is damaged: its list of storages does not match its tensors")

    position, size = file.tell(), file.seek(0, io.SEEK_END)
    for key in keys:
        file.seek(position)
        count, starts[key] = int.from_bytes(file.read(8), "little"), position + 8
        position = starts[key] + storages[key].nbytes
        if position > size:
            raise FormatError(f"the file is truncated: it has {size} bytes but needs {position}")
        if count != storages[key].count:
            raise FormatError(f"the file describes storage {key} in two different ways")

    file.seek(object_start)
    value = Unpickler(partial(find_allowed, build=build), storages.fetch, encoding).load(file)
    file.seek(position)
    return value
