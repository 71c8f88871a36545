"""Python's operators on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.core.base import Operand, Tensor
from workbench.core.execution import duplicate
from workbench.core.host import NUMBER_TYPES, as_operand
from workbench.core.views import recording_edges
from workbench.ops.arithmetic import DIV

__all__: list[str] = []

Operator = Callable[["Tensor", Any], "Tensor"]


def forward(function: Callable[[Tensor, Any], Tensor]) -> Operator:
    """`tensor + other`. For a foreign type, Python goes on to ask the other operand."""

    def operator(self: Tensor, other: Any) -> Tensor:
        if not isinstance(other, Tensor) and type(other) not in NUMBER_TYPES:
            other = as_operand(other)
            if other is None:
                return NotImplemented  # type: ignore[no-any-return]
        return function(self, other)

    return operator


def reflected(function: Callable[[Any, Any], Tensor]) -> Operator:
    """`other - tensor`."""
    return forward(lambda self, other: function(other, self))


def divide_into(self: Tensor, other: Operand) -> Tensor:
    """`other / tensor`."""
    if edges := recording_edges([self]):
        # The derivative reads a copy, since PyTorch lets a program overwrite the divisor here.
        self = duplicate(self)
        self._node = edges[0]
    return DIV.binary(other, self)
