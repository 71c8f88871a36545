"""`transform_to(constraint)` and `biject_to(constraint)`: from any real numbers into a set."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.distributions import constraints, transforms
from workbench.distributions.constraints import Constraint
from workbench.distributions.transforms import AffineTransform, ComposeTransform, Transform
from workbench.kernels import recording

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Call it with a constraint to get a transform whose results satisfy that."""

    def __init__(self) -> None:
        self._factories: dict[object, Factory] = {}

    def register(self, constraint: object, factory: Factory | None = None) -> Any:
        """Add the factory for a constraint, or for a class of them. It works as a decorator too."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        self._factories[constraint] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if recorder := recording.current():
            known = dict(self._factories)
            recorder.require(lambda: self._factories == known, "a constraint was registered")
        for key in (constraint, *type(constraint).__mro__):
            if key in self._factories:
                return self._factories[key](constraint)
        raise NotImplementedError(f"there is no transform to what is {constraint}")


biject_to, transform_to = ConstraintRegistry(), ConstraintRegistry()


def _to_range(bounds: constraints.Bounded) -> Transform:
    low, high = bounds.lower_bound, bounds.upper_bound
    if bounds.is_discrete:
        raise NotImplementedError(f"there is no transform to what is {bounds}")
    if low is not None and high is not None:
        return ComposeTransform([transforms.SigmoidTransform(), AffineTransform(low, high - low)])
    shift = AffineTransform(high, -1) if low is None else AffineTransform(low, 1)
    return ComposeTransform([transforms.ExpTransform(), shift])


def _register_shared(to: ConstraintRegistry) -> None:
    to.register(constraints.real, lambda _: transforms.identity_transform)
    to.register(constraints.positive, lambda _: transforms.ExpTransform())
    to.register(constraints.nonnegative, lambda _: transforms.ExpTransform())
    to.register(constraints.unit_interval, lambda _: transforms.SigmoidTransform())
    to.register(constraints.corr_cholesky, lambda _: transforms.CorrCholeskyTransform())
    to.register(constraints.Bounded, _to_range)
    to.register(
        constraints.independent,
        lambda x: transforms.IndependentTransform(
            to(x.base_constraint), x.reinterpreted_batch_ndims
        ),
    )
    to.register(
        constraints.cat, lambda x: transforms.CatTransform([*map(to, x.cseq)], x.dim, x.lengths)
    )
    to.register(constraints.stack, lambda x: transforms.StackTransform([*map(to, x.cseq)], x.dim))


_register_shared(biject_to)
_register_shared(transform_to)
biject_to.register(constraints.simplex, lambda _: transforms.StickBreakingTransform())
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
transform_to.register(
    constraints.positive_definite, lambda _: transforms.PositiveDefiniteTransform()
)
transform_to.register(
    constraints.positive_semidefinite, lambda _: transforms.PositiveDefiniteTransform()
)
