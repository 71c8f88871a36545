"""The recorded verdicts, and the tables made from them. Nothing here needs PyTorch.

Results map an entry's name to its verdict under each check. A missing entry has none.
"""

import re
import textwrap
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
RIGHT_ENTRIES = ROOT / "tests/conformance/opinfo_right.txt"
COVERAGE_PAGE = ROOT / "docs/coverage.md"

MAIN = ("value", "gradient")
PATHS = ("meta", "in_place", "out", "named", "kernel", "layout", "error", "extremes")
DTYPES = ("float64", "int64", "bool", "complex64", "float16", "bfloat16")
CHECKS = (*MAIN, *PATHS, *DTYPES)
_NAMESPACES = ("nn.functional", "linalg", "fft", "special", "signal", "masked", "sparse")


def entry_verdict(verdicts):
    """To be right takes every value and gradient, and no wrong answer under any other check."""
    if "wrong" in verdicts.values():
        return "wrong"
    if "value" not in verdicts:
        return "missing"
    return "refused" if any(verdicts.get(check) == "refused" for check in MAIN) else "right"


def read_right_entries():
    """For each entry that is recorded as right, the checks that it is known to fall short in."""
    lines = [line.split() for line in RIGHT_ENTRIES.read_text().splitlines() if line[0] != "#"]
    return {words[0]: set(words[2:]) for words in lines}


def _table(heading, columns, rows):
    cells = [[heading, *columns, "total"]]
    cells += [[name, *(row[each] for each in columns), row.total()] for name, row in rows.items()]
    lines = [f"| {name:<13} | {' | '.join(f'{n:>7}' for n in rest)} |" for name, *rest in cells]
    return "\n".join([lines[0], f"| {'-' * 13} |{' ------: |' * (len(columns) + 1)}", *lines[1:]])


def tables(results):
    groups = {name: Counter() for name in ("top level", *_NAMESPACES, "all")}
    checks = {check: Counter() for check in CHECKS}
    for name, verdicts in results.items():
        group = next((each for each in _NAMESPACES if name.startswith(each + ".")), "top level")
        for each in (group, "all"):
            groups[each][entry_verdict(verdicts)] += 1
        for check, verdict in verdicts.items():
            checks[check][verdict] += 1
    by_group = _table("entries", ("right", "wrong", "refused", "missing"), groups)
    return by_group + "\n\n" + _table("check", ("right", "wrong", "refused", "differs"), checks)


def _shortfalls(verdicts):
    return [check for check, verdict in verdicts.items() if verdict != "right"]


def write(results):
    """Rewrite the list of right entries, and the generated part of the coverage page."""
    by_verdict = {"right": [], "wrong": [], "refused": [], "missing": []}
    for name in sorted(results):
        by_verdict[entry_verdict(results[name])].append(name)

    lines = ["# The right OpInfo entries, and the checks they fall short in. See docs/coverage.md."]
    for name in by_verdict.pop("right"):
        short = _shortfalls(results[name])
        lines.append(f"{name} except {' '.join(short)}" if short else name)
    RIGHT_ENTRIES.write_text("\n".join(lines) + "\n")

    parts = [tables(results)]
    for verdict, names in by_verdict.items():
        if names:
            listed = f"**{verdict.title()}:** {', '.join(f'`{name}`' for name in names)}."
            parts.append(textwrap.fill(listed, 100, break_on_hyphens=False))
    generated = "\n\n".join(["<!-- generated -->", *parts, "<!-- end -->"])
    page = COVERAGE_PAGE.read_text()
    COVERAGE_PAGE.write_text(re.sub(r"(?s)<!-- generated -->.*<!-- end -->", generated, page))
