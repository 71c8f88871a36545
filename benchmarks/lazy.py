"""Lazy mode beside `wb.compile` on the pointwise chain, and the cost of a very long trace.

Rounds of the two alternate, so that both meet the same noise.
"""

import argparse
import resource
import statistics
import time
from collections.abc import Callable

import workbench as wb
from benchmarks.options import positive_int

ELEMENTS, LONG_TRACE = 4_000_000, 100_000
TARGET = 1.2


def chain(a: wb.Tensor, b: wb.Tensor) -> wb.Tensor:
    x = a * b + 1
    return x * wb.sigmoid(x) * 2 + wb.tanh(b)


def lazy_chain(a: wb.Tensor, b: wb.Tensor) -> wb.Tensor:
    with wb.lazy.mode():
        result = chain(a, b)
    wb.lazy.barrier()
    return result


def milliseconds(run: Callable[..., wb.Tensor], *inputs: wb.Tensor, calls: int = 10) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run(*inputs)
    return (time.perf_counter() - start) / calls * 1e3


def compare(rounds: int) -> None:
    a, b = wb.randn(ELEMENTS), wb.randn(ELEMENTS)
    ways = {"eager": chain, "wb.compile": wb.compile(chain), "lazy": lazy_chain}
    for run in ways.values():
        wb.testing.assert_close(run(a, b), chain(a, b))
    times = [[milliseconds(run, a, b) for run in ways.values()] for _ in range(rounds)]
    medians = dict(zip(ways, map(statistics.median, zip(*times, strict=True)), strict=True))
    print(f"7 pointwise ops on {ELEMENTS:,} elements")
    for name, median in medians.items():
        print(f"  {name:<12}{median:8.2f} ms")
    ratio = medians["lazy"] / medians["wb.compile"]
    print(f"  lazy takes {ratio:.2f} x the time of wb.compile (target: at most {TARGET})")


def long_trace(ops: int) -> None:
    x = wb.zeros(256)
    with wb.lazy.mode():
        for _ in range(ops // 2):
            x = x * 0.5 + 1
    assert x[0].item() == 2


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lazy", description=__doc__)
    parser.add_argument("--rounds", type=positive_int, default=30)
    rounds = parser.parse_args().rounds
    # First, because the chain's tensors would set a peak that hides this one.
    long_trace(2000)
    before, start = peak_megabytes(), time.perf_counter()
    long_trace(LONG_TRACE)
    each = (time.perf_counter() - start) / LONG_TRACE * 1e6
    print(f"{LONG_TRACE:,} ops on 256 elements, with no barrier")
    print(f"  {each:.1f} µs an op, and {wb.lazy.stats().compiles} compiled in all")
    print(f"  peak memory is {peak_megabytes() - before:.1f} MB more than after 2,000 ops")
    compare(rounds)


if __name__ == "__main__":
    main()
