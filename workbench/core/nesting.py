"""Finding the tensors in a function's arguments or result."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, is_dataclass

from workbench.core.base import Tensor
from workbench.spec.kinds import strided


def tensors_in(value: object, around: tuple[int, ...] = ()) -> Iterator[Tensor]:
    """The tensors in nested lists, tuples, mappings and dataclasses, which may hold themselves."""
    if isinstance(value, Tensor):
        yield value
    elif (parts := _parts(value)) and id(value) not in around:
        around = (*around, id(value))
        for part in parts:
            if not isinstance(part, int | float):
                yield from tensors_in(part, around)


def dense_tensors(value: object) -> Iterator[Tensor]:
    """As `tensors_in`, but sparse and quantized ones are left out."""
    return (x for x in tensors_in(value) if x.layout is strided and not x.is_quantized)


def _parts(value: object) -> Collection[object]:
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, Mapping):
        return value.values()
    if is_dataclass(value):
        return [getattr(value, field.name, None) for field in fields(value)]
    return ()
