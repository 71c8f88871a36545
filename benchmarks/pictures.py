"""The time and size of graphs, summaries and comparisons.

python -m benchmarks.pictures
"""

import time
from collections.abc import Callable
from typing import Any

import workbench as wb
from benchmarks.report import duration


def report(subject: str, display: Callable[[], Any]) -> None:
    display()._repr_html_()  # Compiles what it needs.
    start = time.process_time()
    size = len(display()._repr_html_().encode())
    print(f"{subject:<48} {duration(time.process_time() - start):>9} {size / 1e3:6.0f} kB")


def recurrence(ops: int) -> wb.Tensor:
    state = weight = wb.ones(3, requires_grad=True)
    for _ in range(ops // 2):
        state = (state * weight).tanh()
    return state


def main() -> None:
    short, long = recurrence(1_000), recurrence(10_000)
    report("graph of 1,000 ops", lambda: wb.debug.graph(short))
    report("graph of 10,000 ops", lambda: wb.debug.graph(long))
    layer = wb.nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
    model, x = wb.nn.TransformerEncoder(layer, 12), wb.randn(8, 32, 64)
    report("tree of a 12-layer transformer", lambda: model)
    report("summary of a 12-layer transformer", lambda: wb.debug.summary(model, x))
    a, b = wb.randn(2, 1_000, 10_000)
    report("compare of 10 million unrelated elements", lambda: wb.debug.compare(a, b))
    report("storage of a view of 10 million elements", lambda: wb.debug.storage(a.T[::2]))


if __name__ == "__main__":
    main()
