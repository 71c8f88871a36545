"""Quantized tensors in which each slice along one axis has a scale and a zero point of its own."""

from __future__ import annotations

from typing import Any, Self

from workbench.core.base import expect_tensor
from workbench.display.snapshot import Snapshot
from workbench.inspection.snapshots import snapshot_of
from workbench.kinds import printing
from workbench.kinds.base import CompoundTensor
from workbench.kinds.quantized import QuantizedTensor, quantize_per_tensor
from workbench.ops.shapes.concatenation import stack
from workbench.spec import dtypes, kinds
from workbench.spec.spec import make_spec
from workbench.tensor import Tensor


class PerChannelTensor(CompoundTensor):
    """How the weights of quantized models are saved. Make one with `wb.quantize_per_channel`."""

    _kind, _way_out = "quantized", "dequantize()"
    is_quantized = True
    _node = None

    def __init__(self, integers: Tensor, scales: Tensor, zero_points: Tensor, axis: int) -> None:
        spec = integers._spec
        _check_grids(integers, scales, zero_points, axis)
        self._integers, self._axis = integers, spec.dim(axis)
        self._scales, self._zero_points = scales.to(spec.device), zero_points.to(spec.device)
        type = kinds.QUANTIZED[spec.dtype]
        self._spec = make_spec(spec.shape, spec.strides, type, spec.device, spec.names)

    def q_per_channel_scales(self) -> Tensor:
        """For each channel, the distance between neighbouring values."""
        return self._scales

    def q_per_channel_zero_points(self) -> Tensor:
        """For each channel, the number that stands for 0."""
        return self._zero_points

    def q_per_channel_axis(self) -> int:
        """The dimension along which the channels lie."""
        return self._axis

    def qscheme(self) -> kinds.qscheme:
        """`wb.per_channel_affine`."""
        return kinds.per_channel_affine

    def dequantize(self) -> Tensor:
        """The float32 values that the integers stand for."""
        shape = (-1,) + (1,) * (self.ndim - self._axis - 1)
        steps = self._integers.double() - self._zero_points.view(shape)
        return (steps * self._scales.view(shape)).float()

    def _with(self, integers: Tensor) -> PerChannelTensor:
        return PerChannelTensor(integers, self._scales, self._zero_points, self._axis)

    def detach(self) -> PerChannelTensor:
        """The same values."""
        return self._with(self._integers)

    def clone(self) -> PerChannelTensor:  # type: ignore[override]
        """A copy in memory of its own."""
        return self._with(self._integers.clone())

    def to(self, *args: Any, **kwargs: Any) -> PerChannelTensor:
        """This tensor on another device."""
        moved = QuantizedTensor(self._integers, 1.0, 0).to(*args, **kwargs)._integers
        return self if moved is self._integers else self._with(moved)

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        """Take the integers and the grids of another such tensor."""
        if not isinstance(src, PerChannelTensor) or (src.shape, src.dtype) != (
            self.shape,
            self.dtype,
        ):
            self._refuse()
        self._integers.copy_(src._integers)
        self._scales, self._axis = src._scales.to(self.device), src._axis
        self._zero_points = src._zero_points.to(self.device)
        return self

    def cpu(self) -> PerChannelTensor:  # type: ignore[override]
        """This tensor in the host's memory."""
        return self.to("cpu")

    int_repr, rename_ = QuantizedTensor.int_repr, QuantizedTensor.rename_

    def _real_snapshot(self) -> Snapshot:
        return snapshot_of(self.dequantize())

    def __repr__(self) -> str:
        scale, zero_point, axis = self._scales, self._zero_points, self._axis
        return printing.quantized_repr(self, scale=scale, zero_point=zero_point, axis=axis)

    def _repr_html_(self) -> str:
        return printing.quantized_card(self, f"a scale for each of dimension {self._axis}")

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return PerChannelTensor, (self._integers, self._scales, self._zero_points, self._axis)


def _check_grids(values: Tensor, scales: Tensor, zero_points: Tensor, axis: int) -> None:
    if not scales.shape == zero_points.shape == (values.size(axis),):
        raise RuntimeError(
            f"dimension {axis} of {values._spec} needs a scale and a zero point for each channel, "
            f"got {scales._spec} and {zero_points._spec}"
        )


def quantize_per_channel(
    input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, dtype: dtypes.dtype
) -> PerChannelTensor:
    """`quantize_per_tensor` of each slice along `axis`, with a scale and a zero point for each."""
    expect_tensor(input, "quantize_per_channel")
    _check_grids(input, scales, zero_points, axis)
    grids = zip(input.rename(None).unbind(axis), scales.tolist(), zero_points.tolist(), strict=True)
    integers = stack([quantize_per_tensor(*grid, dtype)._integers for grid in grids], axis)
    return PerChannelTensor(
        integers.rename(*input.names), scales.double(), zero_points.long(), axis
    )
