"""The last layers of single-shot detectors such as SSD and YOLO: anchors, and choosing boxes.

A box is four numbers along the last axis: its corners, or its centre and size. Results keep a
fixed shape, and rows that were not chosen are marked with -1.
"""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

from workbench.ops.pointwise.conditionals import maximum, minimum
from workbench.ops.shapes.concatenation import cat, stack
from workbench.ops.shapes.views import broadcast_tensors
from workbench.ops.tensors.factories import arange
from workbench.sym.operators.common import require, require_ndim
from workbench.sym.registry import operator
from workbench.tensor import Tensor

Floats: TypeAlias = tuple[float, ...]
Format: TypeAlias = Literal["corner", "center"]


def _convert(boxes: Tensor, source: Format, target: Format) -> Tensor:
    a, b = boxes[..., :2], boxes[..., 2:]
    if source == target:
        return boxes
    return cat([a - b / 2, a + b / 2] if target == "corner" else [(a + b) / 2, b - a], -1)


@operator("_contrib_MultiBoxPrior")
def anchors(
    data: Tensor,
    *,
    sizes: Floats = (1.0,),
    ratios: Floats = (1.0,),
    clip: bool = False,
    steps: Floats = (-1.0, -1.0),
    offsets: Floats = (0.5, 0.5),
) -> Tensor:
    """Boxes around each pixel: every size with the first ratio, then the first with the others."""
    require_ndim(data, 4)
    require(sizes and ratios and len(steps) == len(offsets) == 2, "a setting has too few numbers")
    height, width = data.shape[2:]
    steps = steps if min(steps) > 0 else (1 / height, 1 / width)
    y, x = (
        (arange(count, dtype=data.dtype, device=data.device) + offset) * step
        for count, offset, step in zip((height, width), offsets, steps, strict=True)
    )
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    halves = [(s * height / width * math.sqrt(r) / 2, s / math.sqrt(r) / 2) for s, r in kinds]
    x, y = broadcast_tensors(x, y.unsqueeze(1))
    boxes = stack([side for w, h in halves for side in (x - w, y - h, x + w, y + h)], -1)
    return (boxes.clamp(0, 1) if clip else boxes).reshape(1, -1, 4)


@operator("_contrib_box_decode")
def decode(
    data: Tensor,
    anchors: Tensor,
    *,
    std0: float = 1.0,
    std1: float = 1.0,
    std2: float = 1.0,
    std3: float = 1.0,
    clip: float = -1.0,
    format: Format = "center",
) -> Tensor:
    """Corners, from each anchor's predicted shift and the logarithm of its stretch."""
    require(data.shape[2:] == (4,) and anchors.shape == (1, *data.shape[1:]), "the shapes differ")
    anchors = _convert(anchors, format, "center")
    change = stack([data[..., i] * std for i, std in enumerate((std0, std1, std2, std3))], -1)
    stretch = change[..., 2:].clamp(max=clip) if clip > 0 else change[..., 2:]
    centre, size = anchors[..., :2], anchors[..., 2:]
    boxes = cat([centre + change[..., :2] * size, stretch.exp() * size], -1)
    return _convert(boxes, "center", "corner")


def _reorder(rows: Tensor, keys: Tensor) -> Tensor:
    """`rows[batch, box, ...]` with the largest keys first."""
    order = keys.sort(dim=1, descending=True, stable=True).indices
    return rows.gather(1, order.unsqueeze(2).expand_as(rows))


def _survivors(
    corners: Tensor, classes: Tensor | None, alive: Tensor, limit: float, most: int
) -> Tensor:
    """Of the first `most` boxes, those that no earlier survivor of their class overlaps much."""
    count = alive.shape[1]
    most = count if most <= 0 else min(most, count)
    corners, alive = corners.detach()[:, :most], alive[:, :most]
    low, high = corners[..., :2], corners[..., 2:]
    areas = (high - low).clamp(min=0).prod(2)
    places = arange(most, device=alive.device)
    for place in range(0 if alive.is_meta else most - 1):
        this = slice(place, place + 1)
        sides = minimum(high, high[:, this]) - maximum(low, low[:, this])
        common = sides.clamp(min=0).prod(2)
        loses = (common / (areas + areas[:, this] - common) > limit) & (places > place)
        if classes is not None:
            loses = loses & (classes[:, :most] == classes[:, this])
        alive = alive & ~(loses & alive[:, this])
    return cat([alive, alive.new_zeros(alive.shape[0], count - most)], 1)


@operator(
    "_contrib_box_nms",
    "_contrib_box_non_maximum_suppression",
    outputs=lambda **_: ["output0"],
    is_elementwise=True,
    stored_outputs=2,
)
def suppress(
    data: Tensor,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> Tensor:
    """Non-maximum suppression: the best rows first, without those that overlap a better one."""
    require(data.ndim >= 2 and 0 <= coord_start <= data.shape[-1] - 4, "a row must hold a box")
    require(topk and score_index >= 0, "topk must not be 0, nor score_index negative")

    def is_valid(rows: Tensor) -> Tensor:
        is_likely = rows[..., score_index] > valid_thresh
        return is_likely & (rows[..., id_index] != background_id) if id_index >= 0 else is_likely

    rows = data.reshape(-1, *data.shape[-2:])
    rows = _reorder(rows, rows[..., score_index].masked_fill(~is_valid(rows), -math.inf))
    before, boxes, after = rows.tensor_split([coord_start, coord_start + 4], 2)
    classes = None if force_suppress or id_index < 0 else rows[..., id_index]
    corners = _convert(boxes, in_format, "corner")
    kept = _survivors(corners, classes, is_valid(rows), overlap_thresh, topk)
    rows = cat([before, _convert(boxes, in_format, out_format), after], 2)
    rows = _reorder(rows.masked_fill(~kept.unsqueeze(2), -1), kept.to(rows.dtype))
    return rows.reshape_as(data)


@operator("_contrib_MultiBoxDetection")
def detections(
    cls_prob: Tensor,
    loc_pred: Tensor,
    anchor: Tensor,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Floats = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
) -> Tensor:
    """A row `[class, score, *corners]` for each anchor, best first. Class -1 is no detection."""
    require(background_id == 0 and 0 < nms_threshold <= 1, "these settings are not supported")
    require(cls_prob.ndim == 3 and len(variances) == 4, "it needs 3-D scores and 4 variances")
    a, b, c, d = variances
    shifts = loc_pred.unflatten(1, (-1, 4))
    corners = decode(shifts, anchor, std0=a, std1=b, std2=c, std3=d, format="corner")
    scores, classes = cls_prob[:, 1:].max(1)
    facts = stack([classes.to(scores.dtype), scores], 2)
    rows = _reorder(cat([facts, corners.clamp(0, 1) if clip else corners], 2), scores)
    labels = None if force_suppress else rows[..., 0]
    kept = _survivors(rows[..., 2:], labels, rows[..., 1] >= threshold, nms_threshold, nms_topk)
    return rows.masked_fill(~kept.unsqueeze(2), -1).detach()
