"""Norm layers that act the same in training and evaluation."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from workbench.nn import functional as F
from workbench.nn.arguments import Sizes
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import shortcut
from workbench.nn.modules.weights import new_parameter, reset_affine
from workbench.nn.parameter import Parameter
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.tensor import Tensor


def _as_shape(sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes) if isinstance(sizes, Sequence) else (operator.index(sizes),)


class LayerNorm(Module):
    """Give the last dimensions, `normalized_shape`, mean 0 and variance 1, then rescale."""

    weight: Parameter | None = shortcut()
    bias: Parameter | None = shortcut()

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape = _as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        wanted = {"weight": elementwise_affine, "bias": elementwise_affine and bias}
        for name, is_wanted in wanted.items():
            self.register_parameter(
                name, new_parameter(shape, device, dtype) if is_wanted else None
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to a weight of 1 and a bias of 0."""
        reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        settings = self._settings("eps", "elementwise_affine")
        return f"{self.normalized_shape}, {settings}, bias={self.bias is not None}"


class RMSNorm(Module):
    """Divide the last dimensions, `normalized_shape`, by their root mean square, then rescale."""

    weight: Parameter | None = shortcut()

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape = _as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.register_parameter(
            "weight", new_parameter(shape, device, dtype) if elementwise_affine else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to a weight of 1."""
        reset_affine(self.weight, None)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {self._settings('eps', 'elementwise_affine')}"


class GroupNorm(Module):
    """Normalise each of `num_groups` groups of channels in each sample, then rescale."""

    weight: Parameter | None = shortcut()
    bias: Parameter | None = shortcut()

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups <= 0 or num_channels % num_groups:
            raise ValueError(
                f"num_channels ({num_channels}) must be divisible by num_groups ({num_groups})"
            )
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        for name, is_wanted in ("weight", affine), ("bias", affine and bias):
            self.register_parameter(
                name, new_parameter((num_channels,), device, dtype) if is_wanted else None
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to a weight of 1 and a bias of 0."""
        reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        settings = self._settings("eps", "affine")
        return f"{self.num_groups}, {self.num_channels}, {settings}, bias={self.bias is not None}"


class LocalResponseNorm(Module):
    """Divide each value by a power of the mean square over `size` neighbouring channels."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return f"{self.size}, {self._settings('alpha', 'beta', 'k')}"
