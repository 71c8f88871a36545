"""The standard library's types that a checkpoint may hold, each made from checked arguments."""

from __future__ import annotations

import functools
import os
import re
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PosixPath, PurePosixPath, PureWindowsPath, WindowsPath
from types import NoneType, SimpleNamespace
from typing import Any
from uuid import UUID

from workbench.formats.instances import blank_instance
from workbench.formats.objects import Global, StaysInert, Unfinished, as_keys, expect


def as_bytes(data: Any) -> bytes | bytearray:
    """Python 2's bytes were its text, so they arrive as `str`."""
    return data.encode("latin1") if type(data) is str else expect(data, bytes, bytearray)


def as_text(text: Any) -> str:
    """With `encoding="bytes"` it is the other way round."""
    return text.decode() if type(text) is bytes else str(expect(text, str))


def _of(kind: Callable[..., Any], *types: type) -> Callable[..., Any]:
    """`kind`, for arguments that are each of one of these types."""
    return lambda *arguments: kind(*(expect(each, *types) for each in arguments))


def _ordered_dict(pairs: Any = ()) -> OrderedDict[Any, Any]:
    keys = as_keys([expect(pair, list, tuple)[0] for pair in expect(pairs, list, tuple)])
    return OrderedDict(zip(keys, [pair[1] for pair in pairs], strict=True))


def _encode(text: Any, encoding: Any) -> bytes:
    if expect(encoding, str) not in ("latin1", "latin-1"):
        raise ValueError("bytes must be stored as latin1")
    return bytes(expect(text, str), "latin1")


def _moment(kind: Any, packed: Any, zone: Any = None) -> Any:
    return kind(bytes(as_bytes(packed)), *([] if zone is None else [expect(zone, timezone)]))


def _fraction(numerator: Any, denominator: Any = 1) -> Fraction:
    if type(numerator) is str and re.fullmatch(r"-?\d+(/\d+)?", numerator):
        return Fraction(numerator)
    return Fraction(expect(numerator, int), expect(denominator, int))


def _uuid(state: Any) -> UUID:
    return UUID(int=expect(expect(state, dict)["int"], int))


def _partial(state: Any) -> Any:
    function, arguments, keywords, attributes = expect(state, tuple)
    if attributes or type(function) is functools.partial:
        raise StaysInert("it has attributes of its own")
    return functools.partial(function, *expect(arguments, tuple), **expect(keywords, dict))


_MAKERS: dict[type, Callable[..., Any] | None] = {
    **dict.fromkeys((object, bool, int, float, str, list, tuple, dict)),
    set: lambda items=(): set(as_keys(expect(items, list, tuple))),
    frozenset: lambda items=(): frozenset(as_keys(expect(items, list, tuple))),
    complex: _of(complex, float),
    bytes: lambda: b"",
    bytearray: lambda data=b"", encoding=None: bytearray(as_bytes(data)),
    range: _of(range, int),
    slice: slice,
    OrderedDict: _ordered_dict,
    Counter: lambda counts: Counter(expect(counts, dict)),
    defaultdict: lambda factory=None: defaultdict(factory),
    deque: _of(deque, tuple, list, int, NoneType),
    **{kind: functools.partial(_moment, kind) for kind in (date, time, datetime)},
    timedelta: _of(timedelta, int),
    timezone: _of(timezone, timedelta, str),
    Decimal: _of(Decimal, str),
    Fraction: _fraction,
    UUID: lambda: Unfinished(_uuid),
    functools.partial: lambda function: Unfinished(_partial),
    **{kind: functools.partial(blank_instance, kind) for kind in (Namespace, SimpleNamespace)},
    # Another system's path can be taken apart here, but not opened.
    PosixPath: _of(Path if os.name == "posix" else PurePosixPath, str),
    WindowsPath: _of(Path if os.name == "nt" else PureWindowsPath, str),
    **{kind: _of(kind, str) for kind in (PurePosixPath, PureWindowsPath)},
}


def module_of(value: Any) -> str:
    """Python 3.13 alone keeps paths in a private module, which no other version could import."""
    return str(value.__module__).replace("pathlib._local", "pathlib")


_GLOBALS = [
    *(Global(f"{module_of(k)}.{k.__name__}", make, value=k) for k, make in _MAKERS.items()),
    Global("_codecs.encode", _encode),
    Global("builtins.Ellipsis", value=...),
    # The unpickler itself stands in for these.
    *(Global("builtins.getattr"), Global("copyreg._reconstructor")),
]
STANDARD = {each.name: each for each in _GLOBALS}
