"""PyTorch's two formats from before version 1.6, in which many pretrained weights are kept."""

from __future__ import annotations

import io
import struct
import tarfile
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.formats.allowed import rebuild_tensor
from workbench.formats.errors import FormatError
from workbench.formats.files import Blocks
from workbench.formats.objects import Global, expect
from workbench.formats.reader import Reader, Storages
from workbench.formats.records import MAX_DIMS, Bytes, StorageRecord

# A pickle of one agreed number, in any protocol.
LEGACY_START = (
    rb"(?s)\x80.(\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
    rb"|L119547037146038801333356L"
)
TAR_START = rb"(?s).{257}ustar"


def _read_at(blocks: Blocks, starts: dict[str, int], key: str, storage: StorageRecord) -> Bytes:
    return blocks.read(starts[key], storage.nbytes, storage.alignment)


def read_legacy(blocks: Blocks, reader: Reader) -> Any:
    """Five pickles (a magic number, a version, the machine, the object, the keys), then the data.

    Only the object tells how long each storage is, so it is read twice: to find them, then in full.
    """
    file, starts = blocks.file, dict[str, int]()
    storages = Storages(partial(_read_at, blocks, starts), lambda record: None)
    scout = Reader(reader.build, Global, reader.encoding)
    for _ in range(3):
        scout.load(file, storages.fetch)
    object_start = file.tell()
    scout.load(file, storages.fetch)
    keys = replace(scout, encoding="latin1").load(file, storages.fetch)
    if type(keys) is not list or {key if type(key) is str else 0 for key in keys} != set(storages):
        raise FormatError("the file is damaged: its list of storages does not match its tensors")

    for key in keys:
        count, starts[key] = int.from_bytes(file.read(8), "little"), file.tell()
        if (end := file.seek(storages[key].nbytes, io.SEEK_CUR)) > blocks.size:
            raise FormatError(f"the file is truncated: it has {blocks.size} bytes but needs {end}")
        if count != storages[key].count:
            raise FormatError(f"the file is truncated, or describes storage {key} in two ways")

    end, storages.build = file.tell(), reader.build
    file.seek(object_start)
    value = reader.load(file, storages.fetch)
    file.seek(end)
    return value


def read_tar(blocks: Blocks, reader: Reader) -> Any:
    """The oldest format, with three members: the storages, the tensors over them, the object."""
    try:
        with tarfile.open(fileobj=blocks.file, mode="r:") as tar:
            members = {member.name: member.offset_data for member in tar}
        if not members.keys() >= {"storages", "tensors", "pickle"}:
            raise FormatError("this is no checkpoint: the file is a tar archive; unpack it first")
        return _read_members(blocks, members, reader)
    except (tarfile.TarError, struct.error, LookupError, TypeError, ValueError) as error:
        raise FormatError(f"the tar file is truncated or damaged: {error}") from error


def _read_members(blocks: Blocks, members: dict[str, int], reader: Reader) -> Any:
    file, starts, made = blocks.file, dict[str, int](), dict[str, Any]()
    storages = Storages(partial(_read_at, blocks, starts), reader.build)

    def fetch(reference: Any) -> Any:
        # A tuple is a module's class with its source code.
        return reference[0] if type(reference) is tuple else made[_key(reference)]

    load = partial(reader.load, file, fetch)
    file.seek(members["storages"])
    for _ in range(expect(load(), int)):
        key, location, storage_class = expect(load(), tuple)
        count, starts[_key(key)] = int.from_bytes(file.read(8), "little"), file.tell()
        record = storages.record(_key(key), storage_class, expect(location, str), count)
        made[_key(key)] = reader.build(record)
        file.seek(record.nbytes, io.SEEK_CUR)
    for view in expect(load(), list):
        key, whole, start, length = (expect(each, int) for each in expect(view, tuple))
        made[_key(key)] = made[_key(whole)][start : start + length]

    file.seek(members["tensors"])
    for _ in range(expect(load(), int)):
        key, storage, _ = expect(load(), tuple)
        rank = min(struct.unpack("<I4x", file.read(8))[0], MAX_DIMS + 1)
        *extents, offset = struct.unpack(f"<{2 * rank + 1}q", file.read(16 * rank + 8))
        shape, strides = tuple(extents[:rank]) or (0,), tuple(extents[rank:]) or (1,)
        made[_key(key)] = rebuild_tensor(reader.build, made[_key(storage)], offset, shape, strides)

    file.seek(members["pickle"])
    return load()


def _key(value: Any) -> str:
    return str(int(expect(value, int, str, bytes)))
