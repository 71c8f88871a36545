"""A composite op on a large tensor, a block at a time, so that its intermediates stay small."""

from __future__ import annotations

from collections.abc import Callable

from workbench.core.base import Tensor
from workbench.ops.shapes.concatenation import cat
from workbench.spec.devices import CPU

# Enough to keep every thread busy, and few enough to stay in the caches.
ELEMENTS = 1 << 18


def in_blocks(function: Callable[[Tensor], Tensor], input: Tensor, at: int) -> Tensor:
    """`function(input)`, which keeps the dimensions, and takes each row along `at` by itself."""
    spec = input._spec
    dim = next((dim for dim, size in enumerate(spec.shape) if dim != at and size > 1), None)
    if dim is None or spec.numel <= ELEMENTS or spec.device is not CPU:
        return function(input)
    size = max(ELEMENTS * spec.shape[dim] // spec.numel, 1)
    return cat([in_blocks(function, block, at) for block in input.split(size, dim)], dim)
