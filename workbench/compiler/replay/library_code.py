"""The functions that the library's own code looked up in a call, which a program may replace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter
from types import CodeType, ModuleType
from typing import Any

from workbench.compiler.replay.codegen import Namespace
from workbench.core.base import Tensor


class LibraryCode:
    def __init__(self) -> None:
        self._seen: set[CodeType] = set()
        self._methods = vars(Tensor.public_class)
        # The namespaces of modules and classes, and what was found in each, by their ids.
        self._spaces: dict[int, Mapping[str, Any]] = {}
        self._found: dict[int, dict[str, Any]] = defaultdict(dict)
        self._classes: dict[type, Mapping[str, Any]] = {}

    def add(self, code: CodeType, space: dict[str, Any]) -> None:
        """Look for each name of a function in all the places where it could mean code."""
        if code in self._seen:
            return
        self._seen.add(code)
        modules = [vars(x) for name in code.co_names if type(x := space.get(name)) is ModuleType]
        for each in (space, self._methods, *modules):
            self._note(each, code.co_names)
        if isinstance(owner := space.get(code.co_qualname.partition(".")[0]), type):
            self._note(self._classes.setdefault(owner, vars(owner)), (code.co_name,))

    def _note(self, space: Mapping[str, Any], names: tuple[str, ...]) -> None:
        for name in names:
            if callable(value := space.get(name)) and not isinstance(value, type):
                self._spaces[id(space)] = space
                self._found[id(space)].setdefault(name, value)

    def tests(self, names: Namespace) -> Iterator[str]:
        """One comparison for each namespace, since there are too many names for one each."""
        for key, found in self._found.items():
            fetch = itemgetter(*found)
            yield f"{names(fetch)}({names(self._spaces[key])}) == {names(fetch(found))}"
