"""The budgets of the card and the widgets, measured inside a real Jupyter kernel.

python -m benchmarks.display
"""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import workbench as wb
from benchmarks import models
from benchmarks.report import duration

ROOT = Path(__file__).resolve().parent.parent
LOOP_SECONDS = 10


def report(subject: str, figure: str, budget: str, is_met: bool) -> None:
    print(f"{subject:<62} {figure:>9}  {'within' if is_met else 'OVER':>6} {budget}", flush=True)


def seconds(action: Callable[[int], object], repeats: int) -> float:
    """The median time of `action(1)`, `action(2)` and so on, after `action(0)` has warmed up."""
    times = []
    for turn in range(repeats + 1):
        start = time.perf_counter()
        action(turn)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def card(x: wb.Tensor) -> None:
    taken = seconds(lambda _: x._repr_html_(), 3)
    tracemalloc.start()
    html = x._repr_html_()
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "1 NaN" in html
    subject, size = f"card of {list(x.shape)}", len(html.encode())
    report(f"{subject}: time", duration(taken), "0.5 s", taken < 0.5)
    report(f"{subject}: extra memory", f"{extra / 1e6:.0f} MB", "50 MB", extra < 50e6)
    report(f"{subject}: size", f"{size / 1e3:.0f} kB", "40 kB", size < 40e3)


def explore(x: wb.Tensor, first_mode: str) -> None:
    """From a slider's new value to the picture having been handed to the kernel's socket."""
    explorer = wb.widgets.explore(x)
    explorer.widget  # noqa: B018
    menu, position, span = explorer._controls[0]
    menu.value = first_mode
    if first_mode == "slice":
        taken = seconds(lambda turn: setattr(position, "value", turn + 1), 20)
    else:
        last = span.value[1] - 21
        taken = seconds(lambda turn: setattr(span, "value", (turn, last + turn)), 20)
    subject = f"explore {list(x.shape)}, {first_mode} to {list(explorer.view.shape)}"
    report(subject, duration(taken), "100 ms", taken < 0.1)


def monitor(subject: str, model: Any, inputs: wb.Tensor) -> None:
    """The share of a loop that goes to the monitor, opening and closing it included."""
    labels = wb.randint(10, (len(inputs),))
    optimizer = wb.optim.Adam(model.parameters(), lr=1e-5)

    def train(_: int) -> wb.Tensor:
        optimizer.zero_grad()
        loss = wb.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss

    with wb.widgets.Monitor(model=model) as warm_up:
        for turn in range(250):
            warm_up.step(train(turn))
    pace = seconds(train, 50)
    steps, clock = round(LOOP_SECONDS / pace), time.perf_counter
    start = clock()
    with wb.widgets.Monitor(steps, model) as watcher:
        spent = clock() - start
        for turn in range(steps):
            loss = train(turn)
            before = clock()
            watcher.step(loss)
            spent += clock() - before
        before = clock()
    spent += clock() - before
    share = spent / (clock() - start - spent)
    report(f"Monitor: {subject}, {duration(pace)} a step", f"{share:.2%}", "2%", share < 0.02)


def measure() -> None:
    x = wb.randn(100_000_000)
    x[61_234_567] = float("nan")
    card(x.view(10_000, 10_000))
    card(x)
    explore(x.view(100, 1000, 1000), "slice")
    explore(x.view(10_000, 100, 100), "slice")
    explore(x.view(10_000, 10_000), "show")
    explore(x.view(100, 1000, 1000), "mean")
    monitor("MLP 64-32-10", models.mlp(wb, [64, 32, 10], wb.nn.ReLU), wb.randn(32, 64))
    monitor("MLP 784-128-10", models.mlp(wb, [784, 128, 10], wb.nn.ReLU), wb.randn(64, 784))
    monitor("the tour's CNN", models.cnn(wb, 28, (16, 32), 10), wb.randn(50, 1, 28, 28))


def main() -> None:
    from jupyter_client.manager import run_kernel

    def relay(message: dict[str, Any]) -> None:
        content = message["content"]
        print(content.get("text") or "\n".join(content.get("traceback", [])), end="", flush=True)

    with run_kernel(cwd=str(ROOT)) as client:
        code = "from benchmarks.display import measure; measure()"
        reply = client.execute_interactive(code, output_hook=relay)
    raise SystemExit(reply["content"]["status"] != "ok")


if __name__ == "__main__":
    main()
