"""The public transforms: six families, each along one, two or any number of dimensions."""

from __future__ import annotations

import operator
from typing import Literal, TypeAlias

from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.ops.spectral import fourier
from workbench.spec import shapes
from workbench.spec.caching import plan_cache
from workbench.spec.shapes import Shape, ShapeLike
from workbench.spec.spec import Dim, Dims, Spec

_Family: TypeAlias = Literal["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


@plan_cache
def _lengths(
    spec: Spec, family: _Family, given: Shape | None, dims: Shape | None
) -> tuple[Shape, Shape]:
    """The transformed dimensions, and the signal's length in each."""
    if dims is None:
        count = spec.ndim if given is None else len(given)
        if count > spec.ndim:
            raise RuntimeError(f"{family}: s={given} has more entries than {spec} has dimensions")
        dims = tuple(range(spec.ndim - count, spec.ndim))
    if dims and not spec.ndim:
        raise IndexError(f"{family}: {spec} has no dimensions")
    own = [spec.shape[each] for each in dims]
    if dims and family in ("irfft", "hfft"):  # The input is half a spectrum.
        own[-1] = 2 * (own[-1] - 1)
    if given is not None and len(given) != len(dims):
        raise RuntimeError(f"{family}: s={given} and dim={dims} must have the same length")
    lengths = tuple(
        own if given is None else (a if b == -1 else b for a, b in zip(own, given, strict=True))
    )
    if min(lengths, default=1) < 1:
        raise RuntimeError(f"{family}: Invalid number of data points {list(lengths)} for {spec}")
    if not dims and family not in ("fft", "ifft"):
        raise RuntimeError(f"{family} must transform at least one dimension of {spec}")
    return dims, lengths


def _transform(
    family: _Family, input: Tensor, s: ShapeLike | None, dim: Dims, norm: str | None
) -> Tensor:
    x, norm = fourier.transformable(input, family), "backward" if norm is None else norm
    if norm not in fourier.OPPOSITE_NORM:
        raise RuntimeError(f"{family}: norm must be in {list(fourier.OPPOSITE_NORM)}, got {norm!r}")
    if family in ("rfft", "ihfft") and x.is_complex():
        raise RuntimeError(f"{family} expects a real input tensor, got {x._spec}")
    given = None if s is None else shapes.integers(s)
    dims, lengths = _lengths(x._spec, family, given, None if dim is None else x._spec.dims(dim))
    if not dims:
        return x.to(x.dtype.to_complex(), copy=True)
    stored = (*lengths[:-1], lengths[-1] // 2 + 1) if family in ("irfft", "hfft") else lengths
    for each, length in zip(dims, stored, strict=True):
        x = fourier.resized(x, each, length)
    # Conjugating a real signal's spectrum reverses the direction of its transform.
    match family:
        case "rfft":
            return fourier.REAL_TO_HALF(x, dims, norm)
        case "ihfft":
            return fourier.REAL_TO_HALF(x, dims, fourier.OPPOSITE_NORM[norm]).conj()
        case "irfft":
            return fourier.HALF_TO_REAL(x, dims, norm, lengths[-1])
        case "hfft":
            return fourier.HALF_TO_REAL(x.conj(), dims, fourier.OPPOSITE_NORM[norm], lengths[-1])
    return fourier.COMPLEX_TO_COMPLEX(x, dims, norm, family == "ifft")


def _along(family: _Family, input: Tensor, n: int | None, dim: Dim, norm: str | None) -> Tensor:
    if n is not None and operator.index(n) < 1:
        raise RuntimeError(f"{family}: Invalid number of data points ({n}) specified")
    return _transform(family, input, n, [dim], norm)


@public
def fft(
    input: Tensor,
    n: int | None = None,
    dim: Dim = -1,
    norm: str | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The spectrum along `dim`: frequency 0, the positive frequencies, then the negative ones."""
    return deliver(_along("fft", input, n, dim if axis is None else axis, norm), out)


@public
def fft2(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`fftn` over the last two dimensions."""
    return deliver(_transform("fft", input, s, dim, norm), out)


@public
def fftn(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`fft` over several dimensions, by default all."""
    return deliver(_transform("fft", input, s, dim, norm), out)


@public
def ifft(
    input: Tensor,
    n: int | None = None,
    dim: Dim = -1,
    norm: str | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `fft`."""
    return deliver(_along("ifft", input, n, dim if axis is None else axis, norm), out)


@public
def ifft2(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`ifftn` over the last two dimensions."""
    return deliver(_transform("ifft", input, s, dim, norm), out)


@public
def ifftn(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`ifft` over several dimensions, by default all."""
    return deliver(_transform("ifft", input, s, dim, norm), out)


@public
def rfft(
    input: Tensor,
    n: int | None = None,
    dim: Dim = -1,
    norm: str | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The `n // 2 + 1` non-negative frequencies of a real signal; the others mirror them."""
    return deliver(_along("rfft", input, n, dim if axis is None else axis, norm), out)


@public
def rfft2(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`rfftn` over the last two dimensions."""
    return deliver(_transform("rfft", input, s, dim, norm), out)


@public
def rfftn(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`rfft` over several dimensions, by default all. Only the last of them is halved."""
    return deliver(_transform("rfft", input, s, dim, norm), out)


@public
def irfft(
    input: Tensor,
    n: int | None = None,
    dim: Dim = -1,
    norm: str | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `rfft`. Give the signal's length `n`, or it is taken to be even."""
    return deliver(_along("irfft", input, n, dim if axis is None else axis, norm), out)


@public
def irfft2(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`irfftn` over the last two dimensions."""
    return deliver(_transform("irfft", input, s, dim, norm), out)


@public
def irfftn(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`irfft` over several dimensions, by default all. Only the last of them is halved."""
    return deliver(_transform("irfft", input, s, dim, norm), out)


@public
def hfft(
    input: Tensor,
    n: int | None = None,
    dim: Dim = -1,
    norm: str | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The real spectrum of a conjugate-symmetric signal of length `n`, from its first half."""
    return deliver(_along("hfft", input, n, dim if axis is None else axis, norm), out)


@public
def hfft2(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`hfftn` over the last two dimensions."""
    return deliver(_transform("hfft", input, s, dim, norm), out)


@public
def hfftn(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`hfft` over several dimensions, by default all. Only the last of them is halved."""
    return deliver(_transform("hfft", input, s, dim, norm), out)


@public
def ihfft(
    input: Tensor,
    n: int | None = None,
    dim: Dim = -1,
    norm: str | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `hfft`."""
    return deliver(_along("ihfft", input, n, dim if axis is None else axis, norm), out)


@public
def ihfft2(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`ihfftn` over the last two dimensions."""
    return deliver(_transform("ihfft", input, s, dim, norm), out)


@public
def ihfftn(
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`ihfft` over several dimensions, by default all. Only the last of them is halved."""
    return deliver(_transform("ihfft", input, s, dim, norm), out)
