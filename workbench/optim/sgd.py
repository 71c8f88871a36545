"""Stochastic gradient descent."""

from __future__ import annotations

from workbench.kernels.expression import where
from workbench.optim.fused import (
    FusedOptimizer,
    Names,
    Values,
    descent_coefficients,
    descent_gradient,
)
from workbench.optim.optimizer import Group, Params, check_not_negative


def _sgd(v: Values) -> None:
    direction = grad = descent_gradient(v)
    if hasattr(v, "momentum_buffer"):
        v.momentum_buffer = v.momentum * v.momentum_buffer + v.grad_share * grad
        direction = where(v.nesterov, grad + v.momentum * v.momentum_buffer, v.momentum_buffer)
    v.param -= v.lr * direction


class SGD(FusedOptimizer):
    """Move each parameter against its gradient: `param -= lr * grad`.

    With `momentum`, a running sum of gradients takes the gradient's place.
    """

    _update = _sgd
    _counts_steps = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        check_not_negative(lr=lr, momentum=momentum, weight_decay=weight_decay)
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _buffers(self, group: Group) -> Names:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        return {
            **descent_coefficients(group),
            "lr": group["lr"],
            "momentum": group["momentum"],
            # The sum starts as the first gradient, whole.
            "grad_share": 1 if step == 1 else 1 - group["dampening"],
            "nesterov": group["nesterov"],
        }
