"""The exercises of the lesson on convolutions."""

from __future__ import annotations

from typing import Any

import workbench as wb
import workbench.nn.functional as F
from workbench.course import exercise, size


def _settings(trial: int) -> tuple[Any, ...]:
    k, stride, padding = [(3, 1, 0), (5, 1, 2), (3, 2, 1), (2, 3, 0), (4, 3, 2)][trial]
    # Only in the third trial does a stride end exactly at the edge.
    return k + stride * size(2, 9) - 2 * padding + (trial > 2), k, stride, padding


@exercise(
    inputs=_settings,
    hints=[
        "Padding adds pixels on both sides. How long is the padded row?",
        "The filter starts at 0, and its last possible start is the padded length minus `k`.",
        "Count the whole strides that fit into that distance with `//`. Then count the start too.",
    ],
    mistakes={
        "Padding goes on both sides.": lambda n, k, s, p: (n + p - k) // s + 1,
        "The first place counts too.": lambda n, k, s, p: (n + 2 * p - k) // s,
        "A part of a stride does not count.": lambda n, k, s, p: (n + 2 * p - k) / s + 1,
    },
)
def output_size(n: int, k: int, stride: int, padding: int) -> int:
    return (n + 2 * padding - k) // stride + 1


def _even_images(trial: int) -> tuple[Any, ...]:
    return (wb.randn(size(2, 3), (1, 3, 2, 4, 1)[trial], 4, 2 * size(3, 5), requires_grad=True),)


@exercise(
    inputs=_even_images,
    forbid=["max_pool2d", "MaxPool2d", "adaptive_max_pool2d", "AdaptiveMaxPool2d"],
    loops=False,
    hints=[
        "A row of 8 pixels is 4 pairs. `reshape` can say so: one dimension of 8 becomes `4, 2`.",
        "Split the height and the width in that way, which gives six dimensions.",
        "`amax` takes a tuple of dimensions. Give it the two of size 2.",
    ],
    mistakes={"That is the average of each square.": lambda x: F.avg_pool2d(x, 2)},
)
def max_pool(x: wb.Tensor) -> wb.Tensor:
    batch, channels, height, width = x.shape
    return x.reshape(batch, channels, height // 2, 2, width // 2, 2).amax((3, 5))


@exercise(
    inputs=_even_images,
    forbid=["avg_pool2d", "AvgPool2d", "adaptive_avg_pool2d", "mean", "sum", "interpolate"],
    hints=[
        "The average of four pixels is a 2 × 2 filter. What are its weights, and its stride?",
        "With `groups=channels`, each channel gets one filter, which reads that channel alone.",
        "So the weights have the shape `[channels, 1, 2, 2]`. `wb.full` makes them.",
    ],
    mistakes={"That is the sum of each square.": lambda x: 4 * F.avg_pool2d(x, 2)},
)
def halve(x: wb.Tensor) -> wb.Tensor:
    channels = x.shape[1]
    return F.conv2d(x, wb.full((channels, 1, 2, 2), 0.25), stride=2, groups=channels)


def _image_and_gradient(trial: int) -> tuple[Any, ...]:
    k, height, width = (3, 2, 4, 1, 3)[trial], size(2, 4), size(5, 7)
    return wb.randn(height + k - 1, width + k - 1), wb.randn(height, width)


@exercise(
    inputs=_image_and_gradient,
    forbid=["backward", "grad", "vjp"],
    hints=[
        "In the formula for `y[i, j]`, the weight `w[u, v]` multiplies one pixel. Which?",
        "By the chain rule, its gradient is the sum of `upstream[i, j] * image[i + u, j + v]`.",
        "That is the formula of a convolution again, with `upstream` as the filter.",
    ],
)
def filter_gradient(image: wb.Tensor, upstream: wb.Tensor) -> wb.Tensor:
    return F.conv2d(image[None, None], upstream[None, None])[0, 0]
