"""Powers and exponentials of square matrices."""

from __future__ import annotations

import operator

import numpy as np

from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.core.primitive import Primitive
from workbench.kernels.interrupts import import_whole
from workbench.ops.host_routines import Array, on_host
from workbench.ops.matrices import batches
from workbench.ops.matrices.batches import matrices, named
from workbench.ops.matrices.solving import inv
from workbench.ops.shapes.concatenation import cat
from workbench.spec import dtypes
from workbench.spec.limits import finfo
from workbench.spec.strides import contiguous_format


@public
def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The product of `n` copies of a square matrix, or of its inverse if `n` is negative."""
    a, n = matrices(input, "linalg.matrix_power", square=True, any_dtype=True), operator.index(n)
    if n == 0:  # Written over a copy, so that the gradient is zero and not missing.
        result = a.clone(memory_format=contiguous_format).copy_(batches.identity(a.shape[-1], a))
    elif n == 1:
        result = a.clone(memory_format=contiguous_format)
    else:
        result = factor = inv(a) if n < 0 else a
        for bit in bin(abs(n))[3:]:  # Squaring doubles the exponent; each 1 then adds one.
            result = result @ result @ factor if bit == "1" else result @ result
    return deliver(named(result, [input], *input.names[-2:]), out)


def _exponential(a: Tensor) -> Tensor:
    def routine(array: Array) -> list[Array]:
        expm = import_whole("scipy.linalg").expm
        if array.shape[-1] < 2 or not array.size:
            return [np.exp(array)]
        is_finite = np.isfinite(array).all((-2, -1), keepdims=True)
        wide = np.where(is_finite, array, 0).astype(np.result_type(array, np.float64))
        return [np.where(is_finite, expm(wide), np.nan)]

    return on_host(routine, [a], [batches.result_spec(a._spec, a._spec.shape)])[0]


def _exponential_gradient(grad: Tensor, a: Tensor) -> Tensor:
    """The exponential of `[[A, E], [0, A]]` has the derivative along `E` at its top right."""
    size = a.shape[-1]
    if not size:
        return grad
    # A large gradient would make the routine square more often than `a` needs, and lose digits.
    scale = grad.detach().abs().amax((-2, -1), keepdim=True).clamp(min=finfo(a.dtype).eps)
    top, bottom = cat([a.mH, grad / scale], -1), cat([a.new_zeros(a.shape), a.mH], -1)
    return EXPONENTIAL(cat([top, bottom], -2))[..., :size, size:] * scale


EXPONENTIAL: Primitive[Tensor] = Primitive(
    "linalg_matrix_exp", _exponential, a=_exponential_gradient
)


@public
def matrix_exp(input: Tensor) -> Tensor:
    """`I + A + A @ A / 2 + ...`, which solves `dx/dt = A @ x` over one unit of time."""
    if isinstance(input, Tensor) and input.dtype in dtypes.HALVES:
        return matrix_exp(input.float()).to(input.dtype)
    result = EXPONENTIAL(matrices(input, "linalg.matrix_exp", square=True))
    return named(result, [input], *input.names[-2:])
