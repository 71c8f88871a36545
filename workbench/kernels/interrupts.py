"""Steps that Ctrl-C, or a notebook's stop button, must not cut in half."""

from __future__ import annotations

import importlib
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put a Ctrl-C off until the end of the block."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught: list[Any] = []
    try:
        signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


@cache
def import_whole(name: str) -> Any:
    """A module that loads at first use. One that was stopped half way may never load again."""
    with uninterrupted():
        return importlib.import_module(name)
