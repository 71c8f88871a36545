"""Compiled kernels on disk, named by a hash of everything that went into them.

Processes may share the folder: a file appears whole or not at all. A file that is damaged, or a
folder that cannot be written, costs a recompile and nothing else. The folder's size is bounded, and
the kernels that were used longest ago, such as those of an earlier version, make way for new ones.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging  # noqa: F401 (see `lock`)
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from workbench import system
from workbench.kernels.interrupts import uninterrupted
from workbench.spec.caching import planning

DEFAULT_MIB = 512
_BLOCK_BYTES = 4096
_CHECKSUM_BYTES = 32
_NAME = re.compile("[0-9a-f]{40}")
# How code begins: ELF, on Windows and in cubins too; Mach-O; and the comment at the head of PTX.
_MAGIC_NUMBERS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"//\n")
_SECONDS_BETWEEN_NOTES = 3600

_seconds_compiling = 0.0
# For each folder, the bytes that this process may still write before it prunes again.
_room: dict[Path, int] = {}

# Held for the whole of a compile or load. Taking it around `fork` means that a child never
# inherits a compiler that another thread was halfway through. Numba logs as it compiles, so a fork
# must take this lock before that of `logging`: the handler that was registered last runs first.
lock = threading.RLock()
system.hold_during_fork(lock)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """A block that imports or runs a compiler. Neither `fork` nor Ctrl-C may cut it in half."""
    tracer = sys.gettrace()
    with planning, lock, uninterrupted():
        try:
            sys.settrace(None)  # Whoever follows the program has no use for the compiler's calls.
            yield
        finally:
            sys.settrace(tracer)


def cache_folder() -> Path:
    """`$WORKBENCH_CACHE_DIR`, or the user's cache folder."""
    if chosen := os.environ.get("WORKBENCH_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("tensor-workbench")


def compile_seconds() -> float:
    """How long this process has spent compiling kernels that were not in the cache."""
    return _seconds_compiling


@cache
def fingerprint(*files: Path) -> str:
    """A hash of source files that kernels are compiled from."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns, or what it returned for the same `key` in an earlier process."""
    global _seconds_compiling
    path = cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:40]
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        content = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] == _checksum(key, content):
            _note_use(path)
            return content
    limit, started = _size_limit(), time.perf_counter()
    with uninterrupted():  # Numba sets itself up during its first compiles, and cannot start over.
        content = build()
    _seconds_compiling += time.perf_counter() - started
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _make_room(path.parent, _on_disk(_CHECKSUM_BYTES + len(content)), limit)
        _write_whole(path, _checksum(key, content) + content)
    return content


def _write_whole(path: Path, content: bytes) -> None:
    # On Windows, `tempfile` would try one name after another for hours in a read-only folder.
    draft = path.parent / f"tmp{os.urandom(8).hex()}" / path.name
    draft.parent.mkdir()
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
        draft.parent.rmdir()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _size_limit() -> int:
    text = os.environ.get("WORKBENCH_CACHE_MIB") or str(DEFAULT_MIB)
    if not text.isdecimal():
        raise ValueError(f"WORKBENCH_CACHE_MIB must be a whole number of MiB, not {text!r}")
    return int(text) << 20


def _on_disk(nbytes: int) -> int:
    return -(-nbytes // _BLOCK_BYTES) * _BLOCK_BYTES


def _note_use(path: Path) -> None:
    """A file's time of change stands for its last use, as many disks keep no time of access."""
    with contextlib.suppress(OSError):
        if time.time() - path.stat().st_mtime > _SECONDS_BETWEEN_NOTES:
            os.utime(path)


def _make_room(folder: Path, needed: int, limit: int) -> None:
    """Listing a full folder is slow, so each time free a tenth of it, and fill that first."""
    if _room.get(folder, 0) < needed:
        _room[folder] = max(limit // 10, needed)
        _prune(folder, limit - _room[folder])
    _room[folder] -= needed


def _prune(folder: Path, size: int) -> None:
    """Delete the least recently used kernels until the rest fit in `size` bytes.

    This needs no lock: a process that loses a file which it was about to read compiles it again.
    """
    files = []
    # The subfolders hold drafts, which stay behind if their process is killed.
    for path in (*folder.iterdir(), *folder.glob("tmp*/*")):
        if _NAME.fullmatch(path.name):
            with contextlib.suppress(OSError):
                status = path.stat()
                files.append((status.st_mtime, _on_disk(status.st_size), path))
    excess = sum(nbytes for _, nbytes, _ in files) - size
    for _, nbytes, path in sorted(files):
        if excess <= 0:
            break
        excess -= nbytes
        with contextlib.suppress(OSError):
            if _holds_code(path):
                path.unlink()
                if path.parent != folder:
                    path.parent.rmdir()


def _holds_code(path: Path) -> bool:
    """The user may have chosen a folder in which other programs name files by a hash too."""
    with path.open("rb") as file:
        file.seek(_CHECKSUM_BYTES)
        return file.read(4).startswith(_MAGIC_NUMBERS)
