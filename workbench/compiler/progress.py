"""A progress bar for a compile that turns out to be long."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from workbench.core.call_sites import ipython_shell

Item = TypeVar("Item")

_PATIENCE_SECONDS = 2.0


def with_progress(items: Sequence[Item], name: str) -> Iterator[Item]:
    """The items. The bar appears only after a wait, and leaves nothing behind.

    `TQDM_DISABLE=1` in the environment turns it off.
    """
    started, bar = time.perf_counter(), None
    is_wanted = not os.environ.get("TQDM_DISABLE")  # tqdm reads it only when it is imported.
    try:
        for done, item in enumerate(items):
            if bar is None and is_wanted and time.perf_counter() - started > _PATIENCE_SECONDS:
                bar = _bar(f"Compiling {name}", done, len(items))
            yield item
            if bar is not None:
                bar.update()
    finally:
        if bar is not None:
            bar.close()


def _bar(description: str, done: int, total: int) -> Any:
    from tqdm import tqdm

    where = {"file": _CellLine(), "ncols": 88} if hasattr(ipython_shell(), "kernel") else {}
    return tqdm(desc=description, initial=done, total=total, unit="kernel", leave=False, **where)


class _CellLine:
    """A terminal's line, as a notebook's output that starts empty and ends empty.

    A saved notebook keeps an output's last state, and nbval compares its first. So neither sees
    the bar, as they would see a widget's text or standard error.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        line = text.strip()  # tqdm ends by writing blanks over the bar.
        self._output.update({"text/plain": line} if line else {}, raw=True)
