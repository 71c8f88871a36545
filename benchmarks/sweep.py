"""Time single ops off the main workloads' path, and list them from the furthest behind."""

import importlib
import multiprocessing
import statistics
import timeit
from concurrent.futures import ProcessPoolExecutor

from benchmarks.report import duration

SETUP = """
F, randn = library.nn.functional, library.randn
few, pair, small, chances = randn(16), library.tensor([1, 2]), randn(8, 8), library.rand(16)
big, long, skinny = randn(2000, 2000), randn(50_000), randn(1_000_000, 3)
doubles, halves, rows = big.double(), big.half(), library.randint(2000, (4000,))
images, depthwise = randn(8, 64, 56, 56), randn(64, 1, 3, 3)
row, wide, blocks = randn(1, 768), randn(768, 3072), randn(2000, 3, 3)
lstm, sequence = library.nn.LSTM(64, 64), randn(32, 16, 64)
"""

STATEMENTS = [
    *("few + few", "few.add_(0)", "few.sum()", "few.clone()", "few[0].item()", "few[pair]"),
    *("library.zeros(3)", "library.tensor([1.0, 2.0])", "library.cat([few, few])"),
    *("small.tril()", "small.flip(0)", "chances.multinomial(1)", "small.inverse()"),
    *("big.sum()", "big.sum(0)", "big.argmax(1)", "big + big.t()", "big.abs().pow(1.7)"),
    *("big[rows]", "big[big > 0]", "big.sort()", "long.topk(5)", "skinny.sum(0)"),
    *("doubles.exp()", "doubles.sin()", "halves + halves", "row @ wide", "blocks @ blocks"),
    "library.linalg.lu_factor(blocks)",
    "F.conv2d(images, depthwise, padding=1, groups=64)",
    "lstm(sequence)[0].sum().backward()",
]


def measure(library: str) -> list[float]:
    """The median seconds of each statement."""
    namespace = {"library": importlib.import_module(library)}
    exec(SETUP, namespace)
    times = []
    for statement in STATEMENTS:
        timer = timeit.Timer(statement, globals=namespace)
        timer.timeit(1)
        calls = max(1, min(500, int(0.02 / timer.timeit(1))))
        times.append(statistics.median(timer.repeat(9, calls)) / calls)
    return times


def main() -> None:
    columns = []
    for library in ("workbench", "torch"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            columns.append(process.submit(measure, library).result())
    print("| Statement | workbench | PyTorch | Speed-up |\n| --- | --- | --- | --- |")
    rows = sorted(zip(STATEMENTS, *columns, strict=True), key=lambda row: row[2] / row[1])
    for statement, ours, theirs in rows:
        code = statement.replace("library.", "wb.")
        print(f"| `{code}` | {duration(ours)} | {duration(theirs)} | {theirs / ours:.2f} × |")


if __name__ == "__main__":
    main()
