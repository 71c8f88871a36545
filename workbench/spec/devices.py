"""Where a tensor's values live."""

from __future__ import annotations

import re
import threading
from typing import ClassVar, TypeAlias

# Only the first three can hold tensors. Programs name the others to compare with them.
_TYPES = "cpu|cuda|meta|mps|xpu|xla|hpu|hip|ipu|mtia|maia|vulkan|lazy|privateuseone"


class device:
    """A place for tensors: `device("cpu")`, `device("cuda:0")` or `device("meta")`.

    Equal devices are the same object. In a `with` block, a device is the default for new tensors.
    """

    _known: ClassVar[dict[tuple[str, int | None], device]] = {}
    type: str
    index: int | None

    def __new__(cls, type: DeviceLike, index: int | None = None) -> device:
        if isinstance(type, device):
            return type
        if isinstance(type, int):
            type = f"cuda:{type}"
        if not isinstance(type, str):
            raise TypeError(f"a device is a string such as 'cpu' or 'cuda:0', got {type!r}")
        text = type if index is None else f"{type}:{index}"
        match = re.fullmatch(rf"({_TYPES})(?::(\d+))?", text)
        if match is None:
            raise RuntimeError(f"Expected a device such as cpu, cuda, cuda:0 or meta, got {text!r}")
        made = super().__new__(cls)
        made.type, made.index = match[1], None if match[2] is None else int(match[2])
        return cls._known.setdefault((made.type, made.index), made)

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __enter__(self) -> device:
        from workbench.core.default_device import DEFAULT_DEVICE

        DEFAULT_DEVICE.begin(self)
        return self

    def __exit__(self, *exception: object) -> None:
        from workbench.core.default_device import DEFAULT_DEVICE

        DEFAULT_DEVICE.end()

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return device, (str(self),)


DeviceLike: TypeAlias = device | str | int

CPU = device("cpu")
META = device("meta")


class _CurrentGpu(threading.local):
    index = 0


# The GPU that a plain "cuda" means in this thread.
current_gpu = _CurrentGpu()


def as_device(value: DeviceLike | None) -> device:
    """The one spelling of a device that tensors carry: `cpu`, `meta` or `cuda:N`."""
    if value is None or value is CPU or (type(value) is str and value == "cpu"):
        return CPU
    named = device(value)
    if named.type != "cuda":
        return device(named.type)
    return device("cuda", current_gpu.index) if named.index is None else named
