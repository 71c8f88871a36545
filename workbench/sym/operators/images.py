"""Padding, cropping, resizing and warping of `[batch, channels, height, width]` data."""

from __future__ import annotations

import functools
from typing import Any, Literal

import numpy as np

from workbench.nn import functional as F
from workbench.ops.pointwise.arithmetic import add
from workbench.ops.shapes.concatenation import cat, stack
from workbench.ops.tensors.factories import arange
from workbench.spec.shapes import Shape
from workbench.sym.operators.common import per_axis, require, require_ndim
from workbench.sym.registry import numbered, operator
from workbench.sym.settings import Integers
from workbench.tensor import Tensor


@operator("Pad", "pad")
def pad(
    data: Tensor,
    *,
    mode: Literal["constant", "edge", "reflect"],
    pad_width: Integers,
    constant_value: float = 0.0,
) -> Tensor:
    """Add elements before and after each axis, first axis first."""
    require(len(pad_width) == 2 * data.ndim, "pad_width must have two numbers for each axis")
    amounts = [n for axis in reversed(range(data.ndim)) for n in pad_width[2 * axis : 2 * axis + 2]]
    if mode == "constant":
        return F.pad(data, amounts, value=constant_value)
    require(not any(pad_width[:4]), f"the mode {mode!r} cannot pad the batch or the channels")
    return F.pad(data, amounts[:-4], "replicate" if mode == "edge" else mode)


def _crop_inputs(num_args: int, **_: Any) -> list[str]:
    require(num_args in (1, 2), "it takes one or two inputs")
    return numbered("arg", num_args)


@operator("Crop", inputs=_crop_inputs)
def crop(
    *data: Tensor,
    num_args: int,
    offset: Integers = (0, 0),
    h_w: Integers = (0, 0),
    center_crop: bool = False,
) -> Tensor:
    """Cut the first input to the height and width of the second, or to `h_w`."""
    for each in data:
        require_ndim(each, 4)
    result, sizes = data[0], data[1].shape[2:] if data[1:] else per_axis(h_w, 2, 1, "h_w")
    for axis, start, size in zip((2, 3), per_axis(offset, 2, 0, "offset"), sizes, strict=True):
        room = result.shape[axis] - size
        start = room // 2 if center_crop else start
        require(0 <= start <= room, f"a crop of {tuple(sizes)} at {offset} does not fit")
        result = result.narrow(axis, start, size)
    return result


def _upsampling_inputs(sample_type: str, num_args: int, **_: Any) -> list[str]:
    return ["data", "weight"] if sample_type == "bilinear" else numbered("arg", num_args)


def _upsampling_weights(data: Shape, scale: int, sample_type: str, **_: Any) -> list[Shape]:
    require(len(data) == 4 and scale > 0, "it needs 4-D data and a positive scale")
    side = 2 * scale - scale % 2
    return [(data[1], 1, side, side)] if sample_type == "bilinear" else []


@operator(
    "UpSampling",
    inputs=_upsampling_inputs,
    weights=_upsampling_weights,
    initial={"weight": '["bilinear", {}]'},
    ignored=["workspace"],
)
def upsampling(
    *data: Tensor,
    scale: int,
    num_filter: int = 0,
    sample_type: Literal["nearest", "bilinear"],
    multi_input_mode: Literal["concat", "sum"] = "concat",
    num_args: int = 1,
) -> Tensor:
    """Enlarge by a whole factor.

    `nearest` brings all its inputs to one size and joins or adds them. `bilinear` is a
    deconvolution of each channel, and is bilinear only if its weight is.
    """
    if sample_type == "bilinear":
        return F.conv_transpose2d(data[0], data[1], None, scale, scale // 2, 0, data[0].shape[1])
    height, width = (size * scale for size in data[0].shape[2:])
    parts = []
    for each in data:
        require_ndim(each, 4)
        factor = height // each.shape[2]
        fits = (each.shape[2] * factor, each.shape[3] * factor) == (height, width)
        require(fits, f"each input must reach {height} by {width} by one whole factor")
        parts.append(each.repeat_interleave(factor, 2).repeat_interleave(factor, 3))
    if multi_input_mode == "concat" and parts[1:]:
        return cat(parts, 1)
    require(len({part.shape for part in parts}) == 1, "a sum needs equally many channels")
    return functools.reduce(add, parts)


def _resized(size: int, wanted: int, scale: float | None, mode: str) -> int:
    if mode.startswith("to_"):
        return size + (size + int("odd" in mode)) % 2 * (1 if mode.endswith("up") else -1)
    if scale is None:
        require(mode == "size", "odd_scale needs scale_height and scale_width")
        return wanted
    kept = size % 2 if mode == "odd_scale" else 0
    return int(np.float32(scale) * np.float32(int(size - kept))) + kept  # Rounded as MXNet does.


@operator(
    "_contrib_BilinearResize2D",
    inputs=lambda mode, **_: ["data", "like"] if mode == "like" else ["data"],
)
def bilinear_resize(
    data: Tensor,
    like: Tensor | None = None,
    *,
    height: int = 1,
    width: int = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Literal[
        "size", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"
    ] = "size",
    align_corners: bool = True,
) -> Tensor:
    """Bilinear interpolation to a size, by a scale, or to the size of `like`."""
    require_ndim(data, 4)
    if like is not None:
        height, width = like.shape[2:]
    else:
        height = _resized(data.shape[2], height, scale_height, mode)
        width = _resized(data.shape[3], width, scale_width, mode)
    return F.interpolate(data, (height, width), mode="bilinear", align_corners=align_corners)


@operator("GridGenerator", stored_outputs=2)
def grid_generator(
    data: Tensor, *, transform_type: Literal["affine", "warp"], target_shape: Integers = (0, 0)
) -> Tensor:
    """A grid for `BilinearSampler`, from six numbers for each sample or from an optical flow."""
    if transform_type == "affine":
        require(data.shape[1:] == (6,), "an affine transform is six numbers for each sample")
        size = [data.shape[0], 1, *per_axis(target_shape, 2, 1, "target_shape")]
        return F.affine_grid(data.unflatten(1, (2, 3)), size, True).movedim(-1, 1)
    require(data.ndim == 4 and data.shape[1] == 2, "a flow must be [batch, 2, height, width]")
    rows, columns = (arange(n, dtype=data.dtype, device=data.device) for n in data.shape[2:])
    x = (data[:, 0] + columns) / ((data.shape[3] - 1) / 2) - 1
    y = (data[:, 1] + rows.unsqueeze(1)) / ((data.shape[2] - 1) / 2) - 1
    return stack([x, y], 1)


@operator("BilinearSampler", ignored=["cudnn_off"], stored_outputs=2)
def bilinear_sampler(data: Tensor, grid: Tensor) -> Tensor:
    """Read the data at the points of `grid[batch, (x, y), height, width]`, from -1 to 1."""
    require_ndim(data, 4)
    return F.grid_sample(data, grid.movedim(1, -1), align_corners=True)


@operator(
    "SpatialTransformer",
    weights=lambda data, **_: [(data[0], 6)],
    ignored=["cudnn_off"],
    stored_outputs=3,
)
def spatial_transformer(
    data: Tensor,
    loc: Tensor,
    *,
    target_shape: Integers,
    transform_type: Literal["affine"],
    sampler_type: Literal["bilinear"],
) -> Tensor:
    """Warp each image by its own affine transform."""
    grid = grid_generator(loc, transform_type=transform_type, target_shape=target_shape)
    return bilinear_sampler(data, grid)
