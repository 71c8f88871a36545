"""Degrees and radians."""

from __future__ import annotations

import math

from workbench.core import promotion
from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise

DEG2RAD = Pointwise("deg2rad", promotion.int_to_real_float, lambda x: x * (math.pi / 180))


@public
def deg2rad(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each angle in radians, given it in degrees."""
    return DEG2RAD.unary(input, out)


@public
def deg2rad_(input: Tensor) -> Tensor:
    """In-place `deg2rad`."""
    return DEG2RAD.in_place(input)


RAD2DEG = Pointwise("rad2deg", promotion.int_to_real_float, lambda x: x * (180 / math.pi))


@public
def rad2deg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each angle in degrees, given it in radians."""
    return RAD2DEG.unary(input, out)


@public
def rad2deg_(input: Tensor) -> Tensor:
    """In-place `rad2deg`."""
    return RAD2DEG.in_place(input)
