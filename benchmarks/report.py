"""Formats measurements as text."""

import statistics

from benchmarks.ceilings import Ceilings
from benchmarks.comparison import Comparison

ROW = "{:<12} {:<40} {:>10} {:>10} {:>8}  {:>10} {:>10}  {:>10} {:>8}"


def duration(seconds: float) -> str:
    """Three significant digits, in a unit that suits them."""
    for unit, size in (("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:#.3g}".rstrip(".") + f" {unit}"
    return f"{seconds:.2f} s"


def header(subject: str, reference: str) -> str:
    groups = f"{'':<53} {'median time':>21} {'':>8}  {'warm-up (first call)':>21}"
    names = ROW.format(
        "workload", "", subject, reference, "speed-up", subject, reference, "floor", "distance"
    )
    return f"{groups}\n{names}"


def row(comparison: Comparison, ceilings: Ceilings) -> str:
    floor = ceilings.floor(comparison.bytes_moved, comparison.multiply_adds)
    line = ROW.format(
        comparison.name,
        comparison.description,
        duration(comparison.subject.seconds),
        duration(comparison.reference.seconds),
        f"{comparison.speedup:.2f} x",
        duration(comparison.subject.first_call_seconds),
        duration(comparison.reference.first_call_seconds),
        duration(floor) if floor else "",
        f"{comparison.subject.seconds / floor:.1f} x" if floor else "",
    )
    return "\n    MISMATCH: ".join([line, *comparison.mismatches])


def geometric_mean(comparisons: list[Comparison]) -> str:
    mean = statistics.geometric_mean(comparison.speedup for comparison in comparisons)
    return f"Geometric mean of {len(comparisons)} speed-ups: {mean:.2f} x"


def bandwidth(copy: Comparison, comparisons: list[Comparison]) -> str:
    """The faster library's copy bandwidth, and the subject's share of it on each workload."""
    assert copy.bytes_moved is not None
    peak = copy.bytes_moved / min(copy.subject.seconds, copy.reference.seconds)
    lines = [f"Copy bandwidth, counting reads and writes: {peak / 1e9:,.0f} GB/s"]
    for comparison in [copy, *comparisons]:
        if comparison.bytes_moved is not None:
            rate = comparison.bytes_moved / comparison.subject.seconds
            lines.append(f"    {comparison.name:<12} {rate / 1e9:>6,.0f} GB/s {rate / peak:>5.0%}")
    return "\n".join(lines)
