"""Follow resident memory through a long training run. It should level off after the first steps."""

import resource
import sys
from pathlib import Path

from benchmarks.context import Context
from benchmarks.options import make_parser, positive_int
from benchmarks.workloads import TRAINING_STEPS, WORKLOADS

READINGS = 10


def resident_bytes() -> int:
    """The current resident set size, or its peak where there is no `/proc`."""
    statistics = Path("/proc/self/statm")
    if statistics.exists():
        return int(statistics.read_text().split()[1]) * resource.getpagesize()
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main() -> None:
    parser = make_parser("benchmarks.memory", __doc__)
    parser.add_argument(
        "--workload", choices=[build.__name__ for build in TRAINING_STEPS], default="cnn"
    )
    parser.add_argument("--steps", type=positive_int, default=1000)
    options = parser.parse_args()

    context = Context(options.library, options.device)
    workload = WORKLOADS[options.workload](context)
    print(f"Memory of {options.library} on {options.device}, training {options.workload}")
    interval = max(1, options.steps // READINGS)
    readings = []
    for step in range(1, options.steps + 1):
        workload.run()
        if step % interval == 0 or step == options.steps:
            context.synchronize()
            readings.append(resident_bytes() / 1e6)
            line = f"    step {step:>5}: {readings[-1]:7.1f} MB resident"
            if options.device == "cuda":
                line += f", {context.library.cuda.memory_allocated() / 1e6:.1f} MB on the GPU"
            print(line, flush=True)
    print(f"Growth from step {interval} to {options.steps}: {readings[-1] - readings[0]:+.1f} MB")


if __name__ == "__main__":
    main()
