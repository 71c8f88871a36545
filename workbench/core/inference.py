"""`inference_mode`, which is `no_grad` here: the tensors made in it are ordinary ones."""

from __future__ import annotations

import threading
from typing import Any, Self, cast

from workbench.core.grad_mode import GradMode


class _Entered(threading.local):
    def __init__(self) -> None:
        self.modes = [False]


_entered = _Entered()


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return _entered.modes[-1]


class inference_mode(GradMode):
    """Do not record ops, as in `no_grad`. `inference_mode(False)` records them again."""

    def __new__(cls, mode: Any = True) -> Self:
        # `@inference_mode` works as well as `@inference_mode()`.
        return cast(Self, cls()(mode)) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        self.mode = not mode

    def __enter__(self) -> None:
        _entered.modes.append(not self.mode)
        super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        _entered.modes.pop()
