"""`aten.relu(x)`: operators under their own names, for code that is both run and compiled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from workbench.jit import types
from workbench.jit.operators.codes import encode
from workbench.jit.operators.operator_table import exists, resolve
from workbench.modes import scope


@scope
def invoke(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Run the overload that suits these values. The tracer records the calls of this function."""
    values, named = list(map(encode, args)), {key: encode(each) for key, each in kwargs.items()}
    keywords = {key: types.type_of(each) for key, each in named.items()}
    return resolve(name, list(map(types.type_of, values)), keywords).function(*values, **named)


@dataclass(frozen=True)
class NamedOperator:
    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return invoke(self.name, *args, **kwargs)


class Namespace:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> NamedOperator:
        if name == "_prefix" or not exists(f"{self._prefix}::{name}"):
            raise AttributeError(f"there is no operator called {name}")
        return NamedOperator(f"{self._prefix}::{name}")


aten = Namespace("aten")
