"""Dimension names, and how they combine. A tensor without any has `None` in place of a tuple."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

Names: TypeAlias = tuple[str | None, ...] | None
NamesLike: TypeAlias = Sequence[str | None] | None


def parse(names: NamesLike, ndim: int) -> Names:
    """Check the names that a user gave."""
    if names is None:
        return None
    if isinstance(names, str) or not all(name is None or isinstance(name, str) for name in names):
        raise TypeError(f"names must be a sequence of strings or None, got {names!r}")
    if len(names) != ndim:
        raise RuntimeError(f"got {len(names)} names {tuple(names)} for {ndim} dimensions")
    given = [name for name in names if name is not None]
    if len(set(given)) != len(given):
        raise RuntimeError(f"a tensor cannot hold a name twice, got {tuple(names)}")
    return tuple(names) if given else None


def tidy(names: Iterable[str | None]) -> Names:
    """The names that an op worked out, with any repeat dropped."""
    result: list[str | None] = []
    for name in names:
        result.append(None if name in result else name)
    return tuple(result) if result.count(None) < len(result) else None


def follow(names: Names, sources: Iterable[int | None]) -> Names:
    """The names of a result whose dimensions come from these dimensions, or are new (None)."""
    if names is None:
        return None
    return tidy(None if source is None else names[source] for source in sources)


def merged(operands: Sequence[tuple[str | None, ...]]) -> tuple[str | None, ...]:
    """The names of the first operand that has them all, or else each name as it first appears."""
    every = tuple(dict.fromkeys(name for names in operands for name in names))
    return next((names for names in operands if len(names) == len(every)), every)


def union(operands: Sequence[tuple[str | None, ...]]) -> tuple[str | None, ...]:
    """The order in which fully named operands line up: that of the first with all the names."""
    order = merged(operands)
    if order not in operands:
        # `[batch] - [bacth]` is far more often a slip than an outer product.
        listed = " and ".join(f"[{', '.join(map(str, names))}]" for names in operands)
        raise RuntimeError(
            f"cannot line up {listed}: no operand has all the names. If two names mean one "
            "dimension, rename one. For an outer product, give one operand all the names "
            f"with .align_to({', '.join(map(repr, order))})"
        )
    return order


def pair_from_right(operands: Iterable[Names], ndim: int) -> Names:
    """The names of a broadcast result; two different names in one position raise."""
    result: list[str | None] = [None] * ndim
    for names in operands:
        for dim, name in enumerate(names or (), ndim - len(names or ())):
            if name is not None and result[dim] not in (None, name):
                raise RuntimeError(f"dimension {result[dim]!r} is paired with dimension {name!r}")
            result[dim] = result[dim] if name is None else name
    return tidy(result)
