"""Lets reports be printed where their symbols cannot be encoded, as to a file on Windows."""

from __future__ import annotations

import codecs
import io
from typing import Any

# One character for each, so that tables stay aligned.
STAND_INS = dict(zip("·…≈✕✓×µ→²±▶◀▲▼◯␣↵÷π", "..~x+xu>2~><^vo_</p", strict=True))


def allow_symbols(stream: object) -> None:
    """Write ASCII for a symbol that `stream` would raise on. Other characters fare as before."""
    if not isinstance(stream, io.TextIOWrapper) or stream.closed:
        return
    errors = stream.errors
    if errors not in ("strict", "surrogateescape") or stream.encoding.lower().startswith("utf"):
        return

    def replace(error: Any) -> tuple[str | bytes, int]:
        if isinstance(error, UnicodeEncodeError):
            if stand_in := STAND_INS.get(error.object[error.start]):
                return stand_in, error.start + 1
            error.end = error.start + 1  # A symbol may follow.
        return codecs.lookup_error(errors)(error)

    codecs.register_error(name := f"workbench.{errors}", replace)
    stream.reconfigure(errors=name)
