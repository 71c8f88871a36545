"""What convolution and pooling share: sliding windows over the last dimensions of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workbench.core.base import Tensor, restride
from workbench.core.execution import copy_values, filled
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import Number
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec, make_spec
from workbench.spec.strides import Strides, format_order, packed, suggested_format


class Sliding(NamedTuple):
    """How a window moves. Each field has one entry for each spatial dimension."""

    size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    def check(self, function: str) -> None:
        if min(*self.size, *self.stride, *self.dilation) <= 0 or min(self.padding) < 0:
            raise RuntimeError(
                f"{function}: kernel size, stride and dilation must be greater than zero, and "
                f"padding not negative, but got {self}"
            )

    def extents(self) -> Shape:
        """How far one window reaches, gaps included."""
        return tuple(
            gap * (size - 1) + 1 for size, gap in zip(self.size, self.dilation, strict=True)
        )

    def counts(self, lengths: Shape) -> Shape:
        """How many whole windows fit."""
        rows = zip(lengths, self.padding, self.extents(), self.stride, strict=True)
        return tuple((length + 2 * pad - extent) // step + 1 for length, pad, extent, step in rows)

    @plan_cache
    def margins(self, lengths: Shape, counts: Shape) -> Sequence[tuple[int, int]]:
        """The padding before and after that this many windows touch."""
        rows = zip(lengths, counts, self.padding, self.extents(), self.stride, strict=True)
        return [
            (pad, max((count - 1) * step + extent - pad - length, 0))
            for length, count, pad, extent, step in rows
        ]

    def strides(self, spatial: Strides) -> tuple[Strides, Strides]:
        """The strides from one window to the next, and within a window."""
        between = tuple(each * step for each, step in zip(spatial, self.stride, strict=True))
        return between, tuple(each * gap for each, gap in zip(spatial, self.dilation, strict=True))


@plan_cache
def _padded_spec(like: Spec, shape: Shape) -> Spec:
    """Channels that are last stay so, since kernels then have their vectors along them."""
    order = format_order(len(shape), suggested_format(like.shape, like.strides))
    return make_spec(shape, packed(shape, order), like.dtype, like.device, None)


def padded(tensor: Tensor, margins: Sequence[tuple[int, int]], value: Number) -> Tensor:
    """`tensor` within margins on its last dimensions, unknown to autograd; itself if all are 0."""
    if not any(map(any, margins)):
        return tensor
    spec, count = tensor._spec, len(margins)
    lengths = [
        length + sum(margin) for length, margin in zip(spec.shape[-count:], margins, strict=True)
    ]
    result = filled(_padded_spec(spec, (*spec.shape[:-count], *lengths)), value)
    strides = result._spec.strides
    start = sum(
        margin[0] * stride for margin, stride in zip(margins, strides[-count:], strict=True)
    )
    copy_values(restride(result, spec.shape, strides, start), tensor)
    return result
