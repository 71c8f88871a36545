"""Calls that only tell PyTorch's tracers, exporters and telemetry something.

There are none of those here, so there is nothing for the calls to do, and the answer to "is one
running?" is no.
"""

from __future__ import annotations

from typing import Any


def unchanged(function: Any = None, *args: Any, **options: Any) -> Any:
    """A decorator, with or without arguments, that leaves its function as it is."""
    return function if callable(function) else unchanged


def ignore(*args: Any, **kwargs: Any) -> None:
    return None


def no(*args: Any, **kwargs: Any) -> bool:
    return False


def yes() -> bool:
    return True


def zero() -> int:
    return 0


def one() -> int:
    return 1
