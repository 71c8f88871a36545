"""A composite op on a large tensor, a block at a time, so that its intermediates stay small."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from workbench.core.base import Tensor, allocate
from workbench.spec.devices import CPU

# Enough to keep every thread busy, and few enough to stay in the caches.
ELEMENTS = 1 << 17


def blocks(vector: Tensor, least: int = 0) -> Iterator[slice]:
    """Slices that cover a vector, and are at least `least` long. There is always one."""
    length = len(vector)
    size = max(ELEMENTS, least) if vector._spec.device is CPU else max(length, 1)
    return (slice(start, start + size) for start in range(0, max(length, 1), size))


def in_blocks(function: Callable[[Tensor], Tensor], input: Tensor, at: int | None) -> Tensor:
    """`function(input)`, which has no gradient and keeps the dimensions and their names.

    It takes each row along `at` by itself; or each element, if that is None.
    """
    spec = input._spec
    dim = next((dim for dim, size in enumerate(spec.shape) if dim != at and size > 1), None)
    if dim is None or spec.numel <= ELEMENTS or spec.device is not CPU:
        return function(input)
    length = spec.shape[dim]
    size, result = max(ELEMENTS * length // spec.numel, 1), None
    for start in range(0, length, size):
        part = in_blocks(function, input.narrow(dim, start, min(size, length - start)), at)
        if result is None:
            shape = (*part.shape[:dim], length, *part.shape[dim + 1 :])
            result = allocate(part._spec.with_shape(shape, spec.names))
        result.narrow(dim, start, part.shape[dim]).copy_(part)
    assert result is not None
    return result
