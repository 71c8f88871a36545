"""Reverse-mode differentiation of formulas: the chain rule, one scalar step at a time.

A gradient is again an expression, so it becomes one fused kernel and can itself be differentiated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, or_
from typing import NamedTuple

from workbench.kernels import rows, scalar as s
from workbench.kernels.expression import Expr, Scalar, cast, steps, where
from workbench.kernels.special.gamma import digamma
from workbench.kernels.special.routines import partials_of_call
from workbench.spec.dtypes import Kind

# The derivative by each argument, given the result and the arguments. For complex values
# these functions are holomorphic, and the gradient is multiplied by the conjugate.
PARTIALS: dict[str, Callable[..., Sequence[Scalar]]] = {
    "mul": lambda out, a, b: [b, a],
    "fma": lambda out, a, b, c: [b, a, 1],
    "sqrt": lambda out, x: [0.5 / out],
    "exp": lambda out, x: [out],
    "exp2": lambda out, x: [out * math.log(2)],
    "expm1": lambda out, x: [out + 1],
    "log": lambda out, x: [1 / x],
    "log2": lambda out, x: [1 / (x * math.log(2))],
    "log10": lambda out, x: [1 / (x * math.log(10))],
    "log1p": lambda out, x: [1 / (x + 1)],
    "sin": lambda out, x: [s.cos(x)],
    "cos": lambda out, x: [-s.sin(x)],
    "tan": lambda out, x: [1 + out * out],
    "asin": lambda out, x: [1 / s.sqrt(1 - x * x)],
    "acos": lambda out, x: [-1 / s.sqrt(1 - x * x)],
    "atan": lambda out, x: [1 / (1 + x * x)],
    "atan2": lambda out, y, x: [_or_zero(x, x * x + y * y), _or_zero(-y, x * x + y * y)],
    "sinh": lambda out, x: [s.cosh(x)],
    "cosh": lambda out, x: [s.sinh(x)],
    "sigmoid": lambda out, x: [out * (1 - out)],
    "tanh": lambda out, x: [1 - out * out],
    "asinh": lambda out, x: [1 / s.sqrt(x * x + 1)],
    "acosh": lambda out, x: [1 / (s.sqrt(x + 1) * s.sqrt(x - 1))],
    "atanh": lambda out, x: [1 / (1 - x * x)],
    "erf": lambda out, x: [2 / math.sqrt(math.pi) * s.exp(-x * x)],
    "erfc": lambda out, x: [-2 / math.sqrt(math.pi) * s.exp(-x * x)],
    "lgamma": lambda out, x: [digamma(x)],
    "call": partials_of_call,
    "hypot": lambda out, a, b: [a / out, b / out],
    "fmod": lambda out, a, b: [1, -s.trunc(a / b)],
    "copysign": lambda out, a, b: [_or_zero(out, a), 0],
    "pow": lambda out, a, b: [
        where(b == 0, 0, b * s.pow(a, b - 1)),
        where((a == 0) & (s.real(b) >= 0), 0, out * s.log(a)),
    ],
}

# A step that marks the result of an op with a gradient of its own, such as `relu`, whose slope at 0
# is a convention. Its arguments are the result and then the op's operands. Its detail is a function
# from the result's gradient and the operands to the operands' gradients.
OWN_GRADIENT = "own_gradient"

# The gradient of each argument, given the result's gradient too. None stands for zero.
GRADIENTS: dict[str, Callable[..., Sequence[Expr | None]]] = {
    "add": lambda g, out, a, b: [g, g],
    "sub": lambda g, out, a, b: [g, -g],
    "neg": lambda g, out, x: [-g],
    # Not in terms of `out`, which a program may overwrite: `y = a / b; y += 1`.
    "div": lambda g, out, a, b: [g / s.conj(b), s.conj(-a / b / b) * g],
    "abs": lambda g, out, x: [s.scale(s.sign(x), g)],
    "maximum": lambda g, out, a, b: [_share(g, a, b, a < b), _share(g, a, b, a > b)],
    "minimum": lambda g, out, a, b: [_share(g, a, b, a > b), _share(g, a, b, a < b)],
    "cast": lambda g, out, x: [cast(g if x.dtype.is_complex else s.real(g), x.dtype)],
    "complex": lambda g, out, a, b: [s.real(g), s.imag(g)],
    "real": lambda g, out, z: [s.make_complex(g, 0)],
    "imag": lambda g, out, z: [s.make_complex(0, g)],
    OWN_GRADIENT: lambda g, out, result, *operands: [None, *out.detail(g, operands)],
    **dict.fromkeys(("detach", "floor", "ceil", "trunc", "rint"), lambda g, out, x: [None]),
}


def _or_zero(numerator: Expr, denominator: Expr) -> Expr:
    return where(denominator == 0, 0, numerator / denominator)


def _share(grad: Expr, a: Expr, b: Expr, loses: Expr) -> Expr:
    return where(loses, 0, where(a == b, grad * 0.5, grad))


def _fold_gradient(grad: Expr, out: Expr, x: Expr) -> Expr:
    fold = out.detail[0]
    if fold is rows.SUM:
        return grad
    if fold is rows.PRODUCT:
        # The product of the others. Beside one more zero it is that zero, written as a sum of
        # the row's zeros so that its own derivative comes out right.
        zeros, rest = rows.count(x == 0), rows.product(where(x == 0, 1, x))
        partner = where(zeros == 2, rows.sum(where(x == 0, x, 0)) - x, cast(zeros == 1, x.dtype))
        return grad * s.conj(where(x == 0, rest * partner, out / x))
    if fold in (rows.MAX, rows.MIN):
        chosen = rows.is_chosen(x, out)
        return where(chosen, grad / cast(rows.count(chosen), x.dtype), 0)
    raise NotImplementedError(f"the derivative of the {fold.name} of a row is not implemented")


class _Flow(NamedTuple):
    """A gradient that counts only where `guard` holds.

    The branch that a `where` did not take may be NaN, and so may its derivative. Masking at the
    end of the branch and not at its start keeps `0 * NaN` out of the result.
    """

    value: Expr
    guard: Expr | None = None

    def masked(self) -> Expr:
        return self.value if self.guard is None else where(self.guard, self.value, 0)


def _merge(flows: Sequence[_Flow]) -> _Flow:
    if all(flow.guard is flows[0].guard for flow in flows):
        return _Flow(reduce(add, [flow.value for flow in flows]), flows[0].guard)
    guards = [flow.guard for flow in flows if flow.guard is not None]
    total = reduce(add, [flow.masked() for flow in flows])
    return _Flow(total, reduce(or_, guards) if len(guards) == len(flows) else None)


def _flows_to_args(step: Expr, flow: _Flow) -> Sequence[tuple[Expr, _Flow]]:
    grad, guard = flow
    results: Sequence[Expr | None]
    if step.op == "where":
        condition, *branches = step.args
        taken = [each if guard is None else each & guard for each in (condition, ~condition)]
        return [(branch, _Flow(grad, when)) for branch, when in zip(branches, taken, strict=True)]
    if step.op == "decode":  # Rounding to a half type passes the gradient straight through.
        return [(step.args[0].args[0], flow)]
    if step.op == "fold":
        results = [_fold_gradient(grad, step, step.args[0])]
    elif step.op in GRADIENTS:
        results = GRADIENTS[step.op](grad, step, *step.args)
    elif step.op in PARTIALS:
        partials = PARTIALS[step.op](step, *step.args)
        results = [grad * s.conj(cast(partial, step.dtype)) for partial in partials]
    else:
        raise NotImplementedError(f"the derivative of {step.op} is not implemented")
    pairs = zip(step.args, results, strict=True)
    return [(arg, _Flow(result, guard)) for arg, result in pairs if result is not None]


def gradients(
    seeds: Sequence[tuple[Expr, Expr]], with_respect_to: Sequence[Expr]
) -> list[Expr | None]:
    """Pull `(output, its gradient)` pairs back to some operands; None where nothing arrives."""
    order = list(steps(output for output, _ in seeds))
    relevant = set(with_respect_to)
    for step in order:
        if any(arg in relevant for arg in step.args):
            relevant.add(step)

    arrived: dict[Expr, list[_Flow]] = {}

    def send(target: Expr, flow: _Flow, from_every_element: bool) -> None:
        if target in relevant and target.dtype.kind >= Kind.FLOAT:
            if from_every_element and not target.varies:
                flow = _Flow(rows.sum(flow.masked()))
            arrived.setdefault(target, []).append(flow)

    for output, grad in seeds:
        send(output, _Flow(cast(grad, output.dtype)), grad.varies)
    for step in reversed(order):
        if step in arrived and step.args:
            for arg, flow in _flows_to_args(step, _merge(arrived[step])):
                send(arg, flow, step.varies or step.op == "fold")
    return [_merge(arrived[x]).masked() if x in arrived else None for x in with_respect_to]
