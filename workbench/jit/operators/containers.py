"""A script's lists, dicts and strings, which are Python's own."""

from __future__ import annotations

import operator
import re
import warnings
from collections.abc import Callable
from typing import Any

from workbench.jit.operators.operator_registry import define
from workbench.tensor import Tensor

# The most items that one step may add, so that `[0] * 10**12` is refused and not attempted.
MAX_ITEMS = 2**28


def _check_length(length: int) -> None:
    if length > MAX_ITEMS:
        raise RuntimeError(f"a script's lists and strings hold at most {MAX_ITEMS} items")


def _repeat(items: Any, times: int) -> Any:
    _check_length(len(items) * times)
    return items * times


def _repeat_(items: list[Any], times: int) -> list[Any]:
    items[:] = _repeat(items, times)
    return items


def _concatenate(first: Any, second: Any) -> Any:
    _check_length(len(first) + len(second))
    return first + second


def _extend(items: list[Any], more: list[Any]) -> None:
    _check_length(len(items) + len(more))
    items.extend(more)


def _returning_self(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(self: Any, *args: Any) -> Any:
        function(self, *args)
        return self

    return run


def _set_item(container: Any, key: Any, value: Any) -> Any:
    container[key] = value
    return container


def _slice(items: Any, start: int | None, end: int | None, step: int) -> Any:
    # Older archives write the largest int for an end that was left out, whatever the direction.
    return items[start : None if end == 2**63 - 1 else end : step]


define(
    "len", len, "(t[] a) -> int", "(str s) -> int", "(Dict(k, t) self) -> int", "(Tensor t) -> int"
)
define("__getitem__", operator.getitem, "(t[] list, int idx) -> t", "(str s, int index) -> str")
define("select", operator.getitem, "(t[] list, int idx) -> t")
define("_set_item", _set_item, "(t[]! l, int idx, t el) -> t[]")
define("Delete", operator.delitem, "(t[]! self, int idx) -> ()", "(Dict(k, t)! self, k key) -> ()")
define("append", _returning_self(list.append), "(t[]! self, t el) -> t[]")
define("extend", _extend, "(t[]! self, t[] other) -> ()")
define("insert", list.insert, "(t[]! self, int idx, t el) -> ()")
define("pop", list.pop, "(t[]! self, int idx=-1) -> t")
define("remove", list.remove, "(t[]! self, t el) -> ()")
define("reverse", list.reverse, "(t[]! self) -> ()")
define("clear", list.clear, "(t[]! self) -> ()")
define("index", list.index, "(t[] self, t el) -> int")
define("count", list.count, "(t[] self, t el) -> int")
define("copy", list, "(t[] self) -> t[]")
define("list", list, "(t[] l) -> t[]", "(str t) -> str[]")
define("Size", list, "(int[] sizes) -> int[]")
define("sorted", sorted, "(t[] self) -> t[]")
define(
    "sort", lambda items, flip: items.sort(reverse=flip), "(t[]! self, bool reverse=False) -> ()"
)
define("add", _concatenate, "(t[] a, t[] b) -> t[]", "(str a, str b) -> str")
define("add_", _returning_self(_extend), "(t[]! self, t[] b) -> t[]")
define("mul", _repeat, "(t[] l, int n) -> t[]", "(str l, int n) -> str")
define("mul", lambda times, items: _repeat(items, times), "(int n, t[] l) -> t[]")
define("mul_", _repeat_, "(t[]! l, int n) -> t[]")
define("eq", operator.eq, "(t[] a, t[] b) -> bool")
define("ne", operator.ne, "(t[] a, t[] b) -> bool")
define(
    "slice",
    _slice,
    "(t[] l, int? start=None, int? end=None, int step=1) -> t[]",
    "(str string, int? start=None, int? end=None, int step=1) -> str",
)
define(
    "__contains__",
    operator.contains,
    "(t[] l, t item) -> bool",
    "(Dict(k, t) dict, k key) -> bool",
    "(str self, str key) -> bool",
)
for _item in ("int", "float", "bool"):
    define("any", any, f"({_item}[] self) -> bool")
    define("all", all, f"({_item}[] self) -> bool")
    for _name, _pick in (("prim::min", min), ("prim::max", max)):
        define(
            _name, _pick, f"({_item}[] self) -> {_item}", f"({_item}[] l, {_item}[] r) -> {_item}[]"
        )
define("sum", sum, "(int[] self) -> int", "(bool[] self) -> int")
define("sum", lambda items: sum(items, 0.0), "(float[] self) -> float")
define("list_with_default", lambda sizes, defaults: sizes, "(int[] list, int[] defaults) -> int[]")

define("dict", dict, "() -> Dict(str, Tensor)", "((k, t)[] inputs) -> Dict(k, t)")
define("dict copy", dict, "(Dict(k, t) self) -> Dict(k, t)")
define("__getitem__", operator.getitem, "(Dict(k, t) self, k key) -> t")
define("_set_item", operator.setitem, "(Dict(k, t)! l, k idx, t v) -> ()")
define("keys", dict.keys, "(Dict(k, t) self) -> k[]")
define("values", dict.values, "(Dict(k, t) self) -> t[]")
define("items", dict.items, "(Dict(k, t) self) -> (k, t)[]")
define(
    "get",
    dict.get,
    "(Dict(k, t) self, k key) -> t?",
    "(Dict(k, t) self, k key, t default_value) -> t",
)
define(
    "pop",
    dict.pop,
    "(Dict(k, t)! self, k key) -> t",
    "(Dict(k, t)! self, k key, t default_value) -> t",
)
define("setdefault", dict.setdefault, "(Dict(k, t)! self, k key, t default_value) -> t")
define("popitem", dict.popitem, "(Dict(k, t)! self) -> (k, t)")
define("update", dict.update, "(Dict(k, t)! self, Dict(k, t) to_add) -> ()")
define("clear", dict.clear, "(Dict(k, t)! self) -> ()")


def to_text(value: Any) -> str:
    """What `str` and `format` make of a value in a script, where 2.0 is "2."."""
    if isinstance(value, float):
        return repr(value).removesuffix("0") if repr(value).endswith(".0") else repr(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_text(k)}: {to_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        inside = ", ".join(map(to_text, value))
        return f"[{inside}]" if isinstance(value, list) else f"({inside}{',' * (len(value) == 1)})"
    return str(value)


def _format(template: str, *values: Any) -> str:
    """Fill each `{}`. Python's own `format` would let a template read attributes."""
    first, *pieces = template.split("{}")
    if len(pieces) > len(values):
        raise RuntimeError(f"Too few arguments for format string: {template}")
    return first + "".join(to_text(v) + piece for v, piece in zip(values, pieces, strict=False))


def _percent_format(template: str, *values: Any) -> str:
    left = list(values[0] if len(values) == 1 and isinstance(values[0], tuple) else values)

    def fill(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        if not left:
            raise RuntimeError(f"Too few arguments for format string: {template}")
        value = left.pop(0)
        return to_text(value) if found[0] == "%s" else str(found[0] % (value,))

    text = re.sub(r"%[%sdieEfFc]", fill, template)
    if left:
        raise RuntimeError(f"Too many arguments for format string: {template}")
    return text


def _within(method: Callable[..., Any]) -> Callable[..., Any]:
    """The schemas write -1 for "up to the end"."""
    return lambda text, part, start, end: method(text, part, start, None if end == -1 else end)


def _padding(method: Callable[..., str]) -> Callable[..., str]:
    def run(text: str, width: int, *fill: str) -> str:
        _check_length(width)
        return method(text, width, *fill)

    return run


def _replace(text: str, old: str, new: str, count: int) -> str:
    _check_length(text.count(old) * len(new))
    return text.replace(old, new, count)


def _join(separator: str, parts: list[str]) -> str:
    _check_length(sum(map(len, parts)) + len(separator) * len(parts))
    return separator.join(parts)


define("str", to_text, "(t elem) -> str")
define("format", _format, "(str self, ...) -> str")
define("percentFormat", _percent_format, "(str self, ...) -> str")
define("join", _join, "(str self, str[] values) -> str")
define("replace", _replace, "(str self, str old, str new, int max=-1) -> str")
define("split", str.split, "(str self, str? separator=None, int max=-1) -> str[]")
define("rsplit", str.rsplit, '(str self, str separator=" ", int max=-1) -> str[]')
define("splitlines", str.splitlines, "(str self, bool keepends=False) -> str[]")
define("zfill", _padding(str.zfill), "(str self, int width) -> str")
define("ord", ord, "(str string) -> int")
define(
    "hash",
    lambda value: id(value) if isinstance(value, Tensor) else hash(value),
    "(t value) -> int",
)
for _function in (chr, hex, oct, bin):
    define(_function.__name__, _function, "(int i) -> str")
for _names, _wrap, _signature in [
    ("upper lower capitalize title swapcase", None, "(str self) -> str"),
    ("isalnum isalpha isdecimal isdigit isidentifier islower", None, "(str self) -> bool"),
    ("isnumeric isprintable isspace istitle isupper", None, "(str self) -> bool"),
    ("strip lstrip rstrip", None, r'(str self, str chars=" \n\t\f\v") -> str'),
    ("partition rpartition", None, "(str self, str separator) -> (str, str, str)"),
    ("center ljust rjust", _padding, '(str self, int width, str fillchar=" ") -> str'),
    (
        "count find rfind index rindex",
        _within,
        "(str self, str substr, int start=0, int end=-1) -> int",
    ),
    ("startswith endswith", _within, "(str self, str substr, int start=0, int end=-1) -> bool"),
]:
    for _name in _names.split():
        define(_name, _wrap(getattr(str, _name)) if _wrap else getattr(str, _name), _signature)


def _unwrap(value: Any) -> Any:
    if value is None:
        raise RuntimeError("Unwrapping null optional")
    return value


define("_unwrap_optional prim::unchecked_unwrap_optional", _unwrap, "(t? optional) -> t")
define(
    "warn",
    lambda text, _: warnings.warn(text, stacklevel=2),
    "(str message, int stacklevel=2) -> ()",
)
