"""Tapers that fade a stretch of a signal in and out, before a Fourier transform."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.ops.creation import arange, finish
from workbench.spec import dtypes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.kinds import layout as Layout

# A window's height at positions that run from -1 at its start to 1 at its end.
Profile = Callable[[Tensor], Tensor]


def sample_window(
    profile: Profile,
    length: int,
    periodic: bool,
    dtype: DTypeLike | None,
    layout: Layout | None,
    device: DeviceLike | None,
    requires_grad: bool,
) -> Tensor:
    """A periodic window is a symmetric one that is one sample longer, without its last sample."""
    type = dtypes.as_dtype(dtype or dtypes.get_default_dtype())
    if operator.index(length) < 0 or not type.is_floating_point:
        raise RuntimeError(
            f"a window needs a length >= 0 and a floating-point dtype, got {length} and {type.name}"
        )
    steps = arange(length, dtype=dtypes.float64, device=device)
    heights = steps + 1 if length <= 1 else profile(2 * steps / (length - (not periodic)) - 1)
    return finish(heights.to(type), requires_grad, layout=layout)


def cosines(weights: Sequence[float]) -> Profile:
    return lambda x: sum(
        (weight * (k * math.pi * x).cos() for k, weight in enumerate(weights)), x * 0
    )


def bessel_bell(beta: float) -> Profile:
    return lambda x: (beta * (1 - x * x).sqrt()).i0() / x.new_full((), beta).i0()


@public
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """One period of a raised cosine. `periodic=False` makes it symmetric, for filter design."""
    return sample_window(
        cosines([0.5, 0.5]), window_length, periodic, dtype, layout, device, requires_grad
    )


@public
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A cosine of height `beta` around `alpha`, which does not quite reach zero."""
    return sample_window(
        cosines([alpha, beta]), window_length, periodic, dtype, layout, device, requires_grad
    )


@public
def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A sum of two cosines, which leaks less than `hann_window` and blurs more."""
    profile = cosines([0.42, 0.5, 0.08])
    return sample_window(profile, window_length, periodic, dtype, layout, device, requires_grad)


@public
def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A triangle."""
    return sample_window(
        lambda x: 1 - x.abs(), window_length, periodic, dtype, layout, device, requires_grad
    )


@public
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A Bessel-function bell. A larger `beta` leaks less and blurs more."""
    return sample_window(
        bessel_bell(beta), window_length, periodic, dtype, layout, device, requires_grad
    )
