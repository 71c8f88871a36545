"""Names for nodes that were given none."""

from __future__ import annotations

from collections import Counter
from contextvars import ContextVar, Token


class NameManager:
    """In its `with` block, automatic names count from 0 again, and operators' get a `prefix`.

    A notebook cell that builds a graph in one gives the same names however often it is run.
    """

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._counts: Counter[str] = Counter()
        self._tokens: list[Token[NameManager]] = []

    def __enter__(self) -> NameManager:
        self._tokens.append(_current.set(self))
        return self

    def __exit__(self, *error: object) -> None:
        _current.reset(self._tokens.pop())


_outermost = NameManager()
_current: ContextVar[NameManager] = ContextVar("names")


def choose_name(given: str | None, hint: str) -> str:
    """The given name, or else the hint in lower case and a number."""
    manager, hint = _current.get(_outermost), hint.lower()
    if given is None:
        given = f"{hint}{manager._counts[hint]}"
        manager._counts[hint] += 1
    return manager._prefix + given if isinstance(given, str) else given
