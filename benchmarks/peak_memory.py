"""How far each training step raises resident memory, on Linux, each in a process of its own."""

import ctypes
import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.context import Context
from benchmarks.workloads import TRAINING_STEPS, Builder

LIBRARIES = ("torch", "workbench", "workbench.compile")
STEPS = 10


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


def rise(run: Callable[[], object]) -> float:
    """How many megabytes resident memory rises by while `run` runs."""
    ctypes.CDLL(None).malloc_trim(0)  # Or memory that was freed earlier would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _megabytes("VmRSS")
    run()
    return _megabytes("VmHWM") - before


def peak(build: Builder, library: str) -> float:
    # A small copy goes first, so that loading the library's code is not counted.
    build(Context(library, "cpu", scale=0.3)).run()
    workload = build(Context(library, "cpu"))

    def train() -> None:
        for _ in range(STEPS):
            workload.run()

    return rise(train)


def main() -> None:
    print(f"{'MB':<12}" + "".join(f"{library:>20}" for library in LIBRARIES))
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes:
        for build in TRAINING_STEPS:
            # The second run finds its kernels in the cache, and so does not load the compiler.
            found = [
                [processes.submit(peak, build, x).result() for _ in "12"][1] for x in LIBRARIES
            ]
            print(f"{build.__name__:<12}" + "".join(f"{each:>20.1f}" for each in found), flush=True)


if __name__ == "__main__":
    main()
