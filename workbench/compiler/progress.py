"""A progress bar for a compile that turns out to be long."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")

_PATIENCE_SECONDS = 2.0


def with_progress(items: Sequence[Item], name: str) -> Iterator[Item]:
    """The items. The bar appears only after a wait, and leaves nothing behind.

    `TQDM_DISABLE=1` in the environment turns it off.
    """
    started, bar = time.perf_counter(), None
    is_wanted = not os.environ.get("TQDM_DISABLE")  # tqdm's own notebook bar ignores it.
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
    from tqdm.auto import tqdm

    return tqdm(desc=description, initial=done, total=total, unit="kernel", leave=False)
