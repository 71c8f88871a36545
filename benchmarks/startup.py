"""Time a new process with a warm kernel cache, and the tour's compiles with a cold one."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from benchmarks.options import REFERENCE, make_parser, positive_int
from benchmarks.report import duration

ROOT = Path(__file__).resolve().parent.parent

FIRST_COMPUTATION = """
import {library} as library
x = library.ones(4_000_000, device="{device}")
mean = (x * x + 1).tanh().mean().item()
assert abs(mean - 0.96403) < 1e-3, mean
"""


def time_new_process(library: str, device: str) -> float:
    """Seconds from starting an interpreter to its exit, having computed on 4M elements."""
    program = FIRST_COMPUTATION.format(library=library, device=device)
    start = time.perf_counter()
    # An installed package has its bytecode, so let a checkout keep its own too.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, env=environment, check=True)
    return time.perf_counter() - start


def report_warm_start(library: str, device: str, rounds: int) -> None:
    times = [
        (time_new_process(library, device), time_new_process(REFERENCE, device))
        for _ in range(rounds + 1)
    ]
    # The first round fills the kernel cache and the operating system's file cache.
    subject, reference = map(statistics.median, zip(*times[1:], strict=True))
    print(
        f"Import and compute on 4M elements, warm cache: {library} {duration(subject)}, "
        f"{REFERENCE} {duration(reference)} ({subject / reference:.2f} x its time)",
        flush=True,
    )


def report_cold_tour() -> None:
    missing = [name for name in ("matplotlib", "mlxtend") if find_spec(name) is None]
    if missing:
        print(f"Tour, cold cache: skipped, as it needs {' and '.join(missing)} (the `lab` extra)")
        return
    with tempfile.TemporaryDirectory() as cache:
        subprocess.run(
            [sys.executable, "-m", "benchmarks.tour"],
            cwd=ROOT,
            env={**os.environ, "WORKBENCH_CACHE_DIR": cache, "MPLBACKEND": "agg"},
            check=True,
        )


def main() -> None:
    parser = make_parser("benchmarks.startup", __doc__)
    parser.add_argument("--rounds", type=positive_int, default=5, help="starts of each library")
    options = parser.parse_args()
    report_warm_start(options.library, options.device, options.rounds)
    # The tour is written for workbench on the CPU.
    if (options.library, options.device) == ("workbench", "cpu"):
        print("Running the tour with a cold cache", flush=True)
        report_cold_tour()


if __name__ == "__main__":
    main()
