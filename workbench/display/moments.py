"""Mean and standard deviation, block by block, without overflow or cancellation."""

import math
from dataclasses import dataclass

import numpy as np

from workbench.display.snapshot import Array

CHUNK = 1 << 16


@dataclass(frozen=True)
class Moments:
    """A block's mean is `origin + offset`, kept apart so that huge integers lose no digits."""

    count: int
    origin: float
    offset: float
    spread: float  # the root of the mean squared distance from the mean


def measure(values: Array, low: float, high: float) -> Moments:
    """The moments of a flat block of finite values that run from `low` to `high`."""
    if low == high:
        return Moments(values.size, low, 0.0, 0.0)
    # Measuring from a point among the values keeps a large mean from swamping the spread.
    origin = min(max(low, 0), high)
    unit = safe_unit(max(abs(low), abs(high)))
    total = squares = 0.0
    for start in range(0, values.size, CHUNK):
        chunk = values[start : start + CHUNK]
        if origin and chunk.dtype.kind in "iu":
            distances = (chunk - origin).astype(np.float64)
        else:
            distances = chunk.astype(np.float64)
            if origin:
                distances -= origin
        if unit != 1:
            distances /= unit
        total += float(np.einsum("i->", distances))
        squares += float(np.einsum("i,i->", distances, distances))
    mean = total / values.size
    variance = max(squares / values.size - mean * mean, 0.0)
    return Moments(values.size, origin, mean * unit, math.sqrt(variance) * unit)


def mean_and_std(blocks: list[Moments], repeats: int) -> tuple[float, float]:
    """Over all blocks, each taken `repeats` times. Like `Tensor.std`, divides by count - 1."""
    count = sum(block.count for block in blocks)
    unit = safe_unit(
        max(max(abs(block.origin), abs(block.offset), block.spread) for block in blocks)
    )
    origin = blocks[0].origin
    means = [
        (block.origin - origin if unit == 1 else block.origin / unit - origin / unit)
        + block.offset / unit
        for block in blocks
    ]
    mean = math.fsum(block.count * at for block, at in zip(blocks, means, strict=True)) / count
    squares = math.fsum(
        block.count * ((block.spread / unit) ** 2 + (at - mean) ** 2)
        for block, at in zip(blocks, means, strict=True)
    )
    variance = squares * repeats / (count * repeats - 1) if count * repeats > 1 else math.nan
    return (origin / unit + mean) * unit, math.sqrt(variance) * unit


def safe_unit(magnitude: float) -> float:
    """What to divide by so that squares neither overflow nor vanish."""
    return magnitude if magnitude > 1e100 or 0 < magnitude < 1e-100 else 1.0
