"""The zip file around a checkpoint or a TorchScript module: named members under one folder."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

from workbench.formats.errors import FormatError
from workbench.formats.files import CHUNK_BYTES, Blocks, read_block
from workbench.formats.records import Bytes

ZIP_MAGIC = b"PK\x03\x04"
# PyTorch does not compress tensors, but someone may have zipped its file again.
MAX_EXPANSION, FREE_EXPANSION_BYTES = 100, 64 << 20

# A struct that is cut short raises its own error, and a field that is not UTF-8 a ValueError.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, ValueError)


class Archive:
    """An open archive whose members' sizes have been checked against the file's."""

    def __init__(self, file: IO[bytes], blocks: Blocks | None = None) -> None:
        size, self._blocks = file.seek(0, io.SEEK_END), blocks
        try:
            self._zip = zipfile.ZipFile(file)
        except _DAMAGE as error:
            raise FormatError(
                f"the file is truncated or damaged: failed finding central directory in its "
                f"{size} bytes. Was a download or a save cut short?"
            ) from error
        # Zipping a folder again on a Mac adds members about the members.
        members = [x for x in self._zip.infolist() if not x.filename.startswith("__MACOSX/")]
        _check_members(members, size)
        self._members = {member.filename.partition("/")[2]: member for member in members}
        if "data.pkl" not in self._members:
            names = ", ".join(member.filename for member in members[:3])
            raise FormatError(f"this zip file is no checkpoint: it has {names} but no data.pkl")
        self.is_big_endian = "byteorder" in self and self.read("byteorder").tobytes() == b"big"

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

    def map(self, name: str, alignment: int) -> Bytes:
        """`read`, or with `blocks` the member where it lies. That skips its checksum."""
        size, member = self.size_of(name), self._members[name]
        if self._blocks is None or member.compress_type != zipfile.ZIP_STORED:
            return self.read(name)
        # The fixed part of its header ends with the lengths of the other two parts.
        header = self._blocks.read(member.header_offset, 30, 1).tobytes()
        if not header.startswith(ZIP_MAGIC) or size != member.compress_size:
            raise FormatError(f"the file is damaged in its member {name}")
        start = member.header_offset + 30 + sum(struct.unpack("<HH", header[26:]))
        return self._blocks.read(start, size, alignment)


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
