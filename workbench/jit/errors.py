"""What goes wrong in scripts. Each message shows the line at fault, with a caret."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from workbench.ir.graph import Location

MAX_LINE_SHOWN = 160


class Error(RuntimeError):
    """A script failed as it ran.

    If the cause was, say, a `ValueError`, the error is one of those as well.
    """


class CompileError(RuntimeError):
    """Source that is outside the script language, or whose types do not fit."""


class ArgumentError(RuntimeError, TypeError):
    """A call that does not fit a script's signature. PyTorch raises the first base class."""


EXCEPTIONS: dict[str, type[Exception]] = {
    each.__name__: each
    for each in (
        *(AssertionError, AttributeError, IndexError, KeyError, NotImplementedError, OverflowError),
        *(TypeError, ValueError, ZeroDivisionError, ArithmeticError, LookupError),
    )
}


@functools.cache
def error_class(name: str) -> type[Error]:
    """The class that is both an `Error` and the built-in exception of this name."""
    if name not in EXCEPTIONS:
        return Error
    bases = (EXCEPTIONS[name], Error)
    # A KeyError would print its message in quotes, on one line.
    return type(name, bases, {"__str__": Exception.__str__, "__module__": "builtins"})


def show(location: Location | None) -> str:
    """A place in the source, as lines to append to a message."""
    if location is None:
        return ""
    heading = f'\n  File "{location.file}", line {location.line}'
    line = location.source()
    # Python counts columns in bytes.
    column = len(line.encode(errors="replace")[: location.column].decode(errors="ignore"))
    start = max(len(line) - len(line.lstrip()), column - MAX_LINE_SHOWN // 2)
    excerpt = line[start : start + MAX_LINE_SHOWN]
    return f"{heading}\n    {excerpt}\n    {' ' * (column - start)}^" if excerpt else heading


def compile_error(message: str, location: Location | None) -> CompileError:
    return CompileError(message + show(location))


def located(error: Exception, places: Iterable[Location | None]) -> Error:
    """`error` as a script's, followed by the line that failed and the calls that led there."""
    names = (each.__name__ for each in type(error).__mro__ if each.__name__ in EXCEPTIONS)
    message = str(error)
    if isinstance(error, RecursionError):
        message = "the script's calls nest too deeply: a script cannot call itself"
    lines = [show(place) for place in places] if message.count("\n") < 60 else []
    result = error_class(next(names, ""))(message + "".join(lines))
    for note in getattr(error, "__notes__", ()):
        result.add_note(note)
    return result
