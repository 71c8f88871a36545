"""The exercises on overfitting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import workbench as wb
from workbench.course import exercise, size


def _parameters(trial: int) -> tuple[Any, ...]:
    shapes: list[tuple[int, ...]] = []
    for layer in range(1 + trial % 3):
        units = size()
        shapes += [(units, size()), (units,)][: 1 if trial == 4 and layer == 0 else 2]
    return [wb.randn(shape, requires_grad=True) for shape in shapes], size(1, 9) / 10


def _doubled(*given: Any) -> Any:
    return 2 * penalty.reference(*given)


@exercise(
    inputs=_parameters,
    hints=[
        "`w.ndim` is 2 for a weight matrix, and 1 for a bias.",
        "Add up `(w**2).sum()` for the matrices. Stay with tensors: `item()` would cut the graph.",
    ],
    mistakes={
        "The biases go free.": lambda ws, decay: decay / 2 * sum((w**2).sum() for w in ws),
        "Halve it.": _doubled,
    },
)
def penalty(parameters: list[wb.Tensor], decay: float) -> wb.Tensor:
    squares = [(w**2).sum() for w in parameters if w.ndim == 2]
    return decay / 2 * wb.stack(squares).sum()


def _losses(trial: int) -> tuple[Any, ...]:
    patience = size(2, 4)
    nearly, enough = [1] * (patience - 1), [1] * patience
    # Each loss is written as its distance from the lowest so far.
    changes = [
        [-1, *enough, -1],
        [-1, *nearly, -1, *enough, -1],
        [*nearly, -1, *nearly, -1, *nearly],
        [-1, *[0] * patience, -1],
        [-1, *range(patience, 0, -1), -1],
        [*enough, -1],
        [-1] * size(),
    ][trial]
    losses = [size(20, 30)]
    for change in changes:
        losses.append(min(losses) + change)
    return [loss / 10 for loss in losses], patience


def _kept(answer: Any, losses: list[float], patience: int) -> dict[str, Any]:
    return {f"the epoch kept of {losses} with the patience {patience}": answer(losses, patience)}


@exercise(
    inputs=_losses,
    observe=_kept,
    trials=7,
    hints=[
        "Go through the epochs in order, and remember the position of the best so far.",
        "`epoch - best` is the number of epochs in a row that have failed to beat it.",
        "`break` when that reaches `patience`. Return `best` after the loop, however it ended.",
    ],
)
def kept_epoch(losses: list[float], patience: int) -> int:
    best = 0
    for epoch, loss in enumerate(losses):
        if loss < losses[best]:
            best = epoch
        elif epoch - best >= patience:
            break
    return best


def _ridge(X: wb.Tensor, y: wb.Tensor) -> Any:
    return wb.linalg.solve(X.T @ X + wb.eye(X.shape[1], dtype=X.dtype), X.T @ y)


def _examples(trial: int) -> tuple[Any, ...]:
    k = (3, 4, 2, 5, 8)[trial]
    n = k if trial == 4 else k * size(3, 5)
    return wb.randn(n, size(2, 3)), wb.randn(n), k, _ridge


@exercise(
    inputs=_examples,
    hints=[
        "`wb.arange(n) // (n // k)` gives each example the number of its part.",
        "Comparing that with a part's number gives a mask, and `~mask` is its opposite.",
        "Learn from `X[~mask]` and `y[~mask]`, and measure on `X[mask]` and `y[mask]`.",
    ],
    mistakes={
        "That is the training error: the part that is measured must be left out of `learn`.": (
            lambda X, y, k, learn: ((X @ learn(X, y) - y) ** 2).mean().item()
        )
    },
)
def cross_validate(X: wb.Tensor, y: wb.Tensor, k: int, learn: Callable[..., wb.Tensor]) -> float:
    parts = wb.arange(len(y)) // (len(y) // k)
    total = 0.0
    for part in range(k):
        held = parts == part
        w = learn(X[~held], y[~held])
        total += float(((X[held] @ w - y[held]) ** 2).mean())
    return total / k
