"""Functions on sparse tensors, as in `torch.sparse`. Make one with `wb.sparse_coo_tensor`."""

from __future__ import annotations

from workbench.core.base import expect_tensor
from workbench.ops.linear import matrix_products
from workbench.spec.dtypes import DTypeLike, Number
from workbench.spec.kinds import strided
from workbench.spec.spec import Dims
from workbench.tensor import Tensor

__all__ = ["addmm", "mm", "sum"]


def mm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """The dense product of a sparse and a dense matrix. The sparse one's gradient is sparse."""
    return matrix_products.mm(mat1, mat2)


def addmm(
    mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * mat + alpha * mm(mat1, mat2)`."""
    return matrix_products.addmm(mat, mat1, mat2, beta=beta, alpha=alpha)


def sum(input: Tensor, dim: Dims = None, dtype: DTypeLike | None = None) -> Tensor:
    """The sums along `dim`, or of everything: sparse while a sparse dimension is left."""
    spec = expect_tensor(input, "sparse.sum")
    if input.layout is strided:
        raise NotImplementedError(f"sparse.sum takes a sparse tensor, got the dense {spec}")
    total = input.sum(dim, dtype=dtype)
    return total if total.sparse_dim() else total.to_dense()
