"""Randomized approximations to the leading singular vectors of a large matrix."""

from __future__ import annotations

from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.ops.composing import unnamed
from workbench.ops.matrices.batches import matrices, named
from workbench.ops.matrices.orthogonal import qr
from workbench.ops.matrices.singular import svd
from workbench.ops.pairing import paired
from workbench.ops.random import randn


def _leading(a: Tensor, rank: int, iterations: int) -> tuple[Tensor, Tensor, Tensor]:
    if a.shape[-2] < a.shape[-1]:
        V, S, U = _leading(a.mH, rank, iterations)
        return U, S, V
    # Random directions, sent through the matrix, lean towards its strongest ones.
    basis = qr(a @ randn(a.shape[-1], rank, dtype=a.dtype, device=a.device)).Q
    for _ in range(iterations):
        basis = qr(a @ qr(a.mH @ basis).Q).Q
    U, S, Vh = svd(basis.mH @ a, full_matrices=False)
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
