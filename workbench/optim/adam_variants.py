"""Adamax (Kingma and Ba, 2015), NAdam (Dozat, 2016), RAdam (Liu and others, 2020), SparseAdam."""

from __future__ import annotations

from typing import Any

from workbench.core.base import Tensor
from workbench.kernels.expression import where
from workbench.kernels.scalar import maximum, sqrt
from workbench.ops.pointwise.complex_numbers import view_as_real
from workbench.optim.adam import adam_coefficients, checked_betas
from workbench.optim.fused import (
    FusedOptimizer,
    Names,
    Values,
    descent_coefficients,
    descent_gradient,
    filled_like,
)
from workbench.optim.optimizer import Group, Params, check_not_negative
from workbench.optim.plain import PlainOptimizer, State, host_number


def _defaults(betas: tuple[float, float], flags: dict[str, Any], **numbers: float) -> Group:
    check_not_negative(**numbers)
    usual = {"maximize": False, "foreach": None, "capturable": False, "differentiable": False}
    if unknown := flags.keys() - usual.keys():
        raise TypeError(f"unexpected keyword arguments {sorted(unknown)}")
    return {**numbers, "betas": checked_betas(betas), **usual, **flags}


def _adamax(v: Values) -> None:
    grad = descent_gradient(v)
    v.exp_avg += v.grad_share * (grad - v.exp_avg)
    v.exp_inf = maximum(v.beta2 * v.exp_inf, abs(grad) + v.eps)
    v.param -= v.step_size * v.exp_avg / v.exp_inf


class Adamax(FusedOptimizer):
    """Adam that divides by a fading maximum of the gradient's size."""

    _update = _adamax

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        **flags: Any,
    ) -> None:
        super().__init__(params, _defaults(betas, flags, lr=lr, eps=eps, weight_decay=weight_decay))

    def _buffers(self, group: Group) -> Names:
        return "exp_avg", "exp_inf"

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        beta1, beta2 = group["betas"]
        return {
            **descent_coefficients(group),
            "grad_share": 1 - beta1,
            "beta2": beta2,
            "eps": group["eps"],
            "step_size": group["lr"] / (1 - beta1**step),
        }


def _radam(v: Values) -> None:
    grad = descent_gradient(v)
    v.exp_avg += v.grad_share * (grad - v.exp_avg)
    v.exp_avg_sq = v.beta2 * v.exp_avg_sq + v.square_share * grad * grad
    scale = where(v.trust == 0, 1, v.trust / ((sqrt(v.exp_avg_sq) + v.eps) * v.unbias))
    v.param = v.shrink * v.param - v.step_size * v.exp_avg * scale


class RAdam(FusedOptimizer):
    """Adam that divides by the root mean square only as far as it has enough samples to trust."""

    _update = _radam

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        **flags: Any,
    ) -> None:
        defaults = _defaults(betas, flags, lr=lr, eps=eps, weight_decay=weight_decay)
        super().__init__(params, {**defaults, "decoupled_weight_decay": decoupled_weight_decay})

    def _buffers(self, group: Group) -> Names:
        return "exp_avg", "exp_avg_sq"

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        beta2, trust = group["betas"][1], 0.0
        most = 2 / (1 - beta2) - 1
        samples = most - 2 * step * beta2**step / (1 - beta2**step)
        if samples > 5:
            trust = (samples - 4) * (samples - 2) * most / ((most - 4) * (most - 2) * samples)
        return {**adam_coefficients(group, step), "trust": trust**0.5}


class NAdam(PlainOptimizer):
    """Adam with Nesterov's momentum, which grows slowly."""

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        **flags: Any,
    ) -> None:
        defaults = _defaults(
            betas, flags, lr=lr, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay
        )
        super().__init__(params, {**defaults, "decoupled_weight_decay": decoupled_weight_decay})

    def _advance(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        if not state:
            state.update(step=host_number(0), mu_product=host_number(1))
            state.update(exp_avg=filled_like(param, 0), exp_avg_sq=filled_like(param, 0))
        tensors = param, grad, state["exp_avg"], state["exp_avg_sq"]
        param, grad, mean, square = (view_as_real(x) if x.is_complex() else x for x in tensors)
        step = state["step"].add_(1).item()
        v = Values(**adam_coefficients(group, step))
        now, coming = (
            group["betas"][0] * (1 - 0.5 * 0.96 ** (each * group["momentum_decay"]))
            for each in (step, step + 1)
        )
        product = state["mu_product"].mul_(now).real.item()
        grad = grad + v.weight_decay * param if v.weight_decay else grad
        mean.lerp_(grad, v.grad_share)
        square.lerp_(grad * grad, v.square_share)
        ahead = (1 - now) / (1 - product) * grad + coming / (1 - product * coming) * mean
        param.copy_(v.shrink * param - group["lr"] * ahead / (square.sqrt() * v.unbias + v.eps))


def _sparse_adam(v: Values) -> None:
    grad = v.sign * v.grad
    v.exp_avg += v.grad_share * (grad - v.exp_avg)
    v.exp_avg_sq += v.square_share * (grad * grad - v.exp_avg_sq)
    v.param -= v.step_size / v.unbias * v.exp_avg / (sqrt(v.exp_avg_sq) + v.eps)


class SparseAdam(FusedOptimizer):
    """Adam for `Embedding(sparse=True)`: only the rows that were looked up move, or age."""

    _update = _sparse_adam

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        check_not_negative(lr=lr, eps=eps)
        defaults = {"lr": lr, "betas": checked_betas(betas), "eps": eps, "maximize": maximize}
        super().__init__(params, defaults)

    def _plan_group(self, group: Group, *plan: Any) -> None:
        if any(param.grad is not None and not param.grad.is_sparse for param in group["params"]):
            raise RuntimeError("SparseAdam does not support dense gradients; use Adam for those")
        super()._plan_group(group, *plan)

    def _skips_unlisted(self, group: Group) -> bool:
        return True

    def _buffers(self, group: Group) -> Names:
        return "exp_avg", "exp_avg_sq"

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        return adam_coefficients(group | {"weight_decay": 0, "decoupled_weight_decay": False}, step)
