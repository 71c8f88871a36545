"""The hook by which ordinary ops such as `wb.exp` take part in a formula that a user writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from workbench.core.base import expect_tensor
from workbench.spec.spec import Spec

if TYPE_CHECKING:
    from workbench.core.formula import Pointwise


class StandIn:
    """Takes a tensor's place. A pointwise op that is given one runs nothing, and tells it so."""

    spec: Spec  # Only its dtype, and whether it has dimensions, mean anything.

    def record(self, op: Pointwise, operands: Sequence[object], out: object) -> Any:
        raise NotImplementedError


def expect_elements(value: object, function: str, argument: str = "input") -> Spec:
    """`expect_tensor`, for a pointwise op that looks at no more than a stand-in can tell."""
    return value.spec if isinstance(value, StandIn) else expect_tensor(value, function, argument)
