"""L-BFGS: Newton's method, with the curvature estimated from recent changes of the gradient."""

from __future__ import annotations

from typing import Any

from workbench.core.base import Tensor
from workbench.core.grad_mode import enable_grad, no_grad
from workbench.ops.pointwise.complex_numbers import view_as_real
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import zeros_like
from workbench.optim.line_search import Trial, strong_wolfe
from workbench.optim.optimizer import Closure, Optimizer, Params, all_params, check_not_negative


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth losses on the whole data set.

    One `step(closure)` makes up to `max_iter` moves. The closure must clear the gradients,
    compute the loss, call `backward` and return the loss.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        check_not_negative(lr=lr)
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)
        self._only_group()

    def _only_group(self) -> dict[str, Any]:
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS doesn't support per-parameter options (parameter groups)")
        return self.param_groups[0]

    @no_grad()
    def step(self, closure: Closure | None = None) -> Any:
        """Move until a limit or a tolerance is reached. Returns the loss from before the moves."""
        group = self._only_group()
        if closure is None:
            raise TypeError("LBFGS.step() needs a closure that computes the loss and its gradients")
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(f"only 'strong_wolfe' is supported, not {group['line_search_fn']!r}")
        state = self.state[group["params"][0]]
        state.setdefault("n_iter", 0)
        last_evaluation = state.setdefault("func_evals", 0) + group["max_eval"]
        tolerance = group["tolerance_change"]

        first_loss, grad = self._evaluate(closure, state)
        loss = float(first_loss)
        for moves_left in reversed(range(group["max_iter"])):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            direction, step = _propose(state, grad, float(group["lr"]), group["history_size"])
            state.update(d=direction, t=step, prev_flat_grad=grad, prev_loss=loss)
            slope, reach = float(grad.dot(direction)), _largest(direction)
            if slope > -tolerance:
                break
            if group["line_search_fn"] is None:
                self._move(direction, step)
                if moves_left:
                    value, grad = self._evaluate(closure, state)
                    loss = float(value)
            else:
                retries = last_evaluation - state["func_evals"]
                start = Trial(0, loss, slope, grad)
                state["t"], loss, _, grad = self._search(closure, state, start, reach, retries)
            has_stalled = (
                state["t"] * reach <= tolerance or abs(loss - state["prev_loss"]) < tolerance
            )
            if has_stalled or state["func_evals"] >= last_evaluation:
                break
        return first_loss

    def _evaluate(self, closure: Closure, state: dict[str, Any]) -> tuple[Any, Tensor]:
        """The loss, and all gradients as one vector."""
        with enable_grad():
            loss = closure()
        state["func_evals"] += 1
        grads = [zeros_like(p) if p.grad is None else p.grad for p in all_params(self)]
        return loss, cat([_as_real(grad).reshape(-1) for grad in grads])

    def _move(self, direction: Tensor, step: float) -> None:
        params = [_as_real(param) for param in all_params(self)]
        pieces = direction.split([param.numel() for param in params])
        for param, piece in zip(params, pieces, strict=True):
            param.add_(piece.view(param.shape), alpha=step)

    def _search(
        self, closure: Closure, state: dict[str, Any], start: Trial, reach: float, retries: int
    ) -> Trial:
        """Move to the best place along the direction."""
        direction = state["d"]
        origins = [(param, param.clone()) for param in all_params(self)]

        def evaluate(step: float) -> Trial:
            self._move(direction, step)
            try:
                loss, grad = self._evaluate(closure, state)
            finally:
                for param, origin in origins:
                    param.copy_(origin)
            return Trial(step, float(loss), float(grad.dot(direction)), grad)

        best = strong_wolfe(evaluate, start, state["t"], reach, retries)
        self._move(direction, best.step)
        return best


def _propose(state: dict[str, Any], grad: Tensor, lr: float, memory: int) -> tuple[Tensor, float]:
    """Learn from the last move, then choose a direction and a step. The keys are PyTorch's."""
    state["n_iter"] += 1
    if state["n_iter"] == 1:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        return -grad, lr / max(float(grad.abs().sum()), 1)
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = float(change.dot(move))
    if curvature > 1e-10:
        for key, latest in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[key] = [*state[key], latest][-memory:]
        state["H_diag"] = curvature / change.dot(change)

    # The two-loop recursion multiplies by the estimate of the inverse Hessian without forming it.
    history = list(zip(state["old_dirs"], state["old_stps"], map(float, state["ro"]), strict=True))
    direction, weights = -grad, []
    for change, move, scale in reversed(history):
        weights.append(scale * float(move.dot(direction)))
        direction.add_(change, alpha=-weights[-1])
    direction.mul_(state["H_diag"])
    for change, move, scale in history:
        direction.add_(move, alpha=weights.pop() - scale * float(change.dot(direction)))
    return direction, lr


def _as_real(tensor: Tensor) -> Tensor:
    return view_as_real(tensor) if tensor.dtype.is_complex else tensor


def _largest(vector: Tensor) -> float:
    return float(vector.abs().amax())
