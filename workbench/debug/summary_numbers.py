"""The few numbers that stand for a tensor in a graph or a table."""

from __future__ import annotations

import math
from dataclasses import dataclass

from workbench.core.graph import Node
from workbench.core.views import node_of
from workbench.display.blocks import Pooling
from workbench.display.histogram import Histogram
from workbench.display.summary import summarize
from workbench.inspection.snapshots import snapshot_of
from workbench.tensor import Tensor


@dataclass(frozen=True)
class Numbers:
    """`mean` and `std` are of the finite values, or of their magnitudes if they are complex."""

    count: int
    mean: float
    std: float
    zeros: int
    norm: float  # the root of the sum of squares
    trouble: str  # like "3 NaN, 1 inf"
    histogram: Histogram | None

    @property
    def rms(self) -> float:
        """The root of the mean square: the size of a typical value."""
        return self.norm / math.sqrt(self.count)


def numbers_of(tensor: Tensor) -> Numbers | None:
    """Exact statistics, or None without values. Of a sparse tensor, those of its stored values."""
    if tensor.is_sparse or tensor.sparse_dim():
        tensor = tensor.detach().to_sparse().coalesce().values()
    elif tensor.is_quantized:
        tensor = tensor.dequantize()
    snapshot = snapshot_of(tensor)
    if not snapshot.has_values:
        return None
    summary = summarize(snapshot, Pooling(snapshot.shape, snapshot.shape))
    count, found = snapshot.count, summary.statistics
    kinds = reversed(summary.non_finite.items())
    trouble = ", ".join(f"{where.number:,} {label}" for label, where in kinds)
    size = math.nan if "NaN" in summary.non_finite else math.inf
    if found is None:
        return Numbers(count, math.nan, math.nan, 0, size, trouble, None)
    if not trouble:
        spread = found.std * math.sqrt(count - 1) if count > 1 else 0.0
        size = math.hypot(found.mean * math.sqrt(count), spread)
    return Numbers(count, found.mean, found.std, found.zeros, size, trouble, found.histogram)


def node_behind(tensor: Tensor) -> Node | None:
    """The autograd node of a tensor of any kind. A sparse one's is that of its stored values."""
    if tensor.is_quantized:
        return None
    return node_of(tensor._entries if tensor.is_sparse else tensor)  # type: ignore[attr-defined]


def norm(tensor: Tensor) -> float | None:
    """The root of the sum of squares, or None without values."""
    numbers = numbers_of(tensor)
    return None if numbers is None else numbers.norm
