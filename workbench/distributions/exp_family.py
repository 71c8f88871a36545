"""Exponential families, whose entropy and divergence follow from one function's gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench import func
from workbench.distributions.distribution import Distribution, sum_rightmost
from workbench.tensor import Tensor

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Distributions with `log_prob(x) = dot(t(x), theta) - A(theta) + k(x)`.

    To write one, define `_natural_params` (`theta`) and `_log_normalizer` (`A`), which give it
    `kl_divergence`. With `_mean_carrier_measure`, the expectation of `k(x)`, it has `entropy` too.
    """

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        """The shape of each starts with the batch shape."""
        raise self._missing("_natural_params")

    def _log_normalizer(self, *natural_params: Any, **_: Any) -> Tensor:
        raise self._missing("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Tensor | float:
        raise self._missing("_mean_carrier_measure")

    def entropy(self) -> Tensor:
        """The expected `-log_prob`."""
        return -self._mean_carrier_measure - self._expected_exponent(self)

    def _expected_exponent(self, other: ExponentialFamily) -> Tensor:
        """The expectation here of `dot(t(x), theta) - A(theta)`, for the `theta` of `other`."""
        # The gradient of `A` is the expectation of `t(x)`.
        own, given = tuple(self._natural_params), other._natural_params
        means = func.grad(lambda theta: self._log_normalizer(*theta).sum())(own)
        total = -other._log_normalizer(*given)
        for mean, parameter in zip(means, given, strict=True):
            total = total + sum_rightmost(mean * parameter, mean.ndim - len(self.batch_shape))
        return total
