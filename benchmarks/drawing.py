"""Random draws beside PyTorch's, on one thread each, which is all that its samplers use.

Rounds of the two alternate, so that both meet the same noise. The best round counts.
"""

import argparse
import math
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import workbench as wb
from benchmarks.options import positive_int

SIZES = (10, 1_000, 100_000)
# Each takes a library, and a vector of probabilities.
DRAWS: dict[str, Callable[[Any, Any], Any]] = {
    "rand": lambda t, p: t.rand(p.shape),
    "randn": lambda t, p: t.randn(p.shape),
    "randn, float64": lambda t, p: t.randn(p.shape, dtype=t.float64),
    "randint": lambda t, p: t.randint(10, p.shape),
    "randperm": lambda t, p: t.randperm(p.numel()),
    "bernoulli": lambda t, p: p.bernoulli(),
    "dropout": lambda t, p: t.nn.functional.dropout(p, 0.1),
    "exponential_": lambda t, p: t.empty_like(p).exponential_(),
    "poisson": lambda t, p: t.poisson(p),
    "multinomial, one": lambda t, p: p.multinomial(1),
    "multinomial, as many as weights": lambda t, p: p.multinomial(p.numel(), True),
}


def time_ratio(draw: Callable[[Any, Any], Any], size: int, rounds: int) -> float:
    runs = [partial(draw, library, library.rand(size)) for library in (wb, torch)]
    best, calls = [math.inf, math.inf], max(1, 100_000 // (size + 1000))
    for _ in range(rounds):
        for index, run in enumerate(runs):
            best[index] = min(best[index], timeit.timeit(run, timer=time.thread_time, number=calls))
    return best[0] / best[1]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drawing", description=__doc__)
    parser.add_argument("--rounds", type=positive_int, default=20)
    rounds = parser.parse_args().rounds
    wb.set_num_threads(1)
    torch.set_num_threads(1)
    print("| Our time over PyTorch's |", *(f"{size:,} elements |" for size in SIZES))
    print("| --- " * (len(SIZES) + 1) + "|")
    for name, draw in DRAWS.items():
        print(f"| {name} |", *(f"{time_ratio(draw, size, rounds):.2f} |" for size in SIZES))


if __name__ == "__main__":
    main()
