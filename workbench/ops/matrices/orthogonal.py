"""The QR factorization, and the Householder reflections that it is made of."""

from __future__ import annotations

import numpy as np

from workbench.core import return_types
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.core.primitive import Primitive
from workbench.core.return_types import QR
from workbench.ops.composites import paired, unnamed
from workbench.ops.host_routines import Array, on_host
from workbench.ops.matrices import batches
from workbench.ops.matrices.batches import Grads, Outs, Pair, column_major, matrices, named
from workbench.ops.matrices.elimination import triangles
from workbench.ops.matrices.solving import SUBSTITUTE
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import eye


def _factor(a: Tensor, mode: str) -> tuple[Tensor, ...]:
    spec = a._spec
    *batch, rows, columns = spec.shape
    size = rows if mode == "complete" else min(rows, columns)
    R = column_major(spec, (*batch, size, columns))
    if mode == "r":
        results = [batches.result_spec(spec, (0,)), R]
        return on_host(lambda array: (np.zeros(0), np.linalg.qr(array, "r")), [a], results)
    results = [column_major(spec, (*batch, rows, size)), R]
    if mode == "complete":
        return on_host(lambda array: np.linalg.qr(array, "complete"), [a], results)
    return on_host(np.linalg.qr, [a], results)


def _factor_gradient(grad: Grads, out: Pair, mode: str) -> Tensor:
    Q, R = out
    size = R.shape[-2]
    if mode == "r" or size > R.shape[-1]:
        raise RuntimeError(
            f"linalg.qr: the result of mode={mode!r} is not differentiable here; use 'reduced'"
        )
    grad_Q, grad_R = map(batches.or_zeros, grad, out)
    # Only the leading square of R determines Q. A wide matrix's other columns are Q @ R's.
    beside = grad_R[..., size:]
    if beside.shape[-1]:
        grad_Q = grad_Q + Q @ (R[..., size:] @ beside.mH)
    square = R[..., :size]
    mixed = grad_R[..., :size] @ square.mH - Q.mH @ grad_Q
    hermitian = (mixed.triu() + mixed.triu(1) + (mixed.triu() + mixed.triu(1)).mH) * 0.5
    result = SUBSTITUTE(square, (Q @ hermitian + grad_Q).mH, True, False).mH
    return cat([result, Q @ beside], -1) if beside.shape[-1] else result


FACTOR = Primitive("linalg_qr", _factor, a=_factor_gradient)


@public
def qr(A: Tensor, mode: str = "reduced", *, out: Outs = None) -> QR:
    """`Q` and `R` with `Q @ R == A`. `mode="complete"` makes `Q` square; `"r"` leaves it empty."""
    a = matrices(A, "linalg.qr")
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    Q, R = FACTOR(a, mode)
    Q = Q if mode == "r" else named(Q, [A], A.names[-2], None)
    R = named(R, [A], None, A.names[-1])
    return batches.deliver_all(return_types.linalg_qr, (Q, R), out)


def _reflectors(a: Tensor) -> tuple[Tensor, ...]:
    def routine(array: Array) -> tuple[Array, Array]:
        transposed, scales = np.linalg.qr(array, "raw")
        return transposed.mT, scales

    spec = a._spec
    scales = batches.result_spec(spec, (*spec.shape[:-2], min(spec.shape[-2:])))
    return on_host(routine, [a], [column_major(spec, spec.shape), scales])


REFLECTORS = Primitive("geqrf", _reflectors, a=batches.refusing_gradient("geqrf"))


def reflections(input: Tensor, tau: Tensor, function: str) -> list[Pair]:
    """The column `v` and the scale `t` of each reflection `I - t * v @ v.mH`."""
    packed = matrices(input, function)
    tau = paired(tau, input._spec, function, [*range(input.ndim - 2), None])
    given = expect_tensor(tau, function, "tau")
    *batch, rows, columns = packed.shape
    if not given.ndim or list(given.shape[:-1]) != batch or given.shape[-1] > min(rows, columns):
        raise RuntimeError(f"{function}: {given} are not scales for the reflectors {input._spec}")
    scales = unnamed(tau).unsqueeze(-2)
    batches.common_batch(function, packed, scales)
    vectors = triangles(packed)[0]
    if not given.shape[-1]:  # One that does nothing keeps the inputs in the graph.
        return [(vectors[..., :0].sum(-1, keepdim=True), scales.sum(-1, keepdim=True))]
    return [(vectors.narrow(-1, at, 1), scales.narrow(-1, at, 1)) for at in range(given.shape[-1])]


def reflect(steps: list[Pair], matrix: Tensor, adjoint: bool) -> Tensor:
    """`Q @ matrix`, or `Q.mH @ matrix`, where `Q` is the product of the reflections."""
    for vector, scale in steps if adjoint else reversed(steps):
        matrix = matrix - (scale.conj() if adjoint else scale) * vector * (vector.mH @ matrix)
    return matrix


@public
def householder_product(input: Tensor, tau: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The first columns of the `Q` that `geqrf` gives as reflectors."""
    steps = reflections(input, tau, "linalg.householder_product")
    rows, columns = input.shape[-2:]
    if rows < columns:
        raise RuntimeError(
            f"linalg.householder_product: expected no more columns than rows, got {input._spec}"
        )
    start = eye(rows, columns, dtype=input.dtype, device=input.device).expand(input.shape)
    result = batches.by_columns(reflect(steps, start, adjoint=False))
    return deliver(named(result, [input], input.names[-2], None), out)
