"""The upper and lower triangles of matrices."""

from __future__ import annotations

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.formula import Pointwise
from workbench.kernels.expression import where
from workbench.ops.creation import arange

__all__ = ["tril", "tril_", "triu", "triu_"]

_INDICES = ["row", "column"]
TRIL = Pointwise(
    "tril",
    promotion.any_dtype,
    lambda x, row, column: where(column <= row, x, 0),
    own_dtype=_INDICES,
)
TRIU = Pointwise(
    "triu",
    promotion.any_dtype,
    lambda x, row, column: where(column >= row, x, 0),
    own_dtype=_INDICES,
)


def _coordinates(input: Tensor, diagonal: int, function: str) -> tuple[Tensor, Tensor]:
    spec = expect_tensor(input, function)
    if spec.ndim < 2:
        raise RuntimeError(f"{function}: input tensor must have at least 2 dimensions, got {spec}")
    rows, columns = spec.shape[-2:]
    shift = max(-rows, min(diagonal, columns))
    return arange(shift, rows + shift, device=spec.device).unsqueeze(1), arange(
        columns, device=spec.device
    )


def tril(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """`input` with zeros above the given diagonal of its last two dimensions."""
    return mutation.deliver(TRIL(input, *_coordinates(input, diagonal, "tril")).contiguous(), out)


def tril_(self: Tensor, diagonal: int = 0) -> Tensor:
    """In-place `tril`."""
    return TRIL.in_place(self, *_coordinates(self, diagonal, "tril_"))


def triu(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """`input` with zeros below the given diagonal of its last two dimensions."""
    return mutation.deliver(TRIU(input, *_coordinates(input, diagonal, "triu")).contiguous(), out)


def triu_(self: Tensor, diagonal: int = 0) -> Tensor:
    """In-place `triu`."""
    return TRIU.in_place(self, *_coordinates(self, diagonal, "triu_"))
