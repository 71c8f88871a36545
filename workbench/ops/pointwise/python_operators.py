"""Python's operators on tensors. Modes see `x + y` as a call of `add`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import PLAIN_OPERANDS, has_override, public
from workbench.core.host import as_operand
from workbench.core.mutation import safe_copy
from workbench.core.other_libraries import refuse_foreign
from workbench.core.views import recording_edges
from workbench.modes import on_calls
from workbench.ops.pointwise.arithmetic import DIV

Operator = Callable[["Tensor", Any], "Tensor"]


def forward(function: Any, shortcut: Operator | None = None) -> Operator:
    """`tensor + other`, by a public function. `shortcut` does the same for plain operands."""
    body: Operator = shortcut or function.__wrapped__

    def operator(self: Tensor, other: Any) -> Tensor:
        if type(self) in PLAIN_OPERANDS and type(other) in PLAIN_OPERANDS and not on_calls:
            return body(self, other)
        if not isinstance(other, Tensor | int | float | complex):
            refuse_foreign(other, f"{function.__name__}()")
            if not has_override(type(other)) and (other := as_operand(other)) is None:
                return NotImplemented  # Python goes on to ask the other operand.
        return function(self, other)

    operator.__code__ = operator.__code__.replace()  # As in `public`.
    return operator


def reflected(name: str, function: Callable[[Any, Any], Tensor]) -> Operator:
    """`other % tensor`, which modes see as a call of `__rmod__` or the like."""
    return forward(public(lambda self, other: function(other, self), f"Tensor.{name}"))


def divide_by_tensor(other: Operand, tensor: Tensor) -> Tensor:
    """`other / tensor`."""
    if recording_edges([tensor]):
        # The derivative reads a copy, since PyTorch lets a program overwrite the divisor here.
        tensor = safe_copy(tensor)
    return DIV.binary(other, tensor)
