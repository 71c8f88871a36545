"""Functions on sparse tensors, as in `torch.sparse`. Make one with `wb.sparse_coo_tensor`."""

from __future__ import annotations

from workbench.core.base import expect_tensor
from workbench.kinds import coordinates
from workbench.kinds.sparse_tensor import SparseTensor
from workbench.ops.linear import matrix_products
from workbench.spec.dtypes import DTypeLike, Number
from workbench.spec.kinds import strided
from workbench.spec.spec import Dim, Dims
from workbench.tensor import Tensor

__all__ = ["addmm", "log_softmax", "mm", "softmax", "sum"]


def mm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """A product that is sparse only if both matrices are. A sparse one's gradient is sparse."""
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


def log_softmax(input: Tensor, dim: Dim, *, dtype: DTypeLike | None = None) -> SparseTensor:
    """`log_softmax` among the stored values. The others count as minus infinity, not as zero."""
    if not isinstance(input, SparseTensor):
        spec = expect_tensor(input, "sparse.softmax")
        raise NotImplementedError(f"sparse.softmax takes a COO tensor, got {spec}")
    sparse, at = input.to(dtype or input.dtype).coalesce(), input._spec.dim(dim)
    values = sparse.values()
    if at >= sparse.sparse_dim():
        return sparse._with_values(values.log_softmax(at - sparse.sparse_dim() + 1))
    rows = sparse.indices().clone()
    rows[at] = 0
    firsts, groups = coordinates.distinct(rows, sparse.shape)
    values = (
        values - values.detach()[firsts].index_reduce(0, groups, values.detach(), "amax")[groups]
    )
    totals = coordinates.added_up(values.exp(), groups, len(firsts))
    return sparse._with_values(values - totals.log()[groups])


def softmax(input: Tensor, dim: Dim, *, dtype: DTypeLike | None = None) -> SparseTensor:
    """`softmax` among the stored values. The others count as minus infinity, not as zero."""
    logarithms = log_softmax(input, dim, dtype=dtype)
    return logarithms._with_values(logarithms.values().exp(), "SparseSoftmaxBackward0")
