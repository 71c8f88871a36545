"""The exercises on regression and gradient descent."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course import exercise, size


def _new_and_known(trial: int) -> tuple[Any, ...]:
    features = size(2, 4)
    scale, shift = 1 + 5 * wb.rand(features), 3 * wb.randn(features)
    new = wb.randn(1 if trial == 4 else size(5, 6), features)
    return new * scale + shift, wb.randn(size(7, 9), features) * scale + shift


@exercise(
    inputs=_new_and_known,
    hints=[
        "Each column has its own mean and standard deviation, so reduce over the examples.",
        "`known.mean(dim=0)` has the shape `[features]`, which broadcasts against `new`.",
        "Subtract that from `new`, and divide by `known.std(dim=0, correction=0)`.",
    ],
    mistakes={
        "Take the statistics from `known`, not from `new`.": (
            lambda new, known: (new - new.mean(0)) / new.std(0, correction=0)
        ),
        "Pass `correction=0` to `std`.": lambda new, known: (new - known.mean(0)) / known.std(0),
    },
)
def standardise(new: wb.Tensor, known: wb.Tensor) -> wb.Tensor:
    return (new - known.mean(dim=0)) / known.std(dim=0, correction=0)


def _problem(trial: int) -> tuple[Any, ...]:
    n, features = size(6, 9), 1 if trial == 4 else size(2, 4)
    return wb.randn(n, features), wb.randn(n), wb.randn(features)


def _problem_with_bias(trial: int) -> tuple[Any, ...]:
    return *_problem(trial), wb.randn(())


def _summed(X: wb.Tensor, y: wb.Tensor, w: wb.Tensor, b: wb.Tensor) -> list[Any]:
    return [len(y) * each for each in absolute_gradient.reference(X, y, w, b)]


@exercise(
    inputs=_problem_with_bias,
    forbid=["backward", "autograd"],
    hints=[
        "The slope of |e| is 1 where e is positive, and -1 where it is negative: `e.sign()`.",
        "In the gradient of the squared error, 2e was the slope of e². Nothing else changes.",
        "With `signs = (X @ w + b - y).sign()`, the gradient of `b` is `signs.mean()`.",
    ],
    mistakes={"The loss is a mean, so divide by the number of examples.": _summed},
)
def absolute_gradient(
    X: wb.Tensor, y: wb.Tensor, w: wb.Tensor, b: wb.Tensor
) -> tuple[wb.Tensor, float]:
    signs = (X @ w + b - y).sign()
    return X.T @ signs / len(y), float(signs.mean())


def _doubled(*given: wb.Tensor) -> Any:
    return 2 * best_rate.reference(*given)


@exercise(
    inputs=_problem,
    rtol=1e-3,
    hints=[
        "A step changes the errors from `e = X @ w - y` to `e - rate * u`, where `u = X @ g`.",
        "Differentiate the sum of `(e - rate * u) ** 2` by `rate`, and set that to zero.",
        "You get `(e * u).sum() == rate * (u * u).sum()`. And `g` is `2 / n * X.T @ e`.",
    ],
    mistakes={"That is twice too large. Has your gradient lost its factor of 2?": _doubled},
)
def best_rate(X: wb.Tensor, y: wb.Tensor, w: wb.Tensor) -> float:
    errors = X @ w - y
    change = X @ (2 / len(y) * X.T @ errors)
    return float((errors * change).sum() / (change * change).sum())
