"""Pooling layers. The batch dimension of their input is optional."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from workbench.nn import functional as F
from workbench.nn.arguments import Sizes, one_each
from workbench.nn.modules.module import Module
from workbench.tensor import Tensor


class _MaxPoolNd(Module):
    pool: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return type(self).pool(input, *window, self.ceil_mode, self.return_indices)

    def extra_repr(self) -> str:
        return self._settings("kernel_size", "stride", "padding", "dilation", "ceil_mode")


class MaxPool1d(_MaxPoolNd):
    """The largest value in each window of `[batch, channel, length]`."""

    pool = F.max_pool1d


class MaxPool2d(_MaxPoolNd):
    """The largest value in each window of `[batch, channel, height, width]`."""

    pool = F.max_pool2d


class MaxPool3d(_MaxPoolNd):
    """The largest value in each window of `[batch, channel, depth, height, width]`."""

    pool = F.max_pool3d


class _AvgPoolNd(Module):
    pool: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return type(self).pool(input, *window, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return self._settings("kernel_size", "stride", "padding")


class AvgPool1d(_AvgPoolNd):
    """The mean of each window of `[batch, channel, length]`."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(
            one_each(kernel_size, 1, "kernel_size"),
            None if stride is None else one_each(stride, 1, "stride"),
            one_each(padding, 1, "padding"),
            ceil_mode,
            count_include_pad,
        )

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return F.avg_pool1d(input, *window, self.count_include_pad)


class AvgPool2d(_AvgPoolNd):
    """The mean of each window of `[batch, channel, height, width]`."""

    pool = F.avg_pool2d


class AvgPool3d(_AvgPoolNd):
    """The mean of each window of `[batch, channel, depth, height, width]`."""

    pool = F.avg_pool3d


class _AdaptiveAvgPoolNd(Module):
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def extra_repr(self) -> str:
        return self._settings("output_size")


class _AdaptiveMaxPoolNd(Module):
    def __init__(
        self, output_size: int | Sequence[int | None], return_indices: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def extra_repr(self) -> str:
        return self._settings("output_size")


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Average `[..., length]` down to `output_size`, whatever its size."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Average `[..., height, width]` down to `output_size`, whatever its size."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Average `[..., depth, height, width]` down to `output_size`, whatever its size."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool3d(input, self.output_size)


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Max-pool `[..., length]` down to `output_size`, whatever its size."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Max-pool `[..., height, width]` down to `output_size`, whatever its size."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Max-pool `[..., depth, height, width]` down to `output_size`, whatever its size."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool3d(input, self.output_size, self.return_indices)


class _LPPoolNd(Module):
    pool: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size = norm_type, kernel_size
        self.stride, self.ceil_mode = stride, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return type(self).pool(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)

    def extra_repr(self) -> str:
        return self._settings("norm_type", "kernel_size", "stride", "ceil_mode")


class _MaxUnpoolNd(Module):
    spatial_dims: ClassVar[int]
    unpool: ClassVar[Callable[..., Tensor]]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self.kernel_size = one_each(kernel_size, self.spatial_dims, "kernel_size")
        self.stride = one_each(
            kernel_size if stride is None else stride, self.spatial_dims, "stride"
        )
        self.padding = one_each(padding, self.spatial_dims, "padding")

    def forward(
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return type(self).unpool(input, indices, *window, output_size)

    def extra_repr(self) -> str:
        return self._settings("kernel_size", "stride", "padding")


class LPPool1d(_LPPoolNd):
    """`sum(x ** p) ** (1 / p)` over each window of `[batch, channel, length]`."""

    pool = F.lp_pool1d


class LPPool2d(_LPPoolNd):
    """`sum(x ** p) ** (1 / p)` over each window of `[batch, channel, height, width]`."""

    pool = F.lp_pool2d


class LPPool3d(_LPPoolNd):
    """`sum(x ** p) ** (1 / p)` over each window of `[batch, channel, depth, height, width]`."""

    pool = F.lp_pool3d


class MaxUnpool1d(_MaxUnpoolNd):
    """Put the maxima of `MaxPool1d` back at their indices, with zeros around them."""

    spatial_dims, unpool = 1, F.max_unpool1d


class MaxUnpool2d(_MaxUnpoolNd):
    """Put the maxima of `MaxPool2d` back at their indices, with zeros around them."""

    spatial_dims, unpool = 2, F.max_unpool2d


class MaxUnpool3d(_MaxUnpoolNd):
    """Put the maxima of `MaxPool3d` back at their indices, with zeros around them."""

    spatial_dims, unpool = 3, F.max_unpool3d


class _FractionalMaxPoolNd(Module):
    pool: ClassVar[Callable[..., Any]]
    _random_samples: Tensor | None

    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        if (output_size is None) == (output_ratio is None):
            raise ValueError("exactly one of output_size and output_ratio must be given")
        self.kernel_size, self.return_indices = kernel_size, return_indices
        self.output_size, self.output_ratio = output_size, output_ratio
        self.register_buffer("_random_samples", _random_samples)

    def forward(self, input: Tensor) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return type(self).pool(input, *sizes, self.return_indices, self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Max-pool an image with randomly uneven steps, which can shrink it by any ratio."""

    pool = F.fractional_max_pool2d


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """`FractionalMaxPool2d` for a volume."""

    pool = F.fractional_max_pool3d
