"""Run the doctor, the GPU tests and the benchmarks in ten minutes, most valuable first.

It installs nothing and needs no network. Each step's output is written to its file as it comes, so
whatever was learnt is kept if the machine goes away.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# How long an interrupted step gets to print its summary.
GRACE_SECONDS = 5


def tests(*names: str) -> list[str]:
    files = [f"tests/cuda/test_{name}.py" for name in names]
    return ["pytest", "-o", "addopts=--import-mode=importlib", "-v", "--tb=short", *files]


def benchmark(module: str, *options: str) -> list[str]:
    return [module, "--device", "cuda", "--rounds", "3", *options]


# Each step's arguments to `python -m`, and its share of the time that is left when it starts.
STEPS = {
    "doctor": (["workbench", "doctor"], 3.0),
    "kernel-tests": (tests("runtime", "products", "loops", "scripts", "attention"), 2.5),
    "eager-benchmark": (benchmark("benchmarks"), 2.0),
    "graph-tests": (tests("graphs", "compile"), 1.5),
    "compiled-benchmark": (benchmark("benchmarks.compiled", "--keep-caches"), 1.5),
    "other-tests": (tests("parity", "lazy", "symbols", "cards", "formulas"), 1.0),
}


def run(arguments: list[str], log: Path, seconds: float) -> str:
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-u", "-m", *arguments],
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
    try:
        status = process.wait(max(seconds - GRACE_SECONDS, 0))
        return f"FAILED with status {status}" if status else "ok"
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        return "OUT OF TIME"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Its workers too.
        process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "build" / "gpu-report")
    parser.add_argument("--seconds", type=float, default=570, help="for all the steps together")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    end, shares = time.monotonic() + options.seconds, sum(share for _, share in STEPS.values())
    outcomes = []
    with (options.folder / "summary.txt").open("w") as summary:
        for name, (arguments, share) in STEPS.items():
            started = time.monotonic()
            outcomes.append(
                run(arguments, options.folder / f"{name}.txt", (end - started) * share / shares)
            )
            shares -= share
            for stream in (summary, sys.stdout):
                line = f"{name:<20}{time.monotonic() - started:4.0f} s  {outcomes[-1]}"
                print(line, file=stream, flush=True)
    print(f"The results are in {options.folder}")
    sys.exit(any(outcome != "ok" for outcome in outcomes))


if __name__ == "__main__":
    main()
