"""The few numbers that stand for a tensor in a graph or a table."""

from __future__ import annotations

import math

from workbench.display.blocks import Pooling
from workbench.display.summary import Summary, summarize
from workbench.tensor import Tensor


def summary_of(tensor: Tensor) -> Summary | None:
    """Exact statistics, or None without values. Of a sparse tensor, those of its stored values."""
    if tensor.is_sparse:
        tensor = tensor.detach().coalesce().values()  # type: ignore[attr-defined]
    elif tensor.is_quantized:
        tensor = tensor.dequantize()
    snapshot = tensor._snapshot()
    if not snapshot.has_values:
        return None
    return summarize(snapshot, Pooling(snapshot.shape, snapshot.shape))


def norm(tensor: Tensor) -> float | None:
    """The root of the sum of squares, or None without values."""
    summary = summary_of(tensor)
    if summary is None:
        return None
    if summary.non_finite or summary.statistics is None:
        return math.nan if "NaN" in summary.non_finite else math.inf
    count, statistics = summary.count, summary.statistics
    spread = statistics.std * math.sqrt(count - 1) if count > 1 else 0.0
    return math.hypot(statistics.mean * math.sqrt(count), spread)
