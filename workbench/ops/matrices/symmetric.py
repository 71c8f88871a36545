"""Factorizations of symmetric and Hermitian matrices: Cholesky and LDL."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core import return_types
from workbench.core.base import Tensor, alias
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.core.primitive import Primitive
from workbench.core.return_types import CholeskyResult, LDLFactors, LDLFactorsAndInfo
from workbench.ops.host_routines import Array, on_host
from workbench.ops.matrices import batches, small
from workbench.ops.matrices.batches import Outs, Pair, column_major, matrices, named
from workbench.ops.matrices.elimination import pivot_column
from workbench.ops.matrices.solving import SINGULAR, SUBSTITUTE, solution_spec
from workbench.spec import dtypes


def _cholesky_arrays(a: Array) -> tuple[Array, Array]:
    info = np.zeros(a.shape[:-2], np.int32)
    try:
        lower = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:  # NumPy does not say which matrix failed, or where.
        lower = a.astype(np.result_type(a, np.float64))
        for index in np.ndindex(info.shape):
            lower[index], info[index] = batches.lapack("potrf", lower.dtype)(
                lower[index], lower=True
            )
    is_nan = np.isnan(lower.diagonal(0, -2, -1))  # Not every LAPACK counts NaN as a failure.
    if is_nan.any():
        info = np.where((info == 0) & is_nan.any(-1), is_nan.argmax(-1) + 1, info)
    return lower, info


def _cholesky(a: Tensor, upper: bool) -> tuple[Tensor, ...]:
    def transposed(array: Array) -> tuple[Array, Array]:
        lower, info = _cholesky_arrays(array.mT)
        return lower.mT, info

    results = column_major(a._spec, a._spec.shape), batches.status_spec(a._spec)
    if small.are_small(a) and not upper:
        return small.run("cholesky", [a], results)
    if small.are_small(a):
        lower, info = small.run("cholesky", [a.mT], [a._spec.with_shape(a._spec.shape), results[1]])
        return alias(lower, results[0]), info
    return on_host(transposed if upper else _cholesky_arrays, [a], results)


def _cholesky_gradient(grad: Pair, out: Pair, upper: bool) -> Tensor:
    """`inv(L).mH @ S @ inv(L)`, where `S` mirrors the lower triangle of `L.mH @ grad`."""
    U, grad_L = (out[0], grad[0].mH) if upper else (out[0].mH, grad[0])
    triangle = (U @ grad_L).tril()
    symmetric = (triangle + triangle.tril(-1).mH) * 0.5
    return SUBSTITUTE(U, SUBSTITUTE(U, symmetric, True, False).mH, True, False).mH


CHOLESKY = Primitive("linalg_cholesky_ex", _cholesky, a=_cholesky_gradient)


@public
def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Outs = None
) -> CholeskyResult:
    """`cholesky`, with a nonzero `info` in place of an error."""
    a = matrices(input, "linalg.cholesky", square=True)
    factor, info = CHOLESKY(a, bool(upper))
    if check_errors:
        problem = "is not positive-definite: its leading minor of order {} is not positive"
        batches.check_info(info, input, "linalg.cholesky", problem)
    last = (None, input.names[-1]) if upper else (input.names[-2], None)
    factor = named(factor, [input], *last)
    return batches.deliver_all(return_types.linalg_cholesky_ex, (factor, named(info, [input])), out)


@public
def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangular `L` with `L @ L.mH == input`, for a positive-definite matrix.

    Only the lower triangle is read. With `upper`, the upper one is, and the result is `L.mH`.
    """
    return deliver(cholesky_ex(input, upper=upper, check_errors=True).L, out)


def _solve_with_factor(factor: Tensor, b: Tensor, upper: bool) -> Tensor:
    lower = factor.mH if upper else factor
    return SUBSTITUTE(lower.mH, SUBSTITUTE(lower, b, False, False), True, False)


def _factor_gradient(grad: Tensor, factor: Tensor, out: Tensor, upper: bool) -> Tensor:
    """As in PyTorch, of `factor @ factor.mH` for the whole factor, and not only its triangle."""
    half = CHOLESKY_SOLVE(factor, grad, upper) @ out.mH
    both = -(half + half.mH)
    return factor @ both if upper else both @ factor


CHOLESKY_SOLVE: Primitive[Tensor] = Primitive(
    "cholesky_solve",
    _solve_with_factor,
    factor=_factor_gradient,
    b=lambda grad, factor, upper: CHOLESKY_SOLVE(factor, grad, upper),
)


def _ldl_routine(step: str, array: Array, hermitian: bool) -> Any:
    family = "he" if hermitian and np.iscomplexobj(array) else "sy"
    return batches.lapack(family + step, array.dtype)


def _ldl(a: Tensor, hermitian: bool) -> tuple[Tensor, ...]:
    def routine(matrix: Array) -> tuple[Array, Array, int]:
        factor = _ldl_routine("trf", matrix, hermitian)
        packed, pivots, info = factor(matrix, lower=True)
        return np.tril(packed), pivots, info

    spec = a._spec
    pivots = batches.result_spec(spec, spec.shape[:-1], dtypes.int32)
    results = column_major(spec, spec.shape), pivots, batches.status_spec(spec)
    return batches.each_matrix(routine, [a], results)


LDL = Primitive("linalg_ldl_factor_ex", _ldl, a=batches.refusing_gradient("linalg.ldl_factor"))


@public
def ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False, out: Outs = None
) -> LDLFactorsAndInfo:
    """`ldl_factor`, with a nonzero `info` in place of an error."""
    packed, pivots, info = LDL(matrices(input, "linalg.ldl_factor", square=True), hermitian)
    if check_errors:
        batches.check_info(info, input, "linalg.ldl_factor", SINGULAR)
    results = named(packed, [input], None, None), named(pivots, [input], None), named(info, [input])
    return batches.deliver_all(return_types.linalg_ldl_factor_ex, results, out)


@public
def ldl_factor(input: Tensor, *, hermitian: bool = False, out: Outs = None) -> LDLFactors:
    """`L @ D @ L.mT` for a symmetric matrix that need not be definite. It has no gradient."""
    results = ldl_factor_ex(input, hermitian=hermitian, check_errors=True)
    return batches.deliver_all(return_types.linalg_ldl_factor, results[:2], out)


def _check_block_pivots(pivots: list[int]) -> None:
    """LAPACK trusts them as row numbers. A negative one comes twice, and marks a 2 x 2 block."""
    remaining = iter(pivots)
    for pivot in remaining:
        if not 1 <= abs(pivot) <= len(pivots) or (pivot < 0 and next(remaining, 0) != pivot):
            raise RuntimeError(f"linalg.ldl_solve: {pivots} are not pivots from ldl_factor")


def _ldl_solve(packed: Tensor, pivots: Tensor, b: Tensor, hermitian: bool) -> Tensor:
    def routine(factors: Array, column: Array, sides: Array) -> list[Array]:
        _check_block_pivots(column[:, 0].tolist())
        solver = _ldl_routine("trs", factors, hermitian)
        return [solver(factors, column[:, 0].astype(np.int32), sides, lower=True)[0]]

    return batches.each_matrix(routine, [packed, pivots, b], [solution_spec(packed, b)])[0]


_refuse = batches.refusing_gradient("linalg.ldl_solve")
LDL_SOLVE = Primitive("linalg_ldl_solve", _ldl_solve, packed=_refuse, b=_refuse)


@public
def ldl_solve(
    LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False, out: Tensor | None = None
) -> Tensor:
    """Solve `A @ X = B` from the results of `ldl_factor(A)`. It has no gradient."""
    packed, b = batches.system(LD, B, True, "linalg.ldl_solve")
    x = LDL_SOLVE(packed, pivot_column(LD, pivots, "linalg.ldl_solve"), b, hermitian)
    return deliver(batches.named_solution(x, LD, B), out)
