"""The singular value decomposition, and the rank and pseudoinverse that follow from it."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from workbench.core import return_types
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.core.primitive import Primitive
from workbench.core.return_types import SVD
from workbench.core.views import recording_edges
from workbench.ops.composites import unnamed
from workbench.ops.host_routines import Array, on_host
from workbench.ops.matrices import batches, eigen
from workbench.ops.matrices.batches import Grads, Outs, column_major, diagonal_of, matrices, named
from workbench.spec.limits import finfo
from workbench.spec.spec import Dims, Spec

Tolerance: TypeAlias = "float | Tensor | None"


def _values_spec(spec: Spec) -> Spec:
    return batches.result_spec(spec, (*spec.shape[:-2], min(spec.shape[-2:])), spec.dtype.to_real())


def _decompose(a: Tensor, full: bool) -> tuple[Tensor, ...]:
    def routine(array: Array) -> Any:
        return eigen.converge("linalg.svd", np.linalg.svd, array, full_matrices=full)

    spec = a._spec
    *batch, rows, columns = spec.shape
    size = min(rows, columns)
    U = column_major(spec, (*batch, rows, rows if full else size))
    Vh = column_major(spec, (*batch, columns if full else size, columns))
    return on_host(routine, [a], [U, _values_spec(spec), Vh])


def _decomposition_gradient(grad: Grads, out: tuple[Tensor, ...]) -> Tensor:
    # The extra vectors of `full_matrices` are arbitrary, so they carry no gradient.
    S, size = out[1], out[1].shape[-1]
    U, Vh = out[0][..., :size], out[2][..., :size, :]
    grad_S = batches.or_zeros(grad[1], S)
    if grad[0] is None and grad[2] is None:
        return (U * grad_S.unsqueeze(-2)) @ Vh
    grad_U = batches.or_zeros(grad[0], U)[..., :size]
    grad_Vh = batches.or_zeros(grad[2], Vh)[..., :size, :]
    left, right = U.mH @ grad_U, Vh @ grad_Vh.mH
    if U.is_complex():
        turning = diagonal_of(left).imag
        eigen.check_phase_is_unused(turning + diagonal_of(right).imag, "linalg.svd")
        grad_S = grad_S + 1j * turning / S
    across, down = S.unsqueeze(-2), S.unsqueeze(-1)
    rotation = (left - left.mH) * across + down * (right - right.mH)
    result = U @ eigen.over_gaps(rotation, S * S, grad_S) @ Vh
    # On the longer side, the vectors can also move out of the space that they span.
    if grad[0] is not None and U.shape[-2] > size:
        result = result + ((grad_U - U @ left) / across) @ Vh
    if grad[2] is not None and Vh.shape[-1] > size:
        result = result + U @ ((grad_Vh - right.mH @ Vh) / down)
    return result


DECOMPOSE = Primitive("linalg_svd", _decompose, a=_decomposition_gradient)


def _check_driver(A: Tensor, driver: str | None) -> None:
    """The drivers are cuSOLVER's ways to one result; every device gets it from LAPACK here."""
    if driver is not None and not (A.is_cuda and driver in ("gesvd", "gesvdj", "gesvda")):
        raise RuntimeError(f"linalg.svd: driver={driver!r} is not supported for {A._spec}")


@public
def svd(
    A: Tensor, full_matrices: bool = True, *, driver: str | None = None, out: Outs = None
) -> SVD:
    """`U`, `S` and `Vh` with `U @ diag(S) @ Vh == A`. `full_matrices` pads `U` and `Vh` square."""
    a = matrices(A, "linalg.svd")
    _check_driver(A, driver)
    U, S, Vh = DECOMPOSE(a, bool(full_matrices))
    rows, columns = A.names[-2:]
    results = named(U, [A], rows, None), named(S, [A], None), named(Vh, [A], None, columns)
    return batches.deliver_all(return_types.linalg_svd, results, out)


@public
def svdvals(A: Tensor, *, driver: str | None = None, out: Tensor | None = None) -> Tensor:
    """The singular values, in descending order."""
    a = matrices(A, "linalg.svdvals")
    _check_driver(A, driver)
    # The gradient needs the vectors.
    values = DECOMPOSE(a, False)[1] if recording_edges([a]) else _VALUES(a)
    return deliver(named(values, [A], None), out)


def _values(a: Tensor) -> Tensor:
    def routine(array: Array) -> list[Array]:
        return [eigen.converge("linalg.svdvals", np.linalg.svd, array, compute_uv=False)]

    return on_host(routine, [a], [_values_spec(a._spec)])[0]


def _values_gradient(grad: Tensor, a: Tensor) -> Tensor:
    U, _, Vh = DECOMPOSE(a, False)
    return (U * grad.unsqueeze(-2)) @ Vh


_VALUES: Primitive[Tensor] = Primitive("linalg_svdvals", _values, a=_values_gradient)


def matrix_dims(input: Tensor, dim: Dims, function: str) -> tuple[int, ...]:
    spec = expect_tensor(input, function)
    if spec.ndim < 2 or len(dims := spec.dims(dim)) != 2:
        raise RuntimeError(f"{function}: expected two dimensions of {spec}, got dim={dim}")
    return dims


def restore_dims(result: Tensor, input: Tensor, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    """`result` with the reduced `dims` of `input` back, at size 1, if `keepdim`."""
    if not keepdim:
        return result
    shape = [1 if dim in dims else size for dim, size in enumerate(input.shape)]
    return result.reshape(shape).rename(*input.names)


def nuclear_norm(input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """The sum of the singular values of the matrices in two dimensions."""
    dims = matrix_dims(input, dim, "nuclear norm")
    return restore_dims(svdvals(input.movedim(dims, (-2, -1))).sum(-1), input, dims, keepdim)


def _cutoff(sizes: Tensor, a: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """For each matrix, the singular value at or below which it counts as zero."""

    def per_matrix(tolerance: float | Tensor) -> Tensor:
        if not isinstance(tolerance, Tensor):
            return sizes.new_full((), tolerance)
        if tolerance.is_complex():
            raise RuntimeError(f"a tolerance cannot be complex, got {tolerance._spec}")
        return unnamed(tolerance.detach()).unsqueeze(-1)

    absolute = per_matrix(0 if atol is None else atol)
    if rtol is None:  # Rounding error is the default, unless there is an absolute tolerance.
        rtol = (absolute <= 0).to(sizes.dtype) * (finfo(a.dtype).eps * max(a.shape[-2:]))
    else:
        rtol = per_matrix(rtol)
    largest = sizes.amax(-1, keepdim=True) if sizes.shape[-1] else sizes
    return absolute.maximum(rtol * largest)


def _one_tolerance(old: Tolerance, new: Tolerance, function: str) -> Tolerance:
    if old is not None and new is not None:
        raise TypeError(f"{function}: give the tolerance by position or as atol and rtol, not both")
    return new if old is None else old


@public
def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
    out: Tensor | None = None,
) -> Tensor:
    """How many singular values exceed both `atol` and `rtol` times the largest."""
    a = matrices(input, "linalg.matrix_rank", square=hermitian).detach()
    atol = _one_tolerance(tol, atol, "linalg.matrix_rank")
    sizes = eigen.eigvalsh(a).abs() if hermitian else svdvals(a)
    cutoff = _cutoff(sizes, a, atol, rtol if tol is None else 0)
    return deliver(named((sizes > cutoff).sum(-1), [input]), out)


def _pseudoinverse(a: Tensor, atol: Tolerance, rtol: Tolerance, hermitian: bool) -> Tensor:
    if hermitian:
        S, U = eigen.eigh(a)
        V = U
    else:
        U, S, Vh = svd(a, full_matrices=False)
        V = Vh.mH
    sizes = S.abs()
    inverted = S.reciprocal().where(sizes > _cutoff(sizes, a, atol, rtol), 0)
    return (V * inverted.unsqueeze(-2)) @ U.mH


def pseudoinverse_gradient(grad: Tensor, a: Tensor, out: Tensor) -> Tensor:
    """It holds while the rank is constant, and needs no gaps between singular values."""
    if a.shape[-2] < a.shape[-1]:  # So that every square below is of the shorter side.
        return pseudoinverse_gradient(grad.mH, a.mH, out.mH).mH
    inverse, back = out.mH, grad.mH
    outside_range = (back - a @ (out @ back)) @ (out @ inverse)
    projected = out @ back
    outside_rows = inverse @ (projected - projected @ (out @ a))
    return outside_range + outside_rows - inverse @ projected.mH


PSEUDOINVERSE = Primitive("linalg_pinv", _pseudoinverse, a=pseudoinverse_gradient)


@public
def pinv(
    input: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
    out: Tensor | None = None,
) -> Tensor:
    """The Moore-Penrose pseudoinverse. Singular values that `matrix_rank` drops count as zero."""
    a = matrices(input, "linalg.pinv", square=hermitian)
    result = PSEUDOINVERSE(a, atol, _one_tolerance(rcond, rtol, "linalg.pinv"), hermitian)
    return deliver(named(result, [input], input.names[-1], input.names[-2]), out)
