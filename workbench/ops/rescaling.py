"""Means and sums of squares that neither overflow nor underflow on the way to their result.

The norm of `[3e20, 4e20]` fits in float32, but its square does not. So a row whose plain sum comes
out near an end of the range is summed again, times a power of two, which changes no digit.
"""

from __future__ import annotations

import math

import numpy as np

from workbench.core import promotion
from workbench.core.formula import RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, constant, where

# No row has this many elements, so a sum of elements that are divided by it cannot overflow.
HEADROOM = 2.0**40


def _power_of_two(share: float, like: Expr) -> Expr:
    """The number that lies this share of the way from 1 to the largest float, in its exponent."""
    real = like.dtype.to_real()
    return constant(2.0 ** int(share * np.finfo(real.numpy).maxexp), real)


def _largest_part(z: Expr) -> Expr:
    if z.dtype.is_complex:
        return scalar.maximum(abs(scalar.real(z)), abs(scalar.imag(z)))
    return abs(z)


def over(z: Expr, divisor: Expr) -> Expr:
    """`z` divided by a real number."""
    if z.dtype.is_complex:
        return scalar.make_complex(scalar.real(z) / divisor, scalar.imag(z) / divisor)
    return z / divisor


def mean(x: Expr, count: Expr) -> Expr:
    """The row's sum over `count`."""
    total = rows.sum(x)
    overflowed = ~(_largest_part(total) < math.inf)
    reduced = rows.sum_if(overflowed, scalar.scale(x, 1 / HEADROOM))
    average = over(where(overflowed, reduced, total), count)
    return where(overflowed, scalar.scale(average, HEADROOM), average)


def factor_for(square: Expr) -> Expr:
    """What to multiply values by, given the sum of their squares: 1, unless that is extreme."""
    is_large = ~(square < _power_of_two(0.625, square))  # NaN may come from inf - inf.
    is_small = square < _power_of_two(-0.625, square)
    up, down = _power_of_two(0.7, square), _power_of_two(-0.7, square)
    return where(is_large, down, where(is_small, up, 1))


def difference(x: Expr, y: Expr, factor: Expr) -> Expr:
    """`(x - y) * factor`, which shrinks before it subtracts, or grows afterwards."""
    down, up = scalar.minimum(factor, 1), scalar.maximum(factor, 1)
    return scalar.scale(scalar.scale(x, down) - scalar.scale(y, down), up)


def unit(x: Expr) -> Expr:
    """A power of two about the size of the row's largest element."""
    peak, limit = rows.max(_largest_part(x)), _power_of_two(0.7, x)
    bounded = scalar.minimum(scalar.maximum(peak, 1 / limit), limit)
    return scalar.exp2(scalar.floor(scalar.log2(bounded)))


# For each row, a power of two about its size, to divide it by before a matrix product.
UNIT = RowOp("unit", promotion.floats_or_complex, unit)
