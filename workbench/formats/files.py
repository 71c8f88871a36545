"""Reading or mapping large blocks without a second copy, and replacing a file all at once."""

from __future__ import annotations

import errno
import io
import mmap
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from workbench import system
from workbench.formats.errors import FormatError
from workbench.formats.records import Bytes

CHUNK_BYTES = 1 << 20


def read_block(stream: IO[bytes], size: int) -> Bytes:
    """The next `size` bytes, in new memory that starts on a cache line."""
    memory = np.empty(size + 64, np.uint8)
    block, filled = memory[-memory.ctypes.data % 64 :][:size], 0
    while filled < size:
        chunk = stream.read(min(CHUNK_BYTES, size - filled))
        if not chunk:
            raise FormatError(f"the file is truncated: {size - filled} bytes of data are missing")
        block[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
        filled += len(chunk)
    return block


class Blocks:
    """The parts of an open file: views of a mapping if one is wanted and possible, else copies."""

    def __init__(self, file: IO[bytes], is_mapped: bool) -> None:
        start = file.tell()
        self.file, self.size, self._mapping = file, file.seek(0, io.SEEK_END), None
        file.seek(start)
        # A `GzipFile` has a descriptor too, but of other bytes than it reads.
        if is_mapped and isinstance(getattr(file, "raw", file), io.FileIO):
            # A page is copied when it is first written to, so the file never changes.
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            self._mapping = np.frombuffer(memory, np.uint8)

    def read(self, start: int, size: int, alignment: int) -> Bytes:
        """The file's position stays where it was."""
        if (end := start + size) > self.size:
            raise FormatError(f"the file is truncated: it has {self.size} bytes but needs {end}")
        if self._mapping is not None and start % alignment == 0:
            return self._mapping[start:end]
        resume = self.file.tell()
        self.file.seek(start)
        block = read_block(self.file, size)
        self.file.seek(resume)
        return block


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A file to write, which takes the place of `path` when the block ends, if it ends well."""
    given = Path(path)
    if given.exists() and not given.is_file():  # A device or a pipe has nothing to keep.
        yield given
        return
    target = given.resolve()  # A link stays a link.
    if not target.parent.is_dir():
        raise RuntimeError(f"Parent directory {given.parent} does not exist.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        draft.touch(exist_ok=False)
        mode = (target if target.exists() else draft).stat().st_mode
        draft.chmod(mode)
        yield draft
        draft.chmod(mode)  # The safetensors package puts a private file in the draft's place.
        with draft.open("r+b") as file:
            system.flush_to_disk(file)  # Or a power cut could keep the new name and lose the data.
        system.replace(draft, target)
    except system.FileInUse as error:
        raise PermissionError(f"{error}, so it is as it was. The new file is {draft}") from None
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
