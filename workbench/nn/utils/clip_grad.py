"""Limiting gradients before a step. `foreach` only picks a code path in PyTorch; here is one."""

from __future__ import annotations

import types
import warnings
from collections.abc import Iterable

from workbench.core.dispatch import admitted
from workbench.core.grad_mode import no_grad
from workbench.nn.arguments import narrowed, widened
from workbench.ops.reduction.statistics import norm
from workbench.ops.shapes.concatenation import stack
from workbench.ops.tensors.from_data import tensor
from workbench.spec.dtypes import HALVES
from workbench.tensor import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: Tensors) -> list[Tensor]:
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    admitted(listed, "clipping gradients")
    if not listed and isinstance(tensors, types.GeneratorType):
        warnings.warn("the generator of parameters is empty, so nothing is clipped", stacklevel=4)
    return listed


def _gradients(parameters: Tensors) -> list[Tensor]:
    return [each.grad for each in _listed(parameters) if each.grad is not None]


@no_grad()
def _total_norm(tensors: list[Tensor], order: float, error_if_nonfinite: bool) -> Tensor:
    """In at least float32: a norm that overflowed float16 would scale every gradient to 0."""
    norms = [norm(widened(each), order) for each in tensors]
    if not norms:
        return tensor(0.0)
    total = norm(stack([each.to(norms[0].device) for each in norms]), order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(
            f"the total norm of order {order} is non-finite, so it cannot be clipped"
        )
    return total


def get_total_norm(
    tensors: Tensors,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all these tensors together, as if they were one long vector."""
    listed = _listed(tensors)
    return narrowed(_total_norm(listed, float(norm_type), error_if_nonfinite), *listed)


@no_grad()
def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients by `max_norm / total_norm`, if that is less than 1."""
    scale = (max_norm / (widened(total_norm) + 1e-6)).clamp(max=1.0)
    for grad in _gradients(parameters):
        if grad.dtype in HALVES:  # `mul_` would first round the scale, perhaps to 0.
            grad.copy_(widened(grad) * scale.to(grad.device))
        else:
            grad.mul_(scale.to(grad.device))


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all gradients alike to a joint norm of at most `max_norm`. Returns the norm before."""
    parameters = _listed(parameters)
    gradients = _gradients(parameters)
    total = _total_norm(gradients, float(norm_type), error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return narrowed(total, *gradients)


@no_grad()
def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp every element of every gradient between `-clip_value` and `clip_value`."""
    for grad in _gradients(parameters):
        grad.clamp_(-float(clip_value), float(clip_value))
