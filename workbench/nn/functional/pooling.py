"""Max and average pooling: a reduction over a view of sliding windows."""

from __future__ import annotations

import math
from typing import Any

from workbench.core import promotion
from workbench.core.base import Tensor, alias, expect_tensor, restride
from workbench.core.dispatch import public, public_partial
from workbench.core.formula import RowOp
from workbench.core.graph import Derivative
from workbench.core.primitive import Primitive
from workbench.core.views import recording_edges
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, where
from workbench.ops import rescaling
from workbench.ops.indexing.selection import Selection, spread_gradient
from workbench.ops.linear.convolutions import Sliding, padded
from workbench.ops.shapes.slices import AS_STRIDED
from workbench.ops.tensors.factories import arange
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.shapes import Shape, ShapeLike, integers, per_dimension
from workbench.spec.spec import Spec
from workbench.spec.strides import Strides, contiguous_format, suggested_format


def _sliding(
    dims: int, size: ShapeLike, stride: ShapeLike | None, padding: ShapeLike, dilation: ShapeLike
) -> Sliding:
    window = per_dimension(size, dims, "kernel_size")
    steps = per_dimension(window if stride is None else integers(stride) or window, dims, "stride")
    return Sliding(
        window,
        steps,
        per_dimension(padding, dims, "padding"),
        per_dimension(dilation, dims, "dilation"),
    )


@plan_cache
def _counts(function: str, spec: Spec, sliding: Sliding, ceil_mode: bool) -> Shape:
    """The number of windows along each spatial dimension."""
    dims = len(sliding.size)
    sliding.check(function)
    if spec.ndim not in (dims + 1, dims + 2) or 0 in spec.shape[-dims - 1 :]:
        raise RuntimeError(
            f"{function}: expected a {dims + 1}D or {dims + 2}D input in which only the batch "
            f"may be empty, got {spec}"
        )
    if any(2 * pad > size for pad, size in zip(sliding.padding, sliding.size, strict=True)):
        raise RuntimeError(
            f"{function}: pad should be at most half of the kernel size, got {sliding}"
        )
    lengths = spec.shape[-dims:]
    counts = sliding.counts(lengths)
    if ceil_mode:  # Add a window that hangs over the end, unless it would hold only padding.
        generous = sliding.counts(
            tuple(n + step - 1 for n, step in zip(lengths, sliding.stride, strict=True))
        )
        rows = zip(generous, sliding.stride, lengths, sliding.padding, strict=True)
        counts = tuple(
            count - ((count - 1) * step >= length + pad) for count, step, length, pad in rows
        )
    if min(counts) <= 0:
        raise RuntimeError(f"{function}: the input {spec} is too small for {sliding}")
    return counts


def _has_channels_last(spec: Spec, dims: int) -> bool:
    is_batch = spec.ndim == dims + 2
    return is_batch and suggested_format(spec.shape, spec.strides) is not contiguous_format


@plan_cache
def _window_layout(
    spec: Spec, sliding: Sliding, counts: Shape, channels_last: bool
) -> tuple[Shape, Strides]:
    """`[..., windows..., positions in a window...]` over a tensor that is padded already.

    With `channels_last` the channels come after the windows, and so do they in the result.
    """
    dims = len(counts)
    between, within = sliding.strides(spec.strides[-dims:])
    sizes, steps = [*spec.shape[:-dims], *counts], [*spec.strides[:-dims], *between]
    if channels_last:
        sizes.append(sizes.pop(1))
        steps.append(steps.pop(1))
    return (*sizes, *sliding.size), (*steps, *within)


def _windows(
    tensor: Tensor, sliding: Sliding, counts: Shape, fill: dtypes.Number, channels_last: bool
) -> Tensor:
    source = padded(tensor, sliding.margins(tensor._spec.shape[-len(counts) :], counts), fill)
    return restride(source, *_window_layout(source._spec, sliding, counts, channels_last))


def _channels_second(pooled: Tensor) -> Tensor:
    shape, strides = ((x[0], x[-1], *x[1:-1]) for x in (pooled._spec.shape, pooled._spec.strides))
    return restride(pooled, shape, strides)


def _max_and_place(x: Expr, place: Expr) -> tuple[Expr, Expr]:
    return rows.max(x), rows.min(where(rows.is_chosen(x, rows.max(x)), place, _NOWHERE))


_NOWHERE = 2**63 - 1
MAX = RowOp("max_pool", promotion.real_numbers, lambda x: rows.max(x))
MAX_AND_PLACE = RowOp("max_pool", promotion.real_numbers, _max_and_place, own_dtype=["place"])


def _max_pool(
    dims: int,
    input: Tensor,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    function, sliding = f"max_pool{dims}d", _sliding(dims, kernel_size, stride, padding, dilation)
    spec = expect_tensor(input, function)
    counts = _counts(function, spec, sliding, ceil_mode)
    channels_last = _has_channels_last(spec, dims)
    lowest = rows.extremes(spec.dtype.to_real())[0]
    windows = _windows(input, sliding, counts, lowest, channels_last)
    within, edges = tuple(range(spec.ndim, spec.ndim + dims)), recording_edges([input])
    if not edges and not return_indices:
        values = MAX(within, False, windows)[0]
        return _named(_channels_second(values) if channels_last else values, spec)

    area = math.prod(spec.shape[-dims:])
    plane = arange(area, device=spec.device).view(*[1, 1] * channels_last, *spec.shape[-dims:])
    places = _windows(plane, sliding, counts, _NOWHERE, channels_last)
    values, indices = MAX_AND_PLACE(within, False, windows, places)
    if channels_last:
        values, indices = _channels_second(values), _channels_second(indices)
    if max(sliding.dilation) > 1:  # Such a window can step over the whole input.
        indices.clamp_(max=area - 1)
    if edges:
        planes = spec.with_shape((*spec.shape[:-dims], area))
        carried = (*range(spec.ndim - dims), *[None] * dims)
        selection = Selection((indices,), (planes.ndim - 1,), values._spec.shape, carried)
        name = f"MaxPool{dims}DWithIndicesBackward0"
        values._node = Derivative(
            name,
            edges,
            values._spec,
            lambda grad: [spread_gradient(grad, planes, selection).view(spec.shape)],
        )
    values = _named(values, spec)
    return (values, _named(indices.clone(), spec)) if return_indices else values


def _named(result: Tensor, input: Spec) -> Tensor:
    if input.names:
        result._spec = result._spec.with_names(input.names)
    return result


def _crop(grad: Tensor, x_spec: Spec, margins: list[tuple[int, int]]) -> Tensor:
    for dim, (before, _) in enumerate(margins, -len(margins)):
        grad = grad.narrow(dim, before, x_spec.shape[dim])
    return grad.contiguous(suggested_format(x_spec.shape, x_spec.strides))


ZERO_PAD: Primitive[Tensor] = Primitive(
    "constant_pad_nd", lambda x, margins: alias(padded(x, margins, 0)), x=_crop
)


def _divided(x: Expr, divisor: Expr) -> Expr:
    if not x.dtype.is_floating_point:
        return scalar.quotient(rows.sum(x), divisor)
    return rescaling.mean(x, divisor)


def _averager(dims: int) -> Primitive[Tensor]:
    name = f"avg_pool{dims}d"
    op = RowOp(name, promotion.real_numbers, _divided, settings=["divisor"], per_row=["divisor"])

    def average(windows: Tensor, sizes: Tensor | int) -> Tensor:
        return op(tuple(range(windows.ndim - dims, windows.ndim)), False, windows, sizes)[0]

    def gradient(grad: Tensor, sizes: Tensor | int, windows_spec: Spec) -> Tensor:
        """All of a window's positions get the same, so a view will do."""
        return (grad / sizes)[(..., *[None] * dims)].expand(windows_spec.shape)

    return Primitive(name, average, windows=gradient)


AVERAGES = {dims: _averager(dims) for dims in (1, 2, 3)}


@plan_cache
def _counts_whole_windows(spec: Spec, sliding: Sliding, counts: Shape, with_padding: bool) -> bool:
    margins = sliding.margins(spec.shape[-len(counts) :], counts)
    return all(max(pair) <= (pair[0] if with_padding else 0) for pair in margins)


def _window_sizes(spec: Spec, sliding: Sliding, counts: Shape, with_padding: bool) -> Tensor | int:
    """How many of each window's positions count: never those past the padding."""
    if _counts_whole_windows(spec, sliding, counts, with_padding):
        return math.prod(sliding.size)
    lengths = spec.shape[-len(counts) :]
    limits = sliding.padding if with_padding else (0,) * len(counts)
    sizes = arange(1, 2, device=spec.device).view(())
    for count, length, limit, size, step, pad in zip(
        counts, lengths, limits, *sliding[:3], strict=True
    ):
        starts = arange(count, device=spec.device) * step - pad
        sizes = sizes.unsqueeze(-1) * (
            (starts + size).clamp(max=length + limit) - starts.clamp(min=-limit)
        )
    return sizes


def _avg_pool(
    dims: int,
    input: Tensor,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    function, sliding = f"avg_pool{dims}d", _sliding(dims, kernel_size, stride, padding, 1)
    spec = expect_tensor(input, function)
    counts = _counts(function, spec, sliding, ceil_mode)
    if divisor_override == 0:
        raise RuntimeError(f"{function}: divisor must be not zero")
    margins = sliding.margins(spec.shape[-dims:], counts)
    if any(map(any, margins)):
        source = ZERO_PAD(input, margins)
    else:
        source = input.contiguous(suggested_format(spec.shape, spec.strides))
    channels_last = _has_channels_last(spec, dims)
    windows = AS_STRIDED(source, *_window_layout(source._spec, sliding, counts, channels_last), 0)
    sizes = divisor_override or _window_sizes(spec, sliding, counts, count_include_pad)
    if channels_last and isinstance(sizes, Tensor):
        sizes = sizes.unsqueeze(-1)
    result = AVERAGES[dims](windows, sizes)
    return _named(result.movedim(-1, 1) if channels_last else result, spec)


max_pool1d = public_partial(
    "max_pool1d",
    _max_pool,
    1,
    "The largest element of each window of `input[..., length]` (and its index).",
)
max_pool2d = public_partial(
    "max_pool2d",
    _max_pool,
    2,
    "The largest element of each window of `input[..., height, width]` (and its index).",
)
max_pool3d = public_partial(
    "max_pool3d",
    _max_pool,
    3,
    "The largest element of each window of `input[..., depth, height, width]` (and its index).",
)


@public
def avg_pool1d(
    input: Tensor,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `input[..., length]`."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


avg_pool2d = public_partial(
    "avg_pool2d", _avg_pool, 2, "The mean of each window of `input[..., height, width]`."
)
avg_pool3d = public_partial(
    "avg_pool3d", _avg_pool, 3, "The mean of each window of `input[..., depth, height, width]`."
)
