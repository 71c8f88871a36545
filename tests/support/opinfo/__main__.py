"""Run chosen OpInfo entries in one process, and say why a sample failed.

PYTHONPATH=tests python -m support.opinfo add 'linalg.*' --checks value,gradient,out
"""

import argparse
import collections
import fnmatch
import traceback

from support.opinfo import entries, matrix


def main():
    parser = argparse.ArgumentParser(prog="support.opinfo", description=__doc__)
    parser.add_argument("patterns", nargs="+", help="entry names; * matches anything")
    parser.add_argument(
        "-c",
        "--checks",
        default="main",
        help=f"some of {','.join(matrix.CHECKS)}, or the groups main, paths, dtypes and all",
    )
    parser.add_argument("-n", "--failures", type=int, default=2, help="how many to show per check")
    parser.add_argument("-s", "--sample", type=int, help="run this sample alone, and print it")
    parser.add_argument("-t", "--traceback", action="store_true")
    options = parser.parse_args()
    groups = {"main": matrix.MAIN, "paths": matrix.PATHS, "dtypes": matrix.DTYPES}
    groups["all"] = matrix.CHECKS
    checks = [each for word in options.checks.split(",") for each in groups.get(word, [word])]
    if unknown := set(checks) - set(matrix.CHECKS):
        parser.error(f"there is no check called {unknown.pop()}")

    names = collections.defaultdict(list)
    for name, entry in entries.ENTRIES.items():
        spellings = (name, entry.name)
        if any(fnmatch.filter(spellings, pattern) for pattern in options.patterns):
            names[run(name, checks, options) if entries.exists(entry) else "missing"].append(name)
    for verdict, found in names.items():
        print(f"{verdict} ({len(found)}): {' '.join(found)}")


def run(name, checks, options):
    compared, failures = 0, []
    for check in checks:
        outcome = matrix.run_check(name, check, options.sample)
        compared += outcome.compared
        failures += outcome.failures
        if outcome.failures:
            counts = f"{len(outcome.failures)} of {len(outcome.failures) + outcome.compared}"
            print(f"{name} [{check}] {outcome.verdict.upper()}: {counts}", flush=True)
        wrong_first = sorted(outcome.failures, key=lambda failure: failure.verdict != "wrong")
        for failure in wrong_first[: options.failures]:
            print(f"    {failure}")
            if options.sample is not None:
                sample = getattr(failure.sample, "sample_input", failure.sample)
                print(sample.input, *sample.args, sample.kwargs, sep="\n")
            if options.traceback:
                print("".join(traceback.format_exception(failure.error, limit=-6)))
    return matrix.Outcome(compared, failures).verdict or "nothing to compare"


main()
