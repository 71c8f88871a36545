"""Python's operators on symbols. Between two symbols they do not broadcast, as in MXNet."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any, Self

from workbench.sym.composition import build
from workbench.sym.nodes import Entry


class Arithmetic:
    """The part of `Symbol` that makes nodes out of `+`, `<` and the like."""

    # So that `numpy.float32(2) * symbol` comes here.
    __array_ufunc__ = None

    def __init__(self, heads: Sequence[Entry]) -> None:
        self._heads = tuple(heads)

    def _only_entry(self) -> Entry:
        if len(self._heads) != 1:
            raise TypeError(f"{self!r} has {len(self._heads)} outputs; choose one, as in symbol[0]")
        return self._heads[0]

    def _combine(self, other: object, paired: str, with_scalar: str) -> Any:
        if isinstance(other, Arithmetic):
            return type(self)(build(paired, [self._only_entry(), other._only_entry()], {}, {}))
        if isinstance(other, numbers.Real):
            scalar = int(other) if isinstance(other, bool) else other
            return type(self)(build(with_scalar, [self._only_entry()], {}, {"scalar": scalar}))
        return NotImplemented

    def __add__(self, other: Self | float) -> Any:
        return self._combine(other, "_Plus", "_PlusScalar")

    def __radd__(self, other: float) -> Any:
        return self._combine(other, "_Plus", "_PlusScalar")

    def __sub__(self, other: Self | float) -> Any:
        return self._combine(other, "_Minus", "_MinusScalar")

    def __rsub__(self, other: float) -> Any:
        return self._combine(other, "_Minus", "_RMinusScalar")

    def __mul__(self, other: Self | float) -> Any:
        return self._combine(other, "_Mul", "_MulScalar")

    def __rmul__(self, other: float) -> Any:
        return self._combine(other, "_Mul", "_MulScalar")

    def __truediv__(self, other: Self | float) -> Any:
        return self._combine(other, "_Div", "_DivScalar")

    def __rtruediv__(self, other: float) -> Any:
        return self._combine(other, "_Div", "_RDivScalar")

    def __mod__(self, other: Self | float) -> Any:
        return self._combine(other, "_Mod", "_ModScalar")

    def __rmod__(self, other: float) -> Any:
        return self._combine(other, "_Mod", "_RModScalar")

    def __pow__(self, other: Self | float) -> Any:
        return self._combine(other, "_Power", "_PowerScalar")

    def __rpow__(self, other: float) -> Any:
        return self._combine(other, "_Power", "_rpower_scalar")

    def __lt__(self, other: Self | float) -> Any:
        return self._combine(other, "_lesser", "_lesser_scalar")

    def __le__(self, other: Self | float) -> Any:
        return self._combine(other, "_lesser_equal", "_lesser_equal_scalar")

    def __gt__(self, other: Self | float) -> Any:
        return self._combine(other, "_greater", "_greater_scalar")

    def __ge__(self, other: Self | float) -> Any:
        return self._combine(other, "_greater_equal", "_greater_equal_scalar")

    def __eq__(self, other: object) -> Any:
        return self._combine(other, "_equal", "_equal_scalar")

    def __ne__(self, other: object) -> Any:
        return self._combine(other, "_not_equal", "_not_equal_scalar")

    def __neg__(self) -> Any:
        return self * -1.0

    def __abs__(self) -> Self:
        return type(self)(build("abs", [self._only_entry()], {}, {}))

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        raise TypeError("a symbol has no value yet, so it is neither true nor false")
