"""The normalisation layers."""

from __future__ import annotations

from typing import Any, Literal

from workbench.nn import functional as F
from workbench.ops.reduction.statistics import var_mean
from workbench.ops.shapes.concatenation import atleast_2d
from workbench.spec.shapes import Shape
from workbench.sym.operators.common import dimension, require, require_ndim
from workbench.sym.registry import operator
from workbench.tensor import Tensor


def _per_channel(data: Shape, axis: int = 1, **_: Any) -> list[Shape]:
    return [(data[dimension(axis, len(data))],)] * 4


_BATCH_NORM = {
    "weights": _per_channel,
    "outputs": lambda output_mean_var, **_: ["output", "mean", "var"][: 1 + 2 * output_mean_var],
    # They stay in float32 when the data is float16.
    "any_dtype": ["gamma", "beta", "moving_mean", "moving_var"],
    "auxiliary": ["moving_mean", "moving_var"],
    "initial": {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'},
    "stored_outputs": 3,
}


@operator("_contrib_SyncBatchNorm", ignored=["ndev", "key"], **_BATCH_NORM)
@operator("BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm", ignored=["cudnn_off"], **_BATCH_NORM)
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    training: bool,
) -> Tensor | list[Tensor]:
    """Normalise each channel. `fix_gamma`, which is the default, uses 1 in place of `gamma`.

    Unlike in PyTorch, `momentum` is the share that the moving statistics keep, and they follow
    the biased variance. The extra output called `var` is `1 / sqrt(variance + eps)`.
    """
    is_moved = dimension(axis, data.ndim) != 1
    x = atleast_2d(data).movedim(axis, 1) if is_moved else data
    scale = None if fix_gamma else gamma
    mean, variance = moving_mean, moving_var
    if training and not use_global_stats:
        others = (0, *range(2, x.ndim))
        variance, mean = var_mean(x.detach().to(moving_var.dtype), others, correction=0)
        if x.numel() == x.shape[1]:  # Each value is its own mean. Ours refuses such a batch.
            result = (x * 0 + beta.view_as(x)).to(x.dtype)
        else:
            result = F.batch_norm(x, None, None, scale, beta, True, eps=eps)
        moving_mean.detach().lerp_(mean, 1 - momentum)
        moving_var.detach().lerp_(variance, 1 - momentum)
    else:
        result = F.batch_norm(x, mean, variance, scale, beta, False, eps=eps)
    result = result.movedim(1, axis).reshape_as(data) if is_moved else result
    return [result, mean.clone(), (variance + eps).rsqrt()] if output_mean_var else result


@operator(
    "LayerNorm",
    weights=_per_channel,
    outputs=lambda output_mean_var, **_: ["output", "mean", "std"][: 1 + 2 * output_mean_var],
    stored_outputs=3,
)
def layer_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> Tensor | list[Tensor]:
    """Normalise along one axis."""
    result = F.layer_norm(data.movedim(axis, -1), gamma.shape, gamma, beta, eps).movedim(-1, axis)
    if not output_mean_var:
        return result
    variance, mean = var_mean(data.detach(), axis, correction=0, keepdim=True)
    return [result, mean, (variance + eps).sqrt()]


@operator("InstanceNorm", weights=_per_channel, stored_outputs=3)
def instance_norm(data: Tensor, gamma: Tensor, beta: Tensor, *, eps: float = 1e-3) -> Tensor:
    """Normalise each channel of each sample on its own."""
    require(data.ndim >= 3, "the data must have at least 3 dimensions")
    return F.group_norm(data, data.shape[1], gamma, beta, eps)


@operator(
    "GroupNorm",
    weights=lambda data, num_groups, **_: [(num_groups,)] * 2,
    stored_outputs=3,
)
def group_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    num_groups: int = 1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> Tensor:
    """Normalise each group of channels. Unlike in PyTorch, a whole group shares its weights."""
    require(not output_mean_var, "output_mean_var is not supported here")
    require(data.ndim >= 3, "the data must have at least 3 dimensions")
    require(data.shape[1] % num_groups == 0, f"num_groups={num_groups} must divide the channels")
    scale, shift = (each.repeat_interleave(data.shape[1] // num_groups) for each in (gamma, beta))
    return F.group_norm(data, num_groups, scale, shift, eps)


@operator("L2Normalization", is_elementwise=True, stored_outputs=2)
def l2_normalization(
    data: Tensor,
    *,
    eps: float = 1e-10,
    mode: Literal["instance", "channel", "spatial"] = "instance",
) -> Tensor:
    """Give length 1 to each sample, to the channels at each position, or to each channel."""
    axes = {"instance": range(1, data.ndim), "channel": [1], "spatial": range(2, data.ndim)}[mode]
    require(axes, f"the data has too few dimensions for the mode {mode!r}")
    return data / (data.square().sum(tuple(axes), keepdim=True) + eps).sqrt()


@operator("LRN", is_elementwise=True, stored_outputs=2)
def local_response_norm(
    data: Tensor, *, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2.0, nsize: int
) -> Tensor:
    """Divide each element by a power of the energy in the `nsize` channels around it."""
    require_ndim(data, 4)
    require(nsize % 2 == 1, "nsize must be odd")
    return F.local_response_norm(data, nsize, alpha, beta, knorm)
