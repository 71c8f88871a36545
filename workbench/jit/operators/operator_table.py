"""From an operator's name and the types of its arguments to the function that runs it.

These tables are all that a script can call: no name from an archive is ever looked up elsewhere.
"""

from __future__ import annotations

import importlib
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import resources
from types import FunctionType
from typing import Any

from workbench.formats.torchscript import NEWEST_VERSION
from workbench.jit import types as script_types
from workbench.jit.operators import schemas
from workbench.jit.operators.codes import DECODERS, encode
from workbench.jit.operators.operator_registry import ADAPTERS, DEFINED, PUBLIC_API
from workbench.jit.operators.overload_resolution import (
    Converter,
    Match,
    converted,
    match,
    unless_none,
)
from workbench.jit.operators.schemas import Schema
from workbench.jit.operators.versions import old_overloads
from workbench.jit.types import Type
from workbench.kinds.compressed import CompressedTensor
from workbench.kinds.per_channel import PerChannelTensor
from workbench.kinds.quantized import QuantizedTensor
from workbench.kinds.sparse_tensor import SparseTensor
from workbench.nn import functional
from workbench.spec import kinds
from workbench.tensor import Tensor

_MODULES = ["numbers", "containers", "properties"]
_MODULES += [f"adapters.{name}_adapters" for name in ("tensor", "layer", "loss", "sequence")]
_IN_PLACE = re.compile(r".*[^_]_|__i(and|or|xor|lshift|rshift)__")
_COMPOUND_CLASSES = SparseTensor, CompressedTensor, QuantizedTensor, PerChannelTensor
# These write to running statistics, to a gradient, or to the state of the library.
_WRITERS = {"batch_norm", "instance_norm", "backward", "retain_grad", "_assert_async"}


class UnknownOperator(TypeError):
    """The library has no operator of this name."""


class NoOverload(TypeError):
    """The operator exists, but does not take these arguments."""


@dataclass(frozen=True, slots=True)
class Operator:
    """One overload, prepared for one way of calling it."""

    name: str
    function: Callable[..., Any]
    result: Type
    schema: Schema
    # The schema's type for each argument of the call, the positional ones first.
    wanted: tuple[Type, ...]
    # Whether it has an effect besides its result.
    mutates: bool


@cache
def tensor_signatures() -> dict[str, list[str]]:
    """The contents of schemas.txt, by qualified name. A signature is parsed at its first use."""
    for module in _MODULES:
        importlib.import_module(f"{__package__}.{module}")
    text = resources.files(__package__).joinpath("schemas.txt").read_text()
    found = defaultdict(list)
    for names, signature in re.findall(r"^(\w.*?): (.*)", text.replace("\n    ", " "), re.M):
        for name in names.split():
            found[f"aten::{name.rstrip('=')}"].append(signature)
            if name.endswith("="):
                added = ", Tensor! out) ->" if "*" in signature else ", *, Tensor! out) ->"
                found[f"aten::{name[:-1]}"].append(signature.replace(") ->", added))
    return dict(found)


def exists(name: str) -> bool:
    """Whether the library has the operator with this qualified name, such as "aten::add"."""
    return name in tensor_signatures() or name in DEFINED


def is_in_place(name: str) -> bool:
    """True for "aten::add_" and "aten::__iand__", and not for "aten::__and__"."""
    return _IN_PLACE.fullmatch(name.partition("::")[2]) is not None


def library_function(name: str) -> Any:
    """The function that the library has under one of aten's names, or None."""
    prefix, _, rest = name.partition("_")
    if prefix in ("linalg", "fft", "special"):
        return getattr(getattr(PUBLIC_API, prefix), rest, None)
    if isinstance(function := getattr(PUBLIC_API, name, None), FunctionType):
        return function
    method = vars(Tensor).get(name)
    if isinstance(method, property):
        return method.fget
    if method is not None:
        # Sparse and quantized tensors have methods of their own.
        if any(name in vars(kind) for kind in _COMPOUND_CLASSES):
            return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)
        return method
    return getattr(functional, name, None)


@cache
def overloads(name: str, version: int = NEWEST_VERSION) -> list[tuple[Schema, Any]]:
    """Each schema with its function, which is None for those of schemas.txt."""
    if not exists(name):
        raise UnknownOperator(f"the operator {name} is not implemented")
    found: list[tuple[str, Any]] = [*old_overloads(name, version)]
    found += [(signature, None) for signature in tensor_signatures().get(name, ())]
    return [(schemas.parse(name, text), run) for text, run in [*found, *DEFINED.get(name, ())]]


def keyword_name(name: str, keyword: str) -> str:
    """aten's word for a keyword of the Python function: `input` is usually `self`."""
    known = {each.name for schema, _ in overloads(name) for each in schema.parameters}
    synonyms = {"input": "self", "axis": "dim", "keepdims": "keepdim"}
    return keyword if keyword in known else synonyms.get(keyword, keyword)


def resolve(
    name: str,
    types: Sequence[Type],
    keywords: Mapping[str, Type] | None = None,
    version: int = NEWEST_VERSION,
) -> Operator:
    """The overload of `name` that suits these arguments, in an archive of this version."""
    return _resolve(name, tuple(types), tuple((keywords or {}).items()), version)


def _resolve(
    name: str, types: tuple[Type, ...], keywords: tuple[tuple[str, Type], ...], version: int
) -> Operator:
    # Two classes of one name are equal types with different definitions, so must not be cached.
    has_definition = any(map(_has_definition, [*types, *dict(keywords).values()]))
    return (_choose if has_definition else _choose_once)(name, types, keywords, version)


def _has_definition(of: Type) -> bool:
    return of.definition is not None or any(map(_has_definition, of.parts))


def _choose(
    name: str, types: tuple[Type, ...], named: tuple[tuple[str, Type], ...], version: int
) -> Operator:
    keywords, choices = dict(named), overloads(name, version)
    fitting = [
        (found, schema, function)
        for schema, function in choices
        if (found := match(schema, types, keywords))
    ]
    if not fitting:
        given = ", ".join([*map(repr, types), *(f"{key}={each}" for key, each in named)])
        listed = "".join(f"\n  {schema}" for schema, _ in choices)
        raise NoOverload(f"{name} does not take ({given}). It takes:{listed}")
    best, schema, defined = min(fitting, key=lambda each: each[0].cost)
    plain, result = name.partition("::")[2], best.result
    if any(each.cost == best.cost and each.result != result for each, _, _ in fitting):
        result = script_types.UNKNOWN if script_types.UNKNOWN in types else result
    own = defined or ADAPTERS.get(plain)
    function = _bind(own or library_function(plain), schema, best, tuple(keywords), bool(own))
    wanted = [each.type if each else script_types.ANY for each in best.parameters]
    if (start := best.gather_from) is not None:
        wanted[start : start + 1] = [script_types.INT] * (len(types) - start)
    mutates = "!" in schema.signature or plain in _WRITERS or is_in_place(name)
    mutates = mutates or schema.result == script_types.NONE
    return Operator(name, function, result, schema, tuple(wanted), mutates)


_choose_once = lru_cache(maxsize=4096)(_choose)


def _then(first: Converter | None, second: Converter) -> Converter:
    return second if first is None else lambda value: second(first(value))


def _bind(
    function: Any, schema: Schema, call: Match, keywords: tuple[str, ...], fill: bool
) -> Callable[..., Any]:
    """Wrap `function` to take the arguments as the call gives them. `fill` adds the defaults."""
    converters = [
        _then(convert, unless_none(DECODERS[each.code])) if each and each.code else convert
        for each, convert in zip(call.parameters, call.converters, strict=True)
    ]
    count, gather_from = len(converters) - len(keywords), call.gather_from
    # Keywords for positional parameters become positions, since the library's names may differ.
    later = [each for each in schema.parameters if not each.keyword_only][count:]
    while later and not fill and later[-1].name not in keywords:
        later.pop()
    defaults = [each.default for each in later]
    finish = _finisher(schema)
    if not (keywords or finish or any(converters)):
        return (lambda *args: function(*args, *defaults)) if later else function

    def run(*args: Any, **kwargs: Any) -> Any:
        if gather_from is not None:
            args = (*args[:gather_from], args[gather_from:])
        values = converted([*args, *map(kwargs.__getitem__, keywords)], converters)
        if keywords:
            kwargs = dict(zip(keywords, values[count:], strict=True))
            values[count:] = [kwargs.pop(each.name, each.default) for each in later]
            kwargs = {key: each for key, each in kwargs.items() if _matters(key, each)}
        else:
            values += defaults
        result = function(*values, **kwargs)
        return finish(result) if finish else result

    return run


def _matters(keyword: str, value: Any) -> bool:
    """Archives spell out options that change nothing, and that not every function takes."""
    return value is not None and value is not kinds.strided and keyword != "pin_memory"


def _finisher(schema: Schema) -> Converter | None:
    """The library returns tuples and dtypes where a script wants lists and codes."""
    if schema.result.kind == "List" and "!" not in schema.signature:
        return list
    return encode if schema.signature.endswith((*DECODERS, "QScheme")) else None
