"""Fold a batch norm into the layer before it, for inference."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from workbench.core.grad_mode import no_grad
from workbench.nn.modules.module import Module
from workbench.nn.parameter import Parameter

__all__ = ["fuse_conv_bn_eval", "fuse_linear_bn_eval"]

Layer = TypeVar("Layer", bound=Module)


@no_grad()
def fuse_conv_bn_eval(conv: Layer, bn: Any, transpose: bool = False) -> Layer:
    """A copy of `conv` that computes `bn(conv(x))`. Both must be in evaluation mode."""
    if conv.training or bn.training or bn.running_var is None:
        raise AssertionError("fusion needs both layers in evaluation mode, with running statistics")
    fused: Any = copy.deepcopy(conv)
    weight, bias = fused.weight, fused.bias
    scale = (bn.running_var + bn.eps).rsqrt() * (1 if bn.weight is None else bn.weight)
    shift = ((0 if bias is None else bias) - bn.running_mean) * scale
    scale = scale.view(-1, *[1] * (weight.ndim - 1 - transpose))
    fused.weight = Parameter((weight * scale).to(weight.dtype), weight.requires_grad)
    shift = shift if bn.bias is None else shift + bn.bias
    fused.bias = Parameter(shift.to(weight.dtype), bias is not None and bias.requires_grad)
    return fused  # type: ignore[no-any-return]


def fuse_linear_bn_eval(linear: Layer, bn: Any) -> Layer:
    """A copy of `linear` that computes `bn(linear(x))`."""
    return fuse_conv_bn_eval(linear, bn)
