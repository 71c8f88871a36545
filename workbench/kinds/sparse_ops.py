"""Arithmetic with a sparse operand on either side. Work and memory follow the stored entries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeGuard

from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.execution import common_device
from workbench.core.graph import node_name
from workbench.core.host import expect_operand
from workbench.kinds import coordinates
from workbench.ops.composites import named
from workbench.ops.linear.matrix_products import add_product, check_factors
from workbench.ops.shapes.concatenation import cat, stack
from workbench.ops.tensors.attributes import result_type
from workbench.spec import dtypes, names as name_rules
from workbench.spec.dtypes import DTypeLike, Number
from workbench.spec.spec import Dims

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


def _with_leading_zeros(sparse: SparseTensor) -> tuple[Tensor, ...]:
    """A leading dimension lets a tensor without sparse dimensions be indexed like any other."""
    return sparse._positions.new_zeros(sparse._nnz()), *sparse._positions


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
    where = _with_leading_zeros(sparse)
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
        left, right = coordinates.equal_pairs(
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


# The pointwise functions that map 0 to 0, and so need only the stored values.
KEEPING_ZEROS = """
abs asin asinh atan atanh ceil deg2rad erf erfinv expm1 floor frac isinf isnan isneginf isposinf
log1p nan_to_num rad2deg relu round sgn sign signbit sin sinh sqrt tan tanh trunc
""".split()  # noqa: SIM905


def keeping_zeros(name: str) -> Any:
    def method(input: SparseTensor, *args: Any, **options: Any) -> Tensor:
        sparse = input.coalesce()
        values = getattr(sparse._entries, name)(*args, **options)
        return sparse._with_values(values, node_name(name))

    method.__name__, method.__doc__ = name, f"`{name}` of each stored value."
    return method


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """That of `nn.functional`."""
    return input.relu_() if inplace else input.relu()


def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    """The elements of `input` at the positions that `mask` stores."""
    if not _is_sparse(mask):
        spec = expect_tensor(mask, "sparse_mask", "mask")
        raise RuntimeError(f"sparse_mask: the mask must be a sparse tensor, got {spec}")
    _, source, names = _paired("sparse_mask", mask, input)
    if source.is_sparse:
        flat = (coordinates.flat_positions(x._positions, x.shape) for x in (mask, source))
        places, entries = coordinates.equal_pairs(*flat)
        values = coordinates.added_up(source._entries[entries], places, mask._nnz())
    else:
        values = source.rename(None).unsqueeze(0)[_with_leading_zeros(mask)]
    return named(mask._with_values(values, "SparseMaskBackward0"), names)


def pow(input: SparseTensor, exponent: Number) -> Tensor:
    """Each stored value to a power, which must be a number other than 0."""
    if not _is_sparse(input) or isinstance(exponent, Tensor) or exponent == 0:
        raise RuntimeError("pow would fill the sparse tensor; call to_dense()")
    sparse = input.coalesce()
    return sparse._with_values(sparse._entries**exponent, "PowBackward0")


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """A sparse tensor divided by a number."""
    if not _is_sparse(input) or (isinstance(other, Tensor) and (other.ndim or other.is_sparse)):
        raise RuntimeError("a sparse tensor can only be divided, by a number or a 0-d tensor")
    sparse = input.coalesce() if rounding_mode or input.dtype is dtypes.bool else input
    values = sparse._entries.div(other, rounding_mode=rounding_mode)
    return sparse._with_values(values, "DivBackward0")


def floor_divide(input: Operand, other: Operand) -> Tensor:
    """`div`, rounded down."""
    return div(input, other, rounding_mode="floor")


def any(input: SparseTensor) -> Tensor:
    """Whether any element is not zero."""
    return input.coalesce()._entries.any()


def norm(input: SparseTensor, p: Any = "fro", dim: Dims = None) -> Tensor:
    """The `p`-norm of all the elements, as of one vector."""
    if dim is not None or not (p == "fro" or (not isinstance(p, str) and p >= 0)):
        input._refuse()
    values = input.coalesce()._entries.flatten()
    return cat([values, values.new_zeros(1)]).norm(p)  # There may be none.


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
    if sparse is other and dense.ndim > 2 and b.ndim == 2:  # A batch of rows is more rows.
        rows = matmul(input.rename(None).flatten(0, -2), other.rename(None))
        names = name_rules.tidy(input.names[:-1] + other.names[1:])
        return named(rows.view(*a.shape[:-1], b.shape[1]), names)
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
        left, right = coordinates.equal_pairs(sparse._positions[1], dense._positions[0])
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


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The dense products of a batch of sparse matrices and a batch of dense ones."""
    a, b = expect_tensor(input, "bmm"), expect_tensor(mat2, "bmm", "mat2")
    if not (_is_sparse(input) and input.sparse_dim() == a.ndim == b.ndim == 3) or mat2.is_sparse:
        raise NotImplementedError(f"bmm takes a sparse batch and a dense one, got {a} and {b}")
    count, height, width = a.shape
    if b.shape[:2] != (count, width):
        raise RuntimeError(f"bmm: shapes cannot be multiplied: {a} and {b}")
    # The matrices become blocks down the diagonal of one.
    batch, row, column = input._positions
    indices = stack([batch * height + row, batch * width + column])
    blocks = type(input)(indices, input._entries, (count * height, count * width), False)
    result = matmul(blocks, mat2.rename(None).flatten(0, 1)).view(count, height, b.shape[2])
    return named(result, name_rules.tidy(input.names[:2] + mat2.names[2:]))


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    product = input @ weight.t()
    return product if bias is None else product + bias


def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`, where one of the two matrices is sparse."""
    if _is_sparse(input):
        input._refuse()
    return add_product(input, mm(mat1, mat2), beta, alpha, "addmm")
