"""Convolution layers. The batch dimension of their input is optional."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from workbench.nn import functional as F
from workbench.nn.arguments import Sizes, check_choice, one_each
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import shortcut
from workbench.nn.modules.weights import fill_for_fan_in, new_parameter
from workbench.nn.parameter import Parameter
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.shapes import integers
from workbench.tensor import Tensor


class _ConvNd(Module):
    spatial_dims: ClassVar[int]
    transposed: ClassVar[bool]
    weight: Parameter = shortcut()
    bias: Parameter | None = shortcut()
    groups: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: str | Sizes,
        dilation: Sizes,
        transposed: bool,
        output_padding: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        if not hasattr(self, "spatial_dims"):  # A user's own kind of convolution.
            vars(self).update(spatial_dims=len(integers(kernel_size)), transposed=transposed)
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"in_channels ({in_channels}) and out_channels ({out_channels}) must be divisible "
                f"by groups ({groups}), a positive integer"
            )
        modes = ["zeros"] if self.transposed else ["zeros", "reflect", "replicate", "circular"]
        check_choice(padding_mode, modes, "padding_mode")
        dims = self.spatial_dims
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = one_each(kernel_size, dims, "kernel_size")
        self.stride = one_each(stride, dims, "stride")
        if isinstance(padding, str):
            is_plain = set(self.stride) == {1}
            choices = ["valid", "same"] if is_plain else ["valid"]
            check_choice(padding, choices, f"padding with stride {self.stride}")
        self.padding: Any = (
            padding if isinstance(padding, str) else one_each(padding, dims, "padding")
        )
        self.dilation = one_each(dilation, dims, "dilation")
        self.output_padding = one_each(output_padding, dims, "output_padding")
        self.groups, self.padding_mode = groups, padding_mode
        first, second = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        self.weight = new_parameter((first, second // groups, *self.kernel_size), device, dtype)
        self.register_parameter(
            "bias", new_parameter((out_channels,), device, dtype) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new weights."""
        fill_for_fan_in(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    @property
    def _reach(self) -> tuple[int, ...]:
        """How far the last element of a window is from its first, in each dimension."""
        pairs = zip(self.dilation, self.kernel_size, strict=True)
        return tuple(gap * (size - 1) for gap, size in pairs)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self.spatial_dims, (1,) * self.spatial_dims
        usual = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        unusual = [name for name, value in usual.items() if getattr(self, name) != value]
        text = f"{self.in_channels}, {self.out_channels}, "
        text += self._settings("kernel_size", "stride", *unusual)
        text += ", bias=False" if self.bias is None else ""
        return text + (
            "" if self.padding_mode == "zeros" else f", padding_mode={self.padding_mode}"
        )


class _Conv(_ConvNd):
    transposed = False
    convolve: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(
            in_channels, out_channels, *window, False, 0, groups, bias, padding_mode, device, dtype
        )

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins, self.padding_mode), 0
        return type(self).convolve(
            input, weight, bias, self.stride, padding, self.dilation, self.groups
        )

    @property
    def _margins(self) -> tuple[int, ...]:
        """The padding in the form that `F.pad` takes."""
        if self.padding == "same":
            pairs = [(reach // 2, reach - reach // 2) for reach in self._reach]
        else:
            sizes = (0,) * self.spatial_dims if self.padding == "valid" else self.padding
            pairs = [(size, size) for size in sizes]
        return tuple(size for pair in reversed(pairs) for size in pair)


class _ConvTranspose(_ConvNd):
    transposed = True
    convolve: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        window = kernel_size, stride, one_each(padding, self.spatial_dims, "padding"), dilation
        super().__init__(
            in_channels,
            out_channels,
            *window,
            True,
            output_padding,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """With a stride, several output sizes fit one input; `output_size` picks one."""
        extra = [*self.output_padding]
        if output_size is not None:
            extra = self._padding_to(input, output_size)
        return type(self).convolve(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            extra,
            self.groups,
            self.dilation,
        )

    def _padding_to(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        dims = self.spatial_dims
        if len(output_size) not in (dims, input.ndim):
            raise ValueError(f"output_size needs {dims} or {input.ndim} sizes, got {output_size}")
        extra: list[int] = []
        for dim in range(-dims, 0):
            wanted, stride = output_size[dim], self.stride[dim]
            smallest = (input.size(dim) - 1) * stride - 2 * self.padding[dim] + self._reach[dim] + 1
            largest = smallest + stride - 1
            if not smallest <= wanted <= largest:
                raise ValueError(
                    f"requested an output size of {list(output_size)} for {input._spec}, but in "
                    f"place of {wanted} valid sizes range from {smallest} to {largest}"
                )
            extra.append(wanted - smallest)
        return extra


class Conv1d(_Conv):
    """Slide learned filters over `[batch, in_channels, length]`."""

    spatial_dims, convolve = 1, F.conv1d


class Conv2d(_Conv):
    """Slide learned filters over `[batch, in_channels, height, width]`."""

    spatial_dims, convolve = 2, F.conv2d


class Conv3d(_Conv):
    """Slide learned filters over `[batch, in_channels, depth, height, width]`."""

    spatial_dims, convolve = 3, F.conv3d


class ConvTranspose1d(_ConvTranspose):
    """The transpose of `Conv1d`: a stride makes the output larger than the input."""

    spatial_dims, convolve = 1, F.conv_transpose1d


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`: a stride makes the output larger than the input."""

    spatial_dims, convolve = 2, F.conv_transpose2d


class ConvTranspose3d(_ConvTranspose):
    """The transpose of `Conv3d`: a stride makes the output larger than the input."""

    spatial_dims, convolve = 3, F.conv_transpose3d
