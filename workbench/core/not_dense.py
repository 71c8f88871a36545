"""How a sparse or quantized tensor gets its own version of an op without slowing dense ones.

Such a tensor has no address, and asking for one raises `NotDenseError`. So no op needs to test
what it was given: it fails before it has written anything, and a `try` costs nothing until then.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class NotDenseError(NotImplementedError):
    """An op for dense tensors met a tensor of the class `kind`."""

    def __init__(self, message: str, kind: type = object) -> None:
        super().__init__(message)
        self.kind = kind

    def own_version(self, name: str) -> Callable[..., Any]:
        """That class's function of this name, which takes it in any position. Raises if none."""
        if name not in vars(self.kind):
            raise self
        return cast(Callable[..., Any], vars(self.kind)[name])


def for_every_kind(dense: Function) -> Function:
    """`dense`, falling back on the method of the same name when an operand is not dense."""

    @functools.wraps(dense)
    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            return dense(*args, **kwargs)
        except NotDenseError as error:
            special = error.own_version(dense.__name__)
        return special(*args, **kwargs)

    function.__module__ = "workbench"  # Where pickle finds it.
    return cast(Function, function)
