"""What a kernel computes for one element, before anything is known about shapes or devices."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from workbench.kernels.expression import Expr
from workbench.kernels.rows import Fold
from workbench.spec.dtypes import dtype


@dataclass(frozen=True, eq=False)
class Output:
    """A value to store, converted to `dtype`."""

    value: Expr
    dtype: dtype
    # One value for each row and not for each element.
    per_row: bool = False
    # The input whose memory receives it, if it has none of its own.
    into: int | None = None
    # A scatter stores this many slots past the current element, and may combine with what is there.
    # Offsets must not lead along a dimension that the target's own strides step along.
    offset: Expr | None = None
    combine: Fold | None = None


@dataclass(frozen=True, eq=False)
class Program:
    """Outputs in terms of `operand(0)`, `operand(1)`, ..., which are stored as `inputs`."""

    name: str
    inputs: tuple[dtype, ...]
    outputs: tuple[Output, ...]

    @cached_property
    def can_fail(self) -> bool:
        return any("require" in out.value.ops for out in self.outputs)
