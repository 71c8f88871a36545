"""Python functions written at run time, for checks and calls too small to afford a loop."""

from __future__ import annotations

import builtins
import textwrap
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any


class Namespace:
    """The objects that generated code refers to. No value is ever written into the code as text."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def __call__(self, value: object) -> str:
        """The name under which the code finds `value`."""
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self.objects[name] = value
        return name

    def function(self, parameters: Iterable[str], body: Iterable[str]) -> Callable[..., Any]:
        header = f"def replay({', '.join(parameters)}):\n"
        code = _compiled(header + textwrap.indent("\n".join(body), "    "))
        # Only what it mentions, so that it keeps nothing else alive.
        used = {name: self.objects[name] for name in code.co_names if name in self.objects}
        # A copy, since Python specialises a code object for the globals that it meets.
        return FunctionType(code.replace(), {"__builtins__": builtins, **used})


@lru_cache(maxsize=128)
def _compiled(definition: str) -> CodeType:
    """A function's calls with other shapes mostly need the same text."""
    module = compile(definition, __file__.removesuffix("codegen.py") + "<replay>", "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))
