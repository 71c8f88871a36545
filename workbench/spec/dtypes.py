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
        self.is_signed = not name.startswith(("bool", "uint", "float8_e8m0"))

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """NumPy's dtype of the same name."""
        if self in BEYOND_NUMPY:
            import ml_dtypes  # Only now: it can take longer to import than all the rest.

            return cast("np.dtype[Any]", np.dtype(getattr(ml_dtypes, self.name)))
        return np.dtype(self.name)

    def to_real(self) -> dtype:
        """The dtype of this dtype's real part."""
        return {complex32: float16, complex64: float32, complex128: float64}.get(self, self)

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

uint16 = dtype("uint16", Kind.INTEGER, 2)
uint32 = dtype("uint32", Kind.INTEGER, 4)
uint64 = dtype("uint64", Kind.INTEGER, 8)
# e: exponent bits; m: fraction bits; fn: no infinity; uz: one zero only; u: no sign.
float8_e4m3fn = dtype("float8_e4m3fn", Kind.FLOAT, 1)
float8_e4m3fnuz = dtype("float8_e4m3fnuz", Kind.FLOAT, 1)
float8_e5m2 = dtype("float8_e5m2", Kind.FLOAT, 1)
float8_e5m2fnuz = dtype("float8_e5m2fnuz", Kind.FLOAT, 1)
float8_e8m0fnu = dtype("float8_e8m0fnu", Kind.FLOAT, 1)
complex32 = dtype("complex32", Kind.COMPLEX, 4)

INTEGERS = (uint8, int8, int16, int32, int64)
HALVES = (float16, bfloat16)
# Those that every op is written for.
ALL = (bool, *INTEGERS, *HALVES, float32, float64, complex64, complex128)

WIDE_UNSIGNED = (uint16, uint32, uint64)
FLOAT8 = (float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz, float8_e8m0fnu)
# Those that files and images bring.
RARE = (*WIDE_UNSIGNED, *FLOAT8, complex32)
# These are moved, converted and tested for equality, but have no arithmetic.
STORAGE_ONLY = (uint64, *FLOAT8, complex32)
BEYOND_NUMPY = (bfloat16, *FLOAT8, complex32)

DTypeLike: TypeAlias = dtype | str | type | np.dtype[Any]

_SPELLINGS: dict[object, dtype] = {
    **{each.name: each for each in (*ALL, *RARE)},
    **{each.numpy.type: each for each in (*ALL, *RARE) if each not in BEYOND_NUMPY},
    "short": int16,
    "int": int32,
    "long": int64,
    "half": float16,
    "float": float32,
    "double": float64,
    "chalf": complex32,
    "cfloat": complex64,
    "cdouble": complex128,
    builtins.bool: bool,
    int: int64,
    float: float64,
    complex: complex128,
    np.longlong: int64,
    np.ulonglong: uint64,
}

_default = float32


def as_dtype(value: DTypeLike) -> dtype:
    """The dtype that a user means by `wb.half`, `"half"`, `np.float16` or a NumPy dtype."""
    if type(value) is dtype:  # Not a subclass: dense tensors cannot have a quantized dtype.
        return value
    key = value.type if isinstance(value, np.dtype) else value
    found = _SPELLINGS.get(key) if isinstance(key, (str, type)) else None
    if found is None and isinstance(key, type) and key.__module__ == "ml_dtypes":
        found = _SPELLINGS.get(key.__name__)
    if found is None:
        supported = ", ".join(each.name for each in (*ALL, *RARE))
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
    if chosen in FLOAT8:
        raise TypeError(f"{chosen.name} has no arithmetic, so it cannot be the default type")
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
    if low is not high and (low in RARE or high in RARE):
        return _promote_rare(low, high)
    if low is float64 and high is complex64:
        return complex128
    if {low, high} == {uint8, int8}:
        return int16
    if {low, high} == {float16, bfloat16}:
        return float32
    return high


def _promote_rare(low: dtype, high: dtype) -> dtype:
    if low in FLOAT8 or high in FLOAT8 or low.kind is high.kind is Kind.INTEGER:
        raise RuntimeError(
            f"Promotion of {low.name} and {high.name} is not supported: convert one with .to()"
        )
    if high is complex32 and low in (bfloat16, float32, float64):
        return low.to_complex()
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
    """The dtype that arithmetic uses: floats of fewer than 32 bits are computed in 32."""
    if stored in HALVES or stored in FLOAT8:
        return float32
    return complex64 if stored is complex32 else stored
