"""Activations, the softmax family and dropout."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from workbench.nn import functional as F
from workbench.ops.pointwise.conditionals import relu, where
from workbench.ops.pointwise.transcendental import sigmoid, tanh
from workbench.ops.tensors.factories import arange
from workbench.spec.dtypes import dtype
from workbench.sym.operators.common import dimension, require
from workbench.sym.registry import operator
from workbench.sym.settings import Integers
from workbench.tensor import Tensor

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": relu,
    "sigmoid": sigmoid,
    "softrelu": F.softplus,
    "softsign": F.softsign,
    "tanh": tanh,
}


@operator("Activation", is_elementwise=True)
def activation(
    data: Tensor, *, act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh"]
) -> Tensor:
    """An activation function of each element. `softrelu` is softplus."""
    return _ACTIVATIONS[act_type](data)


@operator(
    "LeakyReLU",
    inputs=lambda act_type, **_: ["data", "gamma"] if act_type == "prelu" else ["data"],
    weights=lambda data, **_: [data[1:2] or (1,)],
    any_shape=["gamma"],
    initial={"gamma": '["Constant", {"value": 0.25}]'},
)
def leaky_relu(
    data: Tensor,
    gamma: Tensor | None = None,
    *,
    act_type: Literal["leaky", "prelu", "rrelu", "elu", "selu", "gelu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
    training: bool,
) -> Tensor:
    """The relatives of relu that let negative values through. `prelu` learns its slope, `gamma`."""
    if gamma is not None:
        if gamma.ndim == 1 and data.ndim > 1:
            return F.prelu(data, gamma)
        # Axes pair from the front, unlike in broadcasting.
        slopes = gamma[(..., *[None] * (data.ndim - gamma.ndim))].expand_as(data)
        return where(data > 0, data, slopes * data)
    match act_type:
        case "rrelu":
            return F.rrelu(data, lower_bound, upper_bound, training)
        case "elu":
            return F.elu(data, slope)
        case "selu":
            return F.selu(data)
        case "gelu":
            return F.gelu(data)
    return F.leaky_relu(data, slope)


@operator("hard_sigmoid", is_elementwise=True)
def hard_sigmoid(data: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """`alpha * data + beta`, kept between 0 and 1."""
    return F.hardtanh(alpha * data + beta, 0.0, 1.0)


def _tempered(data: Tensor, temperature: float | None, dtype: dtype | None) -> Tensor:
    data = data if dtype is None else data.to(dtype)
    return data if temperature is None else data / temperature


@operator(
    "softmax",
    inputs=lambda use_length, **_: ["data", "length"] if use_length else ["data"],
    any_dtype=["length"],
)
def softmax(
    data: Tensor,
    length: Tensor | None = None,
    *,
    axis: int = -1,
    temperature: float | None = None,
    dtype: dtype | None = None,
    use_length: bool | None = False,
) -> Tensor:
    """Probabilities along an axis. With `use_length`, only the first `length` of them are not 0."""
    scores = _tempered(data, temperature, dtype)
    if length is None:
        return scores.softmax(axis)
    scores = scores.movedim(axis, -1)
    require(length.shape == (scores.shape[:-1] or (1,)), "there must be one length for each row")
    is_beyond = arange(scores.shape[-1], device=data.device) >= length.unsqueeze(-1)
    result = scores.masked_fill(is_beyond, -math.inf).softmax(-1).masked_fill(is_beyond, 0)
    return result.reshape(scores.shape).movedim(-1, axis)


@operator("log_softmax", is_elementwise=True)
def log_softmax(
    data: Tensor, *, axis: int = -1, temperature: float | None = None, dtype: dtype | None = None
) -> Tensor:
    """The logarithm of `softmax`, computed without overflow."""
    return _tempered(data, temperature, dtype).log_softmax(axis)


@operator("softmin", is_elementwise=True)
def softmin(
    data: Tensor, *, axis: int = -1, temperature: float | None = None, dtype: dtype | None = None
) -> Tensor:
    """`softmax` of the negated data."""
    return _tempered(-data, temperature, dtype).softmax(axis)


@operator("SoftmaxActivation", is_elementwise=True)
def softmax_activation(
    data: Tensor, *, mode: Literal["instance", "channel"] = "instance"
) -> Tensor:
    """Softmax along the last axis, or over the channels at each position."""
    return data.softmax(1 if mode == "channel" else -1)


@operator("Dropout", is_elementwise=True, ignored=["cudnn_off"], stored_outputs=2)
def dropout(
    data: Tensor,
    *,
    p: float = 0.5,
    mode: Literal["training", "always"] = "training",
    axes: Integers = (),
    training: bool,
) -> Tensor:
    """Zero each element with probability `p`, and scale up the rest. `axes` share one choice."""
    # Inferring shapes must draw no random number.
    is_active = (training or mode == "always") and not data.is_meta
    shared = [dimension(axis, data.ndim) for axis in axes]
    if not (shared and is_active):
        return F.dropout(data, p, is_active)
    shape = [1 if axis in shared else size for axis, size in enumerate(data.shape)]
    return data * F.dropout(data.new_ones(shape), p, True)
