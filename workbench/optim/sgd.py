"""Stochastic gradient descent, and Rprop, which follows only the gradient's sign."""

from __future__ import annotations

from workbench.kernels.expression import where
from workbench.kernels.scalar import maximum, minimum, sign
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

    def _skips_unlisted(self, group: Group) -> bool:
        return not (group["momentum"] or group["weight_decay"])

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


def _rprop(v: Values) -> None:
    grad = v.sign * v.grad
    agreement = grad * v.prev
    size = where(v.is_first, v.lr, v.step_size)
    size *= where(agreement > 0, v.growth, where(agreement < 0, v.shrinkage, 1))
    v.step_size = minimum(maximum(size, v.least), v.most)
    v.prev = where(agreement < 0, 0, grad)  # After an overshoot, wait for one step.
    v.param -= sign(v.prev) * v.step_size


class Rprop(FusedOptimizer):
    """Give each element a step size, which grows while its gradient keeps its sign.

    It suits whole batches, whose gradients have no noise (Riedmiller and Braun, 1993).
    """

    _update = _rprop

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_not_negative(lr=lr)
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Invalid etas: {etas}; they must be in (0, 1), and above 1")
        flags = {
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, {"lr": lr, "etas": etas, "step_sizes": step_sizes, **flags})

    def _buffers(self, group: Group) -> Names:
        return "prev", "step_size"

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        limits = *group["etas"], *group["step_sizes"]
        return {
            **dict(zip(("shrinkage", "growth", "least", "most"), limits, strict=True)),
            "sign": -1 if group["maximize"] else 1,
            "lr": group["lr"],
            "is_first": step == 1,
        }
