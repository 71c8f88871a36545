"""How layers make their parameters and give them their first values."""

from __future__ import annotations

import math

from workbench.nn import init
from workbench.nn.parameter import Parameter
from workbench.ops.tensors.factories import empty
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.tensor import Tensor


def new_parameter(
    shape: tuple[int, ...], device: DeviceLike | None, dtype: DTypeLike | None
) -> Parameter:
    """A parameter that waits for `reset_parameters` to fill it."""
    return Parameter(empty(shape, device=device, dtype=dtype))


def fill_for_fan_in(fan_in: int, *parameters: Tensor | None) -> None:
    """PyTorch's default for most weights and biases: uniform within `±1 / sqrt(fan_in)`."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    for parameter in parameters:
        if parameter is not None:
            init.uniform_(parameter, -bound, bound)


def reset_affine(weight: Tensor | None, bias: Tensor | None) -> None:
    """A norm starts with a scale and shift that change nothing."""
    if weight is not None:
        init.ones_(weight)
    if bias is not None:
        init.zeros_(bias)
