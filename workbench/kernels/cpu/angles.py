"""float64 sine and cosine with no branch, exact even for the largest angles.

An angle times 2 / pi is a number of quarter turns, of which only the last two bits and the fraction
matter. Early bits of 2 / pi make whole turns, and late ones next to nothing, so five pieces of it
are enough. Which five depends on the size of the angle.
"""

import math
from functools import cache

from workbench.kernels.cpu import processor
from workbench.kernels.cpu.elementary import polynomial
from workbench.kernels.expression import Expr, cast, constant, where
from workbench.kernels.scalar import fma, rint
from workbench.spec.dtypes import float64, int32

_BITS, _WINDOW = 52, 5
_MOST_SKIPPED = 18


@cache
def _pieces() -> list[int]:
    """2 / pi in pieces of 52 bits, from Machin's formula."""
    one = 1 << (_BITS * (_MOST_SKIPPED + _WINDOW + 1))

    def arctan_of_inverse(n: int) -> int:
        return sum((-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(300))

    ratio = 2 * one * one // (16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239))
    shifts = range(_BITS * (_MOST_SKIPPED + _WINDOW), 0, -_BITS)
    return [(ratio >> shift) % (1 << _BITS) for shift in shifts]


def _products(x: Expr) -> list[Expr]:
    """Terms, from the largest, that add up to `x * 2 / pi` but for whole turns."""
    window = [constant(piece, float64) for piece in _pieces()]
    for jump in (16, 8, 4, 2, 1):
        is_beyond = abs(x) >= 2.0 ** (54 + _BITS * jump)
        x = where(is_beyond, x * 2.0 ** (-_BITS * jump), x)
        moved = [where(is_beyond, *pair) for pair in zip(window[jump:], window, strict=False)]
        window = moved + window[len(moved) :]
    terms = []
    for piece in window[:_WINDOW]:
        x = x * 2.0**-_BITS
        terms += [x * piece, fma(x, piece, -(x * piece))]  # The second is what the first lost.
    return terms[:-1]


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """The number of quarter turns in an angle, and the rest, between about -pi/4 and pi/4."""
    terms = _products(x)
    high, *terms = [fma(rint(term * 0.25), -4, term) for term in terms[:3]] + terms[3:]
    quarters, low = rint(high), terms.pop() + terms.pop()
    high = high - quarters
    for index, term in enumerate(terms):
        total = high + term
        part = total - high
        high, low = total, low + ((high - (total - part)) + (term - part))
        if index < 4:  # The later terms are far less than 1.
            quarters, high = quarters + rint(high), high - rint(high)
    # The sine of the float64 nearest to pi is what that lacks.
    rest = fma(high, math.pi / 2, fma(high, math.sin(math.pi) / 2, low * (math.pi / 2)))
    is_small = abs(x) < 0.78
    quarters = where(is_small | (quarters != quarters), 0, quarters)
    return cast(quarters, int32), where(is_small, x, rest)


def _sine(quarters: Expr, angle: Expr) -> Expr:
    square = angle * angle
    odd = polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)])
    even = polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in range(9)])
    sine = where(angle == 0, angle, fma(angle * square, odd, angle))
    value = where((quarters & 1) == 0, sine, even)
    return where((quarters & 2) == 0, value, -value)


def expand_angles(step: Expr) -> Expr | None:
    """A rewrite rule, for processors whose multiply-add rounds only once."""
    if step.op not in ("sin", "cos") or step.dtype is not float64:
        return None
    if not processor.fuses_multiply_add():
        return None
    quarters, angle = _reduce(step.args[0])
    return _sine(quarters + 1 if step.op == "cos" else quarters, angle)
