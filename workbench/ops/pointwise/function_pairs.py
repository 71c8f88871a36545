"""The public function of a pointwise op, and its in-place twin, from the op's one declaration.

TANH = Pointwise("tanh", promotion.int_to_float, scalar.tanh)
tanh, tanh_ = unary(TANH, "The hyperbolic tangent of each element.")
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import PLAIN_OPERANDS, dispatch, named_like, public
from workbench.core.formula import Pointwise
from workbench.modes import on_calls


class Unary(Protocol):
    def __call__(self, input: Tensor, *, out: Tensor | None = None) -> Tensor: ...
    def __get__(self, tensor: Any, owner: Any) -> Callable[..., Tensor]: ...


class Binary(Protocol):
    def __call__(self, input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor: ...
    def __get__(self, tensor: Any, owner: Any) -> Callable[..., Tensor]: ...


def unary(op: Pointwise, doc: str) -> tuple[Unary, Callable[[Tensor], Tensor]]:
    """`f(input, *, out=None)` and `f_(input)`."""

    def body(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        return op.unary(input, out)

    def in_place(input: Tensor) -> Tensor:
        return op.in_place(input)

    # What `public(body)` would give, less one call, which a tiny tensor would feel.
    def function(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        if type(input) in PLAIN_OPERANDS and out is None and not on_calls:
            return op.unary(input)
        return dispatch(function, (input,), {} if out is None else {"out": out})

    body.__doc__, in_place.__doc__ = doc, f"In-place `{op.name}`."
    return named_like(function, body, op.name), public(in_place, f"{op.name}_")


def binary(op: Pointwise, doc: str) -> tuple[Binary, Callable[[Tensor, Operand], Tensor]]:
    """`f(input, other, *, out=None)`, and the method `f_(other)`."""

    def body(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        return op.binary(input, other, out)

    def in_place(self: Tensor, other: Operand) -> Tensor:
        return op.in_place(self, other)

    body.__doc__, in_place.__doc__ = doc, f"In-place `{op.name}`."
    function: Any = public(body, op.name)
    return function, public(in_place, f"Tensor.{op.name}_")
