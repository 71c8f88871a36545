"""Other ways to count the same indices: merging, splitting and reordering a kernel's axes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from workbench.compiler.kernel_graph import Access, Kernel, Role
from workbench.spec.shapes import Shape

# A new axis: its size, and the old axis along which it takes steps of the given length.
# An old axis of None adds a dimension along which nothing moves.
NewAxis = tuple[int, int | None, int]


def rearranged(kernel: Kernel, axes: Sequence[NewAxis]) -> Kernel:
    def restride(each: Any) -> Any:
        strides = [0 if old is None else each.strides[old] * step for _, old, step in axes]
        return each._replace(strides=tuple(strides))

    roles = tuple(Role.REDUCED if old is None else kernel.roles[old] for _, old, _ in axes)
    return kernel.with_operands(restride, shape=tuple(axis[0] for axis in axes), roles=roles)


def merged_axes(kernel: Kernel) -> Kernel:
    """A loop with as few axes as its operands allow, so a contiguous one has a single axis."""
    if kernel.is_ordered or 0 in kernel.shape:
        return kernel
    if not kernel.has_rows and Role.REDUCED in kernel.roles:
        kernel = kernel.but(roles=(Role.KEPT,) * len(kernel.shape))
    operands = [each.strides for each in kernel.strided()]
    sizes = {axis: size for axis, size in enumerate(kernel.shape) if size != 1}
    for _ in range(len(sizes)):
        for outer, inner in itertools.permutations(sizes, 2):
            follows = all(each[outer] == each[inner] * sizes[inner] for each in operands)
            if follows and kernel.roles[outer] is kernel.roles[inner]:
                sizes[inner] *= sizes.pop(outer)
                break
        else:
            break
    if len(sizes) == len(kernel.shape):
        return kernel
    return rearranged(kernel, [(size, axis, 1) for axis, size in sizes.items()])


def common_cuts(*shapes: Iterable[int]) -> list[int] | None:
    """Where to cut a flat range so that it takes each of these shapes, given innermost first."""
    cuts = sorted({1, *(cut for x in shapes for cut in itertools.accumulate(x, int.__mul__))})
    return cuts if all(b % a == 0 for a, b in itertools.pairwise(cuts)) else None


def cut_axes(shape: Shape, innermost_first: Sequence[int], cuts: Sequence[int]) -> list[NewAxis]:
    """Some axes, split at every cut, outermost first."""
    pieces: list[NewAxis] = []
    start = 1
    for axis in innermost_first:
        inside = [cut for cut in cuts if start <= cut <= start * shape[axis]]
        pieces += [(b // a, axis, a // start) for a, b in itertools.pairwise(inside)]
        start *= shape[axis]
    return pieces[::-1]


def moving_axes(access: Access) -> list[int]:
    """The axes along which an access moves, innermost first."""
    strides = access.strides
    return sorted((axis for axis, stride in enumerate(strides) if stride), key=strides.__getitem__)


def still_axes(kernel: Kernel, access: Access) -> list[int]:
    """The axes along which an access stays put, in the memory order of one that does not."""
    axes = [axis for axis, stride in enumerate(access.strides) if not stride]
    others = [each.strides for each in kernel.strided() if isinstance(each, Access)]
    guide = max(others, key=lambda strides: sum(strides[axis] != 0 for axis in axes))
    return sorted(axes, key=lambda axis: (guide[axis], -axis))


def in_step(
    first: Kernel, written: Access, second: Kernel, read: Access
) -> tuple[Kernel, Kernel] | None:
    """Two loops over one shape, such that `second` reads at each index what `first` writes there.

    Both accesses cover the same state. One of the loops may gain axes that it does not move along.
    """
    moving = moving_axes(written), moving_axes(read)
    still = still_axes(first, written), still_axes(second, read)
    kernels = first, second
    axes: tuple[list[NewAxis], list[NewAxis]] = [], []
    for group in (moving, still):
        sizes = [[kernel.shape[x] for x in own] for kernel, own in zip(kernels, group, strict=True)]
        cuts = common_cuts(*sizes)
        if cuts is None:
            return None
        left, right = (cut_axes(k.shape, own, cuts) for k, own in zip(kernels, group, strict=True))
        if left and right and len(left) != len(right):
            return None
        axes[0].extend(left or [(size, None, 0) for size, _, _ in right])
        axes[1].extend(right or [(size, None, 0) for size, _, _ in left])
    return rearranged(first, axes[0]), rearranged(second, axes[1])


def translated(
    kernel: Kernel, slot: int, shape: Shape, old: Sequence[int], new: Sequence[int]
) -> tuple[Kernel, int, tuple[int, ...]] | None:
    """Follow a change of layout: an array of `shape` had the dense strides `old` and has `new`.

    `slot` counts through `kernel.strided()`. Returns the kernel, perhaps with some axes split, and
    that operand's new offset in elements and new strides; or None if strides cannot express it.
    """
    access = kernel.strided()[slot]
    assert isinstance(access, Access)
    dims = sorted((dim for dim, size in enumerate(shape) if size > 1), key=old.__getitem__)
    first = access.offset // access.dtype.itemsize
    start = {dim: first // old[dim] % shape[dim] for dim in dims}
    low, high = dict(start), dict(start)
    axes: list[NewAxis] = []
    strides: list[int] = []
    for axis, (size, stride) in enumerate(zip(kernel.shape, access.strides, strict=True)):
        pieces: list[tuple[NewAxis, int]] = []
        step = 1
        while stride and step < size:
            reach = abs(stride) * step
            dim = max(
                (each for each in dims if old[each] <= reach), key=old.__getitem__, default=None
            )
            if dim is None or reach % old[dim]:
                return None
            leap, length = stride * step // old[dim], size // step
            if abs(leap) * (length - 1) >= shape[dim]:  # It runs on into the next dimension.
                length = shape[dim] // abs(leap)
                if shape[dim] % leap or size // step % length or length == 1:
                    return None
            (high if leap > 0 else low)[dim] += leap * (length - 1)
            pieces.append(((length, axis, step), leap * new[dim]))
            step *= length
        for piece, new_stride in pieces[::-1] or [((size, axis, 1), 0)]:
            axes.append(piece)
            strides.append(new_stride)
    if any(low[dim] < 0 or high[dim] >= shape[dim] for dim in dims):
        return None
    return rearranged(kernel, axes), sum(start[dim] * new[dim] for dim in dims), tuple(strides)
