"""Times one workload under two libraries."""

import statistics
import time
from dataclasses import dataclass

from benchmarks.agreement import mismatches
from benchmarks.worker import Worker
from benchmarks.workloads import Builder

# Idle pool threads spin for a while before they sleep, and would slow the other library down.
SETTLE_SECONDS = 0.05


@dataclass(frozen=True)
class Timing:
    seconds: float
    first_call_seconds: float


@dataclass(frozen=True)
class Comparison:
    name: str
    description: str
    bytes_moved: int | None
    multiply_adds: int | None
    subject: Timing
    reference: Timing
    mismatches: list[str]

    @property
    def speedup(self) -> float:
        """Above 1 when the subject is faster than the reference."""
        return self.reference.seconds / self.subject.seconds


def compare(build: Builder, subject: Worker, reference: Worker, rounds: int) -> Comparison:
    """Time the libraries in alternating rounds, so that a burst of noise falls on both."""
    actual, expected = subject.prepare(build), reference.prepare(build)
    samples: dict[Worker, list[float]] = {subject: [], reference: []}
    for _ in range(rounds):
        for worker, seconds in samples.items():
            time.sleep(SETTLE_SECONDS)
            seconds.extend(worker.time_round())
    return Comparison(
        build.__name__,
        expected.description,
        expected.bytes_moved,
        expected.multiply_adds,
        Timing(statistics.median(samples[subject]), actual.first_call_seconds),
        Timing(statistics.median(samples[reference]), expected.first_call_seconds),
        mismatches(actual.observations, expected.observations),
    )
