"""An operator's signature, in aten's notation: `(Tensor self, int[2] size, *, int? n=None) -> int`.

`T?` is optional, `T[]` is a list, and `int[2]` also takes one number for both. `t` and `k` stand
for any type, `...` for any more arguments, and `T!` marks an argument that is written to.
"""

from __future__ import annotations

import ast
import re
from functools import cache
from typing import Any, NamedTuple

from workbench.jit import types
from workbench.jit.operators.codes import DECODERS
from workbench.jit.types import Type

REQUIRED: Any = object()
_OPTIONS = "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None"
_PLAIN = {
    "Scalar": types.NUMBER,
    "t": Type("Variable", name="t"),
    "k": Type("Variable", name="k"),
    **dict.fromkeys([*DECODERS, "QScheme"], types.INT),
}


class Parameter(NamedTuple):
    name: str
    type: Type
    default: Any
    keyword_only: bool
    # How often a lone number is repeated to make a list. 0 if it may not stand for one.
    repeat: int
    # "ScalarType", "Layout" or "MemoryFormat", for an integer that stands for one of those.
    code: str | None


class Schema(NamedTuple):
    name: str
    signature: str
    parameters: tuple[Parameter, ...]
    result: Type
    is_variadic: bool

    def __str__(self) -> str:
        return self.name + self.signature


def _split(text: str) -> list[str]:
    """Cut at the commas that are outside all brackets."""
    pieces, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += character
    return [piece.strip() for piece in pieces if piece.strip()]


@cache
def _type(text: str) -> Type:
    if text.endswith("?"):
        return types.optional(_type(text[:-1]))
    if text.endswith("]"):
        return types.list_of(_type(text[: text.rindex("[")]))
    if text.startswith("Dict("):
        return types.dict_of(*map(_type, _split(text[5:-1])))
    if text.startswith("("):
        members = [piece.partition(" ") for piece in _split(text[1:-1])]
        parts, fields = [_type(each[0]) for each in members], [each[2] for each in members]
        return types.tuple_of(parts, "", filter(None, fields)) if parts else types.NONE
    return _PLAIN.get(text) or Type(text)


def _parameter(text: str, keyword_only: bool) -> Parameter:
    declaration, has_default, default = text.partition("=")
    spelling, name = declaration.replace("!", "").rsplit(" ", 1)
    size = re.search(r"\[(\d)\]", spelling)
    repeat, code = int(size[1]) if size else 0, spelling.rstrip("?")
    value = ast.literal_eval(default) if has_default else REQUIRED
    if repeat and isinstance(value, int):
        value = [value] * repeat
    return Parameter(
        name, _type(spelling), value, keyword_only, repeat, code if code in DECODERS else None
    )


def parse(name: str, signature: str) -> Schema:
    signature = signature.replace("OPTIONS", _OPTIONS)
    arguments, result = signature.split(" -> ")
    pieces = _split(arguments[1:-1])
    star = pieces.index("*") if "*" in pieces else len(pieces)
    parameters = [
        _parameter(piece, position > star)
        for position, piece in enumerate(pieces)
        if piece not in ("*", "...")
    ]
    return Schema(name, signature, tuple(parameters), _type(result), "..." in pieces)
