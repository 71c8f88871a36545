"""Functions that build on max and average pooling: power means, local norms and unpooling."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.core.base import expect_tensor
from workbench.core.dispatch import public
from workbench.nn.arguments import Sizes, expect_rank, one_each, with_names
from workbench.nn.functional import pooling
from workbench.nn.functional.padding import pad
from workbench.ops.composites import paired, unnamed
from workbench.tensor import Tensor


def _in_float64(input: Tensor) -> Tensor:
    """So that a power may leave the range of the input's dtype on the way to a root."""
    return input.double() if input.is_floating_point() else input


def _like(result: Tensor, input: Tensor) -> Tensor:
    """The way back from `_in_float64`."""
    return result.type_as(input) if input.is_floating_point() else result


def _lp_pool(
    input: Tensor,
    dims: int,
    power: int | float,
    kernel_size: Sizes,
    stride: Sizes | None,
    ceil_mode: bool,
) -> Tensor:
    if power == 0:
        raise ValueError("lp_pool: norm_type must not be zero")
    if math.isinf(power):
        largest, sign = getattr(pooling, f"max_pool{dims}d"), math.copysign(1, power)
        extremes: Tensor = largest(input.abs() * sign, kernel_size, stride, ceil_mode=ceil_mode)
        return extremes * sign
    average = getattr(pooling, f"avg_pool{dims}d")
    means: Tensor = average(_in_float64(input).pow(power), kernel_size, stride, ceil_mode=ceil_mode)
    # The root is infinitely steep at 0, where this gives a gradient of 0 instead.
    sums = means.masked_fill(means == 0, 0) * math.prod(one_each(kernel_size, dims, "kernel_size"))
    return _like(sums.pow(1 / power), input)


@public
def lp_pool1d(
    input: Tensor,
    norm_type: int | float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` over each window of a sequence, where `p` is `norm_type`."""
    return _lp_pool(input, 1, norm_type, kernel_size, stride, ceil_mode)


@public
def lp_pool2d(
    input: Tensor,
    norm_type: int | float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`lp_pool1d` for an image."""
    return _lp_pool(input, 2, norm_type, kernel_size, stride, ceil_mode)


@public
def lp_pool3d(
    input: Tensor,
    norm_type: int | float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`lp_pool1d` for a volume."""
    return _lp_pool(input, 3, norm_type, kernel_size, stride, ceil_mode)


@public
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean square over `size` nearby channels."""
    spec = expect_tensor(input, "local_response_norm")
    if spec.ndim < 3:
        raise ValueError(f"local_response_norm: expected 3D or higher input, got {spec}")
    if spec.numel == 0:
        return input
    squares = pad(
        _in_float64(unnamed(input)).square().flatten(2), (0, 0, size // 2, (size - 1) // 2)
    )
    means = pooling.avg_pool2d(squares, (size, 1), 1).reshape_as(input)
    return _like(input / (means * alpha + k).pow(beta), input)


def _max_unpool(
    input: Tensor,
    indices: Tensor,
    dims: int,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    output_size: Sequence[int] | None,
) -> Tensor:
    function = f"max_unpool{dims}d"
    spec = expect_rank(input, (dims + 1, dims + 2), function)
    expect_tensor(indices, function, "indices")
    indices = paired(indices, input._spec, f"{function}'s indices")
    if indices.shape != spec.shape:
        raise RuntimeError(f"{function}: the indices {indices._spec} must be shaped like {spec}")
    kernel, margins = one_each(kernel_size, dims, "kernel_size"), one_each(padding, dims, "padding")
    steps = kernel if stride is None else one_each(stride, dims, "stride")
    sizes = [(input.size(d) - 1) * steps[d] + kernel[d] - 2 * margins[d] for d in range(-dims, 0)]
    if output_size is not None:
        if len(output_size) not in (dims, dims + 2) or any(
            abs(output_size[d] - sizes[d]) >= steps[d] for d in range(-dims, 0)
        ):
            raise ValueError(
                f"{function}: output_size {list(output_size)} is not within {steps} of {sizes}"
            )
        sizes = list(output_size[-dims:])
    if min(sizes) < 0:
        raise ValueError(f"{function}: the output size {sizes} for {spec} is negative")
    planes = input.new_zeros([*input.shape[:-dims], math.prod(sizes)])
    planes = planes.scatter(-1, unnamed(indices).flatten(-dims), unnamed(input).flatten(-dims))
    return with_names(planes.unflatten(-1, sizes), input.names)


@public
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima of `max_pool1d` back at their `indices`, with zeros around them."""
    return _max_unpool(input, indices, 1, kernel_size, stride, padding, output_size)


@public
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima of `max_pool2d` back at their `indices`, with zeros around them."""
    return _max_unpool(input, indices, 2, kernel_size, stride, padding, output_size)


@public
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima of `max_pool3d` back at their `indices`, with zeros around them."""
    return _max_unpool(input, indices, 3, kernel_size, stride, padding, output_size)
