"""Distributions of how often things happen."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.core.dispatch import admitted
from workbench.distributions import constraints
from workbench.distributions.discrete import Choice
from workbench.distributions.distribution import broadcast_all
from workbench.distributions.exp_family import ExponentialFamily
from workbench.ops.pointwise.conditionals import where
from workbench.ops.pointwise.special_functions import xlogy
from workbench.ops.randomness.samplers import poisson
from workbench.ops.tensors.factories import ones_like
from workbench.tensor import Tensor


class Poisson(ExponentialFamily):
    """The number of independent events in a period that has `rate` of them on average."""

    arg_constraints = {"rate": constraints.nonnegative}  # noqa: RUF012
    support = constraints.nonnegative_integer

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The same as `rate`."""
        return self.rate

    @property
    def mode(self) -> Tensor:
        """The most likely count."""
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        """The same as `rate`."""
        return self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random counts, in the dtype of the parameter."""
        return poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability of `value`."""
        value = self._checked(value)
        return xlogy(value, self.rate) - self.rate - (value + 1).lgamma()

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        return (self.rate.log(),)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.exp()


class Multinomial(Choice):
    """How often each class comes up in `total_count` draws from a `Categorical`."""

    has_enumerate_support = False
    _gives_vectors = True

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        total_count = admitted(total_count, "Multinomial")
        if not isinstance(total_count, int):
            raise NotImplementedError("total_count must be one int for the whole batch")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        """Vectors of counts that add up to no more than `total_count`."""
        return constraints.Constraint(
            f"a vector of counts that add up to at most {self.total_count}",
            lambda x: (x >= 0).all(-1) & (x.sum(-1) <= self.total_count),
            event_dim=1,
            is_discrete=True,
        )

    @property
    def mean(self) -> Tensor:
        """The expected count of each class."""
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        """The variance of each class's count."""
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random vectors of counts, in the dtype of the parameter."""
        classes = self._draw((self.total_count, *sample_shape)).movedim(0, -1)
        counts = classes.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add_(-1, classes, ones_like(classes)).type_as(self._param)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability of the counts in `value`."""
        value = self._checked(value)
        orders = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        # An impossible class costs nothing while its count is 0, and everything otherwise.
        logits = where(value == 0, self._finite_logits(), self.logits)
        return orders + (value * logits).sum(-1)

    def entropy(self) -> Tensor:
        """Not implemented: it has no closed form."""
        raise self._missing("entropy")
