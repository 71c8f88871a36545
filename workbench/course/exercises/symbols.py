"""The exercise of the lesson on symbolic graphs."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench import sym
from workbench.course import exercise, require, size


def _data_and_weight(trial: int) -> tuple[Any, ...]:
    channels = size(1, 3)
    return wb.randn(2, channels, size(4, 6), size(4, 6)), wb.randn(channels, channels, 3, 3)


def _evaluated(answer: Any, data: wb.Tensor, weight: wb.Tensor) -> Any:
    block = answer(sym.Variable("data"), len(weight), "block")
    require(isinstance(block, sym.Symbol), "Return a symbol.")
    values = {"data": data, "block_weight": weight, "block_bias": wb.zeros(len(weight))}
    names = block.list_arguments()
    require("block_weight" in names, "Give the convolution the `name`.")
    return block.eval(**{name: value for name, value in values.items() if name in names})[0]


@exercise(
    inputs=_data_and_weight,
    observe=_evaluated,
    atol=1e-4,
    hints=[
        "`sym.Convolution` takes a symbol, `kernel`, `pad`, `num_filter` and `name`.",
        "A 3 × 3 window loses one pixel on each side, so `pad=(1, 1)`. Symbols add with `+`.",
    ],
)
def residual(data: Any, channels: int, name: str) -> Any:
    branch = sym.Convolution(
        sym.relu(data), kernel=(3, 3), pad=(1, 1), num_filter=channels, no_bias=True, name=name
    )
    return data + branch
