"""Arithmetic with a sparse operand on either side. Work and memory follow the stored entries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeGuard

from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.execution import common_device
from workbench.core.graph import node_name
from workbench.core.host import expect_operand
from workbench.kinds import coordinates
from workbench.ops.composites import named
from workbench.ops.indexing.binary_search import searchsorted
from workbench.ops.indexing.gathers import repeat_interleave
from workbench.ops.linear.matrix_products import add_product, check_factors
from workbench.ops.shapes.concatenation import cat, stack
from workbench.ops.tensors.attributes import result_type
from workbench.ops.tensors.factories import arange
from workbench.spec import dtypes, names as name_rules
from workbench.spec.dtypes import DTypeLike, Number
from workbench.spec.spec import Dim, Dims

if TYPE_CHECKING:
    from workbench.kinds.sparse_tensor import SparseTensor


def _is_sparse(value: object) -> TypeGuard[SparseTensor]:
    return isinstance(value, Tensor) and value.is_sparse


def _paired(function: str, a: Tensor, b: Tensor) -> tuple[Any, Any, name_rules.Names]:
    """Two operands of one shape, lined up by name where both are fully named, and their names."""
    common_device([a._spec, b._spec], function)
    if None not in a.names and set(a.names) == set(b.names):
        for dim, name in enumerate(a.names):
            b = b if b.names[dim] == name else b.transpose(dim, b.names.index(name))
    if a.shape != b.shape:
        raise RuntimeError(f"{function}: sparse tensors do not broadcast: {a._spec} and {b._spec}")
    if _is_sparse(a) and _is_sparse(b) and a.sparse_dim() != b.sparse_dim():
        raise RuntimeError(f"{function}: {a._spec} and {b._spec} differ in their sparse_dim()")
    return a, b, name_rules.pair_from_right([a._spec.names, b._spec.names], a.ndim)


def add(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`: sparse if both are, and dense if one is."""
    if not isinstance(input, Tensor) or not isinstance(other, Tensor):
        raise RuntimeError("adding a number to a sparse tensor would fill it; call to_dense()")
    a, b, names = _paired("add", input, other)
    dtype = result_type(a, b)
    if isinstance(alpha, float | complex) and dtype.kind < dtypes.Kind.FLOAT:
        raise RuntimeError(f"add: alpha={alpha} does not suit a {dtype.name} result")
    a, b = a.to(dtype), b.to(dtype) if alpha == 1 else b.to(dtype) * alpha
    if a.is_sparse and b.is_sparse:
        indices, values = cat([a._positions, b._positions], 1), cat([a._entries, b._entries])
        total = type(a)(indices, values, a.shape, False, names, "AddBackward0")
        if a.is_coalesced() and b.is_coalesced() and not total.is_meta:
            total = total.coalesce()
            total = total._with_values(total._entries, "AddBackward0")
        return total  # type: ignore[no-any-return]
    sparse, dense = (a, b) if a.is_sparse else (b, a)
    # The leading dimension lets a tensor without sparse dimensions be indexed like any other.
    where = (sparse._positions.new_zeros(sparse._nnz()), *sparse._positions)
    result = dense.rename(None).unsqueeze(0).index_put(where, sparse._entries, accumulate=True)
    return named(result.squeeze(0), names)


def sub(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`: sparse if both are, and dense if one is."""
    if result_type(input, other) is dtypes.bool:
        raise NotImplementedError("`-` is not supported on bool tensors")
    return add(input, other, alpha=-alpha)


def neg(input: SparseTensor) -> Tensor:
    """Each value with its sign flipped."""
    return input._with_values(-input._entries, "NegBackward0")


def mul(input: Operand, other: Operand) -> Tensor:
    """A sparse tensor times a number, or times the elements of a tensor at its own positions."""
    sparse, factor = (input, other) if _is_sparse(input) else (other, input)
    assert _is_sparse(sparse)
    factor = expect_operand(factor, "mul")
    if sparse.dtype is dtypes.bool:
        sparse = sparse.coalesce()  # True twice at one position is still 1.
    if not isinstance(factor, Tensor) or not (factor.ndim or factor.is_sparse):
        return sparse._with_values(sparse._entries * factor, "MulBackward0")
    if factor.is_sparse:
        _, factor, names = _paired("mul", sparse, factor)
        left, right = _pairs(
            *(coordinates.flat_positions(x._positions, x.shape) for x in (sparse, factor))
        )
        values = sparse._entries[left] * factor._entries[right]
        return type(sparse)(
            sparse._positions[:, left], values, sparse.shape, False, names
        ).coalesce()
    if factor.shape != sparse.shape and not (factor.has_names() and sparse.has_names()):
        factor = factor.expand(sparse.shape)
    elif factor.ndim < sparse.ndim and None not in (*factor.names, *sparse.names):
        factor = factor.align_as(sparse).expand(sparse.shape)
    _, factor, names = _paired("mul", sparse, factor)
    there = factor.rename(None)[tuple(sparse._positions)]
    return named(sparse._with_values(sparse._entries * there, "MulBackward0"), names)


def _pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Every `i` and `j` for which `a[i] == b[j]`: a database's sort-merge join."""
    ordered, order = b.sort()
    first, stop = searchsorted(ordered, a), searchsorted(ordered, a, right=True)
    left = repeat_interleave(stop - first)
    shift = stop - (stop - first).cumsum(0)
    return left, order[arange(len(left), device=a.device) + shift[left]]


def keeping_zeros(name: str) -> Any:
    """A pointwise method that maps 0 to 0, and so needs only the stored values."""

    def method(input: SparseTensor) -> Tensor:
        sparse = input.coalesce()
        return sparse._with_values(getattr(sparse._entries, name)(), node_name(name))

    method.__name__, method.__doc__ = name, f"`{name}` of each stored value."
    return method


def pow(input: SparseTensor, exponent: Number) -> Tensor:
    """Each stored value to a power, which must be a number other than 0."""
    if not _is_sparse(input) or isinstance(exponent, Tensor) or exponent == 0:
        raise RuntimeError("pow would fill the sparse tensor; call to_dense()")
    sparse = input.coalesce()
    return sparse._with_values(sparse._entries**exponent, "PowBackward0")


def index_select(input: SparseTensor, dim: Dim, index: Tensor) -> Tensor:
    """The slices at `index` along a sparse dimension."""
    if not _is_sparse(input) or (at := input._spec.dim(dim)) >= input.sparse_dim():
        raise NotImplementedError("index_select of a sparse tensor takes a sparse dimension")
    slices = arange(input.shape[at], device=input.device).index_select(0, index)
    places, entries = _pairs(slices, input._positions[at])
    indices, shape = input._positions[:, entries], list(input.shape)
    indices[at], shape[at] = places, len(slices)
    return type(input)(indices, input._entries[entries], shape, False, input._spec.names)


def div(input: Operand, other: Operand) -> Tensor:
    """A sparse tensor divided by a number."""
    if not _is_sparse(input) or (isinstance(other, Tensor) and (other.ndim or other.is_sparse)):
        raise RuntimeError("a sparse tensor can only be divided, by a number or a 0-d tensor")
    sparse = input.coalesce() if input.dtype is dtypes.bool else input
    return sparse._with_values(sparse._entries / other, "DivBackward0")


def transpose(input: SparseTensor, dim0: Dim, dim1: Dim) -> Tensor:
    """The tensor with two sparse dimensions swapped."""
    first, second = input._spec.dim(dim0), input._spec.dim(dim1)
    if first == second:
        return input
    if max(first, second) >= input.sparse_dim():
        raise RuntimeError(f"transpose: only sparse dimensions of {input._spec} can be swapped")
    order = list(range(input.ndim))
    order[first], order[second] = second, first
    indices, shape = input._positions[order[: input.sparse_dim()]], [input.shape[d] for d in order]
    names = name_rules.follow(input._spec.names, order)
    return type(input)(indices, input._entries.clone(), shape, False, names, "TransposeBackward0")


def t(input: SparseTensor) -> Tensor:
    """The transpose of a matrix."""
    if input.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with at most 2 dimensions, got {input._spec}")
    return transpose(input, 0, -1)


def sum(
    input: SparseTensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum of all elements as a dense 0-d tensor, or the sums along `dim` as a sparse one."""
    if dtype is not None or input.dtype.kind < dtypes.Kind.FLOAT:
        input = input.to(dtype or dtypes.int64)
    if dim is None and not keepdim:
        return input._entries.sum(dtype=dtype)
    dims = (() if dim is None else input._spec.dims(dim)) or range(input.ndim)
    count, values = input.sparse_dim(), input._entries
    if inner := [d - count + 1 for d in dims if count <= d < input.ndim]:
        values = values.sum(inner, keepdim, dtype=dtype)
    kept = [d for d in range(input.ndim) if keepdim or d not in dims]
    rows = [d for d in kept if d < count]
    indices = input._positions[input._positions.new_tensor(rows)]
    indices = indices * indices.new_tensor([d not in dims for d in rows]).unsqueeze(1)
    shape = [1 if d in dims else input.shape[d] for d in kept]
    names = name_rules.follow(input._spec.names, kept)
    total = type(input)(indices, values, shape, False, names).coalesce()
    return total._with_values(total._entries, "SumBackward1")


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The product of a sparse matrix and a matrix or vector: sparse only if both are."""
    a, b = expect_tensor(input, "matmul"), expect_tensor(other, "matmul", "other")
    sparse, dense = (input, other) if input.is_sparse else (other, input)
    assert _is_sparse(sparse)
    are_matrices = all(x.sparse_dim() == x.ndim == 2 for x in (input, other) if x.is_sparse)
    if not are_matrices or dense.ndim not in (1, 2):
        raise NotImplementedError(
            f"matmul takes a sparse matrix with a matrix or a dense vector, got {a} and {b}"
        )
    check_factors("matmul", [a, b])
    if a.shape[-1] != b.shape[0]:
        raise RuntimeError(f"matmul: shapes cannot be multiplied: {a} and {b}")
    names = name_rules.tidy(input.names[:-1] + other.names[1:])
    if _is_sparse(dense):
        left, right = _pairs(sparse._positions[1], dense._positions[0])
        indices = stack([sparse._positions[0, left], dense._positions[1, right]])
        terms = sparse._entries[left] * dense._entries[right]
        return type(sparse)(indices, terms, (a.shape[0], b.shape[1]), False, names).coalesce()
    wide = dtypes.in_registers(a.dtype)
    values, matrix = sparse._entries.to(wide), dense.rename(None).to(wide)
    row, column = sparse._positions
    if sparse is input:
        matrix = matrix if dense.ndim == 2 else matrix.unsqueeze(1)
        result = coordinates.PRODUCT(values, matrix, row, column, a.shape[0])
    else:
        matrix = matrix.t() if dense.ndim == 2 else matrix.unsqueeze(1)
        result = coordinates.PRODUCT(values, matrix, column, row, b.shape[1]).t().contiguous()
    result = result if dense.ndim == 2 else result.flatten()
    return named(result.to(a.dtype), names)


def _check_ranks(function: str, a: Tensor, b: Tensor, rank: int) -> None:
    if (a.ndim, b.ndim) != (2, rank):
        raise RuntimeError(f"{function}: expected 2-d and {rank}-d, got {a._spec} and {b._spec}")


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices: sparse only if both are."""
    _check_ranks("mm", input, mat2, 2)
    return matmul(input, mat2)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The dense product of a sparse matrix and a vector."""
    _check_ranks("mv", input, vec, 1)
    return matmul(input, vec)


def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`, where one of the two matrices is sparse."""
    if _is_sparse(input):
        input._refuse()
    return add_product(input, mm(mat1, mat2), beta, alpha, "addmm")
