"""The exercise of the lesson on complex tensors and the FFT."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, size


def _signal(trial: int) -> tuple[Any, ...]:
    length = 2 * size(4, 8) + trial % 2
    return wb.randn(size(), length, dtype=wb.float64), (2, 3, 0.5, -1.25, 0.3)[trial]


@exercise(
    inputs=_signal,
    atol=1e-4,
    hints=[
        "Transform, multiply each frequency by its turn, and transform back.",
        "`wb.fft.rfftfreq(n)` lists the frequencies of `rfft`, in cycles per sample.",
        "`irfft` assumes an even length unless you tell it `n`.",
    ],
)
def delayed(signal: wb.Tensor, d: float) -> wb.Tensor:
    n = signal.shape[-1]
    turn = wb.exp(-2j * wb.pi * wb.fft.rfftfreq(n, dtype=signal.dtype) * d)
    return wb.fft.irfft(wb.fft.rfft(signal) * turn, n)
