"""Determinants."""

from __future__ import annotations

import numpy as np

from workbench.core import return_types
from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.core.primitive import Primitive
from workbench.core.return_types import SignAndLog
from workbench.ops.composites import every_example
from workbench.ops.host_routines import on_host
from workbench.ops.matrices import batches, small
from workbench.ops.matrices.batches import Grads, Outs, Pair, matrices, named, result_spec
from workbench.ops.matrices.singular import svd
from workbench.ops.matrices.solving import INVERT


def _determinant(a: Tensor) -> Tensor:
    spec = result_spec(a._spec, a._spec.shape[:-2])
    if small.are_small(a):
        return small.run("determinant", [a], [spec], False)[0]
    return on_host(lambda array: [np.linalg.det(array)], [a], [spec])[0]


def _determinant_gradient(grad: Tensor, a: Tensor, out: Tensor) -> Tensor:
    """The matrix of cofactors, which is `det(A) * inv(A).T` wherever there is an inverse."""
    inverse, info = INVERT(a)
    if a.is_meta or not every_example(info).any():
        return (grad * out.conj())[..., None, None] * inverse.mH
    # In the singular basis, each cofactor is the product of the other singular values.
    U, S, Vh = svd(a)
    others = S.unsqueeze(-2).where(~batches.on_diagonal(a.shape[-1], a), 1).prod(-1)
    turn = (DETERMINANT(U) * DETERMINANT(Vh)).conj()
    return (grad * turn)[..., None, None] * (U * others.unsqueeze(-2)) @ Vh


DETERMINANT: Primitive[Tensor] = Primitive("linalg_det", _determinant, a=_determinant_gradient)


@public
def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant of a square matrix."""
    return deliver(named(DETERMINANT(matrices(A, "linalg.det", square=True)), [A]), out)


def _sign_and_log(a: Tensor) -> tuple[Tensor, ...]:
    spec, batch = a._spec, a._spec.shape[:-2]
    results = result_spec(spec, batch), result_spec(spec, batch, spec.dtype.to_real())
    if small.are_small(a):
        return small.run("determinant", [a], results, True)
    return on_host(np.linalg.slogdet, [a], results)


def _sign_and_log_gradient(grad: Grads, a: Tensor, out: Pair) -> Tensor:
    weight = batches.or_zeros(grad[1], out[1])
    if a.is_complex() and grad[0] is not None:  # A real sign is constant, but a phase turns.
        weight = weight + 1j * (grad[0] * out[0].conj()).imag
    return weight[..., None, None] * INVERT(a)[0].mH


SIGN_AND_LOG = Primitive("linalg_slogdet", _sign_and_log, a=_sign_and_log_gradient)


@public
def slogdet(A: Tensor, *, out: Outs = None) -> SignAndLog:
    """The determinant's sign and the logarithm of its magnitude, which does not overflow."""
    results = SIGN_AND_LOG(matrices(A, "linalg.slogdet", square=True))
    return batches.deliver_all(
        return_types.linalg_slogdet, [named(each, [A]) for each in results], out
    )
