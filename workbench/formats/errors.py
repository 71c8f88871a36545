"""What goes wrong with files, and how to tell a user what a file is instead."""

import os
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO


class FormatError(RuntimeError, pickle.UnpicklingError):
    """A file that cannot be loaded. PyTorch raises either base class, so this is both."""


HEAD_BYTES = 512

# The length of a JSON header, then the header.
SAFETENSORS_START = rb"(?s).{4}\x00{4}\{"

_KINDS = {
    SAFETENSORS_START: "in the safetensors format, which wb.load reads",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": (
        "an HTML or XML page; a download probably saved a web page in place of the file"
    ),
    rb"\x93NUMPY": "a NumPy array; read it with numpy.load",
    rb"\x89HDF": "an HDF5 file, as Keras writes",
    rb"GGUF": "a GGUF model",
    rb"\x1f\x8b|BZh|\xfd7zXZ": "compressed; unpack it first",
    rb"(?s).{257}ustar": "a tar archive; unpack it first",
    rb"\x80[\x02-\x05]": "a plain pickle; if you trust it, read it with pickle.load",
    rb"\s*[\[{]\s*\"": "JSON text",
}


@contextmanager
def naming_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put a file's name on whatever is found to be wrong with it."""
    try:
        yield
    except FormatError as error:
        raise FormatError(f"cannot load {os.fspath(path)}: {error}") from error.__cause__


def head_of(file: IO[bytes]) -> bytes:
    """Enough of the next bytes to tell a format by. The position stays where it was."""
    start, head = file.tell(), file.read(HEAD_BYTES)
    file.seek(start)
    return head


def foreign_format(head: bytes, expected: str = "checkpoint") -> FormatError:
    """The error for a file that starts with these bytes and is not what was expected."""
    known = (kind for start, kind in _KINDS.items() if re.match(start, head))
    kind = next(known, f"in an unknown format, which starts with {head[:16]!r}")
    return FormatError(f"this is no {expected}: the file is {kind}")
