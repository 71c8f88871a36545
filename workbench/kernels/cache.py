"""Compiled kernels on disk, named by a hash of everything that went into them.

Processes may share the folder: a file appears whole or not at all. A file that is damaged, or a
folder that cannot be written, costs a recompile and nothing else.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from workbench.kernels.interrupts import uninterrupted

_CHECKSUM_BYTES = 32
_seconds_compiling = 0.0

# Held for the whole of a compile or load. Taking it around `fork` means that a child never
# inherits a compiler that another thread was halfway through.
lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def cache_folder() -> Path:
    """`$WORKBENCH_CACHE_DIR`, or the user's cache folder."""
    import platformdirs

    chosen = os.environ.get("WORKBENCH_CACHE_DIR")
    return Path(chosen) if chosen else platformdirs.user_cache_path("tensor-workbench")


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
            return content
    started = time.perf_counter()
    with uninterrupted():  # Numba sets itself up during its first compiles, and cannot start over.
        content = build()
    _seconds_compiling += time.perf_counter() - started
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(path)
    return content


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
