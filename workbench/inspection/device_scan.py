"""A card's statistics and overview, computed by ops on the device that holds the tensor.

What reaches the host is a few numbers per block, the cells of the picture and a sample for the
histogram, however large the tensor is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.base import Tensor
from workbench.core.host import to_array
from workbench.display import summary
from workbench.display.blocks import Pooling
from workbench.display.moments import Moments, safe_unit
from workbench.display.snapshot import Array, Block, Snapshot
from workbench.display.summary import NON_FINITE, Scan, Tally
from workbench.ops.pointwise.conditionals import where
from workbench.ops.shapes.concatenation import cat
from workbench.spec import dtypes

# Large enough to keep a GPU busy, and small enough that the temporaries stay under 100 MB.
BLOCK_SIZE = 1 << 21


def reader(tensor: Tensor) -> Callable[[Block], Array]:
    """The `read` for a snapshot of a tensor that is unknown to autograd."""
    if tensor.is_cpu:
        return lambda block: to_array(_block(tensor, block))
    return DeviceReader(tensor)


def _block(tensor: Tensor, block: Block) -> Tensor:
    return tensor[block].dequantize() if tensor.is_quantized else tensor[block]


@dataclass(frozen=True, eq=False)
class DeviceReader:
    """Reads blocks of a tensor that is not in the host's memory, or reduces them where they are."""

    tensor: Tensor

    def __call__(self, block: Block) -> Array:
        # Packed first, so that only the block is transferred.
        return to_array(_block(self.tensor, block).contiguous())

    def scan(self, snapshot: Snapshot, pooling: Pooling) -> Scan:
        """Up to the size of the histogram's sample, every value is needed on the host anyway."""
        if snapshot.count <= summary.SAMPLE_SIZE:
            return Scan(snapshot, pooling)
        return _DeviceScan(snapshot, pooling, self.tensor)


class _DeviceScan(Scan):
    def __init__(self, snapshot: Snapshot, pooling: Pooling, tensor: Tensor) -> None:
        super().__init__(snapshot, pooling, tensor._spec.strides, BLOCK_SIZE)
        self.tensor = tensor

    def real(self, block: Block) -> Tensor:
        """A block as real numbers, as `Scan.read` gives them."""
        values = _block(self.tensor, block).rename(None)
        if values.is_complex():
            magnitudes = values.abs()
            finite = magnitudes.clamp(max=float(np.finfo(magnitudes.dtype.numpy).max))
            magnitudes = where(values.isfinite(), finite, magnitudes)
            return magnitudes.masked_fill(values.isnan(), math.nan)
        if values.dtype is dtypes.bool:
            return values.to(dtypes.uint8)
        return values.float() if values.is_floating_point() and values.itemsize < 4 else values

    def tally(self, block: Block) -> Tally:
        values = self.real(block).permute(self.order).contiguous()
        tally, count = Tally(block), values.numel()
        for_least = for_greatest = values
        low, high = _number(values.amin()), _number(values.amax())
        finite = None
        if not (math.isfinite(low) and math.isfinite(high)):
            flags = values.new_zeros(values.shape, dtype=dtypes.uint8)
            for code, (label, test) in enumerate(NON_FINITE.items(), start=1):
                matches = test(values)
                tally.non_finite[label] = int(matches.sum())
                flags.masked_fill_(matches, code)
            self.pool_into(self.cells[2], np.maximum, flags, block)
            count -= sum(tally.non_finite.values())
            if count == 0:
                return tally
            finite = flags == 0
            for_least = where(finite, values, math.inf)
            for_greatest = where(finite, values, -math.inf)
            low, high = _number(for_least.amin()), _number(for_greatest.amax())
        self.pool_into(self.cells[0], np.fmin, for_least, block)
        self.pool_into(self.cells[1], np.fmax, for_greatest, block)
        tally.low, tally.high = low, high
        tally.zeros = int((values == 0).sum())
        tally.moments = _moments(values, finite, count, low, high)
        sample = to_array(values.flatten()[:: self.sample_step].contiguous()).astype(np.float64)
        tally.sample = sample[np.isfinite(sample)]
        return tally

    def pooled(self, operation: np.ufunc, values: Any, factors: list[int]) -> Array:
        reduce = type(values).amin if operation is np.fmin else type(values).amax
        for axis, factor in enumerate(factors):
            if factor > 1 and (size := values.shape[axis]) > 1:
                whole = size // factor * factor
                parts = []
                if whole:
                    cells = values.narrow(axis, 0, whole).unflatten(axis, (-1, factor))
                    parts.append(reduce(cells, axis + 1))
                if whole < size:
                    parts.append(reduce(values.narrow(axis, whole, size - whole), axis, True))
                values = cat(parts, axis)
        result = to_array(values.contiguous())
        # A cell without a finite value is left with the infinity that stood in for them.
        return np.where(np.isinf(result), np.nan, result) if result.dtype.kind == "f" else result

    def first_match(self, block: Block, test: Callable[[Any], Any]) -> int:
        return int(test(self.real(block)).to(dtypes.uint8).flatten().argmax())


def _number(scalar: Tensor) -> float:
    number: float = to_array(scalar).item()
    return number


def _moments(values: Tensor, finite: Tensor | None, count: int, low: float, high: float) -> Moments:
    """As `display.moments.measure`, over the `count` values where `finite` holds."""
    if low == high:
        return Moments(count, low, 0.0, 0.0)
    origin, unit = min(max(low, 0), high), safe_unit(max(abs(low), abs(high)))
    if values.is_floating_point():
        distances = (values.double() - origin) / unit
    else:
        distances = (values - origin).double()
    if finite is not None:
        distances = where(finite, distances, 0.0)
    mean = _number(distances.sum()) / count
    variance = max(_number(distances.square().sum()) / count - mean * mean, 0.0)
    return Moments(count, origin, mean * unit, math.sqrt(variance) * unit)
