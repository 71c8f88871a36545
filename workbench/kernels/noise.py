"""Random numbers from random bits, and a GPU's bits as a function of a key and an element's index.

No state passes from one element to the next, so the threads need not take turns. The hash is the
finaliser of Steele, Lea and Flood's SplitMix64.
"""

import math

from workbench.kernels import scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.spec.dtypes import dtype, float32, float64, int32

_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_MIXING_STEPS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def signed(word: int) -> int:
    """The int64 with the low 64 bits of `word`."""
    return (word + 2**63) % 2**64 - 2**63


def _top_bits(word: Expr, count: int) -> Expr:
    return (word >> (64 - count)) & ((1 << count) - 1)


def bits(key: Expr) -> Expr:
    """64 random bits for the current element."""
    word = key + scalar.element_index() * signed(_GOLDEN_RATIO)
    for shift, factor in _MIXING_STEPS:
        word = (word ^ _top_bits(word, 64 - shift)) * signed(factor)
    return word


def fraction(word: Expr) -> Expr:
    """A number in `[0, 1)`: a float32 from an int32's low bits, or a float64 from an int64's."""
    if word.dtype is int32:
        return cast(word & (2**24 - 1), float32) * 2.0**-24
    return cast(word & (2**53 - 1), float64) * 2.0**-53


def normal(key: Expr, type: dtype = float64) -> Expr:
    """A standard normal float64 or float32, by the Box-Muller transform."""
    word = bits(key)
    a, b = (word, bits(~key)) if type is float64 else (cast(word, int32), cast(word >> 32, int32))
    return scalar.sqrt(-2 * scalar.log(1 - fraction(a))) * scalar.cos(2 * math.pi * fraction(b))


def below(key: Expr, count: Expr) -> Expr:
    """An integer in `[0, count)`, where `count` is read as unsigned and 0 stands for 2**64.

    It is the high word of `bits * count`, put together from 32-bit halves.
    """
    word, low = bits(key), 2**32 - 1
    a, b, c, d = _top_bits(word, 32), word & low, _top_bits(count, 32), count & low
    middle = a * d + _top_bits(b * d, 32)
    high = a * c + _top_bits(middle, 32) + _top_bits(b * c + (middle & low), 32)
    return where(count == 0, word, high)
