"""Norms of vectors and of matrices, and condition numbers."""

from __future__ import annotations

import math

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.ops.matrices.batches import matrices, named
from workbench.ops.matrices.singular import matrix_dims, nuclear_norm, restore_dims, svdvals
from workbench.ops.matrices.solving import inv_ex
from workbench.spec import dtypes
from workbench.spec.dtypes import DTypeLike, Kind
from workbench.spec.spec import Dims

_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _widened(input: Tensor, dtype: DTypeLike | None, function: str) -> Tensor:
    spec = expect_tensor(input, function)
    if spec.dtype.kind < Kind.FLOAT:
        raise RuntimeError(f"{function}: expected a floating point or complex tensor, got {spec}")
    if dtype is None:
        return input
    wanted = dtypes.as_dtype(dtype)
    if wanted.kind != spec.dtype.kind or dtypes.promote_types(wanted, spec.dtype) is not wanted:
        raise RuntimeError(f"{function}: dtype={wanted.name} is not a wider form of {spec}")
    return input.to(wanted)


@public
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `dim`. Order 0 counts, and inf takes the largest."""
    if isinstance(ord, str):
        raise TypeError(f"linalg.vector_norm: ord must be a number, got {ord!r}")
    return deliver(_widened(x, dtype, "linalg.vector_norm").norm(ord, dim, keepdim), out)


def _extreme(sizes: Tensor, largest: bool) -> Tensor:
    if not largest:
        return sizes.amin(-1)
    return sizes.amax(-1) if sizes.shape[-1] else sizes.sum(-1)  # An empty matrix has norm 0.


@public
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Dims = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """A norm of the matrices in two dimensions.

    "fro" is the Euclidean norm of the elements, and "nuc" the sum of the singular values. 1 is the
    largest column sum of magnitudes, inf the largest row sum, and 2 the largest singular value.
    A negative order takes the smallest instead.
    """
    dims = matrix_dims(input, dim, "linalg.matrix_norm")
    a = _widened(input, dtype, "linalg.matrix_norm")
    if ord not in _MATRIX_ORDERS:
        raise RuntimeError(f"linalg.matrix_norm: ord must be one of {_MATRIX_ORDERS}, got {ord!r}")
    if isinstance(ord, str):
        result = a.norm(2, dims, keepdim) if ord == "fro" else nuclear_norm(a, dims, keepdim)
        return deliver(result, out)
    moved = a.movedim(dims, (-2, -1))
    sizes = svdvals(moved) if abs(ord) == 2 else moved.norm(1, -2 if abs(ord) == 1 else -1)
    return deliver(restore_dims(_extreme(sizes, ord > 0), a, dims, keepdim), out)


@public
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    axis: Dims = None,
    keepdims: bool = False,
) -> Tensor:
    """`vector_norm` over one dimension and `matrix_norm` over two; by default, Euclidean."""
    spec = expect_tensor(input, "linalg.norm")
    dim, keepdim = dim if axis is None else axis, keepdim or keepdims
    count = spec.ndim if dim is None else len(spec.dims(dim))
    if count not in (1, 2) and (ord is not None or dim is not None):
        raise RuntimeError(
            f"linalg.norm: expected one or two dimensions, got ord={ord!r} and dim={dim} for {spec}"
        )
    if isinstance(ord, str) or (ord is not None and count == 2):
        dims = (0, 1) if dim is None else dim
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype, out=out)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype, out=out)


@public
def cond(input: Tensor, p: float | str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`norm(A, p) * norm(inv(A), p)`: how much solving with `A` can magnify a relative error."""
    p = 2 if p is None else p
    if p not in _MATRIX_ORDERS:
        raise RuntimeError(f"linalg.cond: p must be one of {_MATRIX_ORDERS}, got {p!r}")
    a = matrices(input, "linalg.cond", square=p not in (2, -2))
    if not a.numel():
        result = a.real.sum((-2, -1))
    elif p in (2, -2):
        values = svdvals(a)
        result = values[..., 0] / values[..., -1] if p == 2 else values[..., -1] / values[..., 0]
    else:
        inverse, info = inv_ex(a)
        singular = info != 0
        inverse = inverse.masked_fill(singular[..., None, None], 0)
        result = (matrix_norm(a, p) * matrix_norm(inverse, p)).masked_fill(singular, math.inf)
    return deliver(named(result, [input]), out)
