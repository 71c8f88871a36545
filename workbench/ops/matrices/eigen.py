"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.core import return_types
from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.core.primitive import Primitive
from workbench.core.return_types import Eigen
from workbench.core.views import recording_edges
from workbench.ops.composites import every_example
from workbench.ops.host_routines import Array, on_host
from workbench.ops.matrices import batches
from workbench.ops.matrices.batches import (
    Grads,
    LinAlgError,
    Outs,
    Pair,
    diagonal_of,
    matrices,
    named,
)
from workbench.ops.matrices.solving import SOLVE
from workbench.spec.dtypes import dtype


def converge(function: str, routine: Callable[..., Any], array: Array, **options: Any) -> Any:
    """Run one of NumPy's iterative routines, with our errors."""
    batches.check_finite(array, function)
    try:
        return routine(array, **options)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"{function}: {error} for {array.dtype}{list(array.shape)}") from None


def check_phase_is_unused(turning: Tensor, function: str) -> None:
    """`turning` is how the loss changes as a vector is multiplied by a unit complex number."""
    if not turning.is_meta and every_example(turning.abs() > 1e-2).any():
        raise RuntimeError(
            f"{function}: complex vectors are determined only up to a factor exp(1j * phi). "
            "The loss depends on that factor, so it has no gradient."
        )


def over_gaps(numerators: Tensor, values: Tensor, diagonal: Tensor) -> Tensor:
    """`numerators[i, j] / (values[j] - values[i])`, with `diagonal` where that would be 0 / 0."""
    mask = batches.on_diagonal(values.shape[-1], values)
    gaps = (values.unsqueeze(-2) - values.unsqueeze(-1)).masked_fill(mask, 1)
    return diagonal.unsqueeze(-2).where(mask, numerators / gaps)


def _decompose(
    a: Tensor, routine: Callable[[Array], Any], values: dtype, vectors: dtype | None
) -> tuple[Tensor, ...]:
    spec = a._spec
    first = batches.result_spec(spec, spec.shape[:-1], values)
    if vectors is None:
        return on_host(lambda array: [routine(array)], [a], [first])
    return on_host(routine, [a], [first, batches.column_major(spec, spec.shape, vectors)])


def _hermitian(a: Tensor, upper: bool, with_vectors: bool) -> tuple[Tensor, ...]:
    def routine(array: Array) -> Any:
        if not np.isfinite(array).all():  # Whatever the other triangle holds does not matter.
            array = np.triu(array) if upper else np.tril(array)
        solver: Any = np.linalg.eigh if with_vectors else np.linalg.eigvalsh
        return converge("linalg.eigh", solver, array, UPLO="U" if upper else "L")

    return _decompose(a, routine, a.dtype.to_real(), a.dtype if with_vectors else None)


def _hermitian_gradient(grad: Grads, out: Pair) -> Tensor:
    values, V = out
    grad_values = batches.or_zeros(grad[0], values)
    if grad[1] is None:  # Without the gaps, which are 0 between repeated eigenvalues.
        return (V * grad_values.unsqueeze(-2)) @ V.mH
    mixed = V.mH @ grad[1]
    if V.is_complex():
        check_phase_is_unused(diagonal_of(mixed).imag, "linalg.eigh")
    return V @ over_gaps((mixed - mixed.mH) * 0.5, values, grad_values) @ V.mH


HERMITIAN = Primitive("linalg_eigh", _hermitian, a=_hermitian_gradient)


def _is_upper(UPLO: str, function: str) -> bool:
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{function}: expected UPLO to be 'L' or 'U', got {UPLO!r}")
    return UPLO in "Uu"


def _named_pair(kind: type[Eigen], results: tuple[Tensor, ...], A: Tensor, out: Outs) -> Eigen:
    pair = named(results[0], [A], None), named(results[1], [A], A.names[-2], None)
    return batches.deliver_all(kind, pair, out)


@public
def eigh(input: Tensor, UPLO: str = "L", *, out: Outs = None) -> Eigen:
    """The ascending eigenvalues and the eigenvectors of a symmetric or Hermitian matrix.

    Only the lower triangle is read, or the upper one with `UPLO="U"`.
    """
    a = matrices(input, "linalg.eigh", square=True)
    results = HERMITIAN(a, _is_upper(UPLO, "linalg.eigh"), True)
    return _named_pair(return_types.linalg_eigh, results, input, out)


@public
def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    """The eigenvalues of `eigh`."""
    a = matrices(input, "linalg.eigvalsh", square=True)
    needs_vectors = recording_edges([a]) is not None
    values = HERMITIAN(a, _is_upper(UPLO, "linalg.eigvalsh"), needs_vectors)[0]
    return deliver(named(values, [input], None), out)


def _general(a: Tensor, with_vectors: bool) -> tuple[Tensor, ...]:
    solver: Any = np.linalg.eig if with_vectors else np.linalg.eigvals
    type = a.dtype.to_complex()
    return _decompose(
        a, lambda array: converge("linalg.eig", solver, array), type, type if with_vectors else None
    )


def _general_gradient(grad: Grads, out: Pair) -> Tensor:
    values, V = out
    grad_values = batches.or_zeros(grad[0], values)
    if grad[1] is None:
        return SOLVE(V.mH, grad_values.unsqueeze(-1) * V.mH)[0]
    mixed = V.mH @ grad[1]
    along = diagonal_of(mixed)
    check_phase_is_unused(along.imag, "linalg.eig")
    # The vectors stay of unit length, so the part of their gradient that stretches them is lost.
    mixed = mixed - V.mH @ (V * along.real.unsqueeze(-2))
    return SOLVE(V.mH, over_gaps(mixed, values.conj(), grad_values) @ V.mH)[0]


GENERAL = Primitive("linalg_eig", _general, a=_general_gradient)


@public
def eig(input: Tensor, *, out: Outs = None) -> Eigen:
    """The eigenvalues and eigenvectors of any square matrix: complex, and in no special order."""
    results = GENERAL(matrices(input, "linalg.eig", square=True), True)
    return _named_pair(return_types.linalg_eig, results, input, out)


@public
def eigvals(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The eigenvalues of `eig`."""
    a = matrices(input, "linalg.eigvals", square=True)
    return deliver(named(GENERAL(a, recording_edges([a]) is not None)[0], [input], None), out)
