"""Shapes and dimension numbers: parsing, checking and broadcasting."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, overload

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]

MAX_DIMS = 64
# Byte offsets are 64-bit integers in kernels; this leaves room for the widest dtype.
MAX_ELEMENTS = 2**59


class Size(tuple[int, ...]):
    """The shape of a tensor: a tuple of sizes."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Size: ...
    def __getitem__(self, index: SupportsIndex | slice) -> int | Size:
        if isinstance(index, slice):
            return Size(tuple.__getitem__(self, index))
        return tuple.__getitem__(self, index)

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


def integers(values: Any) -> Shape:
    """One integer or a sequence of them, as a tuple of plain Python ints."""
    if type(values) is int:
        return (values,)
    try:
        if isinstance(values, (tuple, list)):
            return tuple(map(operator.index, values))
        if getattr(values, "ndim", 0) == 1 or isinstance(values, range):
            return tuple(map(operator.index, values))
        return (operator.index(values),)
    except TypeError:
        raise TypeError(f"expected an integer or a sequence of integers, got {values!r}") from None


def parse_sizes(arguments: tuple[Any, ...]) -> Shape:
    """Accept both `zeros(2, 3)` and `zeros((2, 3))`."""
    for each in arguments:
        if type(each) is not int:
            return integers(arguments[0] if len(arguments) == 1 else arguments)
    return arguments


def per_dimension(value: ShapeLike, count: int, what: str) -> Shape:
    """A setting such as `stride`, given once or once per spatial dimension."""
    values = integers(value)
    if len(values) == 1:
        return values * count
    if len(values) != count:
        raise RuntimeError(f"expected {what} to be one integer or {count}, but got {list(values)}")
    return values


def check_shape(shape: Shape) -> None:
    if len(shape) > MAX_DIMS:
        raise RuntimeError(f"a tensor can have at most {MAX_DIMS} dimensions, got {len(shape)}")
    if any(size < 0 for size in shape):
        raise RuntimeError(f"Trying to create tensor with negative dimension: {list(shape)}")
    if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise RuntimeError(f"Storage size calculation overflowed with sizes={list(shape)}")


def wrap_dim(dim: SupportsIndex, ndim: int) -> int:
    """Count a negative dimension from the end. A 0-d tensor accepts 0 and -1."""
    number, limit = operator.index(dim), ndim or 1
    if not -limit <= number < limit:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-limit}, {limit - 1}], "
            f"but got {number})"
        )
    return number % limit


def broadcast(shapes: Iterable[Sequence[int]]) -> Shape:
    """Pair dimensions from the right; a size of 1 stretches to fit."""
    listed = [tuple(shape) for shape in shapes]
    result = [1] * max(map(len, listed), default=0)
    for shape in listed:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if size == 1 or size == result[dim]:
                continue
            if result[dim] != 1:
                raise RuntimeError(
                    f"The size of tensor a ({result[dim]}) must match the size of tensor b "
                    f"({size}) at non-singleton dimension {dim}"
                )
            result[dim] = size
    return tuple(result)


def can_expand(shape: Shape, target: Shape) -> bool:
    if shape == target:
        return True
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def infer_size(shape: Shape, numel: int) -> Shape:
    """Replace the one -1 in `shape` by the size that gives `numel` elements."""
    if shape.count(-1) > 1:
        raise RuntimeError(f"only one dimension can be inferred, got shape {list(shape)}")
    if any(size < -1 for size in shape):
        raise RuntimeError(f"invalid shape dimension in {list(shape)}")
    known = math.prod(size for size in shape if size != -1)
    if -1 in shape and known == 0 == numel:
        raise RuntimeError(
            f"cannot reshape tensor of 0 elements into shape {list(shape)} because the "
            "unspecified dimension size -1 can be any value and is ambiguous"
        )
    if -1 in shape and known and numel % known == 0:
        return tuple(numel // known if size == -1 else size for size in shape)
    if -1 in shape or known != numel:
        raise RuntimeError(f"shape '{list(shape)}' is invalid for input of size {numel}")
    return shape
