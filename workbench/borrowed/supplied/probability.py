"""Private parts of `torch.distributions`, on which libraries build distributions of their own."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.distributions import Dirichlet, Gamma, constraints
from workbench.ops.tensors.factories import empty
from workbench.spec import devices, dtypes
from workbench.tensor import Tensor


def _standard_normal(shape: Sequence[int], dtype: dtypes.dtype, device: devices.device) -> Tensor:
    return empty(shape, dtype=dtype, device=device).normal_()


def _standard_gamma(concentration: Tensor) -> Tensor:
    return Gamma(concentration, 1.0, validate_args=False).rsample()


def _sample_dirichlet(concentration: Tensor) -> Tensor:
    return Dirichlet(concentration, validate_args=False).sample()


class _OnlyReal(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return instance is constraints.real


class _Real(metaclass=_OnlyReal):
    """The class of `constraints.real`, which here has none of its own."""

    def __new__(cls) -> constraints.Constraint:  # type: ignore[misc]
        return constraints.real
