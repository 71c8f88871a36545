"""The public transforms: six families, each along one, two or any number of dimensions."""

from __future__ import annotations

import operator

from workbench.core.base import Tensor
from workbench.core.dispatch import public_partial
from workbench.core.mutation import deliver
from workbench.ops.spectral import fourier
from workbench.spec import shapes
from workbench.spec.caching import plan_cache
from workbench.spec.shapes import Shape, ShapeLike
from workbench.spec.spec import Dim, Dims, Spec


@plan_cache
def _lengths(
    spec: Spec, family: str, given: Shape | None, dims: Shape | None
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
    family: str, input: Tensor, s: ShapeLike | None, dim: Dims, norm: str | None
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
            return fourier.REAL_TO_HALF(x, dims, fourier.OPPOSITE_NORM[norm]).conj_physical()
        case "irfft":
            return fourier.HALF_TO_REAL(x, dims, norm, lengths[-1])
        case "hfft":
            return fourier.HALF_TO_REAL(x.conj(), dims, fourier.OPPOSITE_NORM[norm], lengths[-1])
    return fourier.COMPLEX_TO_COMPLEX(x, dims, norm, family == "ifft")


def _along(
    family: str,
    input: Tensor,
    n: int | None = None,
    dim: Dim = -1,
    norm: str | None = None,
    *,
    axis: Dim | None = None,
    out: Tensor | None = None,
) -> Tensor:
    if n is not None and operator.index(n) < 1:
        raise RuntimeError(f"{family}: Invalid number of data points ({n}) specified")
    return deliver(_transform(family, input, n, [dim if axis is None else axis], norm), out)


fft = public_partial(
    "fft",
    _along,
    "fft",
    "The spectrum along `dim`: frequency 0, the positive frequencies, then the negative ones.",
)
ifft = public_partial("ifft", _along, "ifft", "The inverse of `fft`.")
rfft = public_partial(
    "rfft",
    _along,
    "rfft",
    "The `n // 2 + 1` non-negative frequencies of a real signal; the others mirror them.",
)
irfft = public_partial(
    "irfft",
    _along,
    "irfft",
    "The inverse of `rfft`. Give the signal's length `n`, or it is taken to be even.",
)
hfft = public_partial(
    "hfft",
    _along,
    "hfft",
    "The real spectrum of a conjugate-symmetric signal of length `n`, from its first half.",
)
ihfft = public_partial("ihfft", _along, "ihfft", "The inverse of `hfft`.")


def _over_two(
    family: str,
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    return deliver(_transform(family, input, s, dim, norm), out)


fft2 = public_partial("fft2", _over_two, "fft", "`fftn` over the last two dimensions.")
ifft2 = public_partial("ifft2", _over_two, "ifft", "`ifftn` over the last two dimensions.")
rfft2 = public_partial("rfft2", _over_two, "rfft", "`rfftn` over the last two dimensions.")
irfft2 = public_partial("irfft2", _over_two, "irfft", "`irfftn` over the last two dimensions.")
hfft2 = public_partial("hfft2", _over_two, "hfft", "`hfftn` over the last two dimensions.")
ihfft2 = public_partial("ihfft2", _over_two, "ihfft", "`ihfftn` over the last two dimensions.")


def _over_any(
    family: str,
    input: Tensor,
    s: ShapeLike | None = None,
    dim: Dims = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    return deliver(_transform(family, input, s, dim, norm), out)


fftn = public_partial("fftn", _over_any, "fft", "`fft` over several dimensions, by default all.")
ifftn = public_partial(
    "ifftn", _over_any, "ifft", "`ifft` over several dimensions, by default all."
)
rfftn = public_partial(
    "rfftn",
    _over_any,
    "rfft",
    "`rfft` over several dimensions, by default all. Only the last of them is halved.",
)
irfftn = public_partial(
    "irfftn",
    _over_any,
    "irfft",
    "`irfft` over several dimensions, by default all. Only the last of them is halved.",
)
hfftn = public_partial(
    "hfftn",
    _over_any,
    "hfft",
    "`hfft` over several dimensions, by default all. Only the last of them is halved.",
)
ihfftn = public_partial(
    "ihfftn",
    _over_any,
    "ihfft",
    "`ihfft` over several dimensions, by default all. Only the last of them is halved.",
)
