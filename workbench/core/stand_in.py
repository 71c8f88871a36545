"""The hook by which ordinary ops such as `wb.exp` take part in a formula that a user writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.core.formula import Pointwise


class StandIn:
    """Takes a tensor's place. A pointwise op that is given one runs nothing, and tells it so."""

    def record(self, op: Pointwise, operands: Sequence[object], out: object) -> Any:
        raise NotImplementedError
