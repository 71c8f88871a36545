"""A module of forms lists each under the name of the function that it stands for."""

from __future__ import annotations

from types import FunctionType
from typing import Any


def forms_in(namespace: dict[str, Any]) -> dict[str, Any]:
    """The public functions that a module defines, given its `globals()`."""
    return {
        name: member
        for name, member in namespace.items()
        if isinstance(member, FunctionType)
        and member.__module__ == namespace["__name__"]
        and not name.startswith("_")
    }
