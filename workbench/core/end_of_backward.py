"""Work that a hook puts off until `backward()` has updated every `.grad`."""

import threading
from collections.abc import Callable


class _Queue(threading.local):
    # Each callback and its turn. None outside `backward()`.
    callbacks: dict[Callable[[], None], int] | None = None


queue = _Queue()


def at_end_of_backward(callback: Callable[[], None], turn: int) -> None:
    """Have the outermost `backward()` that is running call `callback` once, lower turns first.

    Outside one, as in `autograd.grad`, and in one that fails, it is never called.
    """
    if queue.callbacks is not None:
        queue.callbacks[callback] = turn


def run_backward(run: Callable[..., None], *args: object, **kwargs: object) -> None:
    """Call `run`, and then what its hooks have queued."""
    if queue.callbacks is not None:
        run(*args, **kwargs)
        return
    callbacks: dict[Callable[[], None], int] = {}
    try:
        queue.callbacks = callbacks
        run(*args, **kwargs)
    finally:
        queue.callbacks = None
    if callbacks:
        for callback in sorted(callbacks, key=callbacks.__getitem__):
            callback()
