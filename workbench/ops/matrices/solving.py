"""Linear systems and inverses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.core import return_types
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.core.primitive import Primitive
from workbench.core.return_types import InverseResult, SolveResult
from workbench.kernels.interrupts import import_whole
from workbench.ops.composites import unnamed
from workbench.ops.host_routines import Array, on_host
from workbench.ops.matrices import batches, small
from workbench.ops.matrices.batches import Outs, Pair, column_major, matrices, named
from workbench.spec.spec import Spec

SINGULAR = "is singular: diagonal element {} of its triangular factor is zero"


def solution_spec(a: Tensor, b: Tensor) -> Spec:
    batch = batches.batch_shape(a._spec, b._spec)
    return column_major(b._spec, batch + b._spec.shape[-2:])


def _solve_arrays(a: Array, b: Array | None = None) -> tuple[Array, Array]:
    """The solution, or without `b` the inverse, and each matrix's status."""
    info = np.zeros(a.shape[:-2], np.int32)
    try:
        return np.linalg.inv(a) if b is None else np.linalg.solve(a, b), info
    except np.linalg.LinAlgError:
        pass
    # NumPy does not say which matrix is singular, or where. It works in double precision, so we do.
    wide = a.astype(np.result_type(a, np.float64))
    failed = np.asarray(np.linalg.slogdet(wide).sign == 0)
    for index in map(tuple, np.argwhere(failed)):
        # SciPy's LAPACK may round differently and see no zero; the matrix has failed all the same.
        info[index] = batches.lapack("getrf", wide.dtype)(wide[index])[2] or a.shape[-1]
    failed = failed[..., None, None]
    unit = np.eye(a.shape[-1])
    solution = np.linalg.solve(np.where(failed, unit, wide), unit if b is None else b)
    return np.where(failed, np.nan, solution), info


def _solve(a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    results = solution_spec(a, b), batches.status_spec(a._spec)
    if small.are_small(a, b):
        return small.run("solve", [a, b], results, False)
    return on_host(_solve_arrays, [a, b], results)


def _invert(a: Tensor) -> tuple[Tensor, ...]:
    results = column_major(a._spec, a._spec.shape), batches.status_spec(a._spec)
    if small.are_small(a):
        return small.run("solve", [a], results, True)
    return on_host(_solve_arrays, [a], results)


SOLVE: Primitive[tuple[Tensor, ...]] = Primitive(
    "linalg_solve_ex",
    _solve,
    a=lambda grad, a, out: (SOLVE(a.mH, grad[0])[0] @ out[0].mH).neg(),
    b=lambda grad, a: SOLVE(a.mH, grad[0])[0],
)
INVERT = Primitive("linalg_inv_ex", _invert, a=lambda grad, out: -out[0].mH @ grad[0] @ out[0].mH)


def _solution(A: Tensor, B: Tensor, left: bool, check: bool) -> Pair:
    is_vector = batches.is_vector_system(A, B, "linalg.solve")
    if is_vector and not left:
        raise RuntimeError(f"linalg.solve: left=False needs a matrix B, got the vector {B._spec}")
    columns = B.unsqueeze(-1) if is_vector else B
    a, b = batches.system(A, columns, left, "linalg.solve")
    x, info = SOLVE(a, b) if left else SOLVE(a.mT, b.mT)
    if check:
        batches.check_info(info, A, "linalg.solve", SINGULAR)
    x = batches.named_solution(x if left else x.mT, A, columns, left)
    return x.squeeze(-1) if is_vector else x, named(info, [A])


@public
def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """The `X` with `A @ X = B`, or `X @ A = B` if not `left`. `B` may be a vector."""
    return deliver(_solution(A, B, left, check=True)[0], out)


@public
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Outs = None
) -> SolveResult:
    """`solve`, where a singular matrix gives NaN and a nonzero `info` in place of an error."""
    results = _solution(A, B, left, check_errors)
    return batches.deliver_all(return_types.linalg_solve_ex, results, out)


@public
def inv_ex(A: Tensor, *, check_errors: bool = False, out: Outs = None) -> InverseResult:
    """`inv`, where a singular matrix gives NaN and a nonzero `info` in place of an error."""
    inverse, info = INVERT(matrices(A, "linalg.inv", square=True))
    if check_errors:
        batches.check_info(info, A, "linalg.inv", SINGULAR)
    results = named(inverse, [A], A.names[-1], A.names[-2]), named(info, [A])
    return batches.deliver_all(return_types.linalg_inv_ex, results, out)


@public
def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of a square matrix. `solve(A, B)` is quicker and closer than `inv(A) @ B`."""
    return deliver(inv_ex(A, check_errors=True).inverse, out)


def _substitute(a: Tensor, b: Tensor, upper: bool, unit: bool) -> Tensor:
    if small.are_small(a, b):
        return small.run("substitute", [a, b], [solution_spec(a, b)], upper, unit)[0]
    trsm: Any = import_whole("scipy.linalg").get_blas_funcs("trsm", dtype=a.dtype.numpy)

    def routine(triangle: Array, sides: Array) -> list[Array]:
        return [trsm(1, triangle, sides, lower=not upper, diag=unit)]

    return batches.each_matrix(routine, [a, b], [solution_spec(a, b)])[0]


def _triangle_gradient(grad: Tensor, a: Tensor, out: Tensor, upper: bool, unit: bool) -> Tensor:
    whole = -SUBSTITUTE(a.mH, grad, not upper, unit) @ out.mH
    return whole.triu(int(unit)) if upper else whole.tril(-int(unit))


SUBSTITUTE: Primitive[Tensor] = Primitive(
    "linalg_solve_triangular",
    _substitute,
    a=_triangle_gradient,
    b=lambda grad, a, upper, unit: SUBSTITUTE(a.mH, grad, not upper, unit),
)


@public
def solve_triangular(
    input: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`solve` for the upper or lower triangle of `input`; `unitriangular` puts 1 on its diagonal.

    A zero on the diagonal gives inf or NaN, and no error.
    """
    a, b = batches.system(input, B, left, "linalg.solve_triangular")
    upper, unit = bool(upper), bool(unitriangular)
    if left:
        x = SUBSTITUTE(a, b, upper, unit)
    else:
        x = batches.by_columns(SUBSTITUTE(a.mT, b.mT, not upper, unit).mT)
    return deliver(batches.named_solution(x, input, B, left), out)


@public
def tensorinv(input: Tensor, ind: int = 2, *, out: Tensor | None = None) -> Tensor:
    """The inverse under `tensordot`: the first `ind` dimensions are rows, the others columns."""
    spec = expect_tensor(input, "linalg.tensorinv")
    rows, columns = spec.shape[:ind], spec.shape[ind:]
    size = math.prod(rows)
    if ind <= 0 or size != math.prod(columns):
        raise RuntimeError(
            f"linalg.tensorinv: ind={ind} must be positive and split {spec} into two equal parts"
        )
    result = inv(unnamed(input).reshape(size, size)).reshape(columns + rows)
    return deliver(result.rename(*input.names[ind:], *input.names[:ind]), out)


@public
def tensorsolve(
    input: Tensor, other: Tensor, dims: Sequence[int] | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The `X` with `tensordot(input, X, X.ndim) == other`, once `dims` are moved to the end."""
    spec = expect_tensor(input, "linalg.tensorsolve")
    right = expect_tensor(other, "linalg.tensorsolve", "other")
    moved = spec.dims(dims or ())
    a = input.permute([*(dim for dim in range(spec.ndim) if dim not in moved), *moved])
    size = math.prod(a.shape[right.ndim :])
    if size != right.numel or size * size != spec.numel:
        raise RuntimeError(f"linalg.tensorsolve: {spec} and {right} do not form a square system")
    x = solve(unnamed(a).reshape(size, size), unnamed(other).reshape(size))
    return deliver(x.reshape(a.shape[right.ndim :]).rename(*a.names[right.ndim :]), out)
