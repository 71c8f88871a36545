"""Whether the arguments of a call fit a schema, and what must be done to them if so.

Each implicit conversion has a cost. Of an operator's overloads, the cheapest one is called.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from workbench.jit import types
from workbench.jit.operators.schemas import REQUIRED, Parameter, Schema
from workbench.jit.types import BOOL, COMPLEX, DEVICE, FLOAT, INT, NONE, NUMBER, STR, TENSOR, Type
from workbench.spec import devices
from workbench.tensor import Tensor

Converter: TypeAlias = Callable[[Any], Any]
# A cost, and the conversion if there is one.
Fit: TypeAlias = tuple[int, Converter | None]
# What `t` and `k` stand for in this call.
Variables: TypeAlias = dict[str, Type]


def tensor_to_int(tensor: Tensor) -> int:
    """A tensor where an operator wants an integer. A fraction is refused, not rounded."""
    if tensor.is_floating_point() or tensor.is_complex():
        raise RuntimeError(f"Cannot input the tensor {tensor._spec} as an integral argument")
    return int(tensor)


_CONVERSIONS: dict[tuple[Type, Type], Fit] = {
    **{(number, NUMBER): (1, None) for number in (INT, FLOAT, COMPLEX)},
    (BOOL, NUMBER): (2, None),
    (STR, DEVICE): (2, devices.device),
    (INT, FLOAT): (3, float),
    (NUMBER, FLOAT): (3, float),
    (NUMBER, INT): (4, int),
    (TENSOR, NUMBER): (10, lambda tensor: tensor.item()),
    (TENSOR, FLOAT): (11, float),
    (TENSOR, INT): (12, tensor_to_int),
}


class Match(NamedTuple):
    cost: int
    # For each argument, the positional ones first. None for an extra one of a variadic operator.
    parameters: list[Parameter | None]
    converters: list[Converter | None]
    # The position from which the arguments are gathered into one list, as in `x.view(2, 3)`.
    gather_from: int | None
    result: Type


def unless_none(convert: Converter) -> Converter:
    return lambda value: None if value is None else convert(value)


def _fit(given: Type, wanted: Type, variables: Variables, repeat: int = 0) -> Fit | None:
    if wanted.kind == "Variable":
        if wanted.name not in variables:
            variables[wanted.name] = given
        return (0, None) if types.is_subtype(given, variables[wanted.name]) else None
    if given == wanted or given == types.UNKNOWN or wanted == types.ANY:
        return 0, None
    if wanted.kind == "Union":
        if given == NONE:
            return 0, None
        inner = _fit(types.without(given, NONE), types.without(wanted, NONE), variables, repeat)
        return inner and (inner[0], inner[1] and unless_none(inner[1]))
    if wanted.kind == "List":
        return _fit_list(given, wanted.parts[0], variables, repeat)
    if given.kind == wanted.kind and len(given.parts) == len(wanted.parts) > 0:
        pairs = zip(given.parts, wanted.parts, strict=True)
        return (0, None) if all(_fit(*pair, variables) == (0, None) for pair in pairs) else None
    return _CONVERSIONS.get((given, wanted))


def _fit_list(given: Type, element: Type, variables: Variables, repeat: int) -> Fit | None:
    if given.kind == "List":
        if element.kind == "Variable" and element.name in variables:
            same = types.is_subtype(given, types.list_of(variables[element.name]))
            return (0, None) if same else None
        fit = _fit(given.parts[0], element, variables)
        if fit is None or (convert := fit[1]) is None:
            return fit
        return fit[0], lambda values: list(map(convert, values))
    if given.kind == "Tuple":
        fits = [fit for part in given.parts if (fit := _fit(part, element, variables))]
        if len(fits) < len(given.parts):
            return None
        cost, converters = 2 + max((fit[0] for fit in fits), default=0), [fit[1] for fit in fits]
        if not any(converters):
            return cost, list
        return cost, lambda values: converted(values, converters)
    if repeat and (fit := _fit(given, element, variables)):
        first = fit[1] or (lambda value: value)
        return 1 + fit[0], lambda value: [first(value)] * repeat
    return None


def converted(values: Sequence[Any], converters: Sequence[Converter | None]) -> list[Any]:
    pairs = zip(values, converters, strict=True)
    return [value if convert is None else convert(value) for value, convert in pairs]


def _substitute(pattern: Type, variables: Variables) -> Type:
    if pattern.kind == "Variable":
        return variables.get(pattern.name, types.UNKNOWN)
    parts = tuple(_substitute(part, variables) for part in pattern.parts)
    return types.union(parts) if pattern.kind == "Union" else replace(pattern, parts=parts)


def match(schema: Schema, given: Sequence[Type], keywords: Mapping[str, Type]) -> Match | None:
    """How to call `schema` with arguments of these types, or None if they do not fit."""
    positional = [each for each in schema.parameters if not each.keyword_only]
    last, gather_from = len(positional) - 1, None
    if (
        0 <= last < len(given)
        and positional[last].type == types.list_of(INT)
        and not positional[last].repeat
        and all(each in (INT, NUMBER) for each in given[last:])
    ):
        gather_from, given = last, [*given[:last], types.tuple_of(given[last:])]
    if len(given) > len(positional) and not schema.is_variadic:
        return None
    left = {each.name: each for each in schema.parameters[min(len(given), len(positional)) :]}
    if not keywords.keys() <= left.keys() or any(
        each.default is REQUIRED and name not in keywords for name, each in left.items()
    ):
        return None
    parameters: list[Parameter | None] = [*positional, *[None] * len(given)][: len(given)]
    parameters += [left[name] for name in keywords]
    variables: Variables = {}
    cost, converters = 0, []
    for each, parameter in zip([*given, *keywords.values()], parameters, strict=True):
        fit = _fit(each, parameter.type, variables, parameter.repeat) if parameter else (0, None)
        if fit is None:
            return None
        cost += fit[0]
        converters.append(fit[1])
    return Match(cost, parameters, converters, gather_from, _substitute(schema.result, variables))
