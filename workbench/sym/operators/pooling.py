"""Pooling. MXNet allows more padding than PyTorch does, and keeps windows that start in it."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from workbench.nn import functional as F
from workbench.ops.pointwise.conditionals import where
from workbench.ops.tensors.factories import ones_like
from workbench.spec.limits import finfo
from workbench.sym.operators.common import Layout, is_channels_last, per_axis, require, require_ndim
from workbench.sym.operators.elementwise import cube_root
from workbench.sym.registry import operator
from workbench.sym.settings import Integers
from workbench.tensor import Tensor

_MAX = F.max_pool1d, F.max_pool2d, F.max_pool3d
_AVERAGE = F.avg_pool1d, F.avg_pool2d, F.avg_pool3d


class _Windows(NamedTuple):
    kernel: Integers
    stride: Integers
    pad: Integers
    rounds_up: bool
    overhang: Integers  # How far the last window reaches beyond the padding.

    def is_ordinary(self) -> bool:
        """Whether our pooling has these windows, whatever the size of the data."""
        return all(
            2 * pad <= size and (pad + step <= size or not self.rounds_up)
            for size, step, pad in zip(self.kernel, self.stride, self.pad, strict=True)
        )

    def padded(self, data: Tensor, value: float, beyond: float) -> Tensor:
        data = F.pad(data, [each for pad in self.pad[::-1] for each in (pad, pad)], value=value)
        return F.pad(data, [each for n in self.overhang[::-1] for each in (0, n)], value=beyond)

    def maximum(self, data: Tensor) -> Tensor:
        pool = _MAX[len(self.kernel) - 1]
        if self.is_ordinary():
            result: Tensor = pool(data, self.kernel, self.stride, self.pad, 1, self.rounds_up)
        else:
            lowest = finfo(data.dtype).min
            result = pool(self.padded(data, lowest, lowest), self.kernel, self.stride)
        return result

    def mean(self, data: Tensor, value: float = 0) -> Tensor:
        """Over whole windows, with `value` in the padding and 0 beyond it."""
        padded = self.padded(data, value, 0) if any(self.pad) or self.rounds_up else data
        return _AVERAGE[len(self.kernel) - 1](padded, self.kernel, self.stride)

    def total(self, data: Tensor) -> Tensor:
        return self.mean(data) * math.prod(self.kernel)

    def average(self, data: Tensor, counts_padding: bool) -> Tensor:
        if self.is_ordinary():
            pool = _AVERAGE[len(self.kernel) - 1]
            return pool(data, self.kernel, self.stride, self.pad, self.rounds_up, counts_padding)
        share = self.mean(ones_like(data[:1, :1]), float(counts_padding))
        return self.mean(data) / where(share == 0, 1, share)


def _windows(
    data: Tensor, kernel: Integers, stride: Integers, pad: Integers, rounds_up: bool
) -> _Windows:
    count = data.ndim - 2
    require(len(kernel) == count and min(kernel) > 0, f"the kernel must be {count} positive sizes")
    stride, pad = per_axis(stride, count, 1, "stride"), per_axis(pad, count, 0, "pad")
    overhang = []
    for length, size, step, margin in zip(data.shape[2:], kernel, stride, pad, strict=True):
        room = length + 2 * margin - size
        overhang.append(-room % step if rounds_up else 0)
        require(room + overhang[-1] >= 0, f"kernel={kernel} is larger than the padded data")
    return _Windows(kernel, stride, pad, rounds_up, tuple(overhang))


@operator("Pooling", ignored=["cudnn_off"])
def pooling(
    data: Tensor,
    *,
    kernel: Integers = (),
    pool_type: Literal["max", "avg", "sum", "lp"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["valid", "full"] = "valid",
    stride: Integers = (),
    pad: Integers = (),
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> Tensor:
    """One value for each window. The stride is 1 unless given; `full` rounds the size up."""
    require_ndim(data, *((3, 4, 5) if layout is None else (len(layout),)))
    data = data.movedim(-1, 1) if is_channels_last(layout) else data
    axes = tuple(range(2, data.ndim))
    if global_pool:
        kernel, stride, pad = tuple(data.shape[2:]), (), ()
    windows = _windows(data, kernel, stride, pad, pooling_convention == "full")
    if pool_type == "max":
        result = windows.maximum(data)
    elif pool_type == "avg" and global_pool:
        result = data.mean(axes, keepdim=True)
    elif pool_type == "avg":
        result = windows.average(data, count_include_pad is not False)
    elif pool_type == "sum" or p_value == 1:
        result = windows.total(data)
    else:
        require(p_value in (2, 3), "lp pooling needs a p_value of 1, 2 or 3")
        is_square = p_value == 2
        result = windows.total(data**2).sqrt() if is_square else cube_root(windows.total(data**3))
    return result.movedim(1, -1) if is_channels_last(layout) else result


@operator("_contrib_AdaptiveAvgPooling2D")
def adaptive_average(data: Tensor, *, output_size: Integers = ()) -> Tensor:
    """Average over windows that are sized to give `output_size`, which is 1 by 1 unless given."""
    require_ndim(data, 4)
    sizes = output_size * 2 if len(output_size) == 1 else output_size
    return F.adaptive_avg_pool2d(data, per_axis(sizes, 2, 1, "output_size"))
