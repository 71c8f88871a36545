"""Layers with weights: dense, convolution, deconvolution and embedding. And matrix products."""

from __future__ import annotations

import math
from typing import Any

from workbench.nn import functional as F
from workbench.ops.linear.tensor_products import tensordot
from workbench.spec import dtypes
from workbench.spec.shapes import Shape
from workbench.sym.operators.common import Layout, is_channels_last, per_axis, require
from workbench.sym.registry import operator
from workbench.sym.settings import Integers
from workbench.tensor import Tensor

_HINTS = ["workspace", "cudnn_tune", "cudnn_off"]
# A deconvolution is planned for each place within a stride, even when only its shape is wanted.
_WIDEST, _MOST_PHASES = 4096, 16384


def _with_bias(no_bias: bool, **_: Any) -> list[str]:
    return ["data", "weight"] if no_bias else ["data", "weight", "bias"]


def _dense_weights(data: Shape, num_hidden: int, flatten: bool, **_: Any) -> list[Shape]:
    require(num_hidden > 0, "num_hidden must be positive")
    return [(num_hidden, math.prod(data[1:]) if flatten else data[-1]), (num_hidden,)]


def flat_rows(data: Tensor) -> Tensor:
    """A matrix with a row for each sample."""
    return data.unsqueeze(1) if data.ndim == 1 else data.flatten(1)


@operator("FullyConnected", inputs=_with_bias, weights=_dense_weights)
def fully_connected(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    num_hidden: int,
    no_bias: bool = False,
    flatten: bool = True,
) -> Tensor:
    """`data @ weight.T + bias`, of each flattened sample or else of the last axis."""
    return F.linear(flat_rows(data) if flatten else data, weight, bias)


def _filters(
    data: Shape,
    is_transposed: bool,
    kernel: Integers,
    num_filter: int,
    num_group: int,
    layout: str | None,
    **_: Any,
) -> list[Shape]:
    require(1 <= len(kernel) <= 3 and min(kernel) > 0, "the kernel must be 1 to 3 positive sizes")
    require(len(data) == len(kernel) + 2, f"kernel={kernel} needs {len(kernel) + 2}-D data")
    require(layout is None or len(layout) == len(data), f"the data does not have layout {layout}")
    channels = data[-1 if is_channels_last(layout) else 1]
    require(
        min(num_group, num_filter) > 0 and channels % num_group == num_filter % num_group == 0,
        f"num_group={num_group} must divide the {channels} channels and the {num_filter} filters",
    )
    first, second = (channels, num_filter) if is_transposed else (num_filter, channels)
    if is_channels_last(layout):
        return [(first, *kernel, second // num_group), (num_filter,)]
    return [(first, second // num_group, *kernel), (num_filter,)]


@operator(
    "Convolution",
    "Convolution_v1",
    inputs=_with_bias,
    weights=lambda data, **settings: _filters(data, False, **settings),
    ignored=_HINTS,
)
def convolution(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Integers,
    stride: Integers = (),
    dilate: Integers = (),
    pad: Integers = (),
    num_filter: int,
    num_group: int = 1,
    no_bias: bool = False,
    layout: Layout | None = None,
) -> Tensor:
    """Convolution over as many axes as the kernel has: one, two or three."""
    count = len(kernel)
    if is_channels_last(layout):
        data, weight = data.movedim(-1, 1), weight.movedim(-1, 1)
    result = (F.conv1d, F.conv2d, F.conv3d)[count - 1](
        data,
        weight,
        bias,
        per_axis(stride, count, 1, "stride"),
        per_axis(pad, count, 0, "pad"),
        per_axis(dilate, count, 1, "dilate"),
        num_group,
    )
    return result.movedim(1, -1) if is_channels_last(layout) else result


@operator(
    "Deconvolution",
    inputs=_with_bias,
    weights=lambda data, **settings: _filters(data, True, **settings),
    ignored=_HINTS,
)
def deconvolution(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Integers,
    stride: Integers = (),
    dilate: Integers = (),
    pad: Integers = (),
    adj: Integers = (),
    target_shape: Integers = (),
    num_filter: int,
    num_group: int = 1,
    no_bias: bool = True,
    layout: Layout | None = None,
) -> Tensor:
    """Transposed convolution. `adj` lengthens the result; `target_shape` replaces it and `pad`."""
    count, has_target = len(kernel), any(target_shape)
    is_small = max(kernel + stride) <= _WIDEST and math.prod(stride) <= _MOST_PHASES
    require(is_small, f"kernel={kernel} or stride={stride} is too large")
    if is_channels_last(layout):
        data, weight = data.movedim(-1, 1), weight.movedim(-1, 1)
    result = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[count - 1](
        data,
        weight,
        bias,
        per_axis(stride, count, 1, "stride"),
        per_axis(() if has_target else pad, count, 0, "pad"),
        per_axis(() if has_target else adj, count, 0, "adj"),
        num_group,
        per_axis(dilate, count, 1, "dilate"),
    )
    if has_target:
        for axis, size in enumerate(per_axis(target_shape, count, 1, "target_shape"), 2):
            excess = result.shape[axis] - size
            require(excess >= 0, f"target_shape={target_shape} is larger than the whole result")
            result = result.narrow(axis, (excess + 1) // 2, size)
    return result.movedim(1, -1) if is_channels_last(layout) else result


@operator(
    "Embedding",
    weights=lambda data, input_dim, output_dim, **_: [(input_dim, output_dim)],
    any_dtype=["data"],
    result_dtype="",
    weight_dtype="dtype",
    ignored=["sparse_grad"],
)
def embedding(
    data: Tensor,
    weight: Tensor,
    *,
    input_dim: int,
    output_dim: int,
    dtype: dtypes.dtype = dtypes.float32,
) -> Tensor:
    """The row of `weight` for each index. An index out of range takes the nearest row."""
    return F.embedding(data.long().clamp(0, input_dim - 1), weight)


@operator("dot", ignored=["forward_stype"])
def dot(
    lhs: Tensor, rhs: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    """Sum the products over the last axis of `lhs` and the first of `rhs`."""
    lhs = lhs.movedim(0, -1) if transpose_a else lhs
    rhs = rhs.movedim(-1, 0) if transpose_b else rhs
    require(lhs.shape[-1] == rhs.shape[0], "the axes that are summed over must be equally long")
    return lhs @ rhs if rhs.ndim <= 2 else tensordot(lhs, rhs, 1)


@operator("batch_dot", ignored=["forward_stype"])
def batch_dot(
    lhs: Tensor, rhs: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    """The matrix product of each pair in two batches of matrices."""
    require(lhs.ndim > 2 and lhs.shape[:-2] == rhs.shape[:-2], "the batches must have one shape")
    return (lhs.mT if transpose_a else lhs) @ (rhs.mT if transpose_b else rhs)
