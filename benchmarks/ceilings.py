"""Measure what the machine can do at best: its copy bandwidth and its rate of multiply-adds."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.context import Context
from benchmarks.options import make_parser
from benchmarks.workloads import FLOAT_BYTES

ROUNDS = 7


@dataclass(frozen=True)
class Ceilings:
    """Rates for each second. Bytes count both reads and writes."""

    # For buffers of each size in bytes. Those that fit a cache are the quickest.
    bytes_copied: dict[int, float]
    multiply_adds: float

    def floor(self, bytes_moved: int | None, multiply_adds: int | None) -> float:
        """The fewest seconds that this much work could take."""
        moving = (bytes_moved or 0) / max(self.bytes_copied.values())
        return max(moving, (multiply_adds or 0) / self.multiply_adds)

    def __str__(self) -> str:
        copies = (
            f"{rate / 1e9:,.0f} GB/s at {size >> 20} MiB"
            for size, rate in self.bytes_copied.items()
        )
        return f"Ceilings: {2e-9 * self.multiply_adds:,.0f} GFLOP/s; copying {', '.join(copies)}"


def _least_seconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def _arithmetic() -> tuple[Callable[[int], None], int]:
    """A loop of nothing but multiply-adds in registers, and how many it does at each turn."""
    import numba

    from workbench.kernels.cpu.processor import vector_registers
    from workbench.kernels.cpu.simd import load, multiply_add, store

    # Twelve independent totals are enough to hide how long one multiply-add takes.
    lanes, float32 = 2 * vector_registers()[1] // FLOAT_BYTES, numba.float32
    offsets = tuple(row * lanes * FLOAT_BYTES for row in range(6))

    @numba.njit(nogil=True)
    def spin(address: int, turns: int) -> None:
        totals = load(address, offsets, lanes, float32, lanes)
        factors = load(address, (0,), lanes, float32, lanes)
        for _ in range(turns):
            totals = multiply_add(address, (0, 0, 0, 0, 0, 0), factors, totals)
        store(address, offsets, lanes, totals)

    def run(turns: int) -> None:
        memory = np.ones(6 * lanes, np.float32)
        spin(memory.ctypes.data, turns)

    return run, 6 * lanes


def _on_cpu() -> Ceilings:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()

    def copy(pair: np.ndarray, times: int) -> None:
        for _ in range(times):
            np.copyto(pair[0], pair[1])

    with ThreadPoolExecutor(cores) as threads:

        def seconds(task: Callable[..., None], shares: list[object]) -> float:
            return _least_seconds(lambda: list(threads.map(task, shares)))

        rates = {}
        for size in (8 << 20, 256 << 20):
            times = (512 << 20) // size
            pairs = list(np.ones((cores, 2, size // cores), np.uint8))
            rates[size] = 2 * size * times / seconds(partial(copy, times=times), pairs)
        (spin, each_turn), turns = _arithmetic(), 5_000_000
        return Ceilings(rates, cores * turns * each_turn / seconds(spin, [turns] * cores))


def _on_gpu() -> Ceilings:
    """workbench's large products are cuBLAS's, in true float32."""
    context, count, side = Context("workbench", "cuda"), 1 << 27, 8192
    source, target, square = (
        context.normal(count),
        context.normal(count),
        context.normal(side, side),
    )

    def seconds(run: Callable[[], object]) -> float:
        return _least_seconds(lambda: (run(), context.synchronize()))

    size = count * FLOAT_BYTES
    rates = {size: 2 * size / seconds(lambda: target.copy_(source))}
    return Ceilings(rates, side**3 / seconds(lambda: square @ square))


def measure(device: str) -> Ceilings:
    return _on_gpu() if device == "cuda" else _on_cpu()


if __name__ == "__main__":
    print(measure(make_parser("benchmarks.ceilings", __doc__).parse_args().device))
