"""Padding layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from workbench.nn import functional as F
from workbench.nn.arguments import Sizes
from workbench.nn.modules.module import Module
from workbench.tensor import Tensor


class _Pad(Module):
    """`padding` is one amount for every edge, or `(before, after)` pairs, last dimension first."""

    spatial_dims: ClassVar[int]
    mode: ClassVar[str] = "constant"
    value: float | None = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        edges = 2 * self.spatial_dims
        self.padding = tuple(padding) if isinstance(padding, Sequence) else (padding,) * edges

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self.mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return self._settings("padding", "value")


class ZeroPad1d(_Pad):
    """Pad a sequence with zeros."""

    spatial_dims = 1


class ZeroPad2d(_Pad):
    """Pad an image with zeros."""

    spatial_dims = 2


class ZeroPad3d(_Pad):
    """Pad a volume with zeros."""

    spatial_dims = 3


class ConstantPad1d(_ConstantPad):
    """Pad a sequence with `value`."""

    spatial_dims = 1


class ConstantPad2d(_ConstantPad):
    """Pad an image with `value`."""

    spatial_dims = 2


class ConstantPad3d(_ConstantPad):
    """Pad a volume with `value`."""

    spatial_dims = 3


class ReflectionPad1d(_Pad):
    """Pad a sequence with its mirror image."""

    spatial_dims, mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pad an image with its mirror image."""

    spatial_dims, mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pad a volume with its mirror image."""

    spatial_dims, mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pad a sequence by repeating its edges."""

    spatial_dims, mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pad an image by repeating its edges."""

    spatial_dims, mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pad a volume by repeating its edges."""

    spatial_dims, mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Pad a sequence with values from its opposite side."""

    spatial_dims, mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pad an image with values from its opposite side."""

    spatial_dims, mode = 2, "circular"


class CircularPad3d(_Pad):
    """Pad a volume with values from its opposite side."""

    spatial_dims, mode = 3, "circular"
