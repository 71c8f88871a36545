"""The functions of `linalg` that only rearrange or multiply."""

from __future__ import annotations

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.ops.linear.matrix_products import check_factors
from workbench.ops.shapes.concatenation import cat
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Dim


@public
def diagonal(A: Tensor, *, offset: int = 0, dim1: Dim = -2, dim2: Dim = -1) -> Tensor:
    """`wb.diagonal`, of the last two dimensions by default."""
    expect_tensor(A, "linalg.diagonal", "A")
    return A.diagonal(offset, dim1, dim2)


@public
def vecdot(x: Tensor, y: Tensor, *, dim: Dim = -1, out: Tensor | None = None) -> Tensor:
    """The dot products along `dim`, with `x` conjugated. The other dimensions broadcast."""
    specs = [expect_tensor(x, "linalg.vecdot", "x"), expect_tensor(y, "linalg.vecdot", "y")]
    if specs[0].dtype.kind < Kind.FLOAT:
        raise RuntimeError(f"linalg.vecdot: expected floating point or complex, got {specs[0]}")
    check_factors("linalg.vecdot", specs)
    return deliver((x.conj() * y).sum(dim), out)


@public
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers 0 to `N - 1` of each element, along a new last dimension."""
    spec = expect_tensor(x, "linalg.vander", "x")
    column = x.unsqueeze(-1) if spec.ndim else x.reshape(1, 1)
    count = column.shape[-2] if N is None else N
    if count < 2:
        raise RuntimeError(f"linalg.vander: N must be greater than 1, got {count} for {spec}")
    powers = column.expand(*column.shape[:-1], count - 1).cumprod(-1)
    return cat([powers.new_ones(column.shape), powers], -1)
