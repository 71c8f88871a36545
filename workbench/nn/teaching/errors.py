"""Rewording an error on its way out of a layer.

All is worked out from the traceback and the stack, so a call that succeeds pays nothing. The
exception stays the same object, of the same class, and keeps its first message as the cause.
"""

from __future__ import annotations

import contextlib
import inspect
import math
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from workbench.core import dispatch
from workbench.core.call_sites import is_library
from workbench.core.other_libraries import refuse_foreign
from workbench.nn.modules.container import Sequential
from workbench.nn.modules.module import Module
from workbench.nn.teaching.layers import Lesson, diagnose, product
from workbench.tensor import Tensor

# Exactly these: a subclass may carry fields of its own, or be caught for what it says.
_REWORDED = (RuntimeError, ValueError, IndexError, AssertionError, TypeError)


def explain(error: Exception, layer: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Add the layer's path, its operands and a likely fix to an error that the library raised."""
    # A `Sequential` only passes its input on, to a child that may well expect a foreign one.
    if type(layer).__module__.startswith("workbench.") and not isinstance(layer, Sequential):
        for operand in (*args, *kwargs.values()):
            refuse_foreign(operand, type(layer).__name__)
    if type(error) not in _REWORDED or vars(error).get("_is_explained"):
        return
    vars(error)["_is_explained"] = True  # The innermost layer has the most to say.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if len(error.args) == 1 and is_library(frames[-1].f_code):
        # Failing to explain must never hide the error itself.
        with contextlib.suppress(Exception):
            error.args = (_reworded(error, layer, frames, args, kwargs),)


def _reworded(
    error: Exception,
    layer: Module,
    frames: list[FrameType],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> str:
    root, path = _locate(layer)
    lesson = None
    own = [index for index, frame in enumerate(frames) if not is_library(frame.f_code)]
    called = frames[own[-1] + 1 :] if own else []
    if own and not _is_forward_of(called[0], layer):
        # The user's own `forward` called an op, whose arguments say more than the layer's.
        op = next((frame for frame in called if not _only_passes_on(frame)), called[0])
        operands = _arguments_of(op)
        lesson = _reshaping(op, operands)
    else:
        for frame in frames:
            if frame.f_code.co_name == "call_with_hooks":  # A pre-hook may have changed them.
                args, kwargs = frame.f_locals["args"], frame.f_locals["kwargs"]
        # A subclass has passed `super().forward` arguments of its own.
        operands = _arguments_of(called[0]) if own else _bound(layer, args, kwargs)
        with contextlib.suppress(Exception):
            lesson = diagnose(layer, operands, error)
        weights = [each for each in layer.named_parameters(recurse=False) if "weight" in each[0]]
        operands = {**operands, **dict(weights[:1])}

    kind = type(layer).__name__
    described = kind if layer._modules else f"{kind}({layer.extra_repr()})"
    rows = [("layer", f"{path} in {type(root).__name__}, {described}" if path else described)]
    rows += [row for name, value in operands.items() for row in _tensor_rows(name, value)]
    headline, *rest = str(error).split("\n")
    if lesson is not None:
        name = kind if not path else f"layer {path}" if path[0].isdigit() else path
        rows += [("fix", lesson.fix), ("cause", headline)]
        headline, rest = f"{name} {lesson.problem}", []
        # The lesson says it all, and would be a screen further down after the library's frames.
        last = error.__traceback__
        for _ in range(own[-1] if own else 0):
            last = last and last.tb_next
        if last is not None:
            last.tb_next = None
    return "\n".join([headline, *(f"  {label}: {text}" for label, text in rows), *rest])


def _locate(layer: Module) -> tuple[Module, str]:
    """The outermost running module that contains `layer`, and the dotted path from there."""
    running = [
        frame.f_locals.get("self")
        for frame, _ in traceback.walk_stack(sys._getframe())
        if frame.f_code.co_varnames[:1] == ("self",) and frame.f_code.co_name != "<module>"
    ]
    for root in reversed(running):
        if isinstance(root, Module) and "_modules" in vars(root):
            for path, module in root.named_modules():
                if module is layer:
                    return root, path
    return layer, ""


def _only_passes_on(frame: FrameType) -> bool:
    """Whether this is a wrapper on the way into an op, whose parameters have no telling names."""
    return frame.f_code.co_name == "operator" or frame.f_globals is vars(dispatch)


def _is_forward_of(frame: FrameType, layer: Module) -> bool:
    return frame.f_code.co_name == "forward" and frame.f_locals.get("self") is layer


def _bound(layer: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(inspect.signature(layer.forward).bind(*args, **kwargs).arguments)


def _arguments_of(frame: FrameType) -> dict[str, Any]:
    code, values = frame.f_code, frame.f_locals
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    found = {name: values.get(name) for name in names}
    # `self` is a layer, an op's declaration, or the tensor that a method was called on.
    return {
        "input" if name == "self" else name: value
        for name, value in found.items()
        if name != "self" or isinstance(value, Tensor)
    }


def _tensor_rows(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, Tensor):
        yield name, str(value._spec)
    elif isinstance(value, tuple | list):
        for index, each in enumerate(value[:4]):
            yield from _tensor_rows(f"{name}[{index}]", each)


def _reshaping(frame: FrameType, operands: dict[str, Any]) -> Lesson | None:
    """For `x.view(-1, 1352)`, the usual way to flatten images before a linear layer."""
    x = operands.get("input")
    if frame.f_code.co_name not in ("view", "reshape") or not isinstance(x, Tensor) or x.ndim < 3:
        return None
    values = inspect.getargvalues(frame)
    sizes: Any = values.locals[values.varargs] if values.varargs else ()
    sizes = sizes[0] if len(sizes) == 1 else sizes
    each = math.prod(x.shape[1:])
    if not isinstance(sizes, tuple | list) or len(sizes) != 2 or sizes[1] in (-1, each):
        return None
    return Lesson(
        f"reshapes to rows of {sizes[1]} but each sample has {each} = {product(x.shape[1:])}",
        f"Use x.flatten(1), and give the next layer {each} input features.",
    )
