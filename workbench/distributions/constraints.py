"""The sets in which parameters and samples must lie."""

from __future__ import annotations

from collections.abc import Callable

from workbench.spec.limits import finfo
from workbench.tensor import Tensor

__all__ = [
    "Constraint",
    "boolean",
    "integer_interval",
    "interval",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]


class Constraint:
    """A set of values. `check(x)` says which elements, or which vectors, belong to it."""

    def __init__(self, description: str, check: Callable[[Tensor], Tensor]) -> None:
        self.description, self.check = description, check

    def __repr__(self) -> str:
        return self.description


def interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Constraint:
    """The numbers between two bounds, both included."""
    return Constraint("between the bounds", lambda x: (x >= lower_bound) & (x <= upper_bound))


def integer_interval(lower_bound: int, upper_bound: int) -> Constraint:
    """The whole numbers between two bounds, both included."""

    def check(x: Tensor) -> Tensor:
        inside = x.clamp(lower_bound, upper_bound)
        return x == (inside.floor() if x.is_floating_point() else inside)

    return Constraint(f"a whole number from {lower_bound} to {upper_bound}", check)


real = Constraint("a number, and not NaN", lambda x: x == x)
real_vector = Constraint("a vector without NaN", lambda x: (x == x).all(-1))
positive = Constraint("greater than 0", lambda x: x > 0)
nonnegative = Constraint("at least 0", lambda x: x >= 0)
nonnegative_integer = Constraint("a whole number from 0 up", lambda x: (x >= 0) & (x % 1 == 0))
unit_interval = Constraint("between 0 and 1", interval(0, 1).check)
boolean = Constraint("0 or 1", lambda x: (x == 0) | (x == 1))
simplex = Constraint(
    "a vector of probabilities that add up to 1",
    lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < max(1e-6, 4 * finfo(x.dtype).eps)),
)
one_hot = Constraint(
    "a vector of zeros with a single 1", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1)
)
