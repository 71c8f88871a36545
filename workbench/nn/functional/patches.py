"""Rearranging images: windows as columns, and channels as pixels."""

from __future__ import annotations

import math

from workbench.core.base import expect_tensor
from workbench.core.dispatch import public
from workbench.nn.arguments import Sizes, expect_rank, one_each, with_names
from workbench.nn.functional.padding import pad
from workbench.ops.composites import unnamed
from workbench.ops.shapes.slices import ADD_OVERLAPPING
from workbench.spec import strides
from workbench.tensor import Tensor


class _Windows:
    """Where the windows lie in a batch of images that is padded and contiguous."""

    def __init__(
        self,
        image: tuple[int, ...],
        kernel_size: Sizes,
        dilation: Sizes,
        padding: Sizes,
        stride: Sizes,
    ) -> None:
        kernel, gaps = one_each(kernel_size, 2, "kernel_size"), one_each(dilation, 2, "dilation")
        margins, steps = one_each(padding, 2, "padding"), one_each(stride, 2, "stride")
        settings = f"kernel_size={kernel}, dilation={gaps}, padding={margins}, stride={steps}"
        if min(*kernel, *gaps, *steps) <= 0 or min(*margins, *image) < 0:
            raise RuntimeError(f"sizes must be positive, got {settings} for an image of {image}")
        self.kernel, self.margins = kernel, [margins[1], margins[1], margins[0], margins[0]]
        self.padded = [size + 2 * margin for size, margin in zip(image, margins, strict=True)]
        self.counts = [
            (self.padded[d] - gaps[d] * (kernel[d] - 1) - 1) // steps[d] + 1 for d in range(2)
        ]
        if min(self.counts) <= 0:
            raise RuntimeError(f"no window with {settings} fits an image of {image}")
        row = self.padded[1]
        self._steps = (gaps[0] * row, gaps[1], steps[0] * row, steps[1])

    def layout(self, planes: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shape and strides of `[plane, y in window, x in window, window row, column]`."""
        return (planes, *self.kernel, *self.counts), (math.prod(self.padded), *self._steps)


@public
def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Each window of `[batch, channel, h, w]` as a column of `[batch, channel·window, position]`.

    A convolution is a matrix product with these columns.
    """
    spec = expect_rank(input, (3, 4), "unfold")
    *batch, channels, height, width = spec.shape
    windows = _Windows((height, width), kernel_size, dilation, padding, stride)
    padded = pad(unnamed(input), windows.margins)
    columns = padded.as_strided(*windows.layout(math.prod(batch) * channels))
    shape = (*batch, channels * math.prod(windows.kernel), math.prod(windows.counts))
    result = columns.clone(memory_format=strides.contiguous_format).view(shape)
    return with_names(result, (*input.names[:-3], None, None))


@public
def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Put columns like those of `unfold` back into an image, adding where windows overlap."""
    spec = expect_rank(input, (2, 3), "fold")
    *batch, rows, columns = spec.shape
    windows = _Windows(
        one_each(output_size, 2, "output_size"), kernel_size, dilation, padding, stride
    )
    channels, rest = divmod(rows, math.prod(windows.kernel))
    if rest or columns != math.prod(windows.counts):
        raise RuntimeError(
            f"fold: expected a multiple of {math.prod(windows.kernel)} rows and "
            f"{math.prod(windows.counts)} columns, one for each window, got {spec}"
        )
    shape, steps = windows.layout(math.prod(batch) * channels)
    flat = ADD_OVERLAPPING(unnamed(input).reshape(shape), shape[0] * steps[0], steps, 0)
    result = pad(flat.view(*batch, channels, *windows.padded), [-each for each in windows.margins])
    return with_names(result, (*input.names[:-2], None, None, None))


def _regrouped(
    input: Tensor, split: tuple[int, ...], order: tuple[int, ...], merged: tuple[int, ...]
) -> Tensor:
    """A copy whose last dimensions are `split`, put in `order` and `merged` again."""
    leading = input.shape[: input.ndim - len(merged)]
    parts = unnamed(input).reshape(math.prod(leading), *split).permute(0, *order)
    result = parts.clone(memory_format=strides.contiguous_format).view(*leading, *merged)
    return with_names(result, input.names)


@public
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Trade channels for resolution: `[..., c·r², h, w]` to `[..., c, h·r, w·r]`."""
    spec, r = expect_tensor(input, "pixel_shuffle"), upscale_factor
    if spec.ndim < 3 or r <= 0 or spec.shape[-3] % (r * r):
        raise RuntimeError(f"pixel_shuffle by {r} needs [..., c·{r}², h, w], got {spec}")
    c, (h, w) = spec.shape[-3] // (r * r), spec.shape[-2:]
    return _regrouped(input, (c, r, r, h, w), (1, 4, 2, 5, 3), (c, h * r, w * r))


@public
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Trade resolution for channels: `[..., c, h·r, w·r]` to `[..., c·r², h, w]`."""
    spec, r = expect_tensor(input, "pixel_unshuffle"), downscale_factor
    if spec.ndim < 3 or r <= 0 or spec.shape[-2] % r or spec.shape[-1] % r:
        raise RuntimeError(f"pixel_unshuffle by {r} needs [..., c, h·{r}, w·{r}], got {spec}")
    c, h, w = spec.shape[-3], spec.shape[-2] // r, spec.shape[-1] // r
    return _regrouped(input, (c, h, r, w, r), (1, 3, 5, 2, 4), (c * r * r, h, w))


@public
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave the channels of `groups` equal groups, in `[batch, channel, ...]`."""
    spec = expect_tensor(input, "channel_shuffle")
    if spec.ndim < 3 or groups <= 0 or spec.shape[1] % groups:
        raise RuntimeError(
            f"channel_shuffle: cannot split the channels of {spec} in {groups} groups"
        )
    split = (groups, spec.shape[1] // groups, math.prod(spec.shape[2:]))
    return _regrouped(input, split, (2, 1, 3), spec.shape[1:])
