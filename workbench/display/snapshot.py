"""What the display knows about a tensor: a description, and a way to read blocks of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Block = tuple[slice, ...]
Index = tuple[int, ...]

_WIDE = (np.float32, np.float64, np.complex64, np.complex128)


@dataclass(frozen=True)
class Axis:
    """How a picture labels a dimension: as a stretch of another tensor's, or with tokens."""

    title: str
    start: int = 0
    tokens: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Snapshot:
    """A tensor as plain data.

    `read` takes one positive-step slice per dimension and gives that block as a read-only,
    possibly strided array. It may be a transfer from a device, so ask only for what is needed.
    It is `None` for a meta tensor, which has no values. If it has a method `scan`, that gives the
    `summary.Scan` which reduces the values where they are.
    """

    shape: tuple[int, ...]
    dtype: str
    device: str
    names: tuple[str | None, ...] | None
    requires_grad: bool
    grad_fn: str | None
    default_dtype: str
    read: Callable[[tuple[slice, ...]], Array] | None
    labels: tuple[Axis, ...] | None = None

    @property
    def axes(self) -> tuple[Axis, ...]:
        names = enumerate(self.dimension_names)
        return self.labels or tuple(Axis(name or f"dim {axis}") for axis, name in names)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def has_values(self) -> bool:
        return self.read is not None and self.count > 0

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def dimension_names(self) -> tuple[str | None, ...]:
        """One entry per dimension, even when the tensor is unnamed."""
        return self.names or (None,) * self.ndim

    @property
    def autograd_note(self) -> str | None:
        if self.grad_fn is not None:
            return f"grad_fn=<{self.grad_fn}>"
        return "requires_grad=True" if self.requires_grad else None

    def values(self, block: Block) -> Array:
        """Read a block, widening narrow floats (exactly) to a type NumPy computes with."""
        if self.read is None:
            raise ValueError("a meta tensor has no values to read")
        values = np.asarray(self.read(block))
        if values.dtype.kind in "biu" or values.dtype in _WIDE:
            return values
        return values.astype(np.complex64 if self.is_complex else np.float32)

    def gather(self, pieces: Sequence[Sequence[slice]]) -> Array:
        """Read one or two slices of every dimension and join them into one new array."""
        blocks = [self.values(block) for block in product(*pieces)]
        for axis in reversed(range(self.ndim)):
            group = len(pieces[axis])
            blocks = [
                np.concatenate(blocks[start : start + group], axis)
                for start in range(0, len(blocks), group)
            ]
        return blocks[0] if self.ndim else blocks[0].copy()


def both_ends(size: int, keep: int) -> list[slice]:
    """The first and last `keep` positions of a dimension, or all of it if they would meet."""
    return [slice(0, keep), slice(size - keep, size)] if size > 2 * keep else [slice(0, size)]
