"""Python's operators on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.core.base import Tensor
from workbench.core.host import NUMBER_TYPES, as_operand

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
