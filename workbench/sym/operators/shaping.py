"""Operators that rearrange, join, split and repeat elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.ops.shapes import concatenation
from workbench.ops.shapes.concatenation import cat
from workbench.spec.shapes import Shape
from workbench.sym.operators.common import dimension, require, require_ndim
from workbench.sym.operators.layers import flat_rows
from workbench.sym.registry import numbered, operator
from workbench.sym.settings import Integers
from workbench.tensor import Tensor

_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def _decode(shape: Shape, codes: Integers) -> list[int]:
    """The sizes that the codes stand for. Each code uses up the sizes that it refers to."""
    sizes: list[int] = []
    left, todo = list(shape), list(codes)
    while todo:
        code = todo.pop(0)
        require(code >= _SPLIT, f"{code} is no size and no code")
        needed = {_KEEP: 1, _MERGE: 2, _SPLIT: 1}.get(code, 0)
        require(len(left) >= needed, f"the code {code} has run out of dimensions")
        if code == _KEEP_REST:
            sizes, left = sizes + left, []
        elif code in (_KEEP, _MERGE):
            sizes, left = [*sizes, math.prod(left[:needed])], left[needed:]
        elif code == _SPLIT:
            pair, todo, whole = todo[:2], todo[2:], left.pop(0)
            require(len(pair) == 2 and max(pair) > 0, "-4 needs two sizes, of which one may be -1")
            parts = [whole // max(pair) if part == _INFER else part for part in pair]
            require(math.prod(parts) == whole, f"{whole} cannot be split into {tuple(pair)}")
            sizes += parts
        else:
            sizes, left = [*sizes, code], left[1:]
    return sizes


@operator("Reshape", "reshape")
def reshape(
    data: Tensor,
    *,
    shape: Integers = (),
    reverse: bool = False,
    target_shape: Integers = (),
    keep_highest: bool = False,
) -> Tensor:
    """The same elements in another shape, which may hold codes in place of sizes.

    0 keeps a size, -1 is inferred, -2 keeps the rest, -3 merges two, and -4 splits one into the
    next two numbers. With `reverse`, the codes are applied from the right.
    """
    require(shape or target_shape, "a shape is required")
    if not shape:  # The older setting, in which 0 is inferred.
        shape, reverse = tuple(size or _INFER for size in target_shape), False
        shape = (_KEEP, *shape[1:]) if keep_highest else shape
    step = -1 if reverse else 1
    return data.reshape(_decode(data.shape[::step], shape[::step])[::step])


@operator("reshape_like", any_dtype=["rhs"])
def reshape_like(
    lhs: Tensor,
    rhs: Tensor,
    *,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Tensor:
    """`lhs` in the shape of `rhs`, or with a range of its sizes replaced by a range of those."""
    sizes = list(lhs.shape)
    sizes[lhs_begin:lhs_end] = rhs.shape[rhs_begin:rhs_end]
    return lhs.reshape(sizes)


@operator("Flatten", "flatten")
def flatten(data: Tensor) -> Tensor:
    """A matrix with a row for each sample."""
    return flat_rows(data)


@operator("transpose")
def transpose(data: Tensor, *, axes: Integers = ()) -> Tensor:
    """The axes in the given order, or else reversed."""
    return data.permute(axes or tuple(reversed(range(data.ndim))))


@operator("SwapAxis", "swapaxes")
def swap_axes(data: Tensor, *, dim1: int = 0, dim2: int = 0) -> Tensor:
    """Exchange two axes."""
    return data.transpose(dim1, dim2)


@operator("expand_dims")
def expand_dims(data: Tensor, *, axis: int) -> Tensor:
    """Insert an axis of size 1."""
    return data.unsqueeze(axis)


@operator("squeeze")
def squeeze(data: Tensor, *, axis: Integers | None = None) -> Tensor:
    """Remove the given axes, or all that have size 1."""
    if axis is None:
        return data.squeeze()
    require(all(data.size(each) == 1 for each in axis), f"axis={axis} must have size 1")
    return data.squeeze(axis)


@operator("Concat", "concat")
def concat(*data: Tensor, num_args: int, dim: int = 1) -> Tensor:
    """Join any number of inputs along an axis, which is 1 unless given."""
    return cat(data, dim)


@operator("stack")
def stack(*data: Tensor, axis: int = 0, num_args: int) -> Tensor:
    """Join inputs of one shape along a new axis."""
    return concatenation.stack(data, axis)


@operator("SliceChannel", "split", outputs=lambda num_outputs, **_: numbered("output", num_outputs))
def split(
    data: Tensor, *, num_outputs: int, axis: int = 1, squeeze_axis: bool = False
) -> Sequence[Tensor]:
    """Cut an axis into `num_outputs` equal parts."""
    size, rest = divmod(data.size(axis), num_outputs)
    require(not rest, f"axis {axis} cannot be cut into {num_outputs} equal parts")
    require(size == 1 or not squeeze_axis, "squeeze_axis needs parts of size 1")
    if squeeze_axis:
        return data.unbind(axis)
    return [data.narrow(axis, index * size, size) for index in range(num_outputs)]


@operator("reverse", "flip", is_elementwise=True)
def reverse(data: Tensor, *, axis: Integers) -> Tensor:
    """Reverse the order of the elements along some axes."""
    return data.flip(axis)


@operator("tile")
def tile(data: Tensor, *, reps: Integers) -> Tensor:
    """Repeat the whole of the data."""
    return data.tile(reps)


@operator("repeat")
def repeat(data: Tensor, *, repeats: int, axis: int | None = None) -> Tensor:
    """Repeat each element along an axis, or in the flattened data."""
    return data.repeat_interleave(repeats, axis)


@operator("broadcast_to")
def broadcast_to(data: Tensor, *, shape: Integers) -> Tensor:
    """Stretch axes of size 1 to a shape, in which 0 keeps a size."""
    require_ndim(data, len(shape))
    return data.expand([size or -1 for size in shape])


@operator("broadcast_axis", "broadcast_axes")
def broadcast_axis(data: Tensor, *, axis: Integers = (), size: Integers = ()) -> Tensor:
    """Stretch the given axes, which have size 1, to the given sizes."""
    require(len(axis) == len(size), "there must be one size for each axis")
    sizes = {dimension(each, data.ndim): n for each, n in zip(axis, size, strict=True)}
    return data.expand([sizes.get(each, -1) for each in range(data.ndim)])


@operator("broadcast_like", any_dtype=["rhs"])
def broadcast_like(
    lhs: Tensor, rhs: Tensor, *, lhs_axes: Integers | None = None, rhs_axes: Integers | None = None
) -> Tensor:
    """Stretch `lhs` to the shape of `rhs`, or some of its axes to some of those."""
    if lhs_axes is None and rhs_axes is None:
        require_ndim(lhs, rhs.ndim)
        return lhs.expand_as(rhs)
    return broadcast_axis(lhs, axis=lhs_axes or (), size=tuple(map(rhs.size, rhs_axes or ())))


@operator("depth_to_space")
def depth_to_space(data: Tensor, *, block_size: int) -> Tensor:
    """Move channels into square blocks of pixels. Their order is not that of `pixel_shuffle`."""
    require_ndim(data, 4)
    blocks = data.unflatten(1, (block_size, block_size, -1))
    return blocks.permute(0, 3, 4, 1, 5, 2).flatten(4, 5).flatten(2, 3)


@operator("space_to_depth")
def space_to_depth(data: Tensor, *, block_size: int) -> Tensor:
    """The inverse of `depth_to_space`."""
    require_ndim(data, 4)
    blocks = data.unflatten(3, (-1, block_size)).unflatten(2, (-1, block_size))
    return blocks.permute(0, 3, 5, 1, 2, 4).flatten(1, 3)
