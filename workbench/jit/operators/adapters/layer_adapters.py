"""The operators behind `nn.functional`, as aten spells them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.jit.operators.adapters.tensor_adapters import norm_except_dim
from workbench.jit.operators.codes import BAG_MODES, GRID_MODES, GRID_PADDING_MODES, decoder
from workbench.jit.operators.operator_registry import ADAPTERS, adapts
from workbench.nn import functional as F
from workbench.spec import dtypes
from workbench.tensor import Tensor

_PLAIN: dict[int, Any] = {3: F.conv1d, 4: F.conv2d, 5: F.conv3d}
_TRANSPOSED: dict[int, Any] = {3: F.conv_transpose1d, 4: F.conv_transpose2d, 5: F.conv_transpose3d}
_sampling = decoder("interpolation mode", dict(enumerate(GRID_MODES)))
_border = decoder("padding mode", dict(enumerate(GRID_PADDING_MODES)))
_bag_mode = decoder("embedding_bag mode", dict(enumerate(BAG_MODES)))


@adapts("convolution", "_convolution")
def convolution(input: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Any:
    stride, padding, dilation, transposed, output_padding, groups = settings[:6]
    if weight.ndim not in _PLAIN:
        raise RuntimeError(f"a convolution's weight has 3, 4 or 5 dimensions, got {weight._spec}")
    if transposed:
        run = _TRANSPOSED[weight.ndim]
        return run(input, weight, bias, stride, padding, output_padding, groups, dilation)
    return _PLAIN[weight.ndim](input, weight, bias, stride, padding, dilation, groups)


def _with_statistics(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, weight, bias, mean, variance, training, momentum, eps, cudnn: function(
        input, mean, variance, weight, bias, training, momentum, eps
    )


@adapts("embedding")
def embedding(weight: Tensor, indices: Tensor, padding: int, by_count: bool, sparse: bool) -> Any:
    # A sparse gradient has the same values as the dense one that is made here.
    return F.embedding(indices, weight, None if padding < 0 else padding, None, 2.0, by_count)


@adapts("embedding_renorm_", "_no_grad_embedding_renorm_")
def embedding_renorm_(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    F.embedding(indices, weight, None, max_norm, norm_type)
    return weight


@adapts("embedding_bag")
def embedding_bag(weight: Tensor, indices: Tensor, offsets: Tensor, *settings: Any) -> Any:
    """The three other results serve only PyTorch's backward pass, and are empty here."""
    by_count, mode, _, *rest = settings
    result = F.embedding_bag(
        indices, weight, offsets, None, 2, by_count, _bag_mode(mode), False, *rest
    )
    return result, *(offsets.new_empty(0) for _ in range(3))


@adapts("elu")
def elu(input: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if scale == input_scale == 1:
        return F.elu(input, alpha)
    return input.where(input > 0, F.elu(input * input_scale, alpha)) * scale


@adapts("elu_")
def elu_(input: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if scale == input_scale == 1:
        return F.elu_(input, alpha)
    return input.copy_(elu(input.clone(), alpha, scale, input_scale))


def _rrelu(input: Tensor, *settings: Any, inplace: bool) -> Tensor:
    lower, upper, training, generator = settings
    if generator is not None:
        raise NotImplementedError("rrelu does not take a generator")
    return F.rrelu(input, lower, upper, training, inplace)


def _max_unpool(input: Tensor, indices: Tensor, size: list[int], *unused: Any) -> Tensor:
    leading = input.shape[: -len(size)]
    planes = input.new_zeros(*leading, math.prod(size))
    rows = indices.flatten(len(leading)), input.flatten(len(leading))
    return planes.scatter(-1, *rows).view(*leading, *size)


def _fractional(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda input, kernel, size, samples: function(input, kernel, size, None, True, samples)


def _upsample(mode: str, antialias: bool, input: Tensor, size: Any, *rest: Any) -> Tensor:
    """One overload has a size or a list of scales. The other has a size and optional scales."""
    corners, scales = (None, rest) if mode.startswith("nearest") else (rest[0], rest[1:])
    if size is None:
        return F.interpolate(input, None, scales[0], mode, corners, None, antialias)
    if corners or not any(scales):
        return F.interpolate(input, size, None, mode, corners, None, antialias)
    result = F.interpolate(input, None, scales, mode, corners, None, antialias)
    if list(result.shape[2:]) != size:
        raise NotImplementedError(f"upsampling {input._spec} by {scales} does not give {size}")
    return result


def _interpolate(input: Tensor, size: Any, scales: Any, *settings: Any) -> Tensor:
    """Unlike `F.interpolate`, this works the scale out from the sizes unless it is told not to."""
    mode, corners, recompute, antialias = settings
    recompute = size is None and recompute is not False
    return F.interpolate(input, size, scales, mode, corners, recompute, antialias)


def _softmax(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, dim, to_float: function(input, dim, dtypes.float32 if to_float else None)


ADAPTERS |= {
    "_convolution_mode": lambda input, weight, bias, stride, padding, dilation, groups: convolution(
        input, weight, bias, stride, padding, dilation, False, None, groups
    ),
    "batch_norm": _with_statistics(F.batch_norm),
    "instance_norm": _with_statistics(F.instance_norm),
    "layer_norm": lambda *args: F.layer_norm(*args[:5]),
    "group_norm": lambda *args: F.group_norm(*args[:5]),
    "_weight_norm": lambda v, g, dim: v * (g / norm_except_dim(v, 2, dim)),
    "_weight_norm_interface": lambda v, g, dim: (v * (g / (n := norm_except_dim(v, 2, dim))), n),
    "rrelu": partial(_rrelu, inplace=False),
    "rrelu_": partial(_rrelu, inplace=True),
    "gelu_": lambda input, **how: input.copy_(F.gelu(input.clone(), **how)),
    "log_sigmoid": F.logsigmoid,
    "_softmax": _softmax(Tensor.softmax),
    "_log_softmax": _softmax(Tensor.log_softmax),
    "feature_dropout": F.dropout2d,
    "feature_dropout_": partial(F.dropout2d, inplace=True),
    "native_channel_shuffle": F.channel_shuffle,
    "_adaptive_avg_pool2d": F.adaptive_avg_pool2d,
    "_adaptive_avg_pool3d": F.adaptive_avg_pool3d,
    "max_unpool2d": _max_unpool,
    "max_unpool3d": _max_unpool,
    "fractional_max_pool2d": _fractional(F.fractional_max_pool2d),
    "fractional_max_pool3d": _fractional(F.fractional_max_pool3d),
    "constant_pad_nd": lambda input, pad, value: F.pad(input, pad, "constant", value),
    "_pad_circular": partial(F.pad, mode="circular"),
    "im2col": F.unfold,
    "col2im": F.fold,
    "affine_grid_generator": F.affine_grid,
    "__interpolate": _interpolate,
    "__upsample": F.interpolate,
    "__upsample_nearest": F.interpolate,
    "__upsample_bilinear": partial(F.interpolate, mode="bilinear", align_corners=True),
}
for _name in ("dropout", "alpha_dropout", "feature_alpha_dropout"):
    ADAPTERS[f"{_name}_"] = partial(getattr(F, _name), inplace=True)
for _name in ("hardsigmoid", "hardswish", "mish", "relu6", "silu"):
    ADAPTERS[f"{_name}_"] = partial(getattr(F, _name), inplace=True)
for _dims, _linear in enumerate(["linear", "bilinear", "trilinear"], 1):
    _pool, _adaptive = f"max_pool{_dims}d", f"adaptive_max_pool{_dims}d"
    ADAPTERS |= {
        f"{_pool}_with_indices": partial(getattr(F, _pool), return_indices=True),
        _adaptive: partial(getattr(F, _adaptive), return_indices=True),
        f"reflection_pad{_dims}d": partial(F.pad, mode="reflect"),
        f"replication_pad{_dims}d": partial(F.pad, mode="replicate"),
        f"upsample_{_linear}{_dims}d": partial(_upsample, _linear, False),
        f"upsample_nearest{_dims}d": partial(_upsample, "nearest", False),
        f"_upsample_nearest_exact{_dims}d": partial(_upsample, "nearest-exact", False),
    }
ADAPTERS["upsample_bicubic2d"] = partial(_upsample, "bicubic", False)
for _mode in ("bilinear", "bicubic", "lanczos"):
    ADAPTERS[f"_upsample_{_mode}2d_aa"] = partial(_upsample, _mode, True)


@adapts("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(input: Tensor, grid: Tensor, mode: int, border: int, corners: bool) -> Tensor:
    return F.grid_sample(input, grid, _sampling(mode), _border(border), corners)
