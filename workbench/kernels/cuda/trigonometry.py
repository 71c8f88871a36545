"""float32 sine, cosine and tangent that reduce large angles in integers, not in float64.

An angle is `digits * 2**exponent`. Of the bits of 1 / (2 pi), the early ones then make whole
turns, which do not matter, and the late ones make too little to matter: 96 in between are enough.
"""

import math

from workbench.kernels.cpu.elementary import PI, polynomial
from workbench.kernels.expression import Expr, cast, constant, where
from workbench.kernels.scalar import fma, reinterpret
from workbench.spec.dtypes import float32, int32, int64

_LOW_HALF = (1 << 32) - 1
# 1 / (2 pi) in words of 32 bits, after one word of zeros.
_TURN_WORDS = [int(2 ** (32 * k) / (2 * PI)) & _LOW_HALF for k in range(8)]
_RADIANS_PER_UNIT = math.pi / 2 / 2**62


def _reduce(size: Expr) -> tuple[Expr, Expr]:
    """The number of quarter turns in a positive angle, and the rest, between -pi/4 and pi/4."""
    bits = reinterpret(size, int32)
    digits = cast((bits & 0x7FFFFF) | 0x800000, int64)
    skipped = where(size < 0.75, 0, (bits >> 23) - (150 - 32))
    words = [constant(word, int64) for word in _TURN_WORDS[:4]]
    for first in range(1, 5):
        later = _TURN_WORDS[first : first + 4]
        words = [where(skipped >= 32 * first, *pair) for pair in zip(later, words, strict=True)]
    shift = cast(32 - (skipped & 31), int64)
    high, middle, low = (((words[k] << 32 | words[k + 1]) >> shift) & _LOW_HALF for k in range(3))
    # A whole turn is 2**64, so whole turns drop out as the integers wrap round.
    turns = (digits * high << 32) + digits * middle + (digits * low >> 32)
    quarters = (turns + (1 << 61)) >> 62
    rest = turns - (quarters << 62)
    coarse = cast(rest, float32)
    fine = cast(rest - cast(coarse, int64), float32)
    unit = constant(_RADIANS_PER_UNIT, float32)
    angle = fma(coarse, unit, fma(coarse, _RADIANS_PER_UNIT - unit.detail, fine * unit))
    # Multiplying by zero turns an infinite angle into NaN, and passes a NaN on.
    angle = where(size < 0.75, size, fma(size, 0, angle))
    return where(size < 0.75, 0, cast(quarters, int32)), angle


def _sine(quarters: Expr, angle: Expr) -> Expr:
    square = angle * angle
    odd = polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 5)])
    even = polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in range(6)])
    value = where((quarters & 1) == 0, fma(angle * square, odd, angle), even)
    return where((quarters & 2) == 0, value, -value)


def expand_trigonometry(step: Expr) -> Expr | None:
    """A rewrite rule."""
    if step.op not in ("sin", "cos", "tan") or step.dtype is not float32:
        return None
    (x,) = step.args
    quarters, angle = _reduce(abs(x))
    sine, cosine = _sine(quarters, angle), _sine(quarters + 1, angle)
    sine = where(reinterpret(x, int32) < 0, -sine, sine)
    return {"sin": sine, "cos": cosine, "tan": sine / cosine}[step.op]
