"""What several operators share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from workbench import jit
from workbench.autograd import Function
from workbench.core.grad_mode import is_grad_enabled
from workbench.sym.settings import Integers
from workbench.tensor import Tensor

Layout: TypeAlias = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]


def require(condition: object, message: str) -> None:
    """The caller adds the node's name and the shapes of its inputs to the message."""
    if not condition:
        raise ValueError(message)


def require_ndim(data: Tensor, *allowed: int) -> None:
    require(data.ndim in allowed, f"the data must have {' or '.join(map(str, allowed))} dimensions")


def dimension(axis: int, ndim: int) -> int:
    """An axis, counted from the front."""
    require(-ndim <= axis < ndim, f"axis {axis} is out of range for {ndim} dimensions")
    return axis % ndim


def per_axis(values: Integers, count: int, default: int, name: str) -> Integers:
    """A setting such as `stride`, which is empty or has a number for each axis of the kernel."""
    require(len(values) in (0, count), f"{name}={values} must have {count} numbers")
    require(all(value >= default for value in values), f"{name}={values} must be >= {default}")
    return values or (default,) * count


def is_channels_last(layout: str | None) -> bool:
    return layout is not None and layout.endswith("C")


class _OwnGradient(Function):
    @staticmethod
    def forward(ctx: Any, data: Tensor, value: Any, gradient: Any, *others: Tensor) -> Any:
        output = value(data)
        ctx.gradient = gradient
        ctx.save_for_backward(output, *others)
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return ctx.gradient(*grads, *ctx.saved_tensors), *[None] * (len(ctx.needs_input_grad) - 1)


def with_gradient(
    data: Tensor,
    value: Callable[[Tensor], Tensor],
    gradient: Callable[..., Tensor],
    *others: Tensor,
) -> Tensor:
    """`value(data)`, for which the gradient of `data` is `gradient(grad, output, *others)`.

    TorchScript cannot hold such a gradient, so a trace gets the ordinary one.
    """
    if not (data.requires_grad and is_grad_enabled()) or jit.is_tracing():
        return value(data)
    output: Tensor = _OwnGradient.apply(data, value, gradient, *others)
    return output
