"""Batch, layer, group, instance and RMS normalisation: one formula over different rows."""

from __future__ import annotations

import math
import weakref

from workbench.core import promotion
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.execution import duplicate
from workbench.core.formula import Pointwise, RowOp
from workbench.kernels import recording, rows, scalar
from workbench.kernels.expression import Expr, where
from workbench.kernels.storage import Storage
from workbench.nn.arguments import with_names
from workbench.ops import rescaling
from workbench.ops.composites import paired, unnamed
from workbench.spec import dtypes
from workbench.spec.limits import finfo
from workbench.spec.shapes import Shape, ShapeLike, integers
from workbench.spec.spec import Spec
from workbench.spec.strides import suggested_format


def _normalize(x: Expr, weight: Expr, bias: Expr, eps: Expr) -> tuple[Expr, ...]:
    """The result, then the mean, the divisor and the variance. The gradient reads two back."""
    mean = rescaling.mean(x, rows.length(x))
    plain = rows.sum((x - mean) * (x - mean))
    factor = scalar.detach(rescaling.factor_for(plain + eps))
    centred = rescaling.difference(x, mean, factor)
    squares = where(factor != 1, rows.sum_if(factor != 1, centred * centred), plain)
    variance = squares / rows.length(x)
    deviation = scalar.sqrt(variance + eps * factor * factor)
    result = centred * (1 / deviation) * weight + bias
    return result, mean, deviation / factor, variance / factor / factor


def _normalize_gradient(
    grad: Expr, out: tuple[Expr, ...], x: Expr, weight: Expr, bias: Expr, eps: Expr
) -> tuple[Expr, Expr, Expr]:
    _, mean, deviation, _ = out
    scale, factor = 1 / deviation, scalar.detach(rescaling.factor_for(deviation * deviation))
    unit = rescaling.difference(x, mean, factor) * (1 / (deviation * factor))
    if weight.varies:
        pull = grad * weight
        return (pull - rows.mean(pull) - unit * rows.mean(pull * unit)) * scale, grad * unit, grad
    return (
        (grad - rows.mean(grad) - unit * rows.mean(grad * unit)) * (scale * weight),
        rows.sum(grad * unit),
        rows.sum(grad),
    )


def _rms_normalize(x: Expr, weight: Expr, eps: Expr) -> Expr:
    # In units of the row's size, or of that of `eps`, no square leaves the range.
    size = scalar.maximum(abs(x), scalar.sqrt(abs(eps)))
    factor = scalar.detach(1 / rescaling.unit(size))
    scaled, floor = scalar.scale(x, factor), scalar.scale(scalar.scale(eps, factor), factor)
    return scaled * (1 / scalar.sqrt(rows.mean(scaled * scaled) + floor)) * weight


def _normalizer(name: str, *per_row: str) -> RowOp:
    return RowOp(
        name,
        promotion.floats,
        _normalize,
        _normalize_gradient,
        node=f"Native{name.title().replace('_', '')}Backward0",
        settings=["weight", "bias", "eps"],
        per_row=["eps", *per_row],
        float32_outputs=True,
        contiguous=name != "batch_norm",
    )


LAYER_NORM, GROUP_NORM = _normalizer("layer_norm"), _normalizer("group_norm")
BATCH_NORM = _normalizer("batch_norm", "weight", "bias")
RMS_NORM = RowOp(
    "rms_norm",
    promotion.floats_or_complex,
    _rms_normalize,
    settings=["weight", "eps"],
    per_row=["eps"],
    contiguous=True,
)
_INVERSE_DEVIATION = Pointwise(
    "batch_norm", promotion.floats, lambda variance, eps: 1 / scalar.sqrt(variance + eps)
)
_STANDARDIZE = Pointwise(
    "batch_norm",
    promotion.floats,
    lambda x, mean, scale, weight, bias: (x - mean) * (scale * weight) + bias,
    node="NativeBatchNormBackward0",
    settings=["mean", "scale", "weight", "bias"],
)
_MOVING_AVERAGE = Pointwise(
    "batch_norm",
    promotion.floats,
    lambda old, new, kept, taken: kept * old + taken * new,
    settings=["new", "kept", "taken"],
)


def _parameter(
    function: str, input: Spec, tensor: Tensor | None, dims: slice, default: float
) -> Operand:
    """A weight, bias or statistic for these dimensions, or a number in place of a missing one."""
    if tensor is None:
        return default
    spec, shape = expect_tensor(tensor, function, "weight"), input.shape[dims]
    if spec.names:
        tensor = paired(tensor, input, function, range(input.ndim)[dims])
    if tensor._spec.shape != shape or spec.dtype not in (
        input.dtype,
        dtypes.in_registers(input.dtype),
    ):
        raise RuntimeError(
            f"{function}: for the input {input}, expected weights and statistics of shape "
            f"{list(shape)} and its dtype, got {spec}"
        )
    return tensor


def _last_dims(function: str, spec: Spec, shape: Shape) -> tuple[int, ...]:
    if not shape or spec.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"{function}: expected an input that ends in normalized_shape={list(shape)}, got {spec}"
        )
    return tuple(range(spec.ndim - len(shape), spec.ndim))


@public
def layer_norm(
    input: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last dimensions mean 0 and variance 1, then scale by `weight` and add `bias`."""
    spec, shape = expect_tensor(input, "layer_norm"), integers(normalized_shape)
    dims = _last_dims("layer_norm", spec, shape)
    scale = _parameter("layer_norm", spec, weight, slice(dims[0], None), 1.0)
    shift = _parameter("layer_norm", spec, bias, slice(dims[0], None), 0.0)
    return LAYER_NORM(dims, False, input, scale, shift, float(eps))[0]


@public
def rms_norm(
    input: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide the last dimensions by their root mean square, then scale by `weight`."""
    spec, shape = expect_tensor(input, "rms_norm"), integers(normalized_shape)
    dims = _last_dims("rms_norm", spec, shape)
    if eps is None:
        eps = finfo(dtypes.in_registers(promotion.floats_or_complex(spec.dtype))).eps
    scale = _parameter("rms_norm", spec, weight, slice(dims[0], None), 1.0)
    return RMS_NORM(dims, False, input, scale, float(eps))[0]


def _per_channel(function: str, spec: Spec, *tensors: tuple[Tensor | None, float]) -> list[Operand]:
    if spec.ndim < 2:
        raise ValueError(
            f"{function}: expected an input of shape [batch, channels, ...], got {spec}"
        )
    return [_parameter(function, spec, tensor, slice(1, 2), default) for tensor, default in tensors]


def _shaped(value: Operand, *shape: int) -> Operand:
    if not isinstance(value, Tensor):
        return value
    value = unnamed(value)
    return value if value._spec.shape == shape else value.reshape(shape)


# Running statistics of a half type, in float32: a small step would round to no step at all.
_unrounded: weakref.WeakKeyDictionary[Storage, dict[tuple[int, Spec], Tensor]]
_unrounded = weakref.WeakKeyDictionary()


def _track(
    running: Tensor | None, statistic: Tensor, momentum: float, correction: float = 1
) -> None:
    if running is None:
        return
    # Through `data`, as in PyTorch: a statistic is no part of the graph.
    average = stored = unnamed(running.data)
    if stored.dtype in dtypes.HALVES:
        places = _unrounded.setdefault(stored._storage.root(), {})
        if (place := (stored._address, stored._spec)) not in places:
            with recording.recording_with(None):  # A replay must not make it afresh.
                places[place] = stored.float()
        average = places[place]
        # Where the two differ, something else has written to the statistic since.
        average.copy_(average.where(average.to(stored.dtype) == stored, stored))
    shares = 1.0 - momentum, float(momentum * correction)
    _MOVING_AVERAGE.in_place(average, unnamed(statistic.detach()), *shares)
    if average is not stored:
        stored.copy_(average)


@public
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of `input[batch, channels, ...]`.

    In training this uses the batch's statistics, and moves the running ones toward them.
    """
    spec = expect_tensor(input, "batch_norm")
    if spec.shape == (0,):
        return input.clone()
    scale, shift, *_ = _per_channel(
        "batch_norm", spec, (weight, 1.0), (bias, 0.0), (running_mean, 0.0), (running_var, 1.0)
    )
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm: eps must be positive, got {eps}")
    if not spec.is_contiguous:
        input = input.contiguous(suggested_format(spec.shape, spec.strides))
    if not training:
        if running_mean is None or running_var is None:
            raise RuntimeError(
                "batch_norm: running_mean and running_var must be defined in evaluation mode"
            )
        # Copies, since a later training step may move the statistics before the backward pass.
        wide = running_var.detach().to(dtypes.in_registers(running_var.dtype))
        statistics = duplicate(running_mean), _INVERSE_DEVIATION.binary(wide, float(eps))
        along = (spec.shape[1], *[1] * (spec.ndim - 2))
        return _STANDARDIZE(input, *(_shaped(each, *along) for each in (*statistics, scale, shift)))
    count = spec.shape[0] * math.prod(spec.shape[2:])
    if count == 1:
        raise ValueError(f"Expected more than 1 value per channel when training, got {spec}")
    result, mean, _, variance = BATCH_NORM(
        (0, *range(2, spec.ndim)), False, input, scale, shift, float(eps)
    )
    if count:
        _track(running_mean, mean, momentum)
        _track(running_var, variance, momentum, count / (count - 1))
    return result


def _normalize_groups(
    input: Tensor, groups: int, scale: Operand, shift: Operand, eps: float
) -> list[Tensor]:
    batch, channels, *rest = input.shape
    grouped = input.contiguous().view(batch, groups, channels // groups, math.prod(rest))
    weights = [_shaped(each, groups, channels // groups, 1) for each in (scale, shift)]
    result, mean, _, variance = GROUP_NORM((2, 3), False, grouped, *weights, float(eps))
    result = result.view(input.shape)
    return [with_names(result, input._spec.names), mean, variance]


@public
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each group of channels in each sample of `input[batch, channels, ...]`."""
    spec = expect_tensor(input, "group_norm")
    if spec.ndim < 2 or num_groups <= 0 or spec.shape[1] % num_groups:
        raise RuntimeError(
            f"group_norm: expected the channels of {spec} to be divisible by "
            f"num_groups={num_groups}"
        )
    if spec.numel == num_groups:
        raise ValueError(f"Expected more than 1 value per group, got {spec} in {num_groups} groups")
    scale, shift = _per_channel("group_norm", spec, (weight, 1.0), (bias, 0.0))
    return _normalize_groups(input, num_groups, scale, shift, eps)[0]


@public
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each sample of `input[batch, channels, ...]` on its own."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    spec = expect_tensor(input, "instance_norm")
    scale, shift, *_ = _per_channel(
        "instance_norm", spec, (weight, 1.0), (bias, 0.0), (running_mean, 0.0), (running_var, 1.0)
    )
    count = math.prod(spec.shape[2:])
    if count == 1:
        raise ValueError(f"Expected more than 1 spatial element when training, got {spec}")
    if not spec.numel:
        return input.clone()
    result, mean, variance = _normalize_groups(input, spec.shape[1], scale, shift, eps)
    if running_mean is not None or running_var is not None:
        _track(running_mean, mean.mean(0), momentum)
        _track(running_var, variance.mean(0), momentum, count / (count - 1))
    return result
