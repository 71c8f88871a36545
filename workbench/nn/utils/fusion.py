"""Fold a batch norm, which in evaluation only scales and shifts, into the layer before it."""

from __future__ import annotations

import copy
from typing import Any

from workbench.core.grad_mode import no_grad
from workbench.nn.parameter import Parameter
from workbench.tensor import Tensor

__all__ = [
    "fuse_conv_bn_eval",
    "fuse_conv_bn_weights",
    "fuse_linear_bn_eval",
    "fuse_linear_bn_weights",
]


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a convolution that does the work of both layers."""
    with no_grad():
        scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
        if transpose:  # Its weight is [inputs, outputs of one group, ...].
            per_group = scale.view(-1, conv_w.shape[1])
            factors = per_group.repeat_interleave(len(conv_w) // len(per_group), 0)
        else:
            factors = scale
        weight = conv_w * factors.view(*factors.shape, *[1] * (conv_w.ndim - factors.ndim))
        bias = ((0 if conv_b is None else conv_b) - bn_rm) * scale + (0 if bn_b is None else bn_b)
    like = conv_w if conv_b is None else conv_b
    return (
        Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
        Parameter(bias.to(like.dtype), conv_b is not None and conv_b.requires_grad),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a linear layer that does the work of both."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: Any, bn: Any, transpose: bool = False) -> Any:
    """A copy of `conv` that gives `bn(conv(x))`. Both must be in evaluation mode."""
    if conv.training or bn.training:
        raise AssertionError("Fusion is only for evaluation: call .eval() on both layers")
    if bn.running_mean is None:
        raise AssertionError("Fusion needs a batch norm with track_running_stats=True")
    fused, statistics = copy.deepcopy(conv), (bn.running_mean, bn.running_var, bn.eps)
    transpose = transpose or getattr(conv, "transposed", False)
    fused.weight, fused.bias = fuse_conv_bn_weights(
        conv.weight, conv.bias, *statistics, bn.weight, bn.bias, transpose
    )
    return fused


def fuse_linear_bn_eval(linear: Any, bn: Any) -> Any:
    """A copy of `linear` that gives `bn(linear(x))`. Both must be in evaluation mode."""
    if bn.num_features not in (1, linear.out_features):
        raise AssertionError(f"{bn.num_features} features cannot follow {linear.out_features}")
    fused = fuse_conv_bn_eval(linear, bn)
    fused.bias.data = fused.bias.data.expand(linear.out_features).contiguous()
    return fused
