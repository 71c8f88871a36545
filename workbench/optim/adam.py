"""Adam (Kingma and Ba, 2015) and AdamW (Loshchilov and Hutter, 2019)."""

from __future__ import annotations

from typing import Any

from workbench.kernels.scalar import maximum, sqrt
from workbench.optim.fused import (
    FusedOptimizer,
    Names,
    Values,
    descent_coefficients,
    descent_gradient,
)
from workbench.optim.optimizer import Group, Params, check_not_negative


def _adam(v: Values) -> None:
    grad = descent_gradient(v)
    v.exp_avg += v.grad_share * (grad - v.exp_avg)
    v.exp_avg_sq = mean_square = v.beta2 * v.exp_avg_sq + v.square_share * grad * grad
    if hasattr(v, "max_exp_avg_sq"):
        v.max_exp_avg_sq = mean_square = maximum(v.max_exp_avg_sq, mean_square)
    v.param = v.shrink * v.param - v.step_size * v.exp_avg / (sqrt(mean_square) * v.unbias + v.eps)


def checked_betas(betas: tuple[float, float]) -> tuple[float, ...]:
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise ValueError(f"Invalid betas: {betas}; they must be two numbers in [0, 1)")
    return tuple(betas)


def adam_coefficients(group: Group, step: float) -> dict[str, float]:
    lr, (beta1, beta2) = group["lr"], group["betas"]
    coefficients = {
        **descent_coefficients(group),
        "shrink": 1,
        "grad_share": 1 - beta1,
        "beta2": beta2,
        "square_share": 1 - beta2,
        "eps": group["eps"],
        # Both means start at zero, so early on they are too small by a known factor.
        "step_size": lr / (1 - beta1**step),
        "unbias": (1 - beta2**step) ** -0.5,
    }
    if group["decoupled_weight_decay"]:
        coefficients.update(shrink=1 - lr * group["weight_decay"], weight_decay=0)
    return coefficients


class Adam(FusedOptimizer):
    """Step along the gradient's running mean, divided by its running root mean square.

    Each element therefore moves by about `lr`, whatever the scale of its gradient.
    """

    _update = _adam

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        check_not_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        defaults = {
            "lr": lr,
            "betas": checked_betas(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _buffers(self, group: Group) -> Names:
        means = ("exp_avg", "exp_avg_sq")
        return (*means, "max_exp_avg_sq") if group["amsgrad"] else means

    def _coefficients(self, group: Group, step: float) -> dict[str, float]:
        return adam_coefficients(group, step)


class AdamW(Adam):
    """Adam whose `weight_decay` shrinks the parameters directly and stays out of the means."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            *(params, lr, betas, eps, weight_decay, amsgrad),
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load the state of an AdamW, or of an Adam; the weight decay stays decoupled."""
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True
