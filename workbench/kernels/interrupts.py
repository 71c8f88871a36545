"""Steps that Ctrl-C, or a notebook's stop button, must not cut in half."""

from __future__ import annotations

import importlib
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_is_put_off = False  # Changing the handler is slow, and planning nests several such blocks.


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put a Ctrl-C off until the end of the block."""
    global _is_put_off
    is_wanted = not _is_put_off and threading.current_thread() is threading.main_thread()
    if not is_wanted or not callable(handler := signal.getsignal(signal.SIGINT)):
        yield
        return
    caught: list[Any] = []
    try:
        signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
        _is_put_off = True
        yield
    finally:
        _is_put_off = False
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


@cache
def import_whole(name: str) -> Any:
    """A module that loads at first use. One that was stopped half way may never load again."""
    with uninterrupted():
        return importlib.import_module(name)
