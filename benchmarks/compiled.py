"""Time `wb.compile` beside PyTorch eager, `torch.compile` and `jax.jit`.

Each workload gets new processes and empty caches, so a first call is a cold warm-up.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from typing import NamedTuple

from benchmarks.agreement import mismatches
from benchmarks.comparison import SETTLE_SECONDS
from benchmarks.jax_workloads import JAX_WORKLOADS
from benchmarks.options import make_parser, positive_float, positive_int
from benchmarks.report import duration
from benchmarks.transforms import TRANSFORMS
from benchmarks.worker import Worker
from benchmarks.workloads import WORKLOADS, logged_mlp

OURS, EAGER, THEIRS, JAX = "workbench.compile", "torch", "torch.compile", "jax.jit"
# The mean is that of the eager benchmark's workloads, and leaves the others out.
CASES = WORKLOADS | {"logged_mlp": logged_mlp} | TRANSFORMS
ROW = "{:<12}" + "{:>12}" * 9


class Figures(NamedTuple):
    seconds: dict[str, float]
    cold: dict[str, float]
    warm: float
    problems: list[str]

    @property
    def speedup(self) -> float:
        return min(self.seconds[EAGER], self.seconds[THEIRS]) / self.seconds[OURS]


def measure(name: str, device: str, scale: float, rounds: int) -> Figures:
    builders = dict.fromkeys((OURS, EAGER, THEIRS), CASES[name])
    if name in JAX_WORKLOADS and device == "cpu":
        builders[JAX] = JAX_WORKLOADS[name]
    with ExitStack() as stack:

        def start(library: str) -> Worker:
            # The JAX workloads draw their inputs with workbench.
            worker = Worker("workbench" if library == JAX else library, device, scale)
            return stack.enter_context(closing(worker))

        workers = {library: start(library) for library in builders}
        prepared = {library: workers[library].prepare(build) for library, build in builders.items()}
        warm = start(OURS).prepare(builders[OURS]).first_call_seconds
        samples: dict[str, list[float]] = {library: [] for library in builders}
        for _ in range(rounds):
            for library, worker in workers.items():
                time.sleep(SETTLE_SECONDS)
                samples[library] += worker.time_round()
    expected = prepared[EAGER].observations
    problems = [
        f"{library}: {line}"
        for library, each in prepared.items()
        for line in mismatches(each.observations, {key: expected[key] for key in each.observations})
    ]
    seconds = {library: statistics.median(each) for library, each in samples.items()}
    return Figures(seconds, {x: prepared[x].first_call_seconds for x in builders}, warm, problems)


def main() -> None:
    parser = make_parser("benchmarks.compiled", __doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--scale", type=positive_float, default=1.0)
    parser.add_argument("--rounds", type=positive_int, default=7)
    parser.add_argument("--keep-caches", action="store_true", help="quicker, but nothing is cold")
    options = parser.parse_args()
    os.environ["TQDM_DISABLE"] = "1"
    print(ROW.format(*[""] * 5, "against", "against", "warm-up:", "cold", "warm cache"))
    print(ROW.format("", "wb", EAGER, "compiled", JAX, "faster", JAX, "wb", "torch", "wb"))
    results = []
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            if not options.keep_caches:
                os.environ["WORKBENCH_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
            found = measure(name, options.device, options.scale, options.rounds)
        seconds = found.seconds
        times = [duration(seconds[x]) if x in seconds else "" for x in (OURS, EAGER, THEIRS, JAX)]
        against_jax = f"{seconds[JAX] / seconds[OURS]:.2f} x" if JAX in seconds else ""
        warm_ups = map(duration, (found.cold[OURS], found.cold[THEIRS], found.warm))
        row = ROW.format(name, *times, f"{found.speedup:.2f} x", against_jax, *warm_ups)
        print("\n    MISMATCH ".join([row, *found.problems]), flush=True)
        results.append(found)
    pairs = zip(options.only, results, strict=True)
    mean = statistics.geometric_mean([x.speedup for name, x in pairs if name in WORKLOADS] or [1])
    print(f"Geometric mean against the faster of PyTorch's two modes: {mean:.2f} x")
    if any(each.problems for each in results):
        sys.exit("Some results disagree.")


if __name__ == "__main__":
    main()
