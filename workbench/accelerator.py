"""Whichever kind of GPU there is. Here that can only be CUDA."""

from __future__ import annotations

from workbench.cuda import device_count, is_available, synchronize
from workbench.spec.devices import device

__all__ = ["current_accelerator", "device_count", "is_available", "synchronize"]


def current_accelerator(check_available: bool = False) -> device | None:
    """`device("cuda")`, or None without a GPU. It always checks."""
    return device("cuda") if is_available() else None
