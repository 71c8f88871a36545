"""The one pool of threads that runs all parallel work, and launches bound to it."""

import array
import ctypes
import operator
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, cast

from workbench import system
from workbench.kernels import cache as disk
from workbench.kernels.cpu import abi
from workbench.spec.caching import clear_plans

# Work is counted in rough elementwise steps. A chunk must outlast the microsecond that handing
# it to another thread takes.
WORK_PER_CHUNK = 1 << 15
_FAST_CALL = 0x80  # CPython's METH_FASTCALL


def _python_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_word = ctypes.c_void_p
_allocate = _python_function("PyMem_RawCalloc", _word, ctypes.c_size_t, ctypes.c_size_t)
_new_lock = _python_function("PyThread_allocate_lock", _word)
_acquire_lock = _python_function("PyThread_acquire_lock", ctypes.c_int, _word, ctypes.c_int)
_start_thread = _python_function("PyThread_start_new_thread", ctypes.c_long, _word, _word)
_new_builtin = _python_function(
    "PyCFunction_NewEx", ctypes.py_object, _word, ctypes.py_object, _word
)


def _permanent_words(count: int) -> ctypes.Array[ctypes.c_int64]:
    """Memory that outlives the interpreter's shutdown, as the pool's threads do."""
    return (ctypes.c_int64 * count).from_address(_allocate(count, 8))


def _default_threads() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return int(requested) if requested.isdecimal() else system.usable_cores()


_pool = _permanent_words(abi.POOL_WORDS)
_pool[abi.THREADS] = max(1, min(_default_threads(), abi.MAX_THREADS))
_threads_running = 1  # The caller of a launch is thread 0.


def get_num_threads() -> int:
    """The number of threads that CPU kernels use."""
    return int(_pool[abi.THREADS])


def set_num_threads(count: int) -> None:
    """Choose how many threads CPU kernels use. Results do not depend on it."""
    if not 1 <= operator.index(count) <= abi.MAX_THREADS:
        raise RuntimeError(f"set_num_threads expects 1 to {abi.MAX_THREADS} threads, got {count}")
    _pool[abi.THREADS] = count
    clear_plans()


def _start_workers() -> None:
    """Start any missing threads. One that fails to start leaves its chunks to the others."""
    global _threads_running
    if _threads_running >= _pool[abi.THREADS]:
        return
    with disk.compiling():
        from workbench.kernels.cpu import loader

        while _threads_running < _pool[abi.THREADS]:
            work = loader.handwritten("runtime", "make_worker")
            line = abi.WORKERS + _threads_running * abi.LINE
            lock = _new_lock()
            _acquire_lock(lock, 1)
            _pool[line + abi.LOCK], _pool[line + abi.INDEX] = lock, _threads_running
            _start_thread(work, ctypes.addressof(_pool) + line * 8)
            _threads_running += 1


def _after_fork() -> None:
    """A child has none of the parent's threads, and perhaps half of another thread's job."""
    global _threads_running
    threads, had_workers = _pool[abi.THREADS], _threads_running > 1
    ctypes.memset(_pool, 0, ctypes.sizeof(_pool))
    _pool[abi.THREADS], _threads_running = threads, 1
    if had_workers:
        _start_workers()


system.after_fork(_after_fork)


@cache
def _entry_definition(maker: str) -> int:
    """CPython's `PyMethodDef` for a native entry point: name, function, flags, docstring."""
    from workbench.kernels.cpu import loader

    definition = _permanent_words(5)
    name = ctypes.addressof(definition) + 4 * 8
    ctypes.memmove(name, b"launch", 6)
    definition[:3] = [name, loader.handwritten("runtime", maker), _FAST_CALL]
    return ctypes.addressof(definition)


def bind(
    kernel: int, layout: Sequence[int], is_float: Sequence[bool], items: int, work: int
) -> Callable[..., int]:
    """A function that runs `kernel` over `range(items)`, in parallel if `work` is enough.

    It takes one number or address for each entry of `is_float`.
    """
    if len(is_float) > abi.MAX_ARGUMENTS:
        raise RuntimeError(f"a kernel takes at most {abi.MAX_ARGUMENTS} operands")
    chunks = min(items, work // WORK_PER_CHUNK)
    if chunks > 1:
        _start_workers()
        # An odd chunk would leave the other threads waiting for it.
        chunks -= chunks % min(chunks, get_num_threads())
    floats = sum(flag << index for index, flag in enumerate(is_float))
    header = [kernel, len(is_float), floats, items, chunks, ctypes.addressof(_pool)]
    return builtin("make_entry", [*header, *layout])


def builtin(maker: str, words: Sequence[int]) -> Callable[..., int]:
    """A native entry point as a Python function, whose `__self__` is the bytes of `words`."""
    content = array.array("q", words).tobytes()
    return cast(Callable[..., int], _new_builtin(_entry_definition(maker), content, None))
