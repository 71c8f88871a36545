"""The exercise of the lesson on dtypes and buffers."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, require, size


def _file(trial: int) -> tuple[Any, ...]:
    return (wb.randint(0, 256, (4 + 65 * size(),), dtype=wb.uint8).tobytes(),)


def _read_and_overwritten(answer: Any, content: bytes) -> dict[str, Any]:
    buffer = bytearray(content)
    pair = answer(buffer)
    require(isinstance(pair, tuple | list) and len(pair) == 2, "Return the labels and the images.")
    seen = dict(zip(("the labels", "the images"), pair, strict=True))
    for what, tensor in seen.items():
        require(isinstance(tensor, wb.Tensor), f"Expected a tensor as {what}.")
    before = {what: tensor.clone() for what, tensor in seen.items()}
    buffer[:] = bytes(255 - byte for byte in content)
    for what, tensor in seen.items():
        require(not tensor.equal(before[what]), f"The values of {what} are a copy of the buffer's.")
    return before


@exercise(
    inputs=_file,
    observe=_read_and_overwritten,
    hints=[
        "`wb.frombuffer` takes an `offset` in bytes, and a `shape`.",
        "Read a table with one row of 65 bytes for each digit. Slicing it copies nothing.",
        "`unflatten(1, (8, 8))` makes images of the last 64 columns. `.long()` would copy.",
    ],
)
def read(buffer: bytearray) -> tuple[wb.Tensor, wb.Tensor]:
    table = wb.frombuffer(buffer, dtype=wb.uint8, offset=4, shape=(-1, 65))
    return table[:, 0], table[:, 1:].unflatten(1, (8, 8))
