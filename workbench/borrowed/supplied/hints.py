"""Choices among PyTorch's kernels and threads. They change no result, and there is one of each."""

from __future__ import annotations

import contextlib
import enum
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from workbench import accelerator
from workbench.core.default_device import get_default_device
from workbench.spec import devices

SDPBackend = enum.Enum("SDPBackend", "MATH FLASH_ATTENTION EFFICIENT_ATTENTION CUDNN_ATTENTION")


@contextlib.contextmanager
def prefer(*args: Any, **kwargs: Any) -> Iterator[None]:
    """A block in which PyTorch would pick other kernels."""
    yield


def _get_accelerator() -> devices.device:
    return accelerator.current_accelerator() or devices.device("cpu")


def get_device_module(device: devices.DeviceLike | None = None) -> ModuleType:
    kind = (_get_accelerator() if device is None else devices.device(device)).type
    return importlib.import_module(f"torch.{kind}")


def _get_default_device() -> str:
    return get_default_device().type
