"""Sliding windows, which pooling uses too, and convolution as a matrix product over them.

A convolution ties together an input, a weight and an output. Three primitives each compute one of
these from the other two, and every derivative of any of them is another of the three.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.core.base import Tensor, allocate, restride
from workbench.core.execution import converted, copy_values, filled
from workbench.core.primitive import Primitive
from workbench.kernels.backend import Launch
from workbench.kernels.geometry import Axes, Axis, Contraction
from workbench.kernels.prepare import prepare_contraction
from workbench.ops.linear import winograd
from workbench.ops.linear.matrix_products import needs_float32, run_product
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import HALVES, Number
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec, make_spec
from workbench.spec.strides import Strides, format_order, memory_format, packed, suggested_format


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


class Geometry(NamedTuple):
    """A checked convolution of `[batch, channels, ...]` by `[out, in / groups, ...]` weights."""

    input: Shape
    weight: Shape
    output: Shape
    sliding: Sliding
    groups: int
    layout: memory_format  # Of the output, and of the input's gradient.

    def margins(self) -> Sequence[tuple[int, int]]:
        return self.sliding.margins(self.input[2:], self.output[2:])

    def suits_winograd(self, like: Spec) -> bool:
        _, stride, padding, dilation = self.sliding
        is_plain = self.groups == 1 and stride == dilation == (1, 1) and max(padding) <= 1
        return is_plain and winograd.pays(like, self.weight, self.output)

    def group_sizes(self) -> tuple[int, int]:
        """The input and output channels of one group."""
        return self.weight[1], self.weight[0] // self.groups


def _axes(sizes: Shape, a: Strides | None, b: Strides | None, out: Strides | None) -> Axes:
    still = (0,) * len(sizes)
    rows = zip(sizes, a or still, b or still, still, out or still, strict=True)
    return tuple(Axis(size, tuple(strides)) for size, *strides in rows)


@plan_cache
def _result_spec(shape: Shape, like: Spec, layout: memory_format) -> Spec:
    strides = packed(shape, format_order(len(shape), layout))
    return make_spec(shape, strides, like.dtype, like.device, None)


@plan_cache
def _filters_last(w: Spec) -> Spec:
    strides = packed(w.shape, (0, *range(w.ndim - 1, 0, -1)))
    return make_spec(w.shape, strides, w.dtype, w.device, None)


def _beside(image: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    """Depthwise, on an image whose channels are last, a kernel's vectors lie across the filters."""
    is_across = geometry.group_sizes() == (1, 1) and image._spec.strides[1] == 1
    return converted(w, _filters_last(w._spec)) if is_across else w


@plan_cache
def _plan_output(x: Spec, w: Spec, bias: Spec | None, geometry: Geometry) -> tuple[Spec, Launch]:
    out = _result_spec(geometry.output, x, geometry.layout)
    inputs, outputs = geometry.group_sizes()
    between, within = geometry.sliding.strides(x.strides[2:])
    column = (0, w.strides[0], 0 if bias is None else bias.strides[0], out.strides[1])
    work = Contraction(
        x.dtype,
        batch=(
            Axis(
                geometry.groups, (x.strides[1] * inputs, *(step * outputs for step in column[1:]))
            ),
        ),
        rows=_axes(
            (out.shape[0], *out.shape[2:]),
            (x.strides[0], *between),
            None,
            (out.strides[0], *out.strides[2:]),
        ),
        columns=(Axis(outputs, column),),
        depth=_axes(w.shape[1:], (x.strides[1], *within), w.strides[1:], None),
        has_bias=bias is not None,
    )
    return out, prepare_contraction(x.device, work, "conv")


def _output(x: Tensor, w: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    if needs_float32(x._spec):
        return _output(x.float(), w.float(), None if bias is None else bias.float(), geometry).to(
            x.dtype
        )
    if geometry.suits_winograd(x._spec):
        result = allocate(_result_spec(geometry.output, x._spec, geometry.layout))
        return winograd.convolve(
            x, w.transpose(0, 1), bias, result, geometry.sliding.padding, False
        )
    source, w = padded(x, geometry.margins(), 0), _beside(x, w, geometry)
    spec, launch = _plan_output(
        source._spec, w._spec, None if bias is None else bias._spec, geometry
    )
    result = allocate(spec)
    run_product(launch, source, w, bias, result)
    return result


class _Phase(NamedTuple):
    """The input positions `first`, `first + stride`, ... of one dimension.

    The same `taps` of the weight reach all of them, so for each phase the way back from output to
    input is a plain convolution, with the taps in reverse and no zeros to multiply.
    """

    first: int
    positions: int
    taps: int
    last_tap: int
    tap_step: int
    first_output: int  # Which output the last tap takes the first position to; may be negative.
    output_step: int

    def last_output(self) -> int:
        return self.first_output + self.positions - 1 + max(self.taps - 1, 0) * self.output_step


def _phases(length: int, size: int, stride: int, padding: int, dilation: int) -> Iterator[_Phase]:
    common = math.gcd(stride, dilation)
    for first in range(min(stride, length)):
        taps = [tap for tap in range(size) if (first + padding - tap * dilation) % stride == 0]
        last = taps[-1] if taps else 0
        output = (first + padding - last * dilation) // stride if taps else 0
        yield _Phase(
            first,
            len(range(first, length, stride)),
            len(taps),
            last,
            stride // common,
            output,
            dilation // common,
        )


@plan_cache
def _all_phases(geometry: Geometry) -> tuple[list[list[_Phase]], list[tuple[int, int]]]:
    """Each dimension's phases, and the margins that they need around the output."""
    phases = [
        list(_phases(*each)) for each in zip(geometry.input[2:], *geometry.sliding, strict=True)
    ]
    margins = [
        (
            max([0, *(-p.first_output for p in each)]),
            max([0, *(p.last_output() + 1 - length for p in each if p.taps)]),
        )
        for each, length in zip(phases, geometry.output[2:], strict=True)
    ]
    return phases, margins


@plan_cache
def _plan_input(
    y: Spec, w: Spec, out: Spec, geometry: Geometry
) -> list[tuple[Launch, int, int, int]]:
    """For each combination of phases, a launch and the offsets of its three operands."""
    inputs, outputs = geometry.group_sizes()
    phases, margins = _all_phases(geometry)
    launches = []
    for chosen in itertools.product(*phases):
        rows, depth = (
            [Axis(out.shape[0], (y.strides[0], 0, 0, out.strides[0]))],
            [Axis(outputs, (y.strides[1], w.strides[0], 0, 0))],
        )
        y_start = w_start = out_start = 0
        for dim, (phase, stride, margin) in enumerate(
            zip(chosen, geometry.sliding.stride, margins, strict=True), 2
        ):
            rows.append(Axis(phase.positions, (y.strides[dim], 0, 0, out.strides[dim] * stride)))
            depth.append(
                Axis(
                    phase.taps,
                    (y.strides[dim] * phase.output_step, -w.strides[dim] * phase.tap_step, 0, 0),
                )
            )
            y_start += (margin[0] + phase.first_output) * y.strides[dim]
            w_start += phase.last_tap * w.strides[dim]
            out_start += phase.first * out.strides[dim]
        group = Axis(
            geometry.groups,
            (y.strides[1] * outputs, w.strides[0] * outputs, 0, out.strides[1] * inputs),
        )
        columns = Axis(inputs, (0, w.strides[1], 0, out.strides[1]))
        work = Contraction(y.dtype, (group,), tuple(rows), (columns,), tuple(depth), False)
        launch = prepare_contraction(y.device, work, "conv_input_gradient")
        launches.append((launch, y_start, w_start, out_start))
    return launches


def _input(y: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    if needs_float32(y._spec):
        return _input(y.float(), w.float(), geometry).to(y.dtype)
    result = allocate(_result_spec(geometry.input, y._spec, geometry.layout))
    if geometry.suits_winograd(y._spec):
        padding = tuple(2 - each for each in geometry.sliding.padding)
        return winograd.convolve(y, w, None, result, padding, True)
    source, w = padded(y, _all_phases(geometry)[1], 0), _beside(y, w, geometry)
    launches = _plan_input(source._spec, w._spec, result._spec, geometry)
    for launch, y_start, w_start, out_start in launches:
        a, b = restride(source, (), (), y_start), restride(w, (), (), w_start)
        run_product(launch, a, b, None, restride(result, (), (), out_start))
    return result


# A weight is small and its gradient a very long sum. Summing parts of the batch separately
# gives the threads independent work.
_MOST_PARTS = 8
_LARGEST_PARTS = 1 << 19


@plan_cache
def _plan_weight(x: Spec, y: Spec, geometry: Geometry) -> tuple[Spec, Launch]:
    batch, room = geometry.input[0], _LARGEST_PARTS // max(math.prod(geometry.weight), 1)
    room *= x.dtype not in HALVES  # Each part would be rounded.
    parts = max(
        each
        for each in range(1, _MOST_PARTS + 1)
        if each == 1 or (batch % each == 0 and each <= room)
    )
    out = x.with_shape((parts, *geometry.weight))
    inputs, outputs = geometry.group_sizes()
    between, within = geometry.sliding.strides(x.strides[2:])
    share = batch // parts
    work = Contraction(
        x.dtype,
        batch=(
            Axis(parts, (x.strides[0] * share, y.strides[0] * share, 0, out.strides[0])),
            Axis(
                geometry.groups,
                (x.strides[1] * inputs, y.strides[1] * outputs, 0, out.strides[1] * outputs),
            ),
        ),
        rows=_axes(geometry.weight[1:], (x.strides[1], *within), None, out.strides[2:]),
        columns=(Axis(outputs, (0, y.strides[1], 0, out.strides[1])),),
        depth=_axes(
            (share, *y.shape[2:]), (x.strides[0], *between), (y.strides[0], *y.strides[2:]), None
        ),
        has_bias=False,
    )
    return out, prepare_contraction(x.device, work, "conv_weight_gradient")


def _weight(x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
    if needs_float32(x._spec):
        return _weight(x.float(), y.float(), geometry).to(x.dtype)
    if geometry.suits_winograd(x._spec):
        return winograd.weight_gradient(x, y, geometry.sliding.padding)
    source = padded(x, geometry.margins(), 0)
    spec, launch = _plan_weight(source._spec, y._spec, geometry)
    parts = allocate(spec)
    run_product(launch, source, y, None, parts)
    return parts.sum(0) if spec.shape[0] > 1 else parts[0]


OUTPUT: Primitive[Tensor] = Primitive(
    "convolution",
    _output,
    x=lambda grad, w, geometry: INPUT(grad, w.conj(), geometry),
    w=lambda grad, x, geometry: WEIGHT(x.conj(), grad, geometry),
    bias=lambda grad: grad.sum((0, *range(2, grad.ndim))),
)
INPUT: Primitive[Tensor] = Primitive(
    "convolution",
    _input,
    y=lambda grad, w, geometry: OUTPUT(grad, w.conj(), None, geometry),
    w=lambda grad, y, geometry: WEIGHT(grad, y.conj(), geometry),
)
WEIGHT: Primitive[Tensor] = Primitive(
    "convolution_backward",
    _weight,
    x=lambda grad, y, geometry: INPUT(y.conj(), grad, geometry),
    y=lambda grad, x, geometry: OUTPUT(x.conj(), grad, None, geometry),
)
