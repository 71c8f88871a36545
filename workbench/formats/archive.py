"""The zip file around a checkpoint or a TorchScript module: named members under one folder."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

from workbench.formats.errors import FormatError
from workbench.formats.files import CHUNK_BYTES, read_block
from workbench.formats.records import Bytes

ZIP_MAGIC = b"PK\x03\x04"
# PyTorch does not compress tensors, but someone may have zipped its file again.
MAX_EXPANSION, FREE_EXPANSION_BYTES = 100, 64 << 20

# A struct that is cut short raises its own error, and a field that is not UTF-8 a ValueError.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, ValueError)


class Archive:
    """An open archive whose members' sizes have been checked against the file's."""

    def __init__(self, file: IO[bytes]) -> None:
        size = file.seek(0, io.SEEK_END)
        try:
            self._zip = zipfile.ZipFile(file)
        except _DAMAGE as error:
            raise FormatError(
                f"the file is truncated or damaged: failed finding central directory in its "
                f"{size} bytes. Was a download or a save cut short?"
            ) from error
        members = self._zip.infolist()
        _check_members(members, size)
        self._members = {member.filename.partition("/")[2]: member for member in members}
        if "data.pkl" not in self._members:
            names = ", ".join(member.filename for member in members[:3])
            raise FormatError(f"this zip file is no checkpoint: it has {names} but no data.pkl")
        if "byteorder" in self and self.read("byteorder").tobytes() != b"little":
            raise FormatError("the file comes from a big-endian machine, which is not supported")

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def size_of(self, name: str) -> int:
        if name not in self._members:
            raise FormatError(f"the file is damaged: its member {name} is missing")
        return self._members[name].file_size

    def read(self, name: str) -> Bytes:
        size, member = self.size_of(name), self._members[name]
        if getattr(member, "CRC", None) == 0:  # PyTorch can be told to leave checksums out.
            del member.CRC
        try:
            with self._zip.open(member) as stream:
                return read_block(stream, size)
        except _DAMAGE as error:
            raise FormatError(f"the file is damaged in its member {name}: {error}") from error


def _check_members(members: list[zipfile.ZipInfo], size: int) -> None:
    for member in members:
        is_stored = member.compress_type == zipfile.ZIP_STORED
        if member.flag_bits & 1 or not (is_stored or member.compress_type == zipfile.ZIP_DEFLATED):
            raise FormatError(f"{member.filename} is encrypted, or compressed in an unusual way")
        if not 0 <= member.header_offset < size or (is_stored and member.file_size > size):
            raise FormatError(f"the file is damaged: {member.filename} lies outside it")
    if sum(member.compress_size for member in members) > size:
        raise FormatError(f"the file is damaged: its members claim more than its {size} bytes")
    expanded = sum(member.file_size for member in members)
    if expanded > FREE_EXPANSION_BYTES + MAX_EXPANSION * size:
        raise FormatError(
            f"the file's {size} bytes would unpack to {expanded}, over {MAX_EXPANSION} times as "
            "many. If you trust it, zip it again without compression"
        )


def write_archive(file: IO[bytes], members: Iterable[tuple[str, bytes | Bytes]]) -> None:
    """Each member starts at a multiple of 64 bytes, so that PyTorch can map it into memory."""
    with zipfile.ZipFile(file, "w") as archive:
        assert archive.fp is not None
        for name, contents in members:
            data = memoryview(contents) if isinstance(contents, bytes) else contents.data
            member, is_large = zipfile.ZipInfo(f"archive/{name}"), len(data) > 1 << 30
            # The fixed header, the name, our padding's own header, and 64-bit sizes if needed.
            start = archive.fp.tell() + 30 + len(member.filename.encode()) + 4 + 20 * is_large
            member.extra = b"FB" + struct.pack("<H", -start % 64) + bytes(-start % 64)
            with archive.open(member, "w", force_zip64=is_large) as stream:
                for at in range(0, len(data), CHUNK_BYTES):
                    stream.write(data[at : at + CHUNK_BYTES])
