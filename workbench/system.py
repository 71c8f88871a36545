"""All that differs between Linux, macOS and Windows. docs/platforms.md says what has run where."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

# Processes

# Windows has no `fork`, and on macOS the system's libraries may crash in a forked child.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_SECONDS_BETWEEN_POLLS = 0.1


def hold_during_fork(lock: threading.RLock) -> None:
    """Have `fork` wait for a lock, or a child could inherit what another thread left half done."""
    if sys.platform != "win32":
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )


def after_fork(function: Callable[[], None]) -> None:
    """Have each forked child call `function` first."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=function)


def wait(objects: Sequence[Any], timeout: float | None = None) -> list[Any]:
    """`multiprocessing.connection.wait`, which a notebook's stop button can end on Windows too.

    There the button sends no signal, but sets a flag that Python reads between statements.
    """
    from multiprocessing import connection

    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        left = max(deadline - time.monotonic(), 0)
        ready = connection.wait(objects, min(left, _SECONDS_BETWEEN_POLLS))
        if ready or not left:
            return ready


def yield_processor() -> None:
    if sys.platform == "win32":
        time.sleep(0)
    else:
        os.sched_yield()


def kill_this_process() -> None:
    if sys.platform == "win32":  # Where any signal but the console's keys ends a process at once.
        os.kill(os.getpid(), signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGKILL)


def trim_heap() -> None:
    """glibc keeps freed blocks that lie between others, where a larger one cannot use them."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


def allow_more_open_files() -> bool:
    """Raise the limit on open files, and say whether there was room to."""
    if sys.platform == "win32":
        return False
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = 4 * soft if hard == resource.RLIM_INFINITY else min(4 * soft, hard)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    except (OSError, ValueError):  # macOS calls its hard limit infinite, and has one all the same.
        return False
    return most > soft


def sendable(arena: Any) -> Any:
    """What unpickles as a `multiprocessing.heap.Arena`, in a process that is running already."""
    if sys.platform == "win32":
        return _ArenaByName(arena)
    return arena


if sys.platform == "win32":
    import _winapi

    class _ArenaByName:
        """The name would open new memory if the sender let go first, so a handle goes along."""

        def __init__(self, arena: Any) -> None:
            self.arena = arena

        def __reduce__(self) -> tuple[Any, ...]:
            from multiprocessing.reduction import DupHandle

            handle = _winapi.OpenFileMapping(_winapi.FILE_MAP_READ, False, self.arena.name)
            try:
                kept = DupHandle(handle, _winapi.FILE_MAP_READ)
            finally:
                _winapi.CloseHandle(handle)
            return _open_arena, (type(self.arena), (self.arena.size, self.arena.name), kept)

    def _open_arena(kind: Any, state: tuple[int, str], kept: Any) -> Any:
        handle, arena = kept.detach(), object.__new__(kind)
        try:
            arena.__setstate__(state)
        finally:
            _winapi.CloseHandle(handle)
        return arena


# The processor


def allowed_cores() -> frozenset[int]:
    """The cores that this process may run on."""
    if sys.platform == "linux":
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def usable_cores() -> int:
    cores = len(allowed_cores())
    # A container such as Binder's sees all the host's cores, but may use only a few cores' time.
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_bytes().split())
            cores = min(cores, -(-quota // period))
    return cores


class Cache(NamedTuple):
    level: int
    nbytes: int
    threads: int  # The hardware threads that share it.


def data_caches() -> list[Cache]:
    """The caches of one core, a fast one if they differ, as far as the system tells."""
    readers = {"win32": _windows_caches, "darwin": _macos_caches}
    try:
        found = list(readers.get(sys.platform, _linux_caches)())
    except (OSError, ValueError):  # Virtual machines and Arm boards often leave the sizes out.
        return []
    return [each for each in found if each.nbytes and each.threads]


def _linux_caches() -> Iterator[Cache]:
    for folder in Path(f"/sys/devices/system/cpu/cpu{min(allowed_cores())}/cache").glob("index*"):
        fields = "type", "level", "size", "shared_cpu_map"
        kind, level, size, mask = ((folder / each).read_bytes().strip() for each in fields)
        if kind != b"Instruction":
            threads = int(mask.replace(b",", b""), 16).bit_count()
            yield Cache(int(level), int(size.removesuffix(b"K")) << 10, threads)


def _windows_caches() -> Iterator[Cache]:
    # SYSTEM_LOGICAL_PROCESSOR_INFORMATION: a mask, a relation, and a cache's level, size and type.
    record, is_cache, for_instructions = struct.Struct("<QI4xB3xII4x"), 2, 1
    records = ctypes.create_string_buffer(1024 * record.size)
    length = ctypes.c_uint32(len(records))
    if ctypes.CDLL("kernel32").GetLogicalProcessorInformation(records, ctypes.byref(length)):
        for mask, relation, level, size, kind in record.iter_unpack(records.raw[: length.value]):
            if mask & 1 and relation == is_cache and kind != for_instructions:
                yield Cache(level, size, mask.bit_count())


def _macos_caches() -> Iterator[Cache]:
    def number(name: str) -> int:
        """0 for an unknown name. Some numbers have 32 bits, which fill the low half."""
        value, size = ctypes.c_uint64(), ctypes.c_size_t(8)
        places = ctypes.byref(value), ctypes.byref(size)
        ctypes.CDLL(None).sysctlbyname(name.encode(), *places, None, ctypes.c_size_t(0))
        return value.value

    # On Apple's own chips the plain names describe the slow cores, and level 0 the fast ones.
    family = "hw.perflevel0" if number("hw.nperflevels") > 1 else "hw"
    yield Cache(1, number(f"{family}.l1dcachesize"), 1)
    yield Cache(2, number(f"{family}.l2cachesize"), number(f"{family}.cpusperl2") or 1)


# C functions

_WINDOWS_NAMES = {"sched_yield": "SwitchToThread", "hypotf": "_hypotf"}


def c_function(name: str) -> int | None:
    """The address of a function of Python or of the C library, by its POSIX name."""
    libraries: list[ctypes.CDLL] = [ctypes.pythonapi]  # But for Windows, that is all the process.
    if sys.platform == "win32":
        name = _WINDOWS_NAMES.get(name, name)
        libraries += map(ctypes.CDLL, ("ucrtbase", "kernel32"))
    for library in libraries:
        with contextlib.suppress(AttributeError):
            return ctypes.cast(library[name], ctypes.c_void_p).value
    return None


CUDA_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


# Files

# Virus scanners and indexers open a new file for a moment, and Windows then cannot rename it.
SECONDS_TO_RETRY = 2.0


def open_to_read(path: str | os.PathLike[str]) -> IO[bytes]:
    """Open a file so that it can be saved over while it is read or mapped, on Windows too."""
    if sys.platform == "win32":
        import msvcrt

        create = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
        create.restype = ctypes.c_ssize_t
        name = os.fspath(path)
        to_read, share_all, existing = 0x8000_0000, 7, 3
        handle = -1 if "\0" in name else create(name, to_read, share_all, None, existing, 0, None)
        if handle != -1:  # Otherwise Python tries, and raises its usual error.
            return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT), "rb")
    return Path(path).open("rb")


def flush_to_disk(file: IO[bytes]) -> None:
    if sys.platform == "darwin":  # There `fsync` leaves the data in the drive's own cache.
        import fcntl

        with contextlib.suppress(OSError):  # Network drives may refuse.
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)
            return
    os.fsync(file.fileno())


class FileInUse(PermissionError):
    """Windows will not let go of a file, because a program has it open."""


def replace(source: Path, target: Path) -> None:
    """Rename `source` to `target`. Whoever has the old file open or mapped keeps its contents."""
    if sys.platform == "win32":
        deadline = time.monotonic() + SECONDS_TO_RETRY
        while not _replaced_on_windows(source, target):
            if time.monotonic() > deadline:
                raise FileInUse(f"{target} is open in this or another program")
            time.sleep(0.02)
    else:
        source.replace(target)


if sys.platform == "win32":

    def _replaced_on_windows(source: Path, target: Path) -> bool:
        """A file from `open_to_read` cannot be replaced, but it can be moved out of the way."""
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return True
        aside = target.with_name(f".{os.urandom(8).hex()}.replaced")
        try:
            target.rename(aside)
            source.rename(target)
        except (PermissionError, FileExistsError, FileNotFoundError):
            return False
        finally:
            with contextlib.suppress(OSError):
                if target.exists():  # Windows deletes it when its last reader lets go.
                    os.close(os.open(aside, os.O_RDONLY | os.O_TEMPORARY))
                else:
                    aside.rename(target)
        return True
