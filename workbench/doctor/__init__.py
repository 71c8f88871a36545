"""Describe this machine and check its GPU against the CPU, in a report to paste into a bug."""

from __future__ import annotations

import argparse
import contextlib
import textwrap
import time

from workbench import cuda
from workbench.doctor.checks import CHECKS
from workbench.doctor.facts import facts
from workbench.doctor.worker import Worker


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only", nargs="+", choices=CHECKS, metavar="CHECK", help=f"any of {', '.join(CHECKS)}"
    )
    parser.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for each check"
    )


def run(options: argparse.Namespace) -> int:
    """Print each line as soon as it is known. The result is 1 if a check failed."""
    for label, text in facts():
        print(f"{label:<14}{text}", flush=True)
    if not cuda.is_available():
        print("\nThere is no GPU to check.")
        return 0
    print()
    names, failed = options.only or list(CHECKS), []
    with contextlib.closing(Worker()) as worker:
        for name in names:
            started = time.perf_counter()
            problem = worker.check(name, options.timeout)
            seconds = time.perf_counter() - started
            print(f"{name:<14}{'FAILED' if problem else 'ok':<8}{seconds:5.1f} s", flush=True)
            if problem:
                failed.append(name)
                print(textwrap.indent(problem, "    "), flush=True)
    print(f"\n{len(names) - len(failed)} of {len(names)} checks passed.")
    return int(bool(failed))
