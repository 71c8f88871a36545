"""Elimination, substitution and Cholesky's method for a batch of small matrices.

A row of a 4 x 4 matrix is too short to fill a vector, but all the matrices take the same steps. So
a group of them is copied side by side, and each step is done for the whole group: one *lane* each.
`matrix_batches.py` describes the layout. Pivots and statuses count from 1, as LAPACK's do.
"""

import math
from typing import Any

from numba import types

from workbench.kernels.cpu.compiler import routine
from workbench.kernels.cpu.intrinsics import FUNCTIONS, advance, hint, pointer, stack, where
from workbench.kernels.cpu.matrix_batches import LANES, LARGEST, OPERANDS

int32, int64, float64 = types.int32, types.int64, types.float64
sqrt = FUNCTIONS["sqrt"]

# A group has a spare column for the side that is being solved, and a spare row for working.
SPARE = LARGEST
ACROSS, DOWN = LANES, (SPARE + 1) * LANES
GROUP_SIZE, PIVOTS_SIZE, PLACES_SIZE = (SPARE + 1) * DOWN, LARGEST * LANES, OPERANDS * LANES
COUNT, AXES, SHAPES = 0, 1, 2
FIRST_AXIS = SHAPES + 4 * OPERANDS

# Moving matrices in and out of a group


@routine
def _at(group: Any, row: int, column: int) -> Any:
    """One element of each matrix."""
    return advance(group, row * DOWN + column * ACROSS)


@routine
def _shape(layout: Any, operand: int) -> tuple[int, int]:
    return layout[SHAPES + 4 * operand], layout[SHAPES + 4 * operand + 1]


@routine
def _locate(layout: Any, operands: Any, used: int, number: int, places: Any) -> None:
    """Find each operand's matrices for this group. Lanes past the batch's end repeat its last."""
    for lane in range(LANES):
        for operand in range(used):
            places[operand * LANES + lane] = operands[operand]
        rest = min(number * LANES + lane, layout[COUNT] - 1)
        for count in range(layout[AXES]):
            axis, index = advance(layout, FIRST_AXIS + count * (1 + OPERANDS)), rest
            if count + 1 < layout[AXES]:
                rest, index = rest // axis[0], rest % axis[0]
            for operand in range(used):
                places[operand * LANES + lane] += index * axis[1 + operand]
                hint("unrolled")
        hint("rolled")


@routine
def _offset(layout: Any, operand: int, row: int, column: int) -> int:
    steps = advance(layout, SHAPES + 4 * operand + 2)
    return int(row * steps[0] + column * steps[1])


@routine
def _load(layout: Any, places: Any, operand: int, column: int, type: Any, lanes: Any) -> None:
    """Copy a column of an operand into the column of a group that starts at `lanes`."""
    for row in range(_shape(layout, operand)[0]):
        offset, element = _offset(layout, operand, row, column), _at(lanes, row, 0)
        for lane in range(LANES):
            element[lane] = pointer(places[operand * LANES + lane] + offset, type)[0]
            hint("unrolled")


@routine
def _store(layout: Any, places: Any, operand: int, column: int, type: Any, lanes: Any) -> None:
    for row in range(_shape(layout, operand)[0]):
        offset, element = _offset(layout, operand, row, column), _at(lanes, row, 0)
        for lane in range(LANES):
            pointer(places[operand * LANES + lane] + offset, type)[0] = element[lane]
            hint("unrolled")


@routine
def _load_first(layout: Any, places: Any, type: Any, group: Any) -> None:
    for column in range(_shape(layout, 0)[1]):
        _load(layout, places, 0, column, type, _at(group, 0, column))


# The methods


@routine
def _subtract_dot(target: Any, row: Any, column: Any, step: int, count: int, total: Any) -> None:
    """`target -= row @ column` for `count` elements, which lie `step` apart in `column`."""
    if count > 0:
        for lane in range(LANES):
            total[lane] = row[lane] * column[lane]
            hint("independent narrow rolled")
        for index in range(1, count):
            a, b = advance(row, index * ACROSS), advance(column, index * step)
            for lane in range(LANES):
                total[lane] += a[lane] * b[lane]
                hint("independent narrow rolled")
        for lane in range(LANES):
            target[lane] -= total[lane]
            hint("independent narrow rolled")


@routine
def _exchange(group: Any, row: int, others: Any, start: int, stop: int) -> None:
    """Swap these columns of `row` with those of another row, which differs from lane to lane."""
    for column in range(start, stop):
        for lane in range(LANES):
            a, b = _at(group, row, column), _at(group, others[lane], column)
            a[lane], b[lane] = b[lane], a[lane]
            hint("unrolled")


@routine
def _choose_pivot(group: Any, rows: int, step: int, pivot: Any) -> None:
    """The first row, from `step` down, whose element in that column is largest."""
    peak = _at(group, SPARE, 0)
    for lane in range(LANES):
        peak[lane], pivot[lane] = abs(_at(group, step, step)[lane]), step
        hint("independent narrow rolled")
    for row in range(step + 1, rows):
        element = _at(group, row, step)
        for lane in range(LANES):
            is_larger = abs(element[lane]) > peak[lane]
            pivot[lane] = where(is_larger, row, pivot[lane])
            peak[lane] = where(is_larger, abs(element[lane]), peak[lane])
            hint("independent narrow rolled")


@routine
def _eliminate(group: Any, rows: int, columns: int, pivots: Any, info: Any) -> None:
    """Gaussian elimination. `info` gets the first step, if any, that found only zeros.

    Whether a singular matrix shows an exact zero depends on rounding. So this rounds as NumPy's
    LAPACK does: a column at a time, with whole dot products, and by the pivot's reciprocal.
    """
    spare = _at(group, SPARE, 0)
    for lane in range(LANES):
        info[lane] = 0
    for step in range(columns):
        for row in range(1, rows):
            target, count = _at(group, row, step), min(row, step)
            _subtract_dot(target, _at(group, row, 0), _at(group, 0, step), DOWN, count, spare)
        if step >= rows:
            continue
        diagonal, pivot = _at(group, step, step), advance(pivots, step * LANES)
        _choose_pivot(group, rows, step, pivot)
        _exchange(group, step, pivot, 0, columns)
        overflows = False
        for lane in range(LANES):
            is_zero = diagonal[lane] == 0
            info[lane] = where(is_zero & (info[lane] == 0), step + 1, info[lane])
            spare[lane] = where(is_zero, 1.0, 1.0 / diagonal[lane])
            overflows |= abs(spare[lane]) == math.inf
            hint("independent narrow rolled")
        for lane in range(LANES if overflows else 0):
            if abs(spare[lane]) == math.inf:  # A subnormal pivot has no reciprocal.
                spare[lane] = 1
                for row in range(step + 1, rows):
                    _at(group, row, step)[lane] /= diagonal[lane]
        for row in range(step + 1, rows):
            factor = _at(group, row, step)
            for lane in range(LANES):
                factor[lane] *= spare[lane]
                hint("independent narrow rolled")


@routine
def _substitute(group: Any, size: int, upper: bool, unit: bool) -> None:
    """Solve for the spare column with a triangle, from the row that has only one unknown."""
    for step in range(size):
        row = size - 1 - step if upper else step
        unknown, first = _at(group, row, SPARE), row + 1 if upper else 0
        known = _at(group, first, SPARE)
        _subtract_dot(unknown, _at(group, row, first), known, DOWN, step, _at(group, SPARE, 0))
        if not unit:
            for lane in range(LANES):
                unknown[lane] /= _at(group, row, row)[lane]
                hint("independent narrow rolled")


@routine
def _cholesky(group: Any, size: int, info: Any) -> None:
    """A matrix that turns out not to be positive-definite is left unfinished, but finite."""
    spare = _at(group, SPARE, 0)
    for lane in range(LANES):
        info[lane] = 0
    for step in range(size):
        diagonal, partner = _at(group, step, step), _at(group, step, 0)
        _subtract_dot(diagonal, partner, partner, ACROSS, step, spare)
        for lane in range(LANES):
            is_positive = diagonal[lane] > 0
            info[lane] = where((info[lane] == 0) & ~is_positive, step + 1, info[lane])
            diagonal[lane] = where(is_positive, sqrt(diagonal[lane]), diagonal[lane])
            hint("independent narrow rolled")
        for row in range(step + 1, size):
            below, above = _at(group, row, step), _at(group, step, row)
            _subtract_dot(below, _at(group, row, 0), partner, ACROSS, step, spare)
            for lane in range(LANES):
                below[lane] = where(info[lane] == 0, below[lane] / diagonal[lane], 0.0)
                above[lane] = 0
                hint("independent narrow rolled")


@routine
def _determinant(group: Any, size: int, pivots: Any, lane: int) -> tuple[float, int]:
    """The signed product of the diagonal, as a number and the power of two to multiply it by."""
    product, exponent = 1.0, 0
    for step in range(size):
        factor = _at(group, step, step)[lane]
        factor = where(pivots[step * LANES + lane] == step, factor, -factor)
        if not 1e-300 < abs(product * factor) < 1e300:  # It may yet come back into range.
            (product, first), (factor, second) = _split(product), _split(factor)
            exponent += first + second
        product *= factor
    return product, exponent


@routine
def _split(x: float) -> tuple[float, int]:
    """`x` as a number of a moderate size and a power of two."""
    if abs(x) > 2.0**400:
        return x * 2.0**-700, 700
    return (x * 2.0**700, -700) if abs(x) < 2.0**-400 else (x, 0)


# The kernels. Each takes the name of the matrices' dtype first.


def _make_solve(dtype: str, inverts: bool) -> Any:
    """For the operands `a`, `b`, `x` and `info`. If it `inverts`, there is no `b`."""
    stored, result = getattr(types, dtype), 1 if inverts else 2

    def solve(layout: Any, operands: Any, start: int, stop: int) -> int:
        group, places = stack(float64, GROUP_SIZE), stack(int64, PLACES_SIZE)
        pivots, info = stack(int64, PIVOTS_SIZE), stack(int64, LANES)
        (size, columns), side = _shape(layout, result), _at(group, 0, SPARE)
        for number in range(start, stop):
            _locate(layout, operands, result + 2, number, places)
            _load_first(layout, places, stored, group)
            _eliminate(group, size, size, pivots, info)
            _store(layout, places, result + 1, 0, int32, info)
            for lane in range(LANES):
                if info[lane]:  # This spreads to all of the solution.
                    _at(group, size - 1, size - 1)[lane] = math.nan
            for column in range(columns):
                if inverts:
                    for row in range(size):
                        for lane in range(LANES):
                            _at(side, row, 0)[lane] = row == column
                else:
                    _load(layout, places, 1, column, stored, side)
                for row in range(size - 1):
                    _exchange(group, row, advance(pivots, row * LANES), SPARE, SPARE + 1)
                _substitute(group, size, False, True)
                _substitute(group, size, True, False)
                _store(layout, places, result, column, stored, side)
        return 0

    return solve


def _make_substitute(dtype: str, upper: bool, unit: bool) -> Any:
    """For the operands `a`, `b` and `x`."""
    stored = getattr(types, dtype)

    def substitute(layout: Any, operands: Any, start: int, stop: int) -> int:
        group, places = stack(float64, GROUP_SIZE), stack(int64, PLACES_SIZE)
        (size, columns), side = _shape(layout, 2), _at(group, 0, SPARE)
        for number in range(start, stop):
            _locate(layout, operands, 3, number, places)
            _load_first(layout, places, stored, group)
            for column in range(columns):
                _load(layout, places, 1, column, stored, side)
                _substitute(group, size, upper, unit)
                _store(layout, places, 2, column, stored, side)
        return 0

    return substitute


def _make_factor(dtype: str) -> Any:
    """For the operands `a`, `packed`, `pivots` and `info`.

    It works in the stored dtype, so that `info` tells of a zero in the factor that is returned.
    """
    stored = getattr(types, dtype)

    def factor(layout: Any, operands: Any, start: int, stop: int) -> int:
        group, places = stack(stored, GROUP_SIZE), stack(int64, PLACES_SIZE)
        pivots, info = stack(int64, PIVOTS_SIZE), stack(int64, LANES)
        rows, columns = _shape(layout, 0)
        for number in range(start, stop):
            _locate(layout, operands, 4, number, places)
            _load_first(layout, places, stored, group)
            _eliminate(group, rows, columns, pivots, info)
            for column in range(columns):
                _store(layout, places, 1, column, stored, _at(group, 0, column))
            for step in range(min(rows, columns)):
                for lane in range(LANES):
                    place = pointer(places[2 * LANES + lane] + _offset(layout, 2, step, 0), int32)
                    place[0] = pivots[step * LANES + lane] + 1
            _store(layout, places, 3, 0, int32, info)
        return 0

    return factor


def _make_determinant(dtype: str, as_logarithm: bool) -> Any:
    """For the operands `a` and its determinant; or `a`, the sign and the logarithm."""
    stored = getattr(types, dtype)

    def determinant(layout: Any, operands: Any, start: int, stop: int) -> int:
        group, places = stack(float64, GROUP_SIZE), stack(int64, PLACES_SIZE)
        pivots, info = stack(int64, PIVOTS_SIZE), stack(int64, LANES)
        size = _shape(layout, 0)[0]
        for number in range(start, stop):
            _locate(layout, operands, 3 if as_logarithm else 2, number, places)
            _load_first(layout, places, stored, group)
            _eliminate(group, size, size, pivots, info)
            for lane in range(LANES):
                value, exponent = _determinant(group, size, pivots, lane)
                value = where(info[lane] == 0, value, 0.0)
                if as_logarithm:
                    logarithm = math.log(abs(value)) + exponent * math.log(2.0)
                    pointer(places[2 * LANES + lane], stored)[0] = logarithm
                    value = where(value > 0, 1.0, where(value < 0, -1.0, value))
                else:
                    for _ in range(0, abs(exponent), 700):
                        value *= 2.0**700 if exponent > 0 else 2.0**-700
                pointer(places[LANES + lane], stored)[0] = value
                hint("rolled")
        return 0

    return determinant


def _make_cholesky(dtype: str) -> Any:
    """For the operands `a`, its lower factor and `info`."""
    stored = getattr(types, dtype)

    def cholesky(layout: Any, operands: Any, start: int, stop: int) -> int:
        group, places = stack(float64, GROUP_SIZE), stack(int64, PLACES_SIZE)
        size, info = _shape(layout, 0)[0], stack(int64, LANES)
        for number in range(start, stop):
            _locate(layout, operands, 3, number, places)
            _load_first(layout, places, stored, group)
            _cholesky(group, size, info)
            for column in range(size):
                _store(layout, places, 1, column, stored, _at(group, 0, column))
            _store(layout, places, 2, 0, int32, info)
        return 0

    return cholesky


def make(sizes: tuple[int, ...], name: str, *arguments: Any) -> Any:
    """`sizes` are another module's constants, so they have to be in the key of the cache."""
    assert sizes == (LANES, LARGEST, OPERANDS)
    return globals()[f"_make_{name}"](*arguments)
