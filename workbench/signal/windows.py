"""Windows of `M` samples. They are symmetric, or with `sym=False` periodic, for a spectrum."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.core import namespaces
from workbench.core.base import Tensor
from workbench.ops.spectral.spectrograms import Profile, bessel_bell, cosines, sample_window
from workbench.spec import dtypes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.kinds import layout as Layout


def _window(
    profile: Profile,
    length: int,
    sym: bool,
    dtype: DTypeLike | None,
    layout: Layout | None,
    device: DeviceLike | None,
    requires_grad: bool,
) -> Tensor:
    type = dtypes.as_dtype(dtype or dtypes.get_default_dtype())
    if length < 0 or type not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"a window needs M >= 0 and float32 or float64, got {length} and {type}")
    return sample_window(profile, length, not sym, type, layout, device, requires_grad)


def _half_width(length: int, sym: bool) -> float:
    """How many samples lie between a window's middle and either end."""
    return (length - bool(sym)) / 2


def hann(
    M: int,
    *,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """One period of a raised cosine."""
    return _window(cosines([0.5, 0.5]), M, sym, dtype, layout, device, requires_grad)


def hamming(
    M: int,
    *,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A raised cosine that does not quite reach zero."""
    return _window(cosines([0.54, 0.46]), M, sym, dtype, layout, device, requires_grad)


def general_hamming(
    M: int,
    *,
    alpha: float = 0.54,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A cosine of height `1 - alpha` around `alpha`."""
    return _window(cosines([alpha, 1 - alpha]), M, sym, dtype, layout, device, requires_grad)


def blackman(
    M: int,
    *,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A sum of two cosines, which leaks less than `hann` and blurs more."""
    return _window(cosines([0.42, 0.5, 0.08]), M, sym, dtype, layout, device, requires_grad)


def nuttall(
    M: int,
    *,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The sum of three cosines that leaks the least."""
    profile = cosines([0.3635819, 0.4891775, 0.1365995, 0.0106411])
    return _window(profile, M, sym, dtype, layout, device, requires_grad)


def general_cosine(
    M: int,
    *,
    a: Sequence[float],
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A sum of cosines around the middle, where the one with `k` periods has the weight `a[k]`."""
    if not isinstance(a, Sequence):
        raise TypeError(f"the coefficients must be a list or tuple, not {type(a).__name__}")
    if not a:
        raise ValueError("general_cosine needs at least one coefficient")
    return _window(cosines(a), M, sym, dtype, layout, device, requires_grad)


def bartlett(
    M: int,
    *,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A triangle."""
    return _window(lambda x: 1 - x.abs(), M, sym, dtype, layout, device, requires_grad)


def cosine(
    M: int,
    *,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Half a period of a sine, with its zeros half a sample outside the window."""
    half = _half_width(M, sym)

    def profile(x: Tensor) -> Tensor:
        return (x * half * math.pi / (2 * half + 1)).cos()

    return _window(profile, M, sym, dtype, layout, device, requires_grad)


def gaussian(
    M: int,
    *,
    std: float = 1.0,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A bell curve whose standard deviation is `std` samples."""
    if std <= 0:
        raise ValueError(f"the standard deviation must be positive, got {std}")

    def profile(x: Tensor) -> Tensor:
        return (-((x * _half_width(M, sym) / std) ** 2) / 2).exp()

    return _window(profile, M, sym, dtype, layout, device, requires_grad)


def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A peak at `center`, or in the middle, that falls by a factor of e every `tau` samples."""
    if tau <= 0 or (sym and center is not None):
        raise ValueError(f"tau must be positive, and a center needs sym=False; got {tau}, {center}")
    half = _half_width(M, sym)
    shift = 0 if center is None else half - center

    def profile(x: Tensor) -> Tensor:
        return (-(x * half + shift).abs() / tau).exp()

    if M == 1 and center is not None:  # The one sample is not at the peak.
        one = _window(profile, M, sym, dtype, layout, device, False)
        return one.mul_(math.exp(-abs(center) / tau)).requires_grad_(requires_grad)
    return _window(profile, M, sym, dtype, layout, device, requires_grad)


def kaiser(
    M: int,
    *,
    beta: float = 12.0,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A Bessel-function bell. A larger `beta` leaks less and blurs more."""
    if beta < 0:
        raise ValueError(f"beta must not be negative, got {beta}")
    return _window(bessel_bell(beta), M, sym, dtype, layout, device, requires_grad)


__all__ = namespaces.defined_in(globals())
