"""`torch.jit.script`, as libraries use it."""

from __future__ import annotations

import inspect
import sys
from pathlib import Path
from typing import Any

from workbench import jit


def script(obj: Any, *args: Any, **kwargs: Any) -> Any:
    """`jit.script`, except that an installed library's own functions and classes stay Python.

    Libraries script those as they load, only for speed, so one op that scripts lack would stop the
    import. A script that calls such a function still compiles it.
    """
    caller = sys._getframe(1).f_globals
    is_own = inspect.isfunction(obj) or inspect.isclass(obj)
    is_own = is_own and obj.__module__ == caller.get("__name__")
    if is_own and {"site-packages", "dist-packages"} & set(Path(caller.get("__file__", "")).parts):
        return obj
    return jit.script(obj, *args, **kwargs)
