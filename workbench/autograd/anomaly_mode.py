"""PyTorch's spellings for finding the op whose gradient is NaN. `wb.debug.find_nan` does more."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from typing import Any


class _State(threading.local):
    watcher: Any = None


_state = _State()


def _switch(mode: bool, check_nan: bool) -> tuple[bool, bool]:
    """Set this thread's mode, and return what it was."""
    watcher = _state.watcher
    before = watcher is not None, watcher is None or watcher.check_nan
    if mode and watcher is None:
        from workbench.debug.nans import AnomalyMode

        _state.watcher = AnomalyMode().__enter__()
    if mode:
        _state.watcher.check_nan = check_nan
    elif watcher is not None:
        _state.watcher = None
        watcher.__exit__(None, None, None)
    return before


class detect_anomaly(ContextDecorator):
    """A block in which a NaN gradient raises, and backward errors name the forward pass's line.

    With `check_nan=False`, only the line is added to errors that happen anyway.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        self._before: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._before.append(_switch(True, self.check_nan))

    def __exit__(self, *exception: object) -> None:
        _switch(*self._before.pop())


class set_detect_anomaly:
    """Switch `detect_anomaly` on or off for this thread: from now on, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _switch(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(*self._before)


def is_anomaly_enabled() -> bool:
    """Whether this thread detects anomalies."""
    return _state.watcher is not None
