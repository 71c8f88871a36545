"""Telling the user what a trace cannot follow, and on which of their lines."""

from __future__ import annotations

import warnings

from workbench.core.call_sites import user_frame
from workbench.ir.graph import Location
from workbench.jit.errors import show


class TracerWarning(Warning):
    """The trace keeps a value or a choice that other inputs might change."""


class TracingCheckError(RuntimeError):
    """A trace and its program disagree on one of the `check_inputs`."""


def user_location() -> Location:
    """The innermost line that is being run outside the library, from its first letter."""
    frame = user_frame()
    place = Location(frame.f_code.co_filename, frame.f_lineno)
    line = place.source()
    return place._replace(column=len(line) - len(line.lstrip()))


def warn(message: str) -> None:
    place = user_location()
    warnings.warn_explicit(message, TracerWarning, place.file, place.line)


def report_frozen(what: str) -> None:
    warn(
        f"{what}, so the trace keeps this run's answer and may be wrong for other inputs. "
        "Use tensor ops such as wb.where, or compile this part with wb.jit.script"
    )


def refusal(message: str) -> RuntimeError:
    return RuntimeError(f"cannot trace {message}{show(user_location())}")
