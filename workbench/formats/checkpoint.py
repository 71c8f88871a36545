"""PyTorch's checkpoints: a pickle of the object, with each storage's bytes kept beside it."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from workbench.formats.archive import ZIP_MAGIC, Archive, write_archive
from workbench.formats.errors import SAFETENSORS_START, FormatError, foreign_format, head_of
from workbench.formats.files import Blocks
from workbench.formats.legacy import LEGACY_START, TAR_START, read_legacy, read_tar
from workbench.formats.pickling import Pickler
from workbench.formats.reader import Reader, Storages
from workbench.formats.records import Bytes, StorageRecord
from workbench.formats.safetensors_files import read_safetensors


def write_checkpoint(file: IO[bytes], value: Any, describe: Callable[[Any], Any]) -> None:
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


def read_checkpoint(file: IO[bytes], reader: Reader, mmap: bool = False) -> Any:
    """The saved object. The file's first bytes say which format it has."""
    head = head_of(file)
    if not head:
        raise EOFError("the file is empty, or has been read to its end: try seek(0)")
    blocks = Blocks(file, mmap)
    if re.match(LEGACY_START, head):
        return read_legacy(blocks, reader)
    if re.match(SAFETENSORS_START, head):
        return read_safetensors(blocks, reader.build)
    if not ZIP_MAGIC.startswith(head[:4]):
        if re.match(TAR_START, head):
            return read_tar(blocks, reader)
        raise foreign_format(head)
    archive = Archive(file, blocks if mmap else None)
    if "constants.pkl" in archive:
        raise FormatError("this is a TorchScript module and no checkpoint: use wb.jit.load")
    return read_pickle(archive, "data", reader)


def read_pickle(archive: Archive, name: str, reader: Reader) -> Any:
    """The object in `<name>.pkl`, whose storages are in the folder `<name>`."""
    storages = Storages(partial(_read_storage, archive, name), reader.build)
    return reader.load(io.BytesIO(archive.read(f"{name}.pkl").tobytes()), storages.fetch)


def _read_storage(archive: Archive, folder: str, key: str, storage: StorageRecord) -> Bytes:
    if (stored := archive.size_of(f"{folder}/{key}")) != storage.nbytes:
        raise FormatError(
            f"storage {key} should have {storage.nbytes} bytes, but the file has {stored}"
        )
    block = archive.map(f"{folder}/{key}", storage.alignment)
    if archive.is_big_endian:
        if storage.dtype is None:
            raise FormatError("the file is big-endian, and has bytes of an unknown dtype")
        block.view(f"u{storage.alignment}").byteswap(inplace=True)
    return block
