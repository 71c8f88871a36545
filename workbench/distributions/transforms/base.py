"""What all transforms share: the inverse, the cache and equality."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

from workbench.distributions import constraints
from workbench.distributions.constraints import Constraint
from workbench.spec.shapes import Size
from workbench.tensor import Tensor

Shape = Sequence[int]


class Transform:
    """To write one, set `domain` and `codomain`, and define `_call`, `_inverse` and the Jacobian.

    With `cache_size=1` it remembers its latest pair, so inverting what it has just given is exact.
    """

    bijective = False
    domain: Constraint
    codomain: Constraint

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError("cache_size must be 0 or 1")
        self._cache_size = cache_size
        self._latest: tuple[Any, Any] = (None, None)

    @property
    def event_dim(self) -> int:
        """How many of the last dimensions it mixes."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("Please use either .domain.event_dim or .codomain.event_dim")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse."""
        return _Inverse(self)

    @property
    def sign(self) -> Any:
        """1 where it rises and -1 where it falls, for a function of one number."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    def with_cache(self, cache_size: int = 1) -> Self:
        """The same transform, with another `cache_size`."""
        result = copy.copy(self)
        Transform.__init__(result, cache_size)
        return result

    def __call__(self, x: Tensor) -> Tensor:
        return self._remembered(self._call, x, 0)

    def _inv_call(self, y: Tensor) -> Tensor:
        return self._remembered(self._inverse, y, 1)

    def _remembered(self, function: Callable[[Tensor], Tensor], given: Tensor, side: int) -> Tensor:
        if not self._cache_size:
            return function(given)
        if given is not self._latest[side]:
            self._latest = (function(given), given) if side else (given, function(given))
        result: Tensor = self._latest[1 - side]
        return result

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of how much it stretches volume at `x`, whose image is `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    def forward_shape(self, shape: Shape) -> Size:
        """The shape of the result, for an input's."""
        return Size(shape)

    def inverse_shape(self, shape: Shape) -> Size:
        """The shape of the input, for a result's."""
        return Size(shape)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        ours, theirs = vars(self), vars(other)
        names = (ours.keys() | theirs.keys()) - {"_cache_size", "_latest", "domain", "codomain"}
        return all(_is_same(ours.get(name), theirs.get(name)) for name in names)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _is_same(a: Any, b: Any) -> bool:
    verdict = a is b or a == b
    return bool(verdict.all() if isinstance(verdict, Tensor) else verdict)


class _Inverse(Transform):
    def __init__(self, inner: Transform) -> None:
        super().__init__()
        self._inner, self.bijective = inner, inner.bijective
        self.domain, self.codomain = inner.codomain, inner.domain

    @property
    def inv(self) -> Transform:
        return self._inner

    _inv = inv  # Libraries unwrap an inverse by this name.

    @property
    def sign(self) -> Any:
        return self._inner.sign

    def _call(self, x: Tensor) -> Tensor:
        return self._inner._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inner(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inner.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Size:
        return self._inner.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Size:
        return self._inner.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{self._inner}.inv"


def with_event_dim(constraint: Constraint, rank: int) -> Constraint:
    more = rank - constraint.event_dim
    return constraints.independent(constraint, more) if more else constraint
