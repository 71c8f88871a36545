"""The `new_*` methods: factories that take their dtype and device from a tensor."""

from __future__ import annotations

from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public
from workbench.ops.creation import empty, empty_strided, full, ones, zeros
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.kinds import layout as Layout
from workbench.spec.shapes import ShapeLike


@public
def new_empty(
    self: Tensor,
    *sizes: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`empty` with this tensor's dtype and device."""
    return empty(
        *sizes,
        size=size,
        dtype=dtype or self.dtype,
        device=self.device if device is None else device,
        layout=layout,
        requires_grad=requires_grad,
    )


@public
def new_zeros(
    self: Tensor,
    *sizes: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`zeros` with this tensor's dtype and device."""
    return zeros(
        *sizes,
        size=size,
        dtype=dtype or self.dtype,
        device=self.device if device is None else device,
        layout=layout,
        requires_grad=requires_grad,
    )


@public
def new_ones(
    self: Tensor,
    *sizes: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`ones` with this tensor's dtype and device."""
    return ones(
        *sizes,
        size=size,
        dtype=dtype or self.dtype,
        device=self.device if device is None else device,
        layout=layout,
        requires_grad=requires_grad,
    )


@public
def new_full(
    self: Tensor,
    size: ShapeLike,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`full` with this tensor's dtype and device."""
    return full(
        size,
        fill_value,
        dtype=dtype or self.dtype,
        device=self.device if device is None else device,
        layout=layout,
        requires_grad=requires_grad,
    )


@public
def new_empty_strided(
    self: Tensor,
    size: ShapeLike,
    stride: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`empty_strided` with this tensor's dtype and device."""
    dtype, device = dtype or self.dtype, self.device if device is None else device
    return empty_strided(
        size, stride, dtype=dtype, device=device, layout=layout, requires_grad=requires_grad
    )
