"""Python's operators on tensors. Modes see `x + y` as a call of `add`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import PLAIN_OPERANDS, has_override, public
from workbench.core.host import as_operand
from workbench.core.mutation import safe_copy
from workbench.core.other_libraries import refuse_foreign
from workbench.core.views import recording_edges
from workbench.modes import on_calls
from workbench.ops.pointwise.arithmetic import DIV
from workbench.spec import dtypes

Operator = Callable[["Tensor", Any], "Tensor"]


def forward(function: Any, shortcut: Operator | None = None) -> Operator:
    """`tensor + other`, by a public function. `shortcut` does the same for plain operands."""
    body: Operator = shortcut or function.__wrapped__

    def operator(self: Tensor, other: Any) -> Tensor:
        if type(self) in PLAIN_OPERANDS and type(other) in PLAIN_OPERANDS and not on_calls:
            return body(self, other)
        if not isinstance(other, Tensor | int | float | complex):
            refuse_foreign(other, f"{function.__name__}()")
            if isinstance(other, np.ndarray) and other.ndim:
                self, other = _promoted_by_numpy(self, other, function.__name__)
            elif not has_override(type(other)) and (other := as_operand(other)) is None:
                return NotImplemented  # Python goes on to ask the other operand.
        return function(self, other)

    operator.__code__ = operator.__code__.replace()  # As in `public`.
    return operator


def _promoted_by_numpy(tensor: Tensor, array: Any, function: str) -> tuple[Tensor, Any]:
    """PyTorch leaves an operator with an array to NumPy, so float32 and int64 give float64."""
    other: Any = as_operand(array)
    if tensor.dtype in dtypes.BEYOND_NUMPY or other.dtype in dtypes.BEYOND_NUMPY:
        return tensor, other
    common = dtypes.as_dtype(np.result_type(tensor.dtype.numpy, other.dtype.numpy))
    if function in ("div", "__rtruediv__") and common.kind < dtypes.Kind.FLOAT:
        common = dtypes.float64
    return tensor.to(common), other.to(common)


def reflected(name: str, function: Callable[[Any, Any], Tensor]) -> Operator:
    """`other % tensor`, which modes see as a call of `__rmod__` or the like."""
    return forward(public(lambda self, other: function(other, self), f"Tensor.{name}"))


def divide_by_tensor(other: Operand, tensor: Tensor) -> Tensor:
    """`other / tensor`."""
    if recording_edges([tensor]):
        # The derivative reads a copy, since PyTorch lets a program overwrite the divisor here.
        tensor = safe_copy(tensor)
    return DIV.binary(other, tensor)
