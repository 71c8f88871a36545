"""Warping: reading an image at any coordinates, which run from -1 to 1 across it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from workbench.core.dispatch import public
from workbench.nn.arguments import check_choice, expect_rank, widened, with_names
from workbench.nn.functional.interpolation import cubic
from workbench.ops.composites import expect_floats, paired, unnamed
from workbench.ops.pointwise.conditionals import where
from workbench.ops.tensors.factories import linspace
from workbench.spec import dtypes
from workbench.tensor import Tensor


@public
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that applies the matrices `theta`, `[batch, 2, 3]` for images.

    `size` is the shape of the output, `[batch, channel, height, width]`. Volumes work too.
    """
    dims = len(size) - 2
    if dims not in (2, 3):
        raise NotImplementedError(f"affine_grid needs a 4D or 5D size, got {list(size)}")
    if (
        not theta.dtype.is_floating_point
        or theta.shape != (size[0], dims, dims + 1)
        or min(size) <= 0
    ):
        raise ValueError(
            f"affine_grid: the size {list(size)} must be positive and needs floating-point "
            f"matrices of shape {[size[0], dims, dims + 1]}, got {theta._spec}"
        )
    points = theta.new_ones((*size[2:], dims + 1))
    for axis, count in enumerate(reversed(size[2:])):  # x comes first.
        end = 1 if align_corners and count > 1 else 1 - 1 / count
        line = linspace(-end, end, count, dtype=theta.dtype, device=theta.device)
        points[..., axis] = line.view(count, *[1] * axis)
    return (points.flatten(0, -2) @ theta.mT).unflatten(1, list(size[2:]))


def _kept_inside(at: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    if padding_mode == "zeros":
        return at
    if padding_mode == "reflection":
        low, span = (0, max(size - 1, 1)) if align_corners else (-0.5, size)
        at = span - ((at - low) % (2 * span) - span).abs() + low
    return where(at >= size - 1, size - 1, where(at > 0, at, 0))


def _taps(
    coordinates: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool
) -> list[tuple[Tensor, Tensor]]:
    """The positions to read along one dimension, each with its weight."""
    at = (coordinates + 1) / 2 * (size - 1) if align_corners else ((coordinates + 1) * size - 1) / 2
    if mode == "bicubic":
        left = at.detach().floor()
        fraction = at - left
        distances = [fraction + 1, fraction, 1 - fraction, 2 - fraction]
        return [
            (_kept_inside(left + offset, size, padding_mode, align_corners), cubic(distance))
            for offset, distance in enumerate(distances, -1)
        ]
    at = _kept_inside(at, size, padding_mode, align_corners)
    if mode == "nearest":
        return [(at.detach().round(), 1 + 0 * at)]  # So that the grid gets a gradient, of zero.
    left = at.detach().floor()
    return [(left, left + 1 - at), (left + 1, at - left)]


@public
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read `[batch, channel, h, w]` at the `(x, y)` points in `grid`, `[batch, h', w', 2]`.

    `mode` is `"bilinear"`, `"nearest"` or `"bicubic"`. Outside the image, `padding_mode` gives
    `"zeros"`, the `"border"` or a `"reflection"`. Volumes work too, except with `"bicubic"`.
    """
    check_choice(mode, ("bilinear", "nearest", "bicubic"), "mode")
    check_choice(padding_mode, ("zeros", "border", "reflection"), "padding_mode")
    expect_rank(input, (4,) if mode == "bicubic" else (4, 5), f"grid_sample in {mode} mode")
    spec, points = expect_floats(input, "grid_sample"), expect_floats(grid, "grid_sample")
    batch, channels, *sizes = spec.shape
    fits = points.ndim == spec.ndim and (points.shape[0], points.shape[-1]) == (batch, len(sizes))
    if not fits or 0 in sizes or points.dtype is not spec.dtype:
        raise RuntimeError(f"grid_sample: the grid {points} does not suit the input {spec}")
    grid = paired(grid, spec, "grid_sample's grid", (0, *[None] * (spec.ndim - 1)))
    pixels = widened(unnamed(input)).flatten(2)
    axes = widened(unnamed(grid)).flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]
    taps = [
        _taps(axis, size, mode, padding_mode, bool(align_corners))
        for axis, size in zip(axes, sizes, strict=True)
    ]

    result = pixels.new_zeros(())
    for corner in itertools.product(*taps):
        index, weight = pixels.new_zeros((), dtype=dtypes.int64), pixels.new_ones(())
        is_inside = pixels.new_ones((), dtype=dtypes.bool)
        for (position, share), size in zip(corner, sizes, strict=True):
            is_inside = is_inside & (position >= 0) & (position < size)
            index, weight = index * size + where(is_inside, position, 0).long(), weight * share
        values = pixels.gather(2, index.expand(-1, channels, -1))
        result = result + where(is_inside, values, 0) * weight
    result = result.unflatten(2, points.shape[1:-1]).to(spec.dtype)
    return with_names(result, spec.names)
