"""Copies with the same elements in other places: reversed, shifted or turned."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.ops.composing import named
from workbench.ops.creation import counting
from workbench.ops.gathering import with_names_of
from workbench.ops.joining import cat
from workbench.ops.selection import Selection, taker
from workbench.spec import shapes, strides
from workbench.spec.caching import plan_cache
from workbench.spec.shapes import ShapeLike
from workbench.spec.spec import Dim, Dims, Spec

FLIP = taker("flip")


@public
def flip(input: Tensor, *order: Dim | Sequence[Dim], dims: Sequence[Dim] | None = None) -> Tensor:
    """A copy in which the given dimensions are reversed."""
    spec = expect_tensor(input, "flip")
    if dims is None and not order:
        raise TypeError("flip() needs the dimensions to reverse")
    flipped = spec.dims(dims if dims is not None else order[0] if len(order) == 1 else order)
    if not spec.ndim or not flipped:
        return input.clone()
    if (reordering := _reordering(spec)) is None:
        return _reversed(input, flipped)
    # The result keeps the input's order in memory, so that `channels_last` survives.
    slowest_first, positions = reordering
    result = _reversed(input.permute(slowest_first), tuple(positions[dim] for dim in flipped))
    return result.permute(positions)


@plan_cache
def _reordering(spec: Spec) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The permutation into memory order and its inverse, or None if the tensor is in that order."""
    slowest_first = tuple(strides.memory_order(spec.shape, [spec.strides])[::-1])
    if spec.is_contiguous or slowest_first == tuple(range(spec.ndim)):
        return None
    return slowest_first, tuple(map(slowest_first.index, range(spec.ndim)))


def _reversed(input: Tensor, dims: tuple[int, ...]) -> Tensor:
    spec, shape, indices = input._spec, input._spec.shape, []
    carried: list[int | None] = [*range(spec.ndim)]
    for at in dims:
        along = (shape[at],) + (1,) * (spec.ndim - at - 1)
        indices.append(counting(along, spec.device, shape[at] - 1, -1))
        carried[at] = None
    return with_names_of(FLIP(input, Selection(tuple(indices), dims, shape, tuple(carried))), input)


def _flip_existing(input: Tensor, dim: int, function: str) -> Tensor:
    if expect_tensor(input, function).ndim <= dim:
        raise RuntimeError(f"{function}: Input must be >= {dim + 1}-d, got {input._spec}")
    return flip(input, dim)


@public
def fliplr(input: Tensor) -> Tensor:
    """A copy with the columns, dimension 1, reversed."""
    return _flip_existing(input, 1, "fliplr")


@public
def flipud(input: Tensor) -> Tensor:
    """A copy with the rows, dimension 0, reversed."""
    return _flip_existing(input, 0, "flipud")


@public
def roll(input: Tensor, shifts: ShapeLike, dims: Dims = None) -> Tensor:
    """A copy shifted along `dims`, where what leaves at the end comes in at the start.

    Without `dims` the flattened tensor is rolled, and gets its shape back.
    """
    spec, amounts = expect_tensor(input, "roll"), shapes.integers(shifts)
    listed = () if dims is None else [dims] if isinstance(dims, int | str) else dims
    if not listed and len(amounts) == 1:
        return named(roll(input.flatten(), amounts, 0).view(spec.shape), spec.names)
    if len(listed) != len(amounts) or not amounts:
        raise RuntimeError(f"roll: shifts {list(amounts)} and dims {list(listed)} must align")
    if not spec.numel:
        return input.clone()
    for amount, dim in zip(amounts, listed, strict=True):
        size = input.size(dim)
        first, second = input.split([size - amount % size, amount % size], dim)
        input = cat([second, first], dim)
    return input


@public
def rot90(input: Tensor, k: int = 1, dims: Sequence[Dim] = (0, 1)) -> Tensor:
    """A copy turned `k` times by 90 degrees, from the first of `dims` toward the second."""
    spec = expect_tensor(input, "rot90")
    if len(dims) != 2 or spec.ndim < 2:
        raise RuntimeError(f"rot90: expected two dimensions to turn, got {list(dims)} for {spec}")
    first, second = spec.dims(dims)
    turns = operator.index(k) % 4
    if turns % 2:
        return flip(input, second if turns == 1 else first).transpose(first, second)
    if turns:
        return flip(input, first, second)
    return input.clone(memory_format=strides.contiguous_format)
