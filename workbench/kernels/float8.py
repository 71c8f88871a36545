"""The 8-bit floats to and from float32, in integer arithmetic. No back end has to know them."""

import math
from typing import NamedTuple

from workbench.kernels.expression import Expr, cast, where
from workbench.kernels.halves import round_to_even
from workbench.kernels.scalar import isnan, minimum, reinterpret, rint
from workbench.spec import dtypes
from workbench.spec.dtypes import float32, int32, uint8

_SIGN = 0x80


class _Format(NamedTuple):
    fraction_bits: int
    bias: int
    # The bytes for a number that is too large, and for NaN. Where there is only one zero, NaN
    # takes the place of the negative one.
    overflow: int
    nan: int


_FORMATS = {
    dtypes.float8_e4m3fn: _Format(3, 7, overflow=0x7E, nan=0x7F),  # It stops at its largest.
    dtypes.float8_e5m2: _Format(2, 15, overflow=0x7C, nan=0x7F),  # It has an infinity.
    dtypes.float8_e4m3fnuz: _Format(3, 8, overflow=_SIGN, nan=_SIGN),
    dtypes.float8_e5m2fnuz: _Format(2, 16, overflow=_SIGN, nan=_SIGN),
}


def _decode(bits: Expr, type: dtypes.dtype) -> Expr:
    if type is dtypes.float8_e8m0fnu:  # Only an exponent, which is float32's.
        power = where(bits == 0, 2.0**-127, reinterpret(bits << 23, float32))
        return where(bits == 0xFF, math.nan, power)
    fraction_bits, bias, overflow, nan = _FORMATS[type]
    size = bits & 0x7F
    normal = reinterpret((size << (23 - fraction_bits)) + ((127 - bias) << 23), float32)
    subnormal = cast(size, float32) * 2.0 ** (1 - bias - fraction_bits)
    value = where(size < 1 << fraction_bits, subnormal, normal)
    if type is dtypes.float8_e5m2:
        value = where(size == overflow, math.inf, value)
    is_nan = bits == nan if nan == _SIGN else size > overflow
    return where(is_nan, math.nan, where(bits < _SIGN, value, -value))


def _encode(value: Expr, type: dtypes.dtype) -> Expr:
    bits = reinterpret(value, int32)
    magnitude = minimum(bits & 0x7FFFFFFF, 0x7F800000)  # NaN is as large as infinity.
    if type is dtypes.float8_e8m0fnu:
        return where(magnitude <= 1 << 22, 0, (magnitude + (1 << 22)) >> 23)
    fraction_bits, bias, overflow, nan = _FORMATS[type]
    normal = round_to_even(magnitude - ((127 - bias) << 23), 23 - fraction_bits)
    is_small = abs(value) < 2.0 ** (1 - bias)
    subnormal = rint(where(is_small, abs(value), 0.0) * 2.0 ** (bias - 1 + fraction_bits))
    size = where(is_small, cast(subnormal, int32), minimum(normal, overflow))
    size = where(isnan(value), nan, size)
    signed = size | ((bits >> 24) & _SIGN)
    return where(size == 0, 0, signed) if nan == _SIGN else signed


def expand_float8(step: Expr) -> Expr | None:
    """A rewrite rule that spells out the conversions."""
    if step.op not in ("decode", "encode") or step.detail not in dtypes.FLOAT8:
        return None
    if step.op == "decode":
        return _decode(cast(step.args[0], int32), step.detail)
    return cast(_encode(step.args[0], step.detail), uint8)
