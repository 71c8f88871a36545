"""Python functions written at run time, for checks and calls too small to afford a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable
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
        text = "\n    ".join([f"def replay({', '.join(parameters)}):", *body])
        code = compile(text, __file__.removesuffix("codegen.py") + "<replay>", "exec")
        # Only what it mentions, so that it keeps nothing else alive.
        used = next(each for each in code.co_consts if hasattr(each, "co_names")).co_names
        found: dict[str, Any] = {}
        exec(code, {name: self.objects[name] for name in used if name in self.objects}, found)
        replay: Callable[..., Any] = found["replay"]
        return replay
