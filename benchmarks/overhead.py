"""The time of tiny eager ops, here and in another checkout: `python benchmarks/overhead.py OTHER`.

Each checkout runs in a process of its own, and they take turns, so that both meet the same noise.
A line gives the least CPU time here, and the median over many short rounds of its ratio to theirs.
"""

import os
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path

SETUP = """
import workbench as wb
from workbench import nn
F = nn.functional
x, y, i = wb.randn(4, 4), wb.randn(4, 4), wb.tensor([0, 2, 1, 3])
w = wb.randn(4, 4, requires_grad=True)
layer = nn.Linear(4, 4)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4))
optimizer = wb.optim.SGD(model.parameters(), 0.01)
def step():
    optimizer.zero_grad()
    F.cross_entropy(model(x), i).backward()
    optimizer.step()
"""
CASES = [
    "x + y",
    "x * 2",
    "x > y",
    "x * w",
    "x.tanh()",
    "wb.add(x, y)",
    "x.add_(y)",
    "x.sum()",
    "x.mean(dim=0)",
    "x.softmax(1)",
    "x @ y",
    "x.view(16)",
    "x.reshape(2, 8)",
    "x.t()",
    "x.transpose(0, 1)",
    "x.unsqueeze(0)",
    "x[0]",
    "x[:, 1]",
    "x[i]",
    "x.clone()",
    "x.detach()",
    "x.double()",
    "wb.zeros(4, 4)",
    "wb.cat([x, y])",
    "F.relu(x)",
    "layer(x)",
    "F.cross_entropy(x, i)",
    "step()",
]
ROUNDS, SECONDS = 150, 0.001


def serve() -> None:
    """Answer each statement on standard input with its time in seconds."""
    names: dict[str, object] = {}
    exec(SETUP, names)
    timers = {}
    for case in sys.stdin:
        if case not in timers:
            timer = timeit.Timer(case, timer=time.thread_time, globals=names)
            timer.timeit(50)
            timers[case] = timer, max(1, int(SECONDS * 50 / timer.timeit(50)))
        timer, count = timers[case]
        print(timer.timeit(count) / count, flush=True)


def start(checkout: Path) -> subprocess.Popen[str]:
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, __file__], env=environment, text=True, **pipes)


def ask(server: subprocess.Popen[str], case: str) -> float:
    print(case, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def compare(other: Path) -> None:
    with start(other) as theirs, start(Path(__file__).parent.parent) as ours:
        ratios = []
        for case in CASES:
            rounds = [(ask(theirs, case), ask(ours, case)) for _ in range(ROUNDS)]
            ratios.append(statistics.median(now / before for before, now in rounds))
            print(f"{case:24}{min(now for _, now in rounds) * 1e9:9.0f} ns{ratios[-1]:7.2f} x")
        print(f"{'geometric mean':36}{statistics.geometric_mean(ratios):7.2f} x")


if __name__ == "__main__":
    compare(Path(sys.argv[1])) if sys.argv[1:] else serve()
