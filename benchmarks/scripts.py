"""Loaded scripts against the same models in eager mode, and the time to load a large archive.

Run as `python -m benchmarks.scripts`.
"""

import io
import time

import workbench as wb
from workbench import nn


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x):
        return (x + self.second(self.norm(self.first(x)).relu())).relu()


def models():
    """Small ones, in which the cost of each call shows."""
    layers = [layer for _ in range(4) for layer in (nn.Linear(32, 32), nn.ReLU())]
    yield "one layer", nn.Linear(32, 32), wb.randn(8, 32)
    yield "perceptron", nn.Sequential(*layers), wb.randn(8, 32)
    yield "residual", nn.Sequential(*(Residual(8) for _ in range(3))), wb.randn(2, 8, 16, 16)
    yield "transformer", nn.TransformerEncoderLayer(32, 4, 64), wb.randn(16, 2, 32)
    yield "lstm", nn.LSTM(16, 32), wb.randn(12, 4, 16)


def archive_of(model):
    wb.jit.save(wb.jit.script(model), file := io.BytesIO())
    return file.getvalue()


def microseconds(function, x, calls):
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        function(x)
        times.append(time.perf_counter() - start)
    return sorted(times)[calls // 4] * 1e6


def main():
    print(f"{'µs per call':<24}{'eager':>10}{'first calls':>14}{'later calls':>14}")
    for name, eager, x in models():
        data = archive_of(eager.eval())
        for mode in (wb.no_grad, wb.enable_grad):
            with mode():
                microseconds(eager, x, 250)
                microseconds(wb.jit.load(data), x, 20)
                loaded = wb.jit.load(data)
                first = microseconds(loaded, x, 25)
                microseconds(loaded, x, 250)
                plain, later = microseconds(eager, x, 300), microseconds(loaded, x, 300)
            print(f"{name + ', ' + mode.__name__:<24}{plain:10.1f}{first:14.1f}{later:14.1f}")

    data = archive_of(nn.Sequential(*(nn.Linear(255 + n, 256 + n) for n in range(125))))
    start = time.perf_counter()
    wb.jit.load(data)
    print(f"loading {len(data) / 1e6:.0f} MB: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
