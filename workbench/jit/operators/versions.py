"""Operators whose meaning has changed. An archive's version says which meaning it has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.ops.pointwise import arithmetic
from workbench.ops.tensors import attributes, factories
from workbench.tensor import Tensor


def _rounding(input: Tensor, other: Any) -> str | None:
    """Division of integers used to give an integer."""
    dtype = attributes.result_type(input, other)
    return None if dtype.is_floating_point or dtype.is_complex else "trunc"


def _div(input: Tensor, other: Any, out: Tensor | None = None) -> Tensor:
    return arithmetic.div(input, other, rounding_mode=_rounding(input, other), out=out)


def _div_(input: Tensor, other: Any) -> Tensor:
    return input.div_(other, rounding_mode=_rounding(input, other))


def _full(size: list[int], value: Any, **options: Any) -> Tensor:
    """The result used to be floating point, whatever the value."""
    return factories.full(size, value if "dtype" in options else value * 1.0, **options)


def _linspace(start: Any, end: Any, steps: int | None, **options: Any) -> Tensor:
    return factories.linspace(start, end, 100 if steps is None else steps, **options)


def _logspace(start: Any, end: Any, steps: int | None, base: float, **options: Any) -> Tensor:
    return factories.logspace(start, end, 100 if steps is None else steps, base, **options)


_DIVISIONS = ["(Tensor self, Tensor other) -> Tensor", "(Tensor self, Scalar other) -> Tensor"]
_SPACED = "(Scalar start, Scalar end, int? steps=None{}, *, OPTIONS) -> Tensor"
# The first version with today's meaning, and the function and the signatures before that.
_CHANGES: dict[str, tuple[int, Callable[..., Any], list[str]]] = {
    "aten::div": (4, _div, [*_DIVISIONS, "(Tensor self, Tensor other, *, Tensor! out) -> Tensor"]),
    "aten::div_": (4, _div_, _DIVISIONS),
    "aten::full": (5, _full, ["(int[] size, Scalar fill_value, *, OPTIONS) -> Tensor"]),
    "aten::linspace": (8, _linspace, [_SPACED.format("")]),
    "aten::logspace": (9, _logspace, [_SPACED.format(", float base=10.0")]),
}


def changes_meaning(name: str, version: int) -> bool:
    """Whether the operator `name` may do something else in an archive of this version."""
    return name in _CHANGES and version < _CHANGES[name][0]


def old_overloads(name: str, version: int) -> list[tuple[str, Callable[..., Any]]]:
    """The overloads that come before today's in an archive of this version."""
    if not changes_meaning(name, version):
        return []
    _, function, signatures = _CHANGES[name]
    return [(signature, function) for signature in signatures]
