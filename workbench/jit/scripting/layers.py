"""The built-in layers whose Python is outside the script language, written again within it.

Python never runs the methods here. In them every setting of a layer, such as `self.stride`, is a
constant, so branches on settings cost nothing. Other layers are compiled from their own source.
"""

from __future__ import annotations

import math
from types import FunctionType
from typing import Any

from workbench import nn
from workbench.jit.operators import aten
from workbench.jit.scripting import attention_layers, recurrent_layers
from workbench.nn import functional as F
from workbench.nn.modules import batchnorm, conv
from workbench.tensor import Tensor

MISSING: Any = object()


class _Conv:
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins, self.padding_mode), 0
        return self.convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _ConvTranspose:
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Any:
        extra = [*self.output_padding]
        if output_size is not None:
            if len(output_size) not in (self.spatial_dims, input.dim()):
                raise ValueError(f"output_size needs {self.spatial_dims} sizes, got {output_size}")
            for place, stride in enumerate(self.stride):
                dim = place - self.spatial_dims
                smallest = (input.size(dim) - 1) * stride - 2 * self.padding[dim] + self._reach[dim]
                extra[place] = output_size[dim] - smallest - 1
                if not 0 <= extra[place] < stride:
                    raise ValueError(f"cannot make the output size {output_size} of {input.shape}")
        window = self.stride, self.padding, extra
        return self.convolve(input, self.weight, self.bias, *window, self.groups, self.dilation)


def _expect_rank(input: Tensor, ranks: Any) -> None:
    rank = input.dim()
    if rank < ranks[0] or rank > ranks[-1]:
        raise ValueError(f"expected an input with {ranks} dimensions, got the shape {input.shape}")


class _BatchNorm:
    def forward(self: Any, input: Tensor) -> Any:
        _expect_rank(input, self.ranks)
        momentum = 0.0 if self.momentum is None else float(self.momentum)
        mean, variance, counter = self.running_mean, self.running_var, self.num_batches_tracked
        is_tracking = self.track_running_stats and counter is not None
        if self.momentum is None and is_tracking and self.training:
            momentum = 1 / (int(counter) + 1)
        if not self.track_running_stats and self.training:
            mean = variance = None
        settings = self.training or mean is None, momentum, self.eps
        result = F.batch_norm(input, mean, variance, self.weight, self.bias, *settings)
        if is_tracking and self.training:
            counter.add_(1)
        return result


class _InstanceNorm:
    def forward(self: Any, input: Tensor) -> Any:
        _expect_rank(input, self.ranks)
        is_batched = input.dim() == self.ranks[1]
        result = F.instance_norm(
            input if is_batched else input.unsqueeze(0),
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            0.0 if self.momentum is None else self.momentum,
            self.eps,
        )
        return result if is_batched else result.squeeze(0)


class _Softmax2d:
    def forward(self: Any, input: Tensor) -> Any:
        _expect_rank(input, (3, 4))
        return aten.softmax(input, -3)


class _GaussianNLLLoss:
    def forward(self: Any, input: Tensor, target: Tensor, var: Tensor) -> Any:
        return gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)


class _CTCLoss:
    def forward(
        self: Any, log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor
    ) -> Any:
        settings = self.blank, self.reduction, self.zero_infinity
        return F.ctc_loss(log_probs, targets, input_lengths, target_lengths, *settings)


class _TripletMarginWithDistanceLoss:
    def _distance(self: Any, first: Tensor, second: Tensor) -> Any:
        if self.distance_function is None:
            return F.pairwise_distance(first, second)
        return self.distance_function(first, second)

    def forward(self: Any, anchor: Tensor, positive: Tensor, negative: Tensor) -> Any:
        far = self._distance(anchor, negative)
        if self.swap:
            far = aten.minimum(far, self._distance(positive, negative))
        loss = aten.clamp_min(self.margin + self._distance(anchor, positive) - far, 0)
        return _reduced(loss, self.reduction)


def _reduced(loss: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return loss
    assert reduction in ("mean", "sum"), "reduction must be none, mean or sum"
    return loss.mean() if reduction == "mean" else loss.sum()


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Any,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    spread = var if isinstance(var, Tensor) else aten.full_like(input, var)
    if (spread < 0).any():
        raise ValueError("var has negative entry/entries")
    if spread.shape != input.shape and spread.shape == input.shape[:-1]:
        spread = spread.unsqueeze(-1)
    if spread.dim() != input.dim():
        raise ValueError(f"var is of incorrect size: {spread.shape} for the input {input.shape}")
    # The gradient passes through the clamp, as if it were not there.
    spread = spread.detach().clamp(min=eps) + (spread - spread.detach())
    loss = 0.5 * (spread.log() + (input - target) ** 2 / spread)
    return _reduced(loss + 0.5 * math.log(2 * math.pi) if full else loss, reduction)


def _fractional(
    dims: int, input: Tensor, kernel: Any, size: Any, ratio: Any, with_indices: bool, samples: Any
) -> Any:
    if size is None:
        ratios = [ratio] * dims if isinstance(ratio, float) else [*ratio]
        size = [int(input.size(dim - dims) * ratios[dim]) for dim in range(dims)]
    if samples is None:
        shape = [input.size(0) if input.dim() == dims + 2 else 1, input.size(-dims - 1), dims]
        samples = aten.rand(shape, dtype=input.dtype, device=input.device)
    pool = aten.fractional_max_pool2d
    if dims == 3:
        pool = aten.fractional_max_pool3d
    result = pool(input, kernel, size, samples.to(input.dtype))
    return result if with_indices else result[0]


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Any,
    output_size: Any = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Any = None,
) -> Any:
    sizes = kernel_size, output_size, output_ratio
    return _fractional(2, input, *sizes, return_indices, _random_samples)


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Any,
    output_size: Any = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Any = None,
) -> Any:
    sizes = kernel_size, output_size, output_ratio
    return _fractional(3, input, *sizes, return_indices, _random_samples)


_TWINS: dict[type, type] = {
    conv._Conv: _Conv,
    conv._ConvTranspose: _ConvTranspose,
    batchnorm._BatchNorm: _BatchNorm,
    batchnorm._InstanceNorm: _InstanceNorm,
    nn.Softmax2d: _Softmax2d,
    nn.GaussianNLLLoss: _GaussianNLLLoss,
    nn.CTCLoss: _CTCLoss,
    nn.TripletMarginWithDistanceLoss: _TripletMarginWithDistanceLoss,
    **attention_layers.TWINS,
    **recurrent_layers.TWINS,
}
# The library's functions that take or give more than an op does.
FUNCTIONS: dict[Any, Any] = {
    F.gaussian_nll_loss: gaussian_nll_loss,
    F.fractional_max_pool2d: fractional_max_pool2d,
    F.fractional_max_pool3d: fractional_max_pool3d,
    **attention_layers.FUNCTIONS,
    **recurrent_layers.FUNCTIONS,
}


def class_member(python_class: type, name: str) -> Any:
    """What a script finds under a name in a class and its bases, or `MISSING`."""
    for each in python_class.__mro__:
        if each in (nn.Module, object):
            break
        if each in _TWINS and isinstance(twin := vars(_TWINS[each]).get(name), FunctionType):
            return twin
        member = vars(each).get(name, MISSING)
        # The library's other methods are written for Python. `pool = F.max_pool2d` is no method.
        is_layer = each.__module__.startswith("workbench.nn.")
        is_method = getattr(member, "__qualname__", "") == f"{each.__name__}.{name}"
        if member is not MISSING and not (is_layer and is_method and name != "forward"):
            return member
    return MISSING


def derived_constants(module: nn.Module) -> dict[str, Any]:
    """What the methods here need that the layers work out in Python."""
    if isinstance(module, conv._Conv):
        return {"_margins": tuple(module._margins())}
    if isinstance(module, conv._ConvTranspose):
        return {"_reach": tuple(module._reach())}
    if isinstance(module, nn.RNNBase):
        return {"_weight_names": tuple(module._parameters)}
    return {}
