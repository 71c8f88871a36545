"""From values to statistics and a pooled overview, in one pass and in little memory.

`summarize` is the only step of a card that reads the whole tensor, and it returns plain data.
A tensor on another device brings a `Scan` of its own, and so need not send its values anywhere.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from workbench.display.blocks import Pooling, pool, split
from workbench.display.histogram import Histogram, count_values
from workbench.display.moments import Moments, mean_and_std, measure
from workbench.display.snapshot import Array, Block, Index, Snapshot

SAMPLE_SIZE = 1 << 18

# In rising order of urgency: a cell that holds several kinds is flagged with the last.
NON_FINITE: dict[str, Callable[[Any], Any]] = {
    "-inf": lambda values: values == -np.inf,
    "inf": lambda values: values == np.inf,
    "NaN": lambda values: values != values,
}


@dataclass(frozen=True)
class Found:
    """A number (an extreme, or a count) and the first index that contributes to it."""

    number: float
    index: Index


@dataclass(frozen=True)
class Statistics:
    """Of the finite values, or of their magnitudes if they are complex."""

    minimum: Found
    maximum: Found
    mean: float
    std: float
    zeros: int
    histogram: Histogram


@dataclass(frozen=True)
class Summary:
    statistics: Statistics | None  # None when no value is finite
    non_finite: dict[str, Found]
    low: Array  # per cell, the least finite value, or NaN if there is none
    high: Array
    flags: Array  # per cell, 0 or the position in NON_FINITE counted from 1
    phase: Array | None  # per cell, the angle of its first element


def summarize(snapshot: Snapshot, pooling: Pooling) -> Summary:
    """Exact statistics of a tensor with at least one element, and its extremes in each cell."""
    with np.errstate(all="ignore"):
        scan = getattr(snapshot.read, "scan", Scan)(snapshot, pooling)
        tallies = [scan.tally(block) for block in scan.blocks]
        non_finite = {}
        for label, test in NON_FINITE.items():
            if holders := [tally for tally in tallies if tally.non_finite.get(label)]:
                total = sum(tally.non_finite[label] for tally in holders) * scan.repeats
                non_finite[label] = Found(total, scan.locate(holders, test))
        phase = None
        if snapshot.is_complex:
            ends = zip(pooling.extents, pooling.factors, strict=True)
            phase = np.angle(snapshot.values(tuple(slice(0, *end) for end in ends)))
        low, high, flags = (np.broadcast_to(cells, pooling.grid) for cells in scan.cells)
        statistics = _statistics(scan, tallies)
        return Summary(statistics, non_finite, low, high, flags, phase)


@dataclass
class Tally:
    """What one block holds."""

    block: Block
    non_finite: dict[str, int] = field(default_factory=dict)
    low: float = math.inf
    high: float = -math.inf
    zeros: int = 0
    moments: Moments | None = None
    sample: Array | None = None


class Scan:
    """Reads blocks in the order of memory, and pools them into the grid on the way."""

    def __init__(
        self,
        snapshot: Snapshot,
        pooling: Pooling,
        strides: tuple[int, ...] | None = None,
        block_size: int | None = None,
    ) -> None:
        assert snapshot.read is not None
        self.snapshot = snapshot
        if strides is None:
            corner = tuple(slice(0, min(size, 2)) for size in snapshot.shape)
            strides = np.asarray(snapshot.read(corner)).strides
        self.order = sorted(range(snapshot.ndim), key=lambda axis: -abs(strides[axis]))
        # An expanded dimension only repeats its first slice, so only that slice is read.
        shape = tuple(
            size if step else 1 for size, step in zip(snapshot.shape, strides, strict=True)
        )
        self.repeats = snapshot.count // math.prod(shape)
        self.pooling = Pooling(pooling.factors, tuple(map(min, pooling.extents, shape)))
        self.blocks = split(shape, pooling.factors, self.order, block_size)
        # A step that shared a factor with a dimension would sample only some of its positions.
        steps = count(-(-math.prod(shape) // SAMPLE_SIZE))
        self.sample_step = next(step for step in steps if math.gcd(step, math.prod(shape)) == 1)
        grid = self.pooling.grid
        self.cells = (np.full(grid, np.nan), np.full(grid, np.nan), np.zeros(grid, np.uint8))

    def read(self, block: Block) -> Array:
        """A block as real numbers."""
        values = self.snapshot.values(block)
        if values.dtype.kind != "c":
            return values.view(np.uint8) if values.dtype.kind == "b" else values
        magnitudes = np.asarray(np.abs(values))
        if np.isinf(magnitudes).any():  # which |inf + NaN j| is, and |z| for a huge finite z
            magnitudes[np.isnan(values)] = np.nan
            magnitudes[np.isinf(magnitudes) & np.isfinite(values)] = np.finfo(values.dtype).max
        return magnitudes

    def tally(self, block: Block) -> Tally:
        # A copy, because another thread may be writing to the tensor.
        values = np.array(self.read(block).transpose(self.order), order="C")
        tally = Tally(block)
        finite = values.ravel()
        low, high = finite.min().item(), finite.max().item()
        if not (math.isfinite(low) and math.isfinite(high)):
            flags = np.zeros(values.shape, np.uint8)
            for code, (label, test) in enumerate(NON_FINITE.items(), start=1):
                matches = test(values)
                tally.non_finite[label] = int(np.count_nonzero(matches))
                if tally.non_finite[label]:
                    flags += matches * np.uint8(code)
            self.pool_into(self.cells[2], np.maximum, flags, block)
            finite = values[flags == 0]
            if finite.size == 0:
                return tally
            low, high = finite.min().item(), finite.max().item()
            values = values + values * 0  # inf becomes NaN, which fmin and fmax skip
        self.pool_into(self.cells[0], np.fmin, values, block)
        self.pool_into(self.cells[1], np.fmax, values, block)
        tally.low, tally.high = low, high
        tally.zeros = int(np.count_nonzero(finite == 0)) if low <= 0 <= high else 0
        tally.moments = measure(finite, low, high)
        tally.sample = finite[:: self.sample_step].astype(np.float64)
        return tally

    def pool_into(self, cells: Array, operation: np.ufunc, values: Any, block: Block) -> None:
        """Merge a block, whose dimensions are in memory order, into the cells it falls in."""
        extents, factors = self.pooling.extents, self.pooling.factors
        covered = [slice(0, max(0, extents[axis] - block[axis].start)) for axis in self.order]
        values = values[tuple(covered) or ...]  # without the ellipsis, 0-d would give a scalar
        if 0 not in values.shape:
            target = cells[self.pooling.cells_under(block) or ...].transpose(self.order)
            pooled = self.pooled(operation, values, [factors[axis] for axis in self.order])
            operation(target, pooled, out=target)

    def pooled(self, operation: np.ufunc, values: Any, factors: list[int]) -> Array:
        return pool(operation, values, factors)

    def first_match(self, block: Block, test: Callable[[Any], Any]) -> int:
        """How many of a block's elements come before the first that passes a test."""
        return int(np.asarray(test(self.read(block))).argmax())

    def locate(self, holders: list[Tally], test: Callable[[Array], Array]) -> Index:
        """The first index, in row-major order, that passes a test which each holder passes."""
        found: list[Index] = []
        for tally in holders:
            origin = tuple(part.start for part in tally.block)
            if found and origin > min(found):
                break
            shape = tuple(part.stop - part.start for part in tally.block)
            within = np.unravel_index(self.first_match(tally.block, test), shape)
            found.append(tuple(start + int(at) for start, at in zip(origin, within, strict=True)))
        return min(found)


def _statistics(scan: Scan, tallies: list[Tally]) -> Statistics | None:
    moments = [tally.moments for tally in tallies if tally.moments is not None]
    if not moments:
        return None
    low, high = min(tally.low for tally in tallies), max(tally.high for tally in tallies)
    lowest = [tally for tally in tallies if tally.low == low]
    highest = [tally for tally in tallies if tally.high == high]
    sample = np.concatenate([tally.sample for tally in tallies if tally.sample is not None])
    if sample.size == 0:  # A device's sample can miss every finite value.
        sample = np.array([low, high], np.float64)
    extremes = np.concatenate([scan.cells[0].ravel(), scan.cells[1].ravel(), [low], [high]])
    mean, std = mean_and_std(moments, scan.repeats)
    return Statistics(
        minimum=Found(low, scan.locate(lowest, lambda values: values == low)),
        maximum=Found(high, scan.locate(highest, lambda values: values == high)),
        mean=mean,
        std=std,
        zeros=sum(tally.zeros for tally in tallies) * scan.repeats,
        histogram=count_values(
            sample, extremes[~np.isnan(extremes)], isinstance(low, int), scan.sample_step > 1
        ),
    )
