"""The exercise of the lesson on sparse, quantized and meta tensors."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, require, require_close


def _values(trial: int) -> tuple[Any, ...]:
    low, high = -wb.rand(1) - 0.1, (wb.rand(1) + 0.1) * 3**trial
    return (wb.cat([low, high, low.lerp(high, wb.rand(20))]),)


def _quantized(answer: Any, x: wb.Tensor) -> None:
    result = answer(x)
    require(getattr(result, "dtype", None) is wb.quint8, "Return a tensor of dtype `quint8`.")
    require(result.shape == x.shape, "The shape has changed.")
    step, integers = (x.max() - x.min()).item() / 255, result.int_repr()
    require(integers.min() <= 1 and integers.max() >= 254, "Part of the range 0 to 255 is unused.")
    # Half a step from rounding each value, and up to one from rounding the zero point.
    require_close(result.dequantize(), x, "the dequantized result", rtol=0, atol=1.5 * step)


@exercise(
    inputs=_values,
    observe=_quantized,
    hints=[
        "The distance from the smallest value to the largest must take 255 steps.",
        "The smallest value is to be stored as 0, so `(0 - zero_point) * scale` must equal it.",
    ],
)
def to_bytes(x: wb.Tensor) -> wb.Tensor:
    low, high = x.min().item(), x.max().item()
    scale = (high - low) / 255
    return wb.quantize_per_tensor(x, scale, round(-low / scale), wb.quint8)
