"""How numbers are written: one notation and one width for all the values shown together."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.display.options import PrintOptions
from workbench.display.snapshot import Array


@dataclass(frozen=True)
class RealNotation:
    pattern: str
    width: int = 1

    def write(self, value: float) -> str:
        return format(value, self.pattern).rjust(self.width)


@dataclass(frozen=True)
class ComplexNotation:
    real: RealNotation
    imaginary: RealNotation

    @property
    def width(self) -> int:
        return self.real.width + self.imaginary.width + 1

    def write(self, value: complex) -> str:
        imaginary = format(value.imag, self.imaginary.pattern)
        sign = "" if imaginary.startswith("-") else "+"
        return f"{self.real.write(value.real)}{sign}{imaginary}j"


def choose_notation(values: Array, options: PrintOptions) -> RealNotation | ComplexNotation:
    """The notation in which PyTorch would print these values."""
    if values.dtype.kind == "c":
        return ComplexNotation(
            _float_notation(values.real, options), _float_notation(values.imag, options)
        )
    if values.dtype.kind == "f":
        return _float_notation(values, options)
    return _fitted("", values)


def table_writer(values: Array, options: PrintOptions) -> Callable[[Any], str]:
    """PyTorch's notation, except that a few tiny or huge values take no others with them."""
    if values.dtype.kind == "c":
        real, imaginary = table_writer(values.real, options), table_writer(values.imag, options)
        return lambda z: f"{real(z.real)}+{imaginary(z.imag)}j".replace("+-", "-")
    usual: Any = choose_notation(values, options)
    if options.sci_mode is not None or not usual.pattern.endswith("e"):
        return lambda value: format(value, usual.pattern)

    def is_ordinary(size: Any) -> Any:
        return (size >= 10.0 ** (1 - max(options.precision, 1))) & (size < 1e6)

    ordinary = values[is_ordinary(np.abs(values))]
    if not ordinary.size:
        return lambda value: format(value, usual.pattern)
    fixed = _float_notation(ordinary, replace(options, sci_mode=False)).pattern
    short = f".{max(options.precision - 2, 0)}e"
    return lambda value: format(value, fixed if value == 0 or is_ordinary(abs(value)) else short)


def _float_notation(values: Array, options: PrintOptions) -> RealNotation:
    # Zeros, NaN and inf can be written in any notation, so they get no vote.
    voters = values[np.isfinite(values) & (values != 0)]
    whole_numbers = "#.0f"  # "#" keeps the point that tells 1. from the integer 1
    if voters.size == 0:
        return RealNotation(whole_numbers)
    scientific = options.sci_mode
    if scientific is None:
        smallest, largest = float(np.abs(voters).min()), float(np.abs(voters).max())
        scientific = largest > 1e8 or smallest < 1e-4 or largest / smallest > 1000
    if scientific:
        return _fitted(f".{options.precision}e", voters)
    if np.array_equal(voters, np.trunc(voters)):
        return _fitted(whole_numbers, voters)
    return _fitted(f".{options.precision}f", voters)


def _fitted(pattern: str, values: Array) -> RealNotation:
    lengths = (len(format(value, pattern)) for value in values.ravel().tolist())
    return RealNotation(pattern, max(lengths, default=1))


def brief(value: float, digits: int = 4) -> str:
    """A statistic in few digits, so that rounding noise never changes a notebook's output."""
    if isinstance(value, int):
        return str(value)
    if not math.isfinite(value):
        return str(value)
    rounded = float(f"{value:.{digits}g}") + 0.0  # adding zero turns -0 into 0
    return f"{rounded:g}" if 0 < abs(rounded) < 1e6 or rounded == 0 else f"{value:.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def labelled(names: Iterable[str | None], numbers: Iterable[int]) -> str:
    """Sizes or an index, with the names of the dimensions that have one: "batch=32, 16"."""
    pairs = zip(names, numbers, strict=True)
    return ", ".join(f"{name}={number}" if name else str(number) for name, number in pairs)


def byte_size(count: int) -> str:
    """Like "4.84 kB"."""
    rounded = float(f"{count:.3g}")
    power = min(int(math.log10(max(rounded, 1))) // 3, 4)
    return f"{brief(rounded / 1000**power, 3)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"
