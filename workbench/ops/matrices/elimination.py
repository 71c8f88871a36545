"""Gaussian elimination with row exchanges: `A = P @ L @ U`."""

from __future__ import annotations

import numpy as np

from workbench.core import op, return_types
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.execution import common_device
from workbench.core.mutation import deliver
from workbench.core.primitive import Primitive
from workbench.core.return_types import PLU, LUFactors, LUFactorsAndInfo
from workbench.ops.composites import paired, unnamed
from workbench.ops.host_routines import Array, on_host
from workbench.ops.matrices import batches, small
from workbench.ops.matrices.batches import Outs, Pair, matrices, named, result_spec
from workbench.ops.matrices.solving import SINGULAR, SUBSTITUTE
from workbench.ops.shapes.concatenation import cat
from workbench.ops.shapes.views import broadcast_tensors
from workbench.ops.tensors.factories import arange, eye
from workbench.spec import dtypes


def pivot_column(packed: Tensor, pivots: Tensor, function: str) -> Tensor:
    """The pivots that go with `packed`, as matrices of one column."""
    pivots = paired(pivots, packed._spec, function, [*range(packed.ndim - 2), None])
    spec, given = packed._spec, expect_tensor(pivots, function, "pivots")
    common_device([spec, given], function)
    if given.shape != (*spec.shape[:-2], min(spec.shape[-2:])) or given.dtype is not dtypes.int32:
        raise RuntimeError(
            f"{function}: expected one int32 pivot for each diagonal element of {spec}, got {given}"
        )
    return unnamed(pivots).unsqueeze(-1)


def row_order(packed: Tensor, pivots: Tensor, function: str) -> Tensor:
    """For each row of `L @ U`, the row of `A` that it is."""
    column, rows = pivot_column(packed, pivots, function), packed.shape[-2]
    if not column.numel():
        return arange(rows, device=packed.device).expand(packed.shape[:-1])
    return _pivot_rows(column, rows, function)


@op.routine("pivot_rows")
def _pivot_rows(column: Tensor, rows: int, function: str) -> Tensor:
    def follow(exchanges: Array) -> list[Array]:
        pivots = exchanges.reshape(-1, exchanges.shape[-2])
        if (wrong := pivots[(pivots < 1) | (pivots > rows)]).size:
            raise RuntimeError(f"{function}: pivots must be from 1 to {rows}, got {wrong[0]}")
        order, each = np.tile(np.arange(rows), (len(pivots), 1)), np.arange(len(pivots))
        for step, others in enumerate(pivots.T - 1):
            order[each, step], order[each, others] = order[each, others], order[each, step]
        return [order.reshape(spec.shape)]

    spec = result_spec(column._spec, (*column._spec.shape[:-2], rows), dtypes.int64)
    return on_host(follow, [column], [spec])[0]


def _take_rows(matrix: Tensor, order: Tensor) -> Tensor:
    matrix, index = broadcast_tensors(matrix, order.unsqueeze(-1))
    return matrix.gather(-2, index)


def permutation(packed: Tensor, pivots: Tensor, function: str) -> Tensor:
    rows = arange(packed.shape[-2], device=packed.device).unsqueeze(-1)
    order = row_order(packed, pivots, function).unsqueeze(-2)
    return named((rows == order).to(packed.dtype), [packed], packed.names[-2], None)


def triangles(packed: Tensor) -> Pair:
    rows, size = packed.shape[-2], min(packed.shape[-2:])
    ones = eye(rows, size, dtype=packed.dtype, device=packed.device)
    return packed[..., :size].tril(-1) + ones, packed[..., :size, :].triu()


def named_triangles(packed: Tensor) -> Pair:
    L, U = triangles(unnamed(packed))
    return named(L, [packed], None, None), named(U, [packed], None, packed.names[-1])


def _eliminate(a: Tensor) -> tuple[Tensor, ...]:
    def routine(matrix: Array) -> tuple[Array, Array, int]:
        packed, pivots, info = batches.lapack("getrf", matrix.dtype)(matrix)
        return packed, pivots + 1, info  # SciPy counts from 0, and LAPACK and PyTorch from 1.

    spec = a._spec
    pivots = result_spec(spec, (*spec.shape[:-2], min(spec.shape[-2:])), dtypes.int32)
    results = batches.column_major(spec, spec.shape), pivots, batches.status_spec(spec)
    if small.are_small(a):
        return small.run("factor", [a], results)
    return batches.each_matrix(routine, [a], results)


def _elimination_gradient(grad: tuple[Tensor, ...], out: tuple[Tensor, ...]) -> Tensor:
    packed, size = out[0], min(out[0].shape[-2:])
    L, U = triangles(packed)
    lower, upper = L[..., :size, :], U[..., :size]
    # The factors meet in a square. A tall matrix has more of L below it, and a wide one more of U.
    square, below, beside = (
        grad[0][..., :size, :size],
        grad[0][..., size:, :size],
        grad[0][..., :size, size:],
    )
    from_lower = lower.mH @ square.tril(-1) - beside @ U[..., size:].mH
    from_upper = square.triu() @ upper.mH - L[..., size:, :].mH @ below
    middle = SUBSTITUTE(lower.mH, from_lower.tril(-1) + from_upper.triu(), True, True)
    result = SUBSTITUTE(upper, cat([middle, below], -2).mH, True, False).mH
    if beside.shape[-1]:
        result = cat([result, SUBSTITUTE(lower.mH, beside, True, True)], -1)
    return _take_rows(result, row_order(packed, out[1], "linalg.lu_factor").argsort(-1))


ELIMINATE = Primitive("linalg_lu_factor_ex", _eliminate, a=_elimination_gradient)


@public
def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Outs = None
) -> LUFactorsAndInfo:
    """`lu_factor`, with a nonzero `info` in place of an error."""
    if not pivot:
        raise NotImplementedError("linalg.lu_factor: LU without pivoting is not implemented")
    packed, pivots, info = ELIMINATE(matrices(A, "linalg.lu_factor"))
    if check_errors:
        batches.check_info(info, A, "linalg.lu_factor", SINGULAR)
    results = named(packed, [A], *A.names[-2:]), named(pivots, [A], None), named(info, [A])
    return batches.deliver_all(return_types.linalg_lu_factor_ex, results, out)


@public
def lu_factor(A: Tensor, *, pivot: bool = True, out: Outs = None) -> LUFactors:
    """The LU factorization in the packed form that `lu_solve` takes."""
    results = lu_factor_ex(A, pivot=pivot, check_errors=True)
    return batches.deliver_all(return_types.linalg_lu_factor, results[:2], out)


@public
def lu(A: Tensor, *, pivot: bool = True, out: Outs = None) -> PLU:
    """`P`, `L` and `U` with `P @ L @ U == A`, for any matrix."""
    packed, pivots, _ = lu_factor_ex(A, pivot=pivot)
    results = permutation(packed, pivots, "linalg.lu"), *named_triangles(packed)
    return batches.deliver_all(return_types.linalg_lu, results, out)


@public
def lu_solve(
    LU: Tensor,
    pivots: Tensor,
    B: Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`solve` from the results of `lu_factor(A)`; with `adjoint`, for `A.mH` in place of `A`."""
    packed, b = batches.system(LU, B, left, "linalg.lu_solve")
    order = row_order(LU, pivots, "linalg.lu_solve")
    b = b if left else b.mH  # X @ A = B is A.mH @ X.mH = B.mH.
    if bool(left) == bool(adjoint):
        x = SUBSTITUTE(packed.mH, SUBSTITUTE(packed.mH, b, False, False), True, True)
        x = batches.by_columns(_take_rows(x, order.argsort(-1)))
    else:
        x = SUBSTITUTE(packed, SUBSTITUTE(packed, _take_rows(b, order), False, True), True, False)
    matrix = LU.mT if adjoint else LU
    return deliver(batches.named_solution(x if left else x.mH, matrix, B, left), out)
