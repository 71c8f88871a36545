"""The factorizations at the top level: older spellings of `linalg`'s, and randomized ones."""

from __future__ import annotations

import math

from workbench.core import return_types
from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.core.return_types import USV, Reflectors, TriangularSolution
from workbench.ops.composites import paired, unnamed
from workbench.ops.matrices import (
    batches,
    determinants,
    elimination,
    orthogonal,
    powers,
    singular,
    solving,
    symmetric,
)
from workbench.ops.matrices.batches import Outs, matrices, named
from workbench.ops.randomness.random_tensors import randn
from workbench.spec import dtypes


@public
def inverse(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of a square matrix: `linalg.inv`."""
    return solving.inv(input, out=out)


@public
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The pseudoinverse: `linalg.pinv`, with a much smaller default tolerance."""
    return singular.pinv(input, rcond)


@public
def det(input: Tensor) -> Tensor:
    """The determinant: `linalg.det`."""
    return determinants.det(input)


@public
def slogdet(input: Tensor, *, out: Outs = None) -> return_types.SignAndLog:
    """The determinant's sign and the logarithm of its magnitude: `linalg.slogdet`."""
    return return_types.slogdet(*determinants.slogdet(input, out=out))


@public
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant; NaN if that is real and negative."""
    sign, magnitude = determinants.slogdet(input)
    if input.is_complex():
        return sign.log() + magnitude
    return magnitude.masked_fill(sign < 0, math.nan)


@public
def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """A square matrix multiplied by itself: `linalg.matrix_power`."""
    return powers.matrix_power(input, n, out=out)


@public
def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of a square matrix: `linalg.matrix_exp`."""
    return powers.matrix_exp(input)


@public
def cholesky(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The triangular square root of a positive-definite matrix: `linalg.cholesky`."""
    return symmetric.cholesky(input, upper=upper, out=out)


@public
def cholesky_solve(
    input: Tensor, input2: Tensor, upper: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The `X` with `A @ X = input`, where `input2` is the Cholesky factor of `A`."""
    factor, b = batches.system(input2, input, True, "cholesky_solve")
    x = symmetric.CHOLESKY_SOLVE(factor, b, upper)
    return deliver(named(x, [input2, input], *input.names[-2:]), out)


@public
def cholesky_inverse(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `input`."""
    factor = matrices(input, "cholesky_inverse", square=True)
    if factor.numel():
        has_zero, first = (batches.diagonal_of(factor) == 0).max(-1)
        info = ((first + 1) * has_zero).to(dtypes.int32)
        batches.check_info(info, input, "cholesky_inverse", solving.SINGULAR)
    result = symmetric.CHOLESKY_SOLVE(factor, batches.identity(input.shape[-1], input), upper)
    return deliver(named(result, [input], None, None), out)


@public
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    *,
    out: Outs = None,
) -> TriangularSolution:
    """`linalg.solve_triangular(A, input)`, for `A.mT` if `transpose`."""
    batches.system(A, input, True, "triangular_solve")
    x = solving.solve_triangular(
        A.mT if transpose else A,
        input,
        upper=bool(upper) != bool(transpose),
        unitriangular=unitriangular,
    )
    copy = batches.by_columns(A.expand(*x.shape[:-2], *A.shape[-2:])).clone()
    return batches.deliver_all(return_types.triangular_solve, (x, copy), out)


@public
def svd(input: Tensor, some: bool = True, compute_uv: bool = True, *, out: Outs = None) -> USV:
    """`linalg.svd`, but reduced by default, and with `V` in place of `Vh`.

    Without `compute_uv`, `U` and `V` are zeros.
    """
    if compute_uv:
        U, S, Vh = singular.svd(input, full_matrices=not some)
        return batches.deliver_all(return_types.svd, (U, S, Vh.mH), out)
    S, batch = singular.svdvals(input), input.shape[:-2]
    U, V = (named(input.new_zeros(*batch, n, n), [input], None, None) for n in input.shape[-2:])
    return batches.deliver_all(return_types.svd, (U, S, V.mT), out)


@public
def qr(input: Tensor, some: bool = True, *, out: Outs = None) -> return_types.QR:
    """`linalg.qr`, in mode "reduced" if `some` and otherwise "complete"."""
    return return_types.qr(*orthogonal.qr(input, "reduced" if some else "complete", out=out))


@public
def geqrf(input: Tensor, *, out: Outs = None) -> Reflectors:
    """The QR factorization in the packed form that `orgqr` and `ormqr` take. It has no gradient."""
    packed, scales = orthogonal.REFLECTORS(matrices(input, "geqrf"))
    results = named(packed, [input], *input.names[-2:]), named(scales, [input], None)
    return batches.deliver_all(return_types.geqrf, results, out)


@public
def orgqr(input: Tensor, input2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The `Q` of `geqrf`'s results: `linalg.householder_product`."""
    return orthogonal.householder_product(input, input2, out=out)


@public
def ormqr(
    input: Tensor,
    input2: Tensor,
    input3: Tensor,
    left: bool = True,
    transpose: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`Q @ input3`, or `input3 @ Q` if not `left`, for the `Q` of `geqrf`'s results or its `mH`."""
    steps, other = orthogonal.reflections(input, input2, "ormqr"), matrices(input3, "ormqr")
    batches.common_batch("ormqr", input, input3)
    columns = other if left else other.mH
    if columns.shape[:-1] != input.shape[:-1]:
        raise RuntimeError(f"ormqr: the Q of {input._spec} cannot multiply {input3._spec}")
    result = orthogonal.reflect(steps, columns, adjoint=bool(left) == bool(transpose))
    last = (None, input3.names[-1]) if left else (input3.names[-2], None)
    result = batches.by_columns(result if left else result.mH)
    return deliver(named(result, [input, input3], *last), out)


@public
def lu(
    input: Tensor, pivot: bool = True, get_infos: bool = False, out: Outs = None
) -> tuple[Tensor, ...]:
    """`linalg.lu_factor_ex`, whose `info` is returned only with `get_infos`."""
    results = elimination.lu_factor_ex(input, pivot=pivot)[: 3 if get_infos else 2]
    return batches.deliver_all(lambda *each: each, results, out)


@public
def lu_solve(
    input: Tensor, LU_data: Tensor, LU_pivots: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """`linalg.lu_solve`, with the right-hand side first."""
    return elimination.lu_solve(LU_data, LU_pivots, input, out=out)


@public
def lu_unpack(
    LU_data: Tensor,
    LU_pivots: Tensor,
    unpack_data: bool = True,
    unpack_pivots: bool = True,
    *,
    out: Outs = None,
) -> return_types.PLU:
    """`P`, `L` and `U` from the results of `linalg.lu_factor`. What is not unpacked is empty."""
    packed = matrices(LU_data, "lu_unpack", any_dtype=True)
    P, L, U = (packed.new_zeros(0) for _ in range(3))
    if unpack_pivots:
        P = elimination.permutation(LU_data, LU_pivots, "lu_unpack")
    if unpack_data:
        L, U = elimination.named_triangles(LU_data)
    return batches.deliver_all(return_types.lu_unpack, (P, L, U), out)


def _leading(a: Tensor, rank: int, iterations: int) -> tuple[Tensor, Tensor, Tensor]:
    if a.shape[-2] < a.shape[-1]:
        V, S, U = _leading(a.mH, rank, iterations)
        return U, S, V
    # Random directions, sent through the matrix, lean towards its strongest ones.
    basis = orthogonal.qr(a @ randn(a.shape[-1], rank, dtype=a.dtype, device=a.device)).Q
    for _ in range(iterations):
        basis = orthogonal.qr(a @ orthogonal.qr(a.mH @ basis).Q).Q
    U, S, Vh = singular.svd(basis.mH @ a, full_matrices=False)
    return basis @ U, S, Vh.mH


@public
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`U`, `S` and `V` of rank `q`, with `U @ diag(S) @ V.mH` close to `A`, or to `A - M`.

    More iterations `niter` bring it closer to the best such matrix.
    """
    a = matrices(A, "svd_lowrank")
    a = a if M is None else a - unnamed(paired(M, A._spec, "svd_lowrank"))
    U, S, V = _leading(a, 6 if q is None else q, 2 if niter is None else niter)
    return named(U, [A], A.names[-2], None), named(S, [A], None), named(V, [A], A.names[-1], None)


@public
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of the rows less their mean. `V` holds the principal directions."""
    a = matrices(A, "pca_lowrank")
    most = min(a.shape[-2:])
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(
            f"pca_lowrank: expected 0 <= q <= {most} and niter >= 0 for {A._spec}, "
            f"got q={q} and niter={niter}"
        )
    return svd_lowrank(A, q, niter, a.mean(-2, keepdim=True) if center else None)
