"""Colours for values: blue for positive and orange for negative, a pair that stays distinct
in the common forms of colour blindness. Magnitude is opacity, which suits any background."""

from dataclasses import dataclass

import numpy as np

from workbench.display.snapshot import Array

POSITIVE = (0, 120, 255)
NEGATIVE = (240, 99, 0)
ALARM = (225, 30, 130)
NEUTRAL = (128, 128, 128)

Palette = list[tuple[int, int, int, int]]

# Strengths from -1 to 1. Few levels, because that keeps a noisy PNG small.
SIGNED: Palette = [
    (*(NEGATIVE if level < 0 else POSITIVE), abs(level) * 17) for level in range(-15, 16)
]
GREYS: Palette = [(level * 255 // 62,) * 3 + (255,) for level in range(63)]
# Angles from -pi to pi: dark, orange, light, blue and dark again, so that both ends meet.
_WHEEL = np.array([(45, 35, 65), NEGATIVE, (240, 238, 235), POSITIVE, (45, 35, 65)])
CYCLIC: Palette = [
    (round(red), round(green), round(blue), 255)
    for red, green, blue in zip(
        *(np.interp(np.arange(33), np.arange(5) * 8, channel) for channel in _WHEEL.T), strict=True
    )
]


def hex_color(color: tuple[int, ...]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*color)


def fraction(values: Array, low: float, high: float) -> Array:
    """Where values lie between `low` (0) and `high` (1), clipped. NaN gives 0."""
    values = np.clip(np.nan_to_num(np.asarray(values, np.float64), nan=low), low, high)
    if low == high:
        return np.full(values.shape, 0.5)
    unit = max(abs(low), abs(high))  # high - low itself may overflow
    return np.asarray((values / unit - low / unit) / (high / unit - low / unit))


def strength(values: Array, low: float, high: float) -> Array:
    """How strongly to tint values, from -1 (orange) through 0 (clear) to 1 (blue)."""
    if low == high:
        return np.full(np.shape(values), 0.4 * np.sign(low))
    # Values bunched far from zero would all look alike if tint were measured from zero.
    if low > high / 2:
        return np.asarray(0.1 + 0.9 * fraction(values, low, high))
    if high < low / 2:
        return np.asarray(0.9 * fraction(values, low, high) - 1)
    reach = max(abs(low), abs(high))
    return np.asarray(2 * fraction(np.nan_to_num(values), -reach, reach) - 1)


@dataclass(frozen=True)
class Scale:
    """Maps the values from `low` to `high` onto a palette."""

    low: float
    high: float
    palette: Palette

    def levels(self, values: Array) -> Array:
        if self.palette is SIGNED:
            position = (strength(values, self.low, self.high) + 1) / 2
        else:
            position = fraction(values, self.low, self.high)
        return np.asarray(np.rint(position * (len(self.palette) - 1)), np.uint8)
