"""What all distributions share: shapes, checks, and the methods that follow from others."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

from workbench.core.dispatch import admitted
from workbench.core.grad_mode import no_grad
from workbench.core.other_libraries import refuse_foreign
from workbench.distributions.constraints import Constraint, is_dependent
from workbench.ops.composites import holds, paired
from workbench.ops.shapes.views import broadcast_tensors
from workbench.ops.tensors import from_data
from workbench.spec import dtypes
from workbench.spec.names import tidy
from workbench.spec.shapes import Size
from workbench.tensor import Tensor


def _saved_as(name: str) -> cached_property[Size]:
    def read(distribution: Distribution) -> Size:
        if name not in vars(distribution):
            raise AttributeError(f"{name} is set by Distribution.__init__")
        return Size(vars(distribution)[name])

    return cached_property(read)


class Distribution:
    """The base class of distributions.

    A sample's shape is `sample_shape + batch_shape + event_shape`: how many draws were asked for,
    how many distributions this object holds side by side, and the shape of one outcome.
    """

    has_rsample = False
    has_enumerate_support = False
    # What each parameter must satisfy, by attribute name.
    arg_constraints: dict[str, Constraint] = {}  # noqa: RUF012
    _validate_args = True

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._given_parameters().items():
                self._require(self.arg_constraints[name], value, f"parameter {name}")

    @property
    def batch_shape(self) -> Size:
        """How many distributions this object holds side by side."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one outcome."""
        return self._event_shape

    # Older files hold the two under their public names.
    _batch_shape = _saved_as("batch_shape")
    _event_shape = _saved_as("event_shape")

    def _get_checked_instance(self, cls: type, _instance: Self | None = None) -> Self:
        """An empty object for the `expand` of `cls` to fill, in subclasses written for PyTorch."""
        if _instance is None and type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise NotImplementedError(
                f"{type(self).__name__} must define expand, as it has its own __init__"
            )
        return object.__new__(type(self)) if _instance is None else _instance

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether parameters and values are checked. That takes time, and is on at first."""
        if value not in (True, False):
            raise ValueError(f"expected True or False, got {value!r}")
        Distribution._validate_args = value

    def _given_parameters(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _require(self, constraint: Constraint, value: Tensor, what: str) -> None:
        if not is_dependent(constraint) and not holds(constraint.check(value.detach())):
            raise ValueError(
                f"Expected {what} of {type(self).__name__} ({value._spec}) to be {constraint}, "
                f"but found invalid values:\n{value}"
            )

    def _names(self) -> Sequence[str | None]:
        """The names of the first parameter, whose batch dimensions come first."""
        return getattr(next(iter(self._given_parameters().values()), None), "names", ())

    def _checked(self, value: Tensor) -> Tensor:
        """A valid outcome, with its dimensions in the order of the parameters'."""
        if not isinstance(value, Tensor):
            refuse_foreign(value, type(self).__name__)
        elif value.has_names():
            shape = self._extended_shape()
            names = self._names()[: len(shape)]
            if None not in names and set(names) <= set(value.names):
                value = value.align_to(..., *names)  # The other dimensions count samples.
            elif len(names) == len(shape):
                value = paired(value, value._spec.with_shape(shape, tidy(names)), "the value")
        self._validate_sample(value)
        return value

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        if not isinstance(value, Tensor):
            raise ValueError(f"The value argument must be a Tensor, not {type(value).__name__}")
        pairs = zip(value.shape[::-1], self._extended_shape()[::-1], strict=False)
        event = value.shape[max(value.ndim - len(self.event_shape), 0) :]
        if event != self.event_shape or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(
                f"The value {value._spec} is not broadcastable with the batch shape "
                f"{list(self.batch_shape)} followed by the event shape {list(self.event_shape)}"
            )
        self._require(self.support, value, "the value, for the support")

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _missing(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {name}")

    @property
    def support(self) -> Constraint:
        """The set of possible outcomes."""
        raise self._missing("support")

    @property
    def mean(self) -> Tensor:
        """The expected outcome."""
        raise self._missing("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely outcome."""
        raise self._missing("mode")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise self._missing("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes, through which no gradient flows."""
        with no_grad():
            return self.rsample(sample_shape)

    def sample_n(self, n: int) -> Tensor:
        """An old spelling of `sample((n,))`."""
        return self.sample((n,))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random outcomes as a function of the parameters and of noise, so that gradients flow."""
        raise self._missing("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density, at `value`."""
        raise self._missing("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of an outcome up to `value`."""
        raise self._missing("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The outcome at which `cdf` reaches `value`."""
        raise self._missing("icdf")

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        raise self._missing("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every outcome, along a new first dimension; with `expand`, for each of the batch."""
        outcomes = self._outcomes()
        outcomes = outcomes.view(-1, *(1 for _ in self.batch_shape), *self.event_shape)
        return outcomes.expand(self._extended_shape([len(outcomes)])) if expand else outcomes

    def _outcomes(self) -> Tensor:
        raise self._missing("finite support")

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distribution repeated to a larger batch, without copying its parameters."""
        result, rank = _instance or copy.copy(self), len(self.batch_shape)
        vars(result).update(vars(self))
        result._batch_shape = Size(batch_shape)
        for name, value in self._given_parameters().items():
            vars(result)[name] = value.expand((*batch_shape, *value.shape[rank:]))
        return result

    def __repr__(self) -> str:
        shown = (
            f"{name}: {value if value.numel() == 1 else value.shape}"
            for name, value in self._given_parameters().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def sum_rightmost(terms: Tensor, count: int) -> Tensor:
    """The sum over the last `count` dimensions."""
    return terms.sum(tuple(range(-count, 0))) if count else terms


def broadcast_all(*values: Any) -> Sequence[Tensor]:
    """Tensors of one shape. Numbers take the dtype and the device of the first tensor."""
    values = admitted(values, "a distribution's parameter")
    if not all(isinstance(value, Tensor | numbers.Number) for value in values):
        raise ValueError(f"parameters must be numbers or tensors, got {values}")
    like = next((value for value in values if isinstance(value, Tensor)), None)
    # Beside an integer tensor, a number must not lose its fraction.
    dtype = (
        like.dtype if like is not None and like.is_floating_point() else dtypes.get_default_dtype()
    )
    device = None if like is None else like.device
    tensors = [
        value if isinstance(value, Tensor) else from_data.tensor(value, dtype=dtype, device=device)
        for value in values
    ]
    is_aligned = len({(tensor.shape, tensor.names) for tensor in tensors}) == 1
    return tensors if is_aligned else broadcast_tensors(*tensors)
