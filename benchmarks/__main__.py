"""Time the workloads beside PyTorch. Fails if a workload raises or its results disagree."""

import argparse
import os
import platform
import sys
import traceback
from contextlib import closing

from benchmarks import ceilings, report
from benchmarks.comparison import Comparison, compare
from benchmarks.libraries import LIBRARIES
from benchmarks.options import REFERENCE, make_parser, positive_float, positive_int
from benchmarks.real_models import REAL_MODELS
from benchmarks.transforms import TRANSFORMS
from benchmarks.worker import Worker
from benchmarks.workloads import WORKLOADS, copy

CASES = WORKLOADS | REAL_MODELS | LIBRARIES | TRANSFORMS
GROUPS = {"eleven": list(WORKLOADS), "twelve": list(REAL_MODELS), "libraries": list(LIBRARIES)}


def parse_options() -> argparse.Namespace:
    parser = make_parser("benchmarks", __doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*GROUPS, *CASES],
        default=["eleven"],
        metavar="NAME",
        help=f"any of {', '.join([*GROUPS, *CASES])}",
    )
    parser.add_argument(
        "--scale",
        type=positive_float,
        default=1.0,
        help="multiplies the sizes; try 0.9 or 1.1 to see that nearby sizes are as fast",
    )
    parser.add_argument("--rounds", type=positive_int, default=7, help="turns for each library")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if packages := os.environ.get("WORKBENCH_PYTORCH"):  # The libraries' environment has none.
        sys.path.append(packages)
    print(
        f"float32 on {options.device}, scale {options.scale:g}; "
        f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    )
    limits = ceilings.measure(options.device)
    print(limits)
    print(report.header(options.library, REFERENCE), flush=True)
    comparisons: list[Comparison] = []
    failed: list[str] = []
    with (
        closing(Worker(options.library, options.device, options.scale)) as subject,
        closing(Worker(REFERENCE, options.device, options.scale)) as reference,
    ):
        for name in (each for given in options.only for each in GROUPS.get(given, [given])):
            try:
                comparison = compare(CASES[name], subject, reference, options.rounds)
            except Exception:
                # One broken workload should not hide the figures of the others.
                traceback.print_exc()
                failed.append(name)
                continue
            print(report.row(comparison, limits), flush=True)
            comparisons.append(comparison)
            if comparison.mismatches:
                failed.append(name)
        if failed:
            sys.exit(f"Failed: {', '.join(failed)}")
        print(report.geometric_mean(comparisons))
        if options.device == "cuda":
            print(report.bandwidth(compare(copy, subject, reference, options.rounds), comparisons))


if __name__ == "__main__":
    main()
