"""The native side of a launch: unpack the arguments, share out the work, walk the outer loops.

The pool is written here because Numba's own layers do not suit notebooks: its workqueue aborts
when two Python threads launch at once, and GNU OpenMP hangs in a forked child.

Every atomic operation is sequentially consistent, and plain reads and writes are ordered by them:
taking a chunk's claim shows a thread the job, and counting UNFINISHED down shows the caller its
results. A word that is read with no such order must be atomic on both sides.
"""

from typing import Any

from numba import types

from workbench.kernels.cpu import abi
from workbench.kernels.cpu.abi import MAX_ARGUMENTS
from workbench.kernels.cpu.compiler import Words, positive, routine
from workbench.kernels.cpu.intrinsics import (
    address_of,
    advance,
    atomic_add,
    atomic_load,
    atomic_max,
    atomic_or,
    atomic_swap,
    call_kernel,
    external,
    pointer,
    reinterpret,
    stack,
)
from workbench.kernels.faults import Fault

int64, uint64, float64 = types.int64, types.uint64, types.float64

bytes_content = external("PyBytes_AsString", int64)
as_integer = external("PyLong_AsLongLong", int64)
as_float = external("PyFloat_AsDouble", float64)
error_occurred = external("PyErr_Occurred", int64)
new_integer = external("PyLong_FromLongLong", int64)
release_gil = external("PyEval_SaveThread", int64)
acquire_gil = external("PyEval_RestoreThread", int64)
acquire_lock = external("PyThread_acquire_lock", int64)
release_lock = external("PyThread_release_lock", int64)
yield_processor = external("sched_yield", int64)
allocate, release = external("malloc", int64), external("free", int64)
OUT_OF_MEMORY = int(Fault.MEMORY)

# A worker polls for a millisecond or two before it sleeps, because waking it takes longer
# than most kernels do. It yields between polls, in case another process wants the core.
POLLS_PER_YIELD = 256
YIELDS_BEFORE_SLEEP = 3000


@routine
def _changed_soon(words: Any, index: int, value: int) -> bool:
    for _ in range(POLLS_PER_YIELD):
        if atomic_load(words, index) != value:
            return True
    yield_processor()
    return False


@routine
def _run_chunks(pool: Any, thread: int) -> None:
    """Run this thread's share of the job, then whatever other threads have not begun.

    A thread tends to get the same part of each tensor, which is then still in its cache.
    """
    offered = atomic_load(pool, abi.JOB_CHUNKS)
    first = thread * offered // atomic_load(pool, abi.JOB_THREADS)
    for turn in range(offered):
        chunk = (first + turn) % offered
        claim = abi.CLAIMS + chunk * abi.LINE
        if atomic_load(pool, claim) and atomic_swap(pool, claim, 0):
            # A late thread may be claiming from a newer job, so read the job only now:
            # it cannot change while a claimed chunk is unfinished.
            launch = pointer(pool[abi.JOB_LAUNCH], int64)
            operands = pointer(pool[abi.JOB_OPERANDS], int64)
            items, chunks = launch[abi.ITEMS], pool[abi.JOB_CHUNKS]
            start, stop = items * chunk // chunks, items * (chunk + 1) // chunks
            layout = advance(launch, abi.HEADER)
            status = call_kernel(launch[abi.KERNEL], layout, operands, start, stop)
            atomic_or(pool, abi.STATUS, status)
            atomic_add(pool, abi.UNFINISHED, -1)


@routine
def _run(launch: Any, operands: Any) -> int:
    pool = pointer(launch[abi.POOL], int64)
    threads = min(launch[abi.CHUNKS], atomic_load(pool, abi.THREADS))
    # When another Python thread has the pool, this one does its own work.
    if threads < 2 or atomic_swap(pool, abi.BUSY, 1):
        layout = advance(launch, abi.HEADER)
        return int(call_kernel(launch[abi.KERNEL], layout, operands, 0, launch[abi.ITEMS]))
    chunks = min(launch[abi.CHUNKS], threads * abi.CHUNKS_PER_THREAD)
    pool[abi.JOB_LAUNCH], pool[abi.JOB_OPERANDS] = address_of(launch), address_of(operands)
    # A thread that is late for the last job reads these two before it has claimed anything.
    atomic_swap(pool, abi.JOB_CHUNKS, chunks)
    atomic_swap(pool, abi.JOB_THREADS, threads)
    pool[abi.STATUS], pool[abi.UNFINISHED] = 0, chunks
    for chunk in range(chunks):
        atomic_swap(pool, abi.CLAIMS + chunk * abi.LINE, 1)
    for thread in range(1, threads):
        worker = advance(pool, abi.WORKERS + thread * abi.LINE)
        if atomic_swap(worker, abi.STATE, abi.CALLED) == abi.ASLEEP:
            release_lock(worker[abi.LOCK])
    _run_chunks(pool, 0)
    unfinished = atomic_load(pool, abi.UNFINISHED)
    while unfinished:
        _changed_soon(pool, abi.UNFINISHED, unfinished)
        unfinished = atomic_load(pool, abi.UNFINISHED)
    status = int(pool[abi.STATUS])
    atomic_swap(pool, abi.BUSY, 0)
    return status


def make_worker() -> Any:
    def work(worker: Any) -> None:
        thread = worker[abi.INDEX]
        pool = advance(worker, -abi.WORKERS - thread * abi.LINE)
        while worker[abi.LOCK]:  # For ever; but Numba assumes that `while True` ends by raising.
            for _ in range(YIELDS_BEFORE_SLEEP):
                if _changed_soon(worker, abi.STATE, abi.SPINNING):
                    break
            # CALLED outranks ASLEEP, so a call that has just come in is not lost.
            if atomic_max(worker, abi.STATE, abi.ASLEEP) == abi.SPINNING:
                acquire_lock(worker[abi.LOCK], 1)
            atomic_swap(worker, abi.STATE, abi.SPINNING)
            _run_chunks(pool, thread)

    return work, types.void(Words)


def make_entry() -> Any:
    """A built-in function for Python to call. Through ctypes a call costs ten times as much."""

    def entry(launch_bytes: int, arguments: Any, given: int) -> int:
        launch = pointer(bytes_content(launch_bytes), int64)
        operands = stack(int64, MAX_ARGUMENTS)
        if given != launch[abi.ARGUMENTS]:
            return 0  # Python turns this into a SystemError.
        for index in range(given):
            if (launch[abi.FLOAT_ARGUMENTS] >> index) & 1:
                operands[index] = reinterpret(as_float(arguments[index]), int64)
            else:
                operands[index] = as_integer(arguments[index])
        if error_occurred():
            return 0
        thread_state = release_gil() if launch[abi.CHUNKS] else 0
        status = _run(launch, operands)
        if launch[abi.CHUNKS]:
            acquire_gil(thread_state)
        return int(new_integer(status))

    return entry, int64(int64, Words, int64)


def make_chain_entry() -> Any:
    """A built-in function that runs a whole table of launches. `chains.py` describes the table."""

    def entry(table_bytes: int, arguments: Any, given: int) -> int:
        table = pointer(bytes_content(table_bytes), int64)
        words = pointer(bytes_content(arguments[0]), int64)
        operands = stack(int64, MAX_ARGUMENTS)
        thread_state = release_gil() if table[1] else 0
        link, status = advance(table, 2), 0
        for _ in range(table[0]):
            launch, sources = pointer(link[1], int64), advance(link, 2)
            for index in range(launch[abi.ARGUMENTS]):
                operands[index] = words[sources[2 * index]] + sources[2 * index + 1]
            status = _run(launch, operands)
            if status:
                status |= link[0]
                break
            link = advance(sources, 2 * launch[abi.ARGUMENTS])
        if table[1]:
            acquire_gil(thread_state)
        return int(new_integer(status))

    return entry, int64(int64, Words, int64)


def make_stages() -> Any:
    """Several launches in turn, which share some scratch memory. `long_rows.py` has the layout."""

    def stages(layout: Any, given: Any, start: int, stop: int) -> int:
        own, scratch = layout[1], allocate(layout[2])
        if scratch == 0:
            return OUT_OF_MEMORY
        operands = stack(int64, MAX_ARGUMENTS)
        stage, status = advance(layout, 3), 0
        for _ in range(layout[0]):
            launch, shifts = advance(stage, 1), advance(stage, 1 + stage[0])
            for index in range(launch[abi.ARGUMENTS]):
                operands[index] = (given[index] if index < own else scratch) + shifts[index]
            status |= _run(launch, operands)
            stage = advance(shifts, launch[abi.ARGUMENTS])
        release(scratch)
        return status

    return stages


def make_walk() -> Any:
    """Cover a range of a loop's kept positions with rectangles, and run its kernel on each.

    Generated kernels are thereby two plain loops, whatever the number of dimensions.
    """

    def walk(layout: Any, operands: Any, start: int, stop: int) -> int:
        slots, strip = layout[abi.SLOTS], positive(layout[abi.STRIP])
        axes = advance(layout, abi.AXES)
        kept = advance(axes, layout[abi.REDUCED_AXES] * (slots + 1))
        width, height = kept[0], kept[slots + 1]
        corner = stack(int64, MAX_ARGUMENTS)
        start, stop = start * layout[abi.UNIT], min(stop * layout[abi.UNIT], layout[abi.POSITIONS])
        status = 0
        while start < stop:
            column, row = start % width, start // width % height
            columns = min(width - column, stop - start)
            rows = min(height - row, (stop - start) // width) if columns == width else 1
            for first in range(0, columns, strip):
                for slot in range(slots):
                    corner[slot] = operands[slot]
                rest, entry = uint64(start + first), kept
                while rest:
                    digit, rest = int64(rest % uint64(entry[0])), rest // uint64(entry[0])
                    for slot in range(slots):
                        corner[slot] += digit * entry[1 + slot]
                    entry = advance(entry, slots + 1)
                count = min(strip, columns - first)
                status |= call_kernel(layout[abi.BLOCK_KERNEL], axes, corner, count, rows)
            start += columns * rows
        return status

    return walk
