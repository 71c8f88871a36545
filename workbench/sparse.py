"""Functions on sparse tensors, as in `torch.sparse`. Make one with `wb.sparse_coo_tensor`."""

from __future__ import annotations

from contextlib import ContextDecorator, nullcontext

from workbench.core.base import expect_tensor
from workbench.kinds import coordinates
from workbench.kinds.sparse_tensor import SparseTensor
from workbench.ops.linear import matrix_products
from workbench.spec.dtypes import DTypeLike, Number
from workbench.spec.kinds import strided
from workbench.spec.spec import Dim, Dims
from workbench.tensor import Tensor

__all__ = [
    "addmm", "check_sparse_tensor_invariants", "log_softmax", "mm", "sampled_addmm", "softmax",
    "sum",
]  # fmt: skip


class check_sparse_tensor_invariants(nullcontext[None], ContextDecorator):
    """PyTorch's switch for checking indices. Here they are always checked."""

    def __init__(self, enable: bool = True) -> None:
        super().__init__()

    @staticmethod
    def is_enabled() -> bool:
        """True."""
        return True

    @staticmethod
    def enable() -> None:
        """The checks stay on."""

    disable = enable


def mm(mat1: Tensor, mat2: Tensor, reduce: str = "sum") -> Tensor:
    """A product that is sparse only if both matrices are. A sparse one's gradient is sparse.

    With `"mean"`, `"amax"` or `"amin"`, that combines the terms that a row of `mat1` stores.
    """
    if reduce == "sum":
        return matrix_products.mm(mat1, mat2)
    how = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    if how not in ("mean", "amax", "amin"):
        raise RuntimeError(f"sparse.mm: reduce must be sum, mean, amax or amin, got {reduce!r}")
    sparse = _stored_matrix(mat1, "sparse.mm with reduce")
    _check_product(sparse, mat2, "sparse.mm")
    row, column = sparse.indices()
    terms = sparse.values().unsqueeze(1) * mat2.rename(None)[column]
    result = terms.new_zeros(len(sparse), mat2.shape[1])
    return result.index_reduce(0, row, terms, how, include_self=False)


def _stored_matrix(input: Tensor, function: str) -> SparseTensor:
    spec = expect_tensor(input, function)
    if not spec.ndim == input.sparse_dim() == 2:
        raise NotImplementedError(f"{function} takes one sparse matrix first, got {spec}")
    return input.to_sparse().coalesce()  # type: ignore[no-any-return]


def _check_product(mat1: Tensor, mat2: Tensor, function: str) -> None:
    a, b = expect_tensor(mat1, function, "mat1"), expect_tensor(mat2, function, "mat2")
    matrix_products.check_factors(function, [a, b])
    if (a.ndim, b.ndim) != (2, 2) or a.shape[1] != b.shape[0]:
        raise RuntimeError(f"{function}: shapes cannot be multiplied: {a} and {b}")


def sampled_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`, only where the sparse `input` has values."""
    sparse = _stored_matrix(input, "sampled_addmm")
    _check_product(mat1, mat2, "sampled_addmm")
    if sparse.shape != (len(mat1), mat2.shape[1]):
        raise RuntimeError(f"sampled_addmm: {input._spec} is not {mat1._spec} times {mat2._spec}")
    row, column = sparse.indices()
    values = alpha * (mat1.rename(None)[row] * mat2.rename(None).t()[column]).sum(1)
    result = sparse._with_values(values + beta * sparse.values() if beta else values)
    return result.to_sparse(layout=input.layout, blocksize=getattr(input, "_blocksize", None))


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
