"""The way into the constructors of the built-in layers and schedulers.

NumPy's scalars become Python's, so that a setting taken from an array behaves, prints and is saved
like any other. Objects that another tensor library made are refused.
"""

from __future__ import annotations

import functools
from typing import Any

from workbench.core.dispatch import admitted


def admit_arguments(cls: Any) -> None:
    """For `__init_subclass__`. A user's own class gets its arguments as they were given."""
    if not cls.__module__.startswith("workbench.") or "__init__" not in vars(cls):
        return
    body = cls.__init__

    @functools.wraps(body)
    def construct(self: Any, /, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True  # IPython then leaves this frame out.
        where = f"{type(self).__name__}()"
        keywords = {key: admitted(each, where) for key, each in kwargs.items()}
        body(self, *admitted(args, where), **keywords)

    cls.__init__ = construct
