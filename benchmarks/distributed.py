"""Samples a second on the CNN step: several single-threaded ranks beside one plain process.

Each rank takes a whole batch of its own. Rounds of the two alternate, so that both meet the same
noise; the other ranks sleep while rank 0 trains alone.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import workbench as wb
import workbench.distributed as dist
from benchmarks import models
from benchmarks.context import Context
from benchmarks.options import positive_int

BATCH, SIDE, CHANNELS, CLASSES = 64, 28, (16, 32), 10  # As in the `cnn` workload.
TARGET = 1.7


def make_step(wrap: Callable[[wb.nn.Module], wb.nn.Module]) -> Callable[[], None]:
    context = Context("workbench", "cpu")
    model = wrap(context.initialize(models.cnn(wb, SIDE, CHANNELS, CLASSES)))
    optimizer = wb.optim.Adam(model.parameters(), lr=1e-3)
    wb.manual_seed(dist.get_rank())
    batches = itertools.cycle(
        [(wb.randn(BATCH, 1, SIDE, SIDE), wb.randint(CLASSES, (BATCH,))) for _ in range(32)]
    )

    def step() -> None:
        images, labels = next(batches)
        optimizer.zero_grad()
        wb.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return step


def steps_a_second(step: Callable[[], None], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    return count / (time.perf_counter() - start)


def measure(rounds: int, steps: int) -> None:
    dist.init_process_group()
    plain, parallel = (
        make_step(lambda model: model),
        make_step(wb.nn.parallel.DistributedDataParallel),
    )
    size, is_first = dist.get_world_size(), dist.get_rank() == 0
    steps_a_second(plain, 10), steps_a_second(parallel, 250)  # Past the first calls' NumPy path.
    alone, together, apart = [], [], []
    for _ in range(rounds):
        alone.append(BATCH * steps_a_second(plain, steps) if is_first else 0.0)
        dist.barrier()
        together.append(size * BATCH * steps_a_second(parallel, steps))
        total = wb.tensor(BATCH * steps_a_second(plain, steps))
        dist.all_reduce(total)
        apart.append(total.item())
    if is_first:
        for label, rates in [
            ("one process", alone),
            (f"{size} ranks", together),
            (f"{size} processes that send nothing", apart),
        ]:
            ratios = [rate / base for rate, base in zip(rates, alone, strict=True)]
            print(
                f"{label:<30} {statistics.median(rates):7.0f} samples/s, "
                f"{statistics.median(ratios):.2f} × ({min(ratios):.2f} to {max(ratios):.2f})"
            )
        print(f"The target for 2 ranks is {TARGET} ×. The last line is this machine's ceiling.")
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.distributed", description=__doc__)
    parser.add_argument("--ranks", type=positive_int, default=2)
    parser.add_argument("--rounds", type=positive_int, default=9)
    parser.add_argument("--steps", type=positive_int, default=100)
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        measure(options.rounds, options.steps)
        return
    launcher = ["mpiexec", "-n", str(options.ranks), sys.executable]
    command = [*launcher, "-m", "benchmarks.distributed", "--as-rank", *sys.argv[1:]]
    sys.exit(subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": "1"}).returncode)


if __name__ == "__main__":
    main()
