"""float16 and bfloat16 to and from float32 in integer arithmetic, which every processor has."""

from workbench.kernels.expression import Expr, cast, where
from workbench.kernels.scalar import isnan, reinterpret
from workbench.spec.dtypes import bfloat16, dtype, float32, int16, int32

# float16 has 10 fraction bits and an exponent bias of 15; float32 has 23 and 127.
_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL = 2.0**-14


def decode(stored: Expr, half: dtype) -> Expr:
    bits = cast(stored, int32)
    if half is bfloat16:
        return reinterpret(bits << 16, float32)
    size = bits & 0x7FFF
    normal = (size << 13) + where(size >= 0x7C00, cast(2 * _REBIAS, int32), _REBIAS)
    subnormal = reinterpret(cast(size, float32) * 2.0**-24, int32)
    return reinterpret(where(size < 0x400, subnormal, normal) | ((bits >> 15) << 31), float32)


def encode(value: Expr, half: dtype) -> Expr:
    bits = reinterpret(value, int32)
    if half is bfloat16:
        return cast(where(isnan(value), 0x7FC0, round_to_even(bits, 16)), int16)
    normal = round_to_even((bits & 0x7FFFFFFF) - _REBIAS, 13)
    # Floats near 0.5 are 2**-24 apart, as subnormal halves are: the addition does the rounding.
    subnormal = reinterpret(abs(value) + 0.5, int32) & 0x7FF
    size = where(abs(value) < _SMALLEST_NORMAL, subnormal, where(normal > 0x7C00, 0x7C00, normal))
    return cast(where(isnan(value), 0x7E00, size) | ((bits >> 16) & 0x8000), int16)


def round_to_even(bits: Expr, dropped: int) -> Expr:
    return (bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) >> dropped


def expand_halves(step: Expr) -> Expr | None:
    """A rewrite rule for back ends that have no conversion instructions."""
    if step.op == "decode":
        return decode(step.args[0], step.detail)
    return encode(step.args[0], step.detail) if step.op == "encode" else None
