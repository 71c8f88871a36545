"""Where in the user's program something happened, noted quickly and put into words later."""

from __future__ import annotations

import linecache
import sys
import warnings
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

LIBRARY_FOLDER = __file__.removesuffix("call_sites.py")[: -len("core/")]


def is_library(code: CodeType) -> bool:
    return code.co_filename.startswith(LIBRARY_FOLDER)


class CallSite(NamedTuple):
    """The user's innermost frame, and the library's functions that it led to, innermost first."""

    code: CodeType
    offset: int  # Of the instruction. Finding its line takes a search, so that waits.
    calls: list[CodeType]

    @property
    def line_number(self) -> int:
        lines = (line for start, end, line in self.code.co_lines() if start <= self.offset < end)
        return next(lines, None) or self.code.co_firstlineno

    @property
    def source(self) -> str:
        """The text of the line, or nothing if it was not kept, as for `exec`."""
        return linecache.getline(self.code.co_filename, self.line_number).strip()

    def __str__(self) -> str:
        name = self.code.co_name
        where = f"{_file_label(self.code.co_filename)}, line {self.line_number}"
        where += "" if name == "<module>" else f", in {name}"
        return f"{where}: {self.source}" if self.source else where


def user_frame() -> FrameType:
    """The innermost frame outside this library."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(LIBRARY_FOLDER) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def user_call_site() -> CallSite:
    """The line outside this library that is running now."""
    # In one loop of its own, since every in-place op under autograd asks.
    frame, calls = sys._getframe(1), []
    while (code := frame.f_code).co_filename.startswith(LIBRARY_FOLDER) and frame.f_back:
        calls.append(code)
        frame = frame.f_back
    return CallSite(code, frame.f_lasti, calls)


def user_variables() -> dict[str, Any]:
    """What the user's code that is running now can name."""
    frame = user_frame()
    return {**frame.f_globals, **frame.f_locals}


def warn_user(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however many of the library's calls lie between."""
    warnings.warn(message, category, stacklevel=len(user_call_site().calls) + 1)


def ipython_shell() -> Any:
    """The running IPython shell, or None. This never imports IPython."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def _file_label(filename: str) -> str:
    """A notebook's cell as its tracebacks name it, or a file relative to the working folder."""
    shell = ipython_shell()
    if shell is not None and (label := shell.compile.format_code_name(filename)):
        return " ".join(label)
    try:
        return str(Path(filename).relative_to(Path.cwd()))
    except (OSError, ValueError):
        return filename
