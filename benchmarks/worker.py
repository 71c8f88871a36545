"""Runs one library in a process of its own, so that libraries share no threads and no heap."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from benchmarks.agreement import Observation, observe
from benchmarks.context import Context
from benchmarks.workloads import Builder, Workload

WARM_UP_SECONDS = 0.2
ROUND_SECONDS = 0.12
# Calls are timed in groups this long, which hides the cost of the clock and of synchronising.
SAMPLE_SECONDS = 0.01


@dataclass(frozen=True)
class Preparation:
    """What building a workload and running it for the first time showed."""

    description: str
    bytes_moved: int | None
    multiply_adds: int | None
    first_call_seconds: float
    observations: dict[str, Observation]


class Worker:
    """The parent's handle on a library's process, which holds one workload at a time."""

    def __init__(self, library: str, device: str, scale: float) -> None:
        self._settings = (library, device, scale)
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def prepare(self, build: Builder) -> Preparation:
        """Build a workload, record its results and warm it up."""
        return self._process.submit(_Child.prepare, build, *self._settings).result()

    def time_round(self) -> list[float]:
        """Samples of the seconds that one call of the prepared workload takes."""
        return self._process.submit(_Child.time_round).result()

    def close(self) -> None:
        self._process.shutdown()


class _Child:
    """The state that a library's process keeps between requests."""

    context: ClassVar[Context]
    workload: ClassVar[Workload]
    calls_per_sample: ClassVar[int]

    @classmethod
    def prepare(cls, build: Builder, library: str, device: str, scale: float) -> Preparation:
        cls.context = context = Context(library, device, scale)
        cls.workload = workload = build(context)
        with _full_precision(context):
            context.synchronize()
            start = time.perf_counter()
            result = workload.run()
            context.synchronize()
            first_call_seconds = time.perf_counter() - start
            observations = observe(workload, result)
        cls.calls_per_sample = 1
        fastest = min(cls._sample_for(WARM_UP_SECONDS))
        cls.calls_per_sample = max(1, round(SAMPLE_SECONDS / fastest))
        return Preparation(
            workload.description,
            workload.bytes_moved,
            workload.multiply_adds,
            first_call_seconds,
            observations,
        )

    @classmethod
    def time_round(cls) -> list[float]:
        # The first sample pays for waking threads and refilling caches after the other library.
        return cls._sample_for(ROUND_SECONDS)[1:]

    @classmethod
    def _sample_for(cls, seconds: float) -> list[float]:
        run, calls = cls.workload.run, cls.calls_per_sample
        samples: list[float] = []
        deadline = time.perf_counter() + seconds
        while len(samples) < 3 or time.perf_counter() < deadline:
            start = time.perf_counter()
            for _ in range(calls):
                run()
            cls.context.synchronize()
            samples.append((time.perf_counter() - start) / calls)
        return samples


@contextmanager
def _full_precision(context: Context) -> Iterator[None]:
    """PyTorch convolves in TF32 on a GPU. It is timed that way, but checked in true float32."""
    if context.library.__name__ != "torch":
        yield
        return
    cudnn = context.library.backends.cudnn
    default, cudnn.allow_tf32 = cudnn.allow_tf32, False
    try:
        yield
    finally:
        cudnn.allow_tf32 = default
