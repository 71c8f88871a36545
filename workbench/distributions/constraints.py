"""The sets in which parameters and samples must lie."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from workbench import linalg
from workbench.ops.shapes import concatenation
from workbench.spec.limits import finfo
from workbench.tensor import Tensor

__all__ = [
    "Constraint", "boolean", "cat", "corr_cholesky", "dependent", "dependent_property",
    "greater_than", "greater_than_eq", "half_open_interval", "independent", "integer_interval",
    "interval", "is_dependent", "less_than", "lower_cholesky", "lower_triangular", "multinomial",
    "nonnegative", "nonnegative_integer", "one_hot", "positive", "positive_definite",
    "positive_integer", "positive_semidefinite", "real", "real_vector", "simplex", "square",
    "stack", "symmetric", "unit_interval",
]  # fmt: skip

Check = Callable[[Tensor], Tensor]


class Constraint:
    """A set of values. `check(x)` says which belong to it; a value has `event_dim` dimensions."""

    check: Check
    description, event_dim, is_discrete = "", 0, False

    def __init__(
        self,
        description: str = "",
        check: Check | None = None,
        event_dim: int = 0,
        is_discrete: bool = False,
    ) -> None:
        if check is not None:  # Or else a subclass defines all these.
            self.description, self.check = description, check
            self.event_dim, self.is_discrete = event_dim, is_discrete

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Those defined here are pickled and copied by name, since registries know them by identity.
        name = next((name for name in __all__ if globals()[name] is self), None)
        return name or super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return self.description or type(self).__name__


class Bounded(Constraint):
    """The numbers between two bounds. One of them may be None."""

    def __init__(self, description: str, low: Any, high: Any, open_ends: str = "") -> None:
        self.description, self.lower_bound, self.upper_bound = description, low, high
        self._open_ends = open_ends

    def check(self, value: Tensor) -> Tensor:
        """Which elements are within the bounds."""
        low, high, is_inside = self.lower_bound, self.upper_bound, value == value
        if low is not None:
            is_inside = is_inside & (value > low if "low" in self._open_ends else value >= low)
        if high is not None:
            is_inside = is_inside & (value < high if "high" in self._open_ends else value <= high)
        return is_inside & (value % 1 == 0) if self.is_discrete else is_inside


def _whole(numbers: Bounded) -> Bounded:
    numbers.is_discrete = True
    return numbers


def _shown(bound: Tensor | float) -> str:
    return "its bound" if isinstance(bound, Tensor) else str(bound)


def interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Bounded:
    """The numbers between two bounds, both included."""
    return Bounded("between the bounds", lower_bound, upper_bound)


def half_open_interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Bounded:
    """The numbers between two bounds, without the upper one."""
    return Bounded("between the bounds, and below the upper", lower_bound, upper_bound, "high")


def integer_interval(lower_bound: Tensor | int, upper_bound: Tensor | int) -> Bounded:
    """The whole numbers between two bounds, both included."""
    description = f"a whole number from {_shown(lower_bound)} to {_shown(upper_bound)}"
    return _whole(Bounded(description, lower_bound, upper_bound))


class greater_than(Bounded):
    """The numbers above a bound."""

    def __init__(self, lower_bound: Tensor | float) -> None:
        super().__init__(f"greater than {_shown(lower_bound)}", lower_bound, None, "low")


def greater_than_eq(lower_bound: Tensor | float) -> Bounded:
    """The numbers from a bound up."""
    return Bounded(f"at least {_shown(lower_bound)}", lower_bound, None)


def less_than(upper_bound: Tensor | float) -> Bounded:
    """The numbers below a bound."""
    return Bounded(f"less than {_shown(upper_bound)}", None, upper_bound, "high")


class independent(Constraint):
    """The values whose every part, along more of the last dimensions, is in `base_constraint`."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint, self.is_discrete = base_constraint, base_constraint.is_discrete
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims
        self.description = f"{base_constraint} throughout"

    def check(self, value: Tensor) -> Tensor:
        """Which values belong."""
        parts, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        return parts.all(tuple(range(-count, 0))) if count else parts


class stack(Constraint):
    """A constraint for each index along `dim`."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.is_discrete = any(each.is_discrete for each in cseq)
        self.event_dim = max(each.event_dim for each in cseq)
        self.description = f"in turn {self.cseq}"

    def check(self, value: Tensor) -> Tensor:
        """Which values belong."""
        pairs = zip(self.cseq, value.unbind(self.dim), strict=True)
        return concatenation.stack([each.check(part) for each, part in pairs], self.dim)


class cat(stack):
    """A constraint for each stretch along `dim`. The stretches have `lengths`, or else 1."""

    def __init__(
        self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None
    ) -> None:
        super().__init__(cseq, dim)
        self.lengths = list(lengths or [1] * len(cseq))

    def check(self, value: Tensor) -> Tensor:
        """Which values belong."""
        pairs = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        parts = [independent(x, self.event_dim - x.event_dim).check(part) for x, part in pairs]
        if (dim := self.dim % value.ndim) < value.ndim - self.event_dim:
            return concatenation.cat(parts, dim)
        return concatenation.stack(parts).all(0)


class multinomial(Constraint):
    """The vectors of counts that add up to at most `upper_bound`."""

    description, event_dim, is_discrete = "a vector of counts within the total", 1, True

    def __init__(self, upper_bound: Tensor | int) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        """Which values belong."""
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _Dependent(Constraint):
    """Stands for a set that depends on other parameters, so that it cannot be checked."""

    def __call__(self, *, is_discrete: bool = False, event_dim: int = 0) -> _Dependent:
        result = _Dependent()
        result.is_discrete, result.event_dim = is_discrete, event_dim
        return result

    def check(self, value: Tensor) -> Tensor:
        """Raises, since the other parameters are not known here."""
        raise ValueError("Cannot determine validity of dependent constraint")


class dependent_property(property, _Dependent):
    """A property that gives a constraint. Read from the class, it is a `dependent` one."""

    def __init__(self, fn: Any = None, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        super().__init__(fn)
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, fn: Any) -> dependent_property:  # type: ignore[override]
        return dependent_property(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def is_dependent(constraint: object) -> bool:
    """Whether it is `dependent`, or a `dependent_property`."""
    return isinstance(constraint, _Dependent)


def _is_one(sums: Tensor, terms: int = 4) -> Tensor:
    return (sums - 1).abs() < max(1e-6, terms * finfo(sums.dtype).eps)


real = Constraint("a number, and not NaN", lambda x: x == x)
real_vector = independent(real, 1)
real_vector.description = "a vector without NaN"
positive, nonnegative = greater_than(0), greater_than_eq(0)
nonnegative_integer = _whole(Bounded("a whole number from 0 up", 0, None))
positive_integer = _whole(Bounded("a whole number from 1 up", 1, None))
unit_interval = Bounded("between 0 and 1", 0.0, 1.0)
boolean = Constraint("0 or 1", lambda x: (x == 0) | (x == 1), 0, True)
simplex = Constraint(
    "a vector of probabilities that add up to 1", lambda x: (x >= 0).all(-1) & _is_one(x.sum(-1)), 1
)
one_hot = Constraint(
    "a vector of zeros with a single 1",
    lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1),
    1,
    True,
)
symmetric = Constraint("a symmetric matrix", lambda x: x.isclose(x.mT, atol=1e-6).all((-2, -1)), 2)
positive_definite = Constraint(
    "a symmetric, positive-definite matrix",
    lambda x: symmetric.check(x) & (linalg.cholesky_ex(x)[1] == 0),
    2,
)
positive_semidefinite = Constraint(
    "a symmetric matrix with no negative eigenvalue",
    lambda x: symmetric.check(x) & (linalg.eigvalsh(x) >= 0).all(-1),
    2,
)
lower_triangular = Constraint(
    "a lower-triangular matrix", lambda x: (x == x.tril()).all((-2, -1)), 2
)
square = Constraint(
    "a square matrix", lambda x: x.new_full(x.shape[:-2], x.shape[-2] == x.shape[-1]).bool(), 2
)


class _LowerCholesky(Constraint):
    description, event_dim = "a lower-triangular matrix with a positive diagonal", 2

    def check(self, value: Tensor) -> Tensor:
        return lower_triangular.check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


lower_cholesky: Constraint = _LowerCholesky()
dependent = _Dependent()
corr_cholesky = Constraint(
    "a Cholesky factor whose rows have length 1",
    lambda x: lower_cholesky.check(x) & _is_one(x.norm(2, -1), 10 * x.shape[-1]).all(-1),
    2,
)
