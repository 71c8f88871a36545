"""Slices, and look-ups by index. Indices may be floats, as they usually are in MXNet."""

from __future__ import annotations

from typing import Literal

from workbench.ops.tensors.factories import arange, full_like
from workbench.spec import dtypes
from workbench.sym.operators.common import dimension, require
from workbench.sym.registry import operator
from workbench.sym.settings import Bounds, Integers
from workbench.tensor import Tensor


def _cut(data: Tensor, axis: int, part: slice) -> Tensor:
    before = (slice(None),) * axis
    if (part.step or 1) > 0:
        return data[(*before, part)]
    # Strides are never negative, so take the same elements forwards and turn them around.
    chosen = range(data.shape[axis])[part][::-1]
    return data[(*before, slice(chosen.start, chosen.stop, chosen.step))].flip(axis)


@operator("slice", "crop")
def slice_(data: Tensor, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Tensor:
    """`data[begin[0]:end[0]:step[0], ...]`. Steps may be negative, and any number None."""
    step = step or (None,) * len(begin)
    require(len(begin) == len(end) == len(step) <= data.ndim, "begin, end and step must match")
    for axis, bounds in enumerate(zip(begin, end, step, strict=True)):
        data = _cut(data, axis, slice(*bounds))
    return data


@operator("slice_axis")
def slice_axis(data: Tensor, *, axis: int, begin: int, end: int | None) -> Tensor:
    """The range from `begin` to `end` along one axis."""
    size = data.size(axis)
    result = _cut(data, dimension(axis, data.ndim), slice(begin, end or None))
    fits = -size <= begin and (end or size) <= size and result.size(axis)
    require(fits, f"the range from {begin} to {end} is empty, or reaches outside axis {axis}")
    return result


@operator("slice_like", any_dtype=["shape_like"])
def slice_like(data: Tensor, shape_like: Tensor, *, axes: Integers = ()) -> Tensor:
    """The corner of the data that has the sizes of `shape_like`, in some axes or all."""
    require(axes or data.ndim == shape_like.ndim, "the inputs must have equally many dimensions")
    for axis in [dimension(each, data.ndim) for each in axes] or range(data.ndim):
        data = data.narrow(axis, 0, shape_like.size(axis))
    return data


def _in_range(indices: Tensor, size: int, mode: str) -> Tensor:
    whole = indices.long()
    return whole % size if mode == "wrap" else whole.clamp(0, size - 1) if mode == "clip" else whole


@operator("take", any_dtype=["indices"])
def take(
    a: Tensor, indices: Tensor, *, axis: int = 0, mode: Literal["clip", "wrap", "raise"] = "clip"
) -> Tensor:
    """The slices along an axis that `indices` name. `mode` is for those out of range."""
    before = (slice(None),) * dimension(axis, a.ndim)
    return a[(*before, _in_range(indices, a.size(axis), mode))]


@operator("pick", "choose_element_0index", any_dtype=["index"])
def pick(
    data: Tensor,
    index: Tensor,
    *,
    axis: int = -1,
    keepdims: bool = False,
    mode: Literal["clip", "wrap"] = "clip",
) -> Tensor:
    """One element from each row along an axis."""
    axis = dimension(axis, data.ndim)
    before, after = data.shape[:axis], data.shape[axis + 1 :]
    fits = index.shape in ((*before, *after), (*before, 1, *after))
    require(fits, "there must be one index for each row")
    index = index if index.ndim == data.ndim else index.unsqueeze(axis)
    result = data.gather(axis, _in_range(index, data.shape[axis], mode))
    return result if keepdims else result.squeeze(axis)


@operator("gather_nd", any_dtype=["indices"])
def gather_nd(data: Tensor, indices: Tensor) -> Tensor:
    """`data[indices[0], indices[1], ...]`."""
    require(indices.shape[0] <= data.ndim, "there are more indices than the data has axes")
    return data[tuple(indices.long().unbind(0))]


@operator("one_hot", any_dtype=["indices"])
def one_hot(
    indices: Tensor,
    *,
    depth: int,
    on_value: float = 1.0,
    off_value: float = 0.0,
    dtype: dtypes.dtype = dtypes.float32,
) -> Tensor:
    """A row of `depth` values for each index: `on_value` at that place, `off_value` elsewhere."""
    is_on = indices.long().unsqueeze(-1) == arange(depth, device=indices.device)
    return full_like(is_on, off_value, dtype=dtype).masked_fill(is_on, on_value)
