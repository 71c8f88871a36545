"""Run a tiny elementwise loop with NumPy, so that a first cell does not wait for the compiler.

Only steps that IEEE 754 or two's complement define exactly are run this way. The kernel that
takes over later therefore gives the same numbers, and nobody can tell which of them ran.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.kernels.cpu import host_memory
from workbench.kernels.expression import Expr
from workbench.kernels.geometry import Loop, count
from workbench.kernels.lowering import Source

_STEPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le", "eq")},
    **{name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "abs")},
    **{name: getattr(np, name) for name in ("maximum", "minimum", "copysign", "where")},
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "div": operator.truediv,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
}
_STRUCTURE = ("constant", "load", "cast", "reinterpret", "decode", "encode")


def can_run(loop: Loop) -> bool:
    def is_exact(step: Expr) -> bool:
        is_gather = step.op == "load" and bool(step.args)
        return (step.op in _STEPS or step.op in _STRUCTURE) and not is_gather

    return not loop.reduced and not loop.body.scatters and all(map(is_exact, loop.body.steps))


def run(loop: Loop, *arguments: Any) -> int:
    values: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for step in loop.body.steps:
            args = [values[arg] for arg in step.args]
            if step.op == "load":  # A copy, because an output may be the same memory.
                values[step] = np.array(_operand(loop, arguments, *step.detail), step.dtype.numpy)
            else:
                values[step] = _evaluate(step, args)
    for store in loop.body.stores:
        _operand(loop, arguments, store.slot, store.part)[...] = values[store.value]
    return 0


def _evaluate(step: Expr, args: list[Any]) -> Any:
    if step.op == "constant":
        return step.dtype.numpy.type(step.detail)
    if step.op == "cast":
        return args[0].astype(step.dtype.numpy)
    if step.op == "reinterpret":
        return args[0].view(step.dtype.numpy)
    if step.op == "decode":
        return np.asarray(args[0]).view(step.detail.numpy).astype(np.float32)
    if step.op == "encode":
        return np.asarray(args[0]).astype(step.detail.numpy).view(np.int16)
    return _STEPS[step.op](*args)


def _operand(loop: Loop, arguments: tuple[Any, ...], index: int, part: int) -> NDArray[Any] | Any:
    slot, start = loop.body.slots[index], arguments[index]
    if slot.source is Source.VALUE:
        return float(start) if slot.dtype.is_floating_point else start
    sizes = [axis.size for axis in loop.kept]
    strides = [axis.strides[index] * slot.step for axis in loop.kept]
    if slot.source is Source.COUNTER:
        positions = np.indices(sizes).reshape(-1, count(loop.kept))
        return start + np.dot(strides, positions).reshape(sizes)
    reach = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    window = host_memory.read(None, start, reach + slot.step)
    return np.ndarray(sizes, slot.dtype.numpy, window, part * slot.dtype.itemsize, strides)
