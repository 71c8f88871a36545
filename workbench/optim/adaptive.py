"""Adam's forerunners, which divide each element's step by the size of its past gradients."""

from __future__ import annotations

from workbench.core.base import Tensor
from workbench.kernels.scalar import sqrt
from workbench.optim.fused import (
    FusedOptimizer,
    Names,
    Values,
    descent_coefficients,
    descent_gradient,
    filled_like,
)
from workbench.optim.optimizer import Group, Params, all_params, check_not_negative


def _adagrad(v: Values) -> None:
    grad = descent_gradient(v)
    v.sum += grad * grad
    v.param -= v.lr * grad / (sqrt(v.sum) + v.eps)


class Adagrad(FusedOptimizer):
    """Divide the step by the root of the sum of all squared gradients so far."""

    _update = _adagrad

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        numbers = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
        }
        check_not_negative(**numbers)
        flags = {
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, {**numbers, **flags})
        for param in all_params(self):  # PyTorch expects this optimizer's state from the start.
            self.state[param] = self._completed({}, param, ("sum",))

    def _new_buffer(self, param: Tensor) -> Tensor:
        start = self.defaults["initial_accumulator_value"]
        return filled_like(param, complex(start, start) if param.dtype.is_complex else float(start))

    def _skips_unlisted(self, group: Group) -> bool:
        return not group["weight_decay"]

    def _buffers(self, group: Group) -> Names:
        return ("sum",)

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        lr = group["lr"] / (1 + (step - 1) * group["lr_decay"])
        return {**descent_coefficients(group), "lr": lr, "eps": group["eps"]}


def _rmsprop(v: Values) -> None:
    grad = descent_gradient(v)
    v.square_avg = spread = v.alpha * v.square_avg + v.share * grad * grad
    if hasattr(v, "grad_avg"):
        v.grad_avg += v.share * (grad - v.grad_avg)
        spread -= v.grad_avg * v.grad_avg
    direction = grad / (sqrt(spread) + v.eps)
    if hasattr(v, "momentum_buffer"):
        v.momentum_buffer = direction = v.momentum * v.momentum_buffer + direction
    v.param -= v.lr * direction


class RMSprop(FusedOptimizer):
    """Divide the step by the gradient's running root mean square, or `centered`, its deviation."""

    _update = _rmsprop

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        numbers = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
        }
        check_not_negative(**numbers)
        flags = {
            "centered": centered,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, {**numbers, **flags})

    def _buffers(self, group: Group) -> Names:
        momentum = ("momentum_buffer",) if group["momentum"] > 0 else ()
        return ("square_avg", *momentum, *(("grad_avg",) if group["centered"] else ()))

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        options = {name: group[name] for name in ("lr", "alpha", "eps", "momentum")}
        return {**descent_coefficients(group), **options, "share": 1 - group["alpha"]}


def _adadelta(v: Values) -> None:
    grad = descent_gradient(v)
    v.square_avg = v.rho * v.square_avg + v.share * grad * grad
    delta = sqrt(v.acc_delta + v.eps) / sqrt(v.square_avg + v.eps) * grad
    v.acc_delta = v.rho * v.acc_delta + v.share * delta * delta
    v.param -= v.lr * delta


class Adadelta(FusedOptimizer):
    """Scale the gradient by the size of recent steps over the size of recent gradients."""

    _update = _adadelta

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        numbers = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        check_not_negative(**numbers)
        if rho > 1:
            raise ValueError(f"Invalid rho value: {rho}; it must be at most 1")
        flags = {
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, {**numbers, **flags})

    def _buffers(self, group: Group) -> Names:
        return ("square_avg", "acc_delta")

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        options = {name: group[name] for name in ("lr", "rho", "eps")}
        return {**descent_coefficients(group), **options, "share": 1 - group["rho"]}
