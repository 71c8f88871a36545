"""Matrices made from a diagonal, and what is read from or written to one."""

from __future__ import annotations

import operator

from workbench.core import mutation
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.ops.composing import named, unnamed
from workbench.spec import names as name_rules
from workbench.spec import shapes
from workbench.spec.dtypes import Number


@public
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices in `dim1` and `dim2`, with the last dimension of `input` on a diagonal."""
    spec = expect_tensor(input, "diag_embed")
    size = input.size(-1) + abs(operator.index(offset))
    pair = [shapes.wrap_dim(dim, spec.ndim + 1) for dim in (dim1, dim2)]
    if pair[0] == pair[1]:
        raise RuntimeError(f"diagonal dimensions cannot be identical, got {dim1} and {dim2}")
    batch = iter(range(spec.ndim - 1))
    sources = [None if dim in pair else next(batch) for dim in range(spec.ndim + 1)]
    result = input.new_zeros([size if dim is None else spec.shape[dim] for dim in sources])
    result.diagonal(offset, *pair).copy_(unnamed(input))
    return named(result, name_rules.follow(spec.names, sources))


@public
def diag(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """From a vector, the matrix with it on a diagonal; from a matrix, a copy of that diagonal."""
    spec = expect_tensor(input, "diag")
    if spec.ndim not in (1, 2):
        raise RuntimeError(f"diag expects a vector or a matrix, got {spec}")
    result = diag_embed(input, diagonal) if spec.ndim == 1 else input.diagonal(diagonal).clone()
    return mutation.deliver(result, out)


@public
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with all the elements of `input` on a diagonal."""
    expect_tensor(input, "diagflat")
    return diag_embed(input.flatten(), offset)


@public
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if expect_tensor(input, "trace").ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but got {input._spec}")
    return input.diagonal().sum()


@public
def fill_diagonal_(self: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    """Set the elements whose indices are all equal.

    With `wrap`, the diagonal of a tall matrix skips a row at its end and starts again.
    """
    spec = self._spec
    if spec.ndim < 2 or (spec.ndim > 2 and len(set(spec.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_ expects a matrix, or equal dimensions, got {spec}")
    height, width = spec.shape[:2]
    for top in range(0, height, width + 1) if wrap else [0]:
        part = self[top:]
        while part.ndim > 1:
            part = part.diagonal()
        part.fill_(fill_value)
    return self
