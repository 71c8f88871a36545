"""Distributions over a few outcomes, given by `probs` or by `logits`; the other follows on use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from workbench.distributions import constraints
from workbench.distributions.distribution import Distribution, broadcast_all
from workbench.distributions.exp_family import ExponentialFamily
from workbench.nn import functional as F
from workbench.ops.pointwise.special_functions import xlogy
from workbench.ops.randomness.samplers import multinomial
from workbench.ops.shapes.views import broadcast_shapes
from workbench.ops.tensors.factories import arange, eye
from workbench.spec.limits import finfo
from workbench.spec.shapes import Size
from workbench.special import xlog1py
from workbench.tensor import Tensor


def _given_parameters(probs: object, logits: object) -> tuple[str, Tensor]:
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    name, value = ("logits", logits) if probs is None else ("probs", probs)
    return name, broadcast_all(value)[0]


def off_the_ends(probs: Tensor) -> Tensor:
    """Probabilities whose logarithms, and those of their complements, are finite."""
    margin = finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


class Chance(Distribution):
    """What depends on one probability, `probs`, which is `sigmoid(logits)`."""

    arg_constraints: dict[str, constraints.Constraint] = {  # noqa: RUF012
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, self._param = _given_parameters(probs, logits)
        vars(self)[name] = self._param
        super().__init__(self._param.shape, validate_args=validate_args)

    @cached_property
    def probs(self) -> Tensor:
        """The probability of a 1."""
        return self.logits.sigmoid()

    @cached_property
    def logits(self) -> Tensor:
        """The logarithm of the odds of a 1."""
        probs = off_the_ends(self.probs)
        return probs.log() - (-probs).log1p()

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self.batch_shape

    def _log_chance(self, ones: Tensor | int, zeros: Tensor) -> Tensor:
        """Of one sequence with so many of each. What does not occur may be impossible."""
        if next(name for name in vars(self) if name in ("probs", "logits")) == "probs":
            return xlogy(ones, self.probs) + xlog1py(zeros, -self.probs)
        logits = self.logits.clamp(-(most := finfo(self.logits.dtype).max), most)
        return ones * F.logsigmoid(logits) + zeros * F.logsigmoid(-logits)


class Bernoulli(Chance, ExponentialFamily):
    """1 with probability `probs`, which is `sigmoid(logits)`, and otherwise 0."""

    has_enumerate_support = True
    support = constraints.boolean
    _mean_carrier_measure = 0

    @property
    def mean(self) -> Tensor:
        """The same as `probs`."""
        return self.probs

    @property
    def mode(self) -> Tensor:
        """The more likely outcome; NaN on a tie."""
        return (self.probs > 0.5).type_as(self.probs).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        """`probs * (1 - probs)`."""
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random zeros and ones, in the dtype of the parameter."""
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability of `value`."""
        value = self._checked(value)
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def _outcomes(self) -> Tensor:
        return arange(2, dtype=self._param.dtype, device=self._param.device)

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return -F.logsigmoid(-x)


class Choice(Distribution):
    """One of the classes along the parameter's last dimension."""

    has_enumerate_support = True
    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}  # noqa: RUF012
    _gives_vectors = False

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = _given_parameters(probs, logits)
        if not given.ndim:
            raise ValueError(f"`{name}` parameter must be at least one-dimensional.")
        if probs is None:
            normalised = given - given.logsumexp(-1, keepdim=True)
        else:
            normalised = given / given.sum(-1, keepdim=True)
        self._param = vars(self)[name] = normalised
        self._classes = given.shape[-1]
        event_shape = given.shape[-1:] if self._gives_vectors else ()
        super().__init__(given.shape[:-1], event_shape, validate_args)

    @cached_property
    def probs(self) -> Tensor:
        """The probability of each class."""
        return self.logits.softmax(-1)

    @cached_property
    def logits(self) -> Tensor:
        """The logarithm of each class's probability."""
        return off_the_ends(self.probs).log()

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return Size((*self.batch_shape, self._classes))

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        return -(self._finite_logits() * self.probs).sum(-1)

    def _finite_logits(self) -> Tensor:
        """So that an impossible class adds nothing to a sum, where `0 * -inf` would be NaN."""
        return self.logits.clamp(min=finfo(self.logits.dtype).min)

    def _draw(self, sample_shape: Sequence[int]) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._classes)
        draws = multinomial(rows, math.prod(sample_shape), replacement=True)
        return draws.T.reshape((*sample_shape, *self.batch_shape))

    def _logit_of(self, classes: Tensor) -> Tensor:
        shape = broadcast_shapes(classes.shape, self.batch_shape)
        index = classes.long().expand(shape).unsqueeze(-1)
        return self.logits.expand((*shape, self._classes)).gather(-1, index).squeeze(-1)


class Categorical(Choice):
    """A class's number, drawn in proportion to `probs` or to `exp(logits)`.

    The classes lie along the last dimension; any before it make a batch.
    """

    @property
    def support(self) -> constraints.Constraint:
        """The numbers of the classes."""
        return constraints.integer_interval(0, self._classes - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, since a class's number is only a label."""
        return self._param.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        """The most likely class."""
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        """NaN, since a class's number is only a label."""
        return self.mean

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random classes, as int64."""
        return self._draw(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability of the classes in `value`."""
        value = self._checked(value)
        return self._logit_of(value)

    def _outcomes(self) -> Tensor:
        return arange(self._classes, device=self._param.device)


class OneHotCategorical(Choice):
    """`Categorical`, with each class as a vector of zeros that has a 1 in its place."""

    support = constraints.one_hot
    _gives_vectors = True

    @property
    def mean(self) -> Tensor:
        """The same as `probs`."""
        return self.probs

    @property
    def mode(self) -> Tensor:
        """The most likely class."""
        return F.one_hot(self.probs.argmax(-1), self._classes).type_as(self._param)

    @property
    def variance(self) -> Tensor:
        """`probs * (1 - probs)`."""
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random one-hot vectors, in the dtype of the parameter."""
        return F.one_hot(self._draw(sample_shape), self._classes).type_as(self._param)

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability of the classes in `value`."""
        value = self._checked(value)
        return self._logit_of(value.argmax(-1))

    def _outcomes(self) -> Tensor:
        return eye(self._classes, dtype=self._param.dtype, device=self._param.device)
