"""Finding the tensors in a function's arguments or result."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.core.base import Tensor
from workbench.spec.kinds import strided


def dense_tensors(value: object) -> Iterator[Tensor]:
    """The tensors in nested lists, tuples and dicts. Sparse and quantized ones are left out."""
    if isinstance(value, Tensor):
        if value.layout is strided and not value.is_quantized:
            yield value
    elif isinstance(value, tuple | list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            if not isinstance(each, int | float):
                yield from dense_tensors(each)
