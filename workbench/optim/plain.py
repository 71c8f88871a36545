"""Optimizers whose step is written with ordinary ops, since their state fits no scalar formula."""

from __future__ import annotations

import math
from typing import Any

from workbench.core.base import Tensor
from workbench.core.grad_mode import enable_grad, no_grad
from workbench.ops.tensors.from_data import tensor
from workbench.optim.fused import filled_like, refuse_sparse
from workbench.optim.optimizer import (
    Closure,
    Group,
    Optimizer,
    Params,
    all_params,
    check_not_negative,
)
from workbench.spec import dtypes
from workbench.spec.limits import finfo

State = dict[str, Any]


class PlainOptimizer(Optimizer):
    """A subclass gives `_advance`, which updates one parameter and its state."""

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if defaults.get("differentiable"):
            raise NotImplementedError("differentiable=True is not supported: write out the update")
        super().__init__(params, defaults)

    def _state_dtype(self, param: Tensor) -> dtypes.dtype:
        return dtypes.in_registers(param.dtype)

    def step(self, closure: Closure | None = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, if any, returns."""
        with enable_grad():
            loss = None if closure is None else closure()
        if any(param.grad is not None and param.grad.is_sparse for param in all_params(self)):
            refuse_sparse(self)
        with no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    if param.grad is not None:
                        grad = param.grad.to(self._state_dtype(param))
                        grad = -grad if group.get("maximize") else grad
                        self._advance(param, grad, self.state[param], group)
        return loss

    def _advance(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        raise NotImplementedError


def host_number(value: float) -> Tensor:
    """One number of the state. It stays on the CPU, where reading it waits for nothing."""
    return tensor(float(value), device="cpu")


class ASGD(PlainOptimizer):
    """SGD with a falling rate. `state[p]["ax"]` is the mean of `p` since step `t0`."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        check_not_negative(lr=lr, weight_decay=weight_decay)
        numbers = {"lr": lr, "lambd": lambd, "alpha": alpha, "t0": t0, "weight_decay": weight_decay}
        flags = {
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, {**numbers, **flags})

    def _advance(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        lr, lambd = group["lr"], group["lambd"]
        if not state:
            state.update(step=host_number(0), eta=host_number(lr), mu=host_number(1))
            state.update(ax=filled_like(param, 0))
        step, rate = state["step"].add_(1).item(), state["eta"].real.item()
        if group["weight_decay"]:
            grad = grad + group["weight_decay"] * param
        param.copy_((1 - lambd * rate) * param - rate * grad)
        state["ax"].lerp_(param.to(grad.dtype), state["mu"].real.item())
        state["eta"].fill_(lr / (1 + lambd * lr * step) ** group["alpha"])
        state["mu"].fill_(1 / max(1, step - group["t0"]))


def _root_mean_square(x: Tensor) -> Tensor:
    return x.square().mean().sqrt()


class Adafactor(PlainOptimizer):
    """Keep a matrix's mean square gradient as a column times a row (Shazeer and Stern, 2018).

    Steps are in proportion to the parameter's size, and `d` caps their root mean square.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        check_not_negative(lr=lr, weight_decay=weight_decay, eps=min(eps[0] or 0, eps[1]))
        if beta2_decay > 0 or d < 1:
            raise ValueError(f"Adafactor needs beta2_decay <= 0 and d >= 1, got {beta2_decay}, {d}")
        numbers = {"lr": lr, "beta2_decay": beta2_decay, "eps": eps, "d": d}
        others = {"weight_decay": weight_decay, "foreach": foreach, "maximize": maximize}
        super().__init__(params, {**numbers, **others})

    def _advance(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        if param.is_complex():
            raise RuntimeError(f"Adafactor does not support complex parameters: {param._spec}")
        square = grad * grad
        means = {"variance": square}
        if grad.ndim > 1:
            means = {"row_var": square.mean(-1, True), "col_var": square.mean(-2, True)}
        if not state:
            state["step"] = host_number(0)
            state.update({name: filled_like(mean, 0) for name, mean in means.items()})
        step, (floor, least_size) = state["step"].add_(1).item(), group["eps"]
        floor = finfo(param.dtype).eps if floor is None else floor
        for name, mean in means.items():
            state[name].lerp_(mean, step ** group["beta2_decay"])
        variance = state.get("variance")
        if variance is None:
            rows = state["row_var"]
            variance = rows * state["col_var"] / rows.mean(-2, True).clamp(min=floor)
        update = grad * variance.clamp(min=floor * floor).rsqrt()
        update /= (_root_mean_square(update) / group["d"]).clamp(min=1)
        size = _root_mean_square(param.to(grad.dtype)).clamp(min=least_size)
        rate = size * min(group["lr"], step**-0.5)
        param.copy_((1 - group["lr"] * group["weight_decay"]) * param - rate * update)


class Muon(PlainOptimizer):
    """Momentum for weight matrices, with every singular value of the step brought near to 1."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        numbers = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum}
        check_not_negative(**numbers)
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn is 'original' or 'match_rms_adamw', not {adjust_lr_fn}")
        iteration = {"ns_coefficients": ns_coefficients, "eps": eps, "ns_steps": ns_steps}
        others = {"nesterov": nesterov, **iteration, "adjust_lr_fn": adjust_lr_fn}
        super().__init__(params, {**numbers, **others})

    def _check_new_params(self, params: list[Any]) -> None:
        super()._check_new_params(params)
        for param in params:
            if param.ndim != 2 or param.is_complex():
                raise ValueError(f"Muon trains only real matrices; give {param._spec} to AdamW")

    def _advance(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        if not state:
            state["momentum_buffer"] = filled_like(param, 0)
        mean = state["momentum_buffer"].lerp_(grad, 1 - group["momentum"])
        update = _orthogonal(
            grad.lerp(mean, group["momentum"]) if group["nesterov"] else mean, group
        )
        rows, columns = param.shape
        gain = math.sqrt(max(1, rows / columns))
        if group["adjust_lr_fn"] == "match_rms_adamw":
            gain = 0.2 * math.sqrt(max(rows, columns))
        param.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"] * gain)


def _orthogonal(matrix: Tensor, group: Group) -> Tensor:
    """Newton-Schulz steps, each of which applies an odd polynomial to the singular values."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T, group).T
    x, (a, b, c) = matrix.rename(None).bfloat16(), group["ns_coefficients"]
    x = x / x.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x
