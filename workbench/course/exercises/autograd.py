"""The exercises on autograd."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import workbench as wb
from workbench.course import exercise, require, size


class Value:
    """The lesson's class, so that an answer may use any of its ops."""

    def __init__(self, data: float, inputs: Sequence[tuple[Value, float]] = ()) -> None:
        self.data, self.inputs, self.grad = data, inputs, 0.0

    def __add__(self, other: Value) -> Value:
        return Value(self.data + other.data, [(self, 1.0), (other, 1.0)])

    def __sub__(self, other: Value) -> Value:
        return Value(self.data - other.data, [(self, 1.0), (other, -1.0)])

    def __mul__(self, other: Value) -> Value:
        return Value(self.data * other.data, [(self, other.data), (other, self.data)])

    def exp(self) -> Value:
        return Value(math.exp(self.data), [(self, math.exp(self.data))])


def _derivative(result: Value, leaf: Value) -> float:
    if result is leaf:
        return 1.0
    return sum((local * _derivative(source, leaf) for source, local in result.inputs), 0.0)


def _two_numbers(trial: int) -> tuple[Any, ...]:
    return wb.randn(()).item(), (-1) ** trial * (1.5 + wb.rand(()).item())


def _quotient(answer: Any, top: float, bottom: float) -> dict[str, float]:
    a, b = Value(top), Value(bottom)
    result = answer(a, b)
    require(hasattr(result, "inputs"), "Return a `Value`, so that the graph goes on.")
    require(
        all(
            isinstance(pair, tuple | list) and hasattr(pair[0], "inputs") for pair in result.inputs
        ),
        "Each of the inputs must be a pair: a `Value` (not its `data`), and a local derivative.",
    )
    where = f"at a = {top:.3f}, b = {bottom:.3f}"
    return {
        f"a / b {where}": result.data,
        f"the derivative by a {where}": _derivative(result, a),
        f"the derivative by b {where}": _derivative(result, b),
    }


@exercise(
    inputs=_two_numbers,
    observe=_quotient,
    hints=[
        "Follow `__mul__`: return `Value(the quotient, [(a, ...), (b, ...)])`.",
        "With b held still, a / b is a times the constant 1 / b.",
        "With a held still, it is a times 1 / b, and the derivative of 1 / b is -1 / b².",
    ],
)
def divide(a: Value, b: Value) -> Value:
    return Value(a.data / b.data, [(a, 1 / b.data), (b, -a.data / b.data**2)])


def _product(trial: int) -> tuple[Any, ...]:
    n, m, p = (3, 3, 3) if trial == 4 else (size(2, 3), size(4, 5), size(6, 7))
    return wb.randn(n, m), wb.randn(m, p), wb.randn(n, p)


@exercise(
    inputs=_product,
    forbid=["backward", "autograd"],
    hints=[
        "`a[i, k]` is used in `c[i, j]` for every j, with the local derivative `b[k, j]`.",
        "So its gradient is the sum over j of `grad[i, j] * b[k, j]`. That is a matrix product.",
        "The shapes leave one choice: `[n, p] @ [p, m]` for a, and `[m, n] @ [n, p]` for b.",
    ],
)
def matmul_backward(a: wb.Tensor, b: wb.Tensor, grad: wb.Tensor) -> tuple[wb.Tensor, wb.Tensor]:
    return grad @ b.T, a.T @ grad


def _broadcast(trial: int) -> tuple[Any, ...]:
    a, b, c = size(2, 3), size(4, 5), size(6, 7)
    shapes = [(b, c), (a, 1, c), (b, 1), (1, b, 1), (a, b, c), (), (1,)]
    return wb.randn(a, b, c), shapes[trial]


@exercise(
    inputs=_broadcast,
    trials=7,
    forbid=["backward", "autograd", "sum_to_size"],
    hints=[
        "Broadcasting adds dimensions on the left, and stretches sizes of 1. Sum over both kinds.",
        "While `grad.ndim > len(shape)`, sum over dimension 0.",
        "Then, for each dimension where `shape` has a 1, sum over it with `keepdim=True`.",
    ],
)
def unbroadcast(grad: wb.Tensor, shape: tuple[int, ...]) -> wb.Tensor:
    while grad.ndim > len(shape):
        grad = grad.sum(dim=0)
    for dim, length in enumerate(shape):
        if length == 1:
            grad = grad.sum(dim=dim, keepdim=True)
    return grad


def _around_the_range(trial: int) -> tuple[Any, ...]:
    # 3.2 rounds to 3 but lies outside, and 2.8 rounds to 3 but lies inside.
    edges = wb.tensor([-4.6, -3.2, -2.8, 2.8, 3.2, 4.6])
    return (wb.cat([edges, 2 * wb.randn(size())]).requires_grad_(),)


@exercise(
    inputs=_around_the_range,
    observe=lambda answer, x: answer.apply(x),
    hints=[
        "Follow `Cube`. `backward` must know which elements were inside the range, so save `x`.",
        "`forward` returns `x.clamp(-3, 3).round()`.",
        "`x.abs() <= 3` is a mask, and multiplying by a mask zeroes what is outside it.",
    ],
)
class RoundThrough(wb.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: wb.Tensor) -> wb.Tensor:
        ctx.save_for_backward(x)
        return x.clamp(-3, 3).round()

    @staticmethod
    def backward(ctx: Any, grad: wb.Tensor) -> Any:
        (x,) = ctx.saved_tensors
        return grad * (x.abs() <= 3)
