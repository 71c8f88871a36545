"""torchvision's operators for detecting objects."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.autograd import Function
from workbench.ops.tensors.from_data import tensor
from workbench.spec import dtypes
from workbench.tensor import Tensor

__all__ = ["_cuda_version", "nms", "roi_align"]


def _cuda_version() -> int:
    """Which CUDA the operators were compiled for: none."""
    return -1


def _array(values: Tensor) -> Any:
    return values.detach().to("cpu", dtypes.promote_types(values.dtype, dtypes.float32)).numpy()


def nms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices of the boxes that no better box overlaps too much, best first."""
    if dets.ndim != 2 or dets.shape[1] != 4 or scores.shape != dets.shape[:1]:
        raise RuntimeError(
            "nms takes boxes of shape [N, 4] and scores of shape [N], not "
            f"{list(dets.shape)} and {list(scores.shape)}"
        )
    boxes, kept = _array(dets), []
    order = scores.argsort(descending=True, stable=True).cpu().numpy()
    with np.errstate(all="ignore"):  # Empty boxes give 0 / 0, which suppresses nothing.
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        while len(order):
            best, order = order[0], order[1:]
            kept.append(int(best))
            low = np.maximum(boxes[best, :2], boxes[order, :2])
            high = np.minimum(boxes[best, 2:], boxes[order, 2:])
            shared = (high - low).clip(0).prod(1)
            overlap = shared / (areas[best] + areas[order] - shared)
            order = order[~(overlap.astype(float) > iou_threshold)]
    return tensor(kept, dtype=dtypes.int64, device=dets.device)


def _bin_weights(
    start: float, length: float, bins: int, ratio: int, size: int
) -> tuple[slice, Any]:
    """Along one axis: the pixels that a region touches, and their share in each bin's mean."""
    samples = max(ratio if ratio > 0 else math.ceil(np.float32(length / bins)), 0)
    steps = np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / max(samples, 1)
    points = start + steps * (length / bins)
    is_inside, points = (points >= -1) & (points <= size), points.clip(0, size - 1)
    first, last = (int(points.min()), math.ceil(points.max())) if samples else (0, 0)
    nearness = (1 - abs(points[..., None] - np.arange(first, last + 1))).clip(0)
    return slice(first, last + 1), (nearness * is_inside[..., None]).sum(1) / max(samples, 1)


class _RoiAlign(Function):
    """Bilinear sampling is separable, so each region is `down @ pixels @ across.T`."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, regions: list[Any], size: tuple[int, int]) -> Tensor:
        ctx.regions, ctx.shape = regions, input.shape
        output = input.new_empty(len(regions), input.shape[1], *size)
        for at, (pixels, down, across) in enumerate(regions):
            output[at] = down @ (input[pixels] @ across.T)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        total = grad.new_zeros(ctx.shape)
        for at, (pixels, down, across) in enumerate(ctx.regions):
            total[pixels].add_(down.T @ grad[at] @ across)
        return total, None, None


def roi_align(
    input: Tensor,
    rois: Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    """Each row of `rois` is an image's index and the corners x1, y1, x2, y2."""
    if input.ndim != 4 or rois.ndim != 2 or rois.shape[1] != 5:
        raise RuntimeError(
            "roi_align takes images of shape [N, C, H, W] and regions of shape [K, 5], not "
            f"{list(input.shape)} and {list(rois.shape)}"
        )

    def regions() -> Iterator[Any]:
        for row in _array(rois):
            corners = row[1:] * spatial_scale - (0.5 if aligned else 0)
            lengths = corners[2:] - corners[:2]
            (x, y), (width, height) = corners[:2], lengths if aligned else lengths.clip(1)
            rows, down = _bin_weights(y, height, pooled_height, sampling_ratio, input.shape[2])
            columns, across = _bin_weights(x, width, pooled_width, sampling_ratio, input.shape[3])
            pixels = int(row[0]), slice(None), rows, columns
            yield pixels, input.new_tensor(down), input.new_tensor(across)

    return _RoiAlign.apply(input, list(regions()), (pooled_height, pooled_width))  # type: ignore[no-any-return]
