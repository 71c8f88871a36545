"""The element types, and PyTorch's rules for mixing them."""

from __future__ import annotations

import builtins
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np

from workbench.spec.caching import clear_plans

Number: TypeAlias = builtins.bool | int | float | complex


class Kind(IntEnum):
    """When kinds meet, the higher one wins, whatever the sizes."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class dtype:
    """The type of a tensor's elements, such as `wb.float32`."""

    def __init__(self, name: str, kind: Kind, itemsize: int) -> None:
        self.name = name
        self.kind = kind
        self.itemsize = itemsize
        self.is_floating_point = kind is Kind.FLOAT
        self.is_complex = kind is Kind.COMPLEX
        self.is_signed = name not in ("bool", "uint8")

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """NumPy's dtype of the same name."""
        if self is bfloat16:
            import ml_dtypes  # Only now: it can take longer to import than all the rest.

            return cast("np.dtype[Any]", np.dtype(ml_dtypes.bfloat16))
        return np.dtype(self.name)

    def to_real(self) -> dtype:
        """The dtype of this dtype's real part."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> dtype:
        """The smallest complex dtype that holds this floating-point dtype."""
        if self.kind < Kind.FLOAT:
            raise RuntimeError(f"{self} has no complex counterpart")
        return promote_types(self, complex64)

    def __repr__(self) -> str:
        # Printed tensors are PyTorch's text to the character, so they can be compared.
        return f"torch.{self.name}"

    def __reduce__(self) -> str:
        return self.name


bool = dtype("bool", Kind.BOOL, 1)
uint8 = dtype("uint8", Kind.INTEGER, 1)
int8 = dtype("int8", Kind.INTEGER, 1)
int16 = dtype("int16", Kind.INTEGER, 2)
int32 = dtype("int32", Kind.INTEGER, 4)
int64 = dtype("int64", Kind.INTEGER, 8)
float16 = dtype("float16", Kind.FLOAT, 2)
bfloat16 = dtype("bfloat16", Kind.FLOAT, 2)
float32 = dtype("float32", Kind.FLOAT, 4)
float64 = dtype("float64", Kind.FLOAT, 8)
complex64 = dtype("complex64", Kind.COMPLEX, 8)
complex128 = dtype("complex128", Kind.COMPLEX, 16)

INTEGERS = (uint8, int8, int16, int32, int64)
HALVES = (float16, bfloat16)
ALL = (bool, *INTEGERS, *HALVES, float32, float64, complex64, complex128)

DTypeLike: TypeAlias = dtype | str | type | np.dtype[Any]

_SPELLINGS: dict[object, dtype] = {
    **{each.name: each for each in ALL},
    **{each.numpy.type: each for each in ALL if each is not bfloat16},
    "short": int16,
    "int": int32,
    "long": int64,
    "half": float16,
    "float": float32,
    "double": float64,
    "cfloat": complex64,
    "cdouble": complex128,
    builtins.bool: bool,
    int: int64,
    float: float64,
    complex: complex128,
    np.longlong: int64,
}

_default = float32


def as_dtype(value: DTypeLike) -> dtype:
    """The dtype that a user means by `wb.half`, `"half"`, `np.float16` or a NumPy dtype."""
    if type(value) is dtype:  # Not a subclass: dense tensors cannot have a quantized dtype.
        return value
    key = value.type if isinstance(value, np.dtype) else value
    found = _SPELLINGS.get(key) if isinstance(key, (str, type)) else None
    if found is None and getattr(key, "__name__", "") == "bfloat16" and key is bfloat16.numpy.type:
        return bfloat16
    if found is None:
        supported = ", ".join(each.name for each in ALL)
        raise TypeError(f"{value!r} is not a supported dtype; the dtypes are {supported}")
    return found


def names_a_dtype(text: str) -> builtins.bool:
    return text in _SPELLINGS


def get_default_dtype() -> dtype:
    """The dtype that Python floats and the factories take, `wb.float32` at the start."""
    return _default


def set_default_dtype(d: DTypeLike) -> None:
    """Choose the dtype that Python floats and the factories take."""
    global _default
    chosen = as_dtype(d)
    if not chosen.is_floating_point:
        raise TypeError(f"only floating-point types are supported as the default type, got {d}")
    _default = chosen
    clear_plans()


def of_number_type(number_type: type) -> dtype:
    """The dtype that a Python number of this type takes when nothing else decides."""
    if number_type is float:
        return _default
    if number_type is complex:
        return _default.to_complex()
    return _SPELLINGS[number_type]


def promote_types(type1: DTypeLike, type2: DTypeLike) -> dtype:
    """The smallest dtype of the higher kind that holds both dtypes."""
    low, high = sorted((as_dtype(type1), as_dtype(type2)), key=lambda d: (d.kind, d.itemsize))
    if low is float64 and high is complex64:
        return complex128
    if {low, high} == {uint8, int8}:
        return int16
    if {low, high} == {float16, bfloat16}:
        return float32
    return high


def promote_ranked(ranks: Iterable[Iterable[dtype]]) -> dtype:
    """Promote groups of dtypes, most important first: dimensioned, 0-d, Python numbers.

    A later group matters only if it is of a higher kind, which is why a float32 tensor
    times a Python float stays float32.
    """
    result: dtype | None = None
    for group in reversed([list(group) for group in ranks]):
        if not group:
            continue
        winner = group[0]
        for other in group[1:]:
            winner = promote_types(winner, other)
        if result is None or winner.kind >= result.kind:
            result = winner
        elif winner.is_floating_point:
            result = winner.to_complex()
        elif winner is bool or not result.is_complex:
            result = promote_types(winner, result)
    assert result is not None
    return result


def can_cast(from_: DTypeLike, to: DTypeLike) -> builtins.bool:
    """Whether a result of one dtype may be written into a tensor of another."""
    return as_dtype(from_).kind <= as_dtype(to).kind


def in_registers(stored: dtype) -> dtype:
    """The dtype that arithmetic uses: half types are stored in 16 bits but computed in 32."""
    return float32 if stored in HALVES else stored
