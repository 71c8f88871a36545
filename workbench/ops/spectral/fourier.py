"""The three Fourier transforms that `workbench.fft` and `stft` are made of.

Each is linear, so its gradient is its adjoint: the transform in the other direction.
"""

from __future__ import annotations

from typing import TypeAlias

from workbench.core.base import Tensor, expect_tensor
from workbench.core.primitive import Primitive
from workbench.kernels.cpu.pool import get_num_threads
from workbench.kernels.interrupts import import_whole
from workbench.ops.host_routines import Array, on_host
from workbench.ops.shapes.concatenation import cat
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Spec, contiguous_spec

Axes: TypeAlias = tuple[int, ...]

# `norm` names the direction that divides by the length. An adjoint keeps the factor but goes the
# other way.
OPPOSITE_NORM = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


def transformable(input: Tensor, function: str) -> Tensor:
    """`input` in a dtype that has a transform: integers become floats."""
    spec = expect_tensor(input, function)
    result = input if spec.dtype.kind >= Kind.FLOAT else input.to(dtypes.get_default_dtype())
    if result.dtype in dtypes.HALVES:
        raise RuntimeError(f"{function}: Unsupported dtype in {spec}; convert it with .float()")
    return result


def resized(x: Tensor, dim: int, length: int) -> Tensor:
    """`x` cut, or padded with zeros, at the end of a dimension."""
    shape = list(x._spec.shape)
    if length <= shape[dim]:
        return x if length == shape[dim] else x.narrow(dim, 0, length)
    shape[dim] = length - shape[dim]
    return cat([x, x.new_zeros(shape)], dim)


def _run(name: str, x: Tensor, result: Spec, dims: Axes, norm: str) -> Tensor:
    lengths = [(result if name == "irfft" else x._spec).shape[dim] for dim in dims]

    def routine(array: Array) -> list[Array]:
        transforms = import_whole("scipy.fft")
        if len(dims) == 1:  # This form spends much less time on its arguments.
            transform = getattr(transforms, name)
            return [transform(array, lengths[0], dims[0], norm, workers=get_num_threads())]
        transform = getattr(transforms, name + "n")
        return [transform(array, lengths, dims, norm, workers=get_num_threads())]

    return on_host(routine, [x], [result])[0]


@plan_cache
def _result_spec(x: Spec, dim: int, length: int, dtype: dtypes.dtype) -> Spec:
    shape = (*x.shape[:dim], length, *x.shape[dim + 1 :])
    return contiguous_spec(shape, dtype, x.device, x.names)


def _complex_to_complex(x: Tensor, dims: Axes, norm: str, inverse: bool) -> Tensor:
    result = _result_spec(x._spec, 0, x._spec.shape[0], x.dtype.to_complex())
    return _run("ifft" if inverse else "fft", x, result, dims, norm)


def _real_to_half(x: Tensor, dims: Axes, norm: str) -> Tensor:
    """The spectrum without the negative frequencies of `dims[-1]`, which mirror the others."""
    length = x._spec.shape[dims[-1]] // 2 + 1
    return _run(
        "rfft", x, _result_spec(x._spec, dims[-1], length, x.dtype.to_complex()), dims, norm
    )


def _half_to_real(x: Tensor, dims: Axes, norm: str, length: int) -> Tensor:
    """The inverse of `_real_to_half`, for a signal of this `length` along `dims[-1]`."""
    return _run("irfft", x, _result_spec(x._spec, dims[-1], length, x.dtype.to_real()), dims, norm)


def _mirror_counts(half: Tensor, dim: int, length: int) -> Tensor:
    """For each frequency of a half spectrum, how many of the whole one it stands for: 1 or 2."""
    counts = half.new_ones(half.shape[dim], dtype=half.dtype.to_real())
    counts[1 : (length + 1) // 2] = 2
    return counts.view(-1, *[1] * (half.ndim - dim - 1))


def _real_gradient(grad: Tensor, x_spec: Spec, dims: Axes, norm: str) -> Tensor:
    length = x_spec.shape[dims[-1]]
    counts = _mirror_counts(grad, dims[-1], length)
    return HALF_TO_REAL(grad * counts.reciprocal(), dims, OPPOSITE_NORM[norm], length)


def _half_gradient(grad: Tensor, dims: Axes, norm: str, length: int) -> Tensor:
    half = REAL_TO_HALF(grad, dims, OPPOSITE_NORM[norm])
    return half * _mirror_counts(half, dims[-1], length)


COMPLEX_TO_COMPLEX: Primitive[Tensor] = Primitive(
    "fft_c2c",
    _complex_to_complex,
    node="FftC2CBackward0",
    x=lambda grad, dims, norm, inverse: COMPLEX_TO_COMPLEX(
        grad, dims, OPPOSITE_NORM[norm], not inverse
    ),
)
REAL_TO_HALF: Primitive[Tensor] = Primitive(
    "fft_r2c", _real_to_half, node="FftR2CBackward0", x=_real_gradient
)
HALF_TO_REAL: Primitive[Tensor] = Primitive(
    "fft_c2r", _half_to_real, node="FftC2RBackward0", x=_half_gradient
)
