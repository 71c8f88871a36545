"""The short-time Fourier transform, and the tapers that fade its frames in and out."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Sequence

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public, public_partial
from workbench.ops.composites import every_example, unnamed
from workbench.ops.pointwise.complex_numbers import view_as_real
from workbench.ops.shapes.concatenation import cat
from workbench.ops.shapes.slices import ADD_OVERLAPPING
from workbench.ops.spectral import fourier
from workbench.ops.tensors.factories import arange, finish
from workbench.spec import dtypes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.kinds import layout as Layout


def _framing(
    function: str,
    like: Tensor,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Tensor | None,
) -> tuple[int, int, Tensor]:
    """The hop, the window's own length, and the window in the middle of `n_fft` samples."""
    hop = n_fft // 4 if hop_length is None else hop_length
    length = n_fft if win_length is None else win_length
    if hop <= 0 or not 0 < length <= n_fft:
        raise RuntimeError(
            f"{function}: expected hop_length > 0 and 0 < win_length <= n_fft, "
            f"got hop_length={hop}, win_length={length} and n_fft={n_fft}"
        )
    if window is None:
        message = f"{function}: without a window, the sharp ends of each frame leak frequencies"
        warnings.warn(f"{message}. Pass window=wb.hann_window({length}), or ones.", stacklevel=3)
        window = like.new_ones(length, dtype=like.dtype.to_real())
    spec = expect_tensor(window, function, "window")
    if spec.shape != (length,) or spec.device is not like.device:
        raise RuntimeError(
            f"{function}: expected a window of win_length={length} on {like.device}, got {spec}"
        )
    shifted = cat([window.new_zeros((n_fft - length) // 2), unnamed(window)])
    return hop, length, fourier.resized(shifted, 0, n_fft)


def _extended(signal: Tensor, margin: int, mode: str) -> Tensor:
    """The signal with `margin` more samples at each end."""
    length = signal.shape[-1]
    if mode == "constant":
        zeros = signal.new_zeros(*signal.shape[:-1], margin)
        return cat([zeros, signal, zeros], -1)
    most = {"reflect": length - 1, "circular": length, "replicate": margin if length else -1}
    if mode not in most:
        raise NotImplementedError(
            f"stft: pad_mode must be 'constant' or in {list(most)}, got {mode!r}"
        )
    if margin > most[mode]:
        raise RuntimeError(f"stft: {signal._spec} is too short for {mode} padding of {margin}")
    at, last = arange(-margin, length + margin, device=signal.device), length - 1
    if mode == "reflect":
        return signal.index_select(-1, last - (last - at.abs()).abs())
    return signal.index_select(-1, at % length if mode == "circular" else at.clamp(0, last))


@public
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The spectra `[..., frequency, frame]` of windowed frames of a signal, or of a batch of them.

    Frames have `n_fft` samples and start `hop_length` apart, `n_fft // 4` by default. With
    `center`, frame `t` has its middle at sample `t * hop_length`. A real signal needs
    `return_complex=True`, and gives only the non-negative frequencies unless `onesided=False`.
    """
    spec = expect_tensor(input, "stft")
    if spec.ndim not in (1, 2) or not (input.is_floating_point() or input.is_complex()):
        raise RuntimeError(
            f"stft: expected a 1-d or 2-d floating point or complex tensor, got {spec}"
        )
    signal = unnamed(fourier.transformable(input, "stft"))
    hop, length, weights = _framing("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or weights.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("stft requires the return_complex parameter for real inputs; pass True")
    if onesided and is_complex:
        raise RuntimeError("stft: cannot have onesided output if the window or input is complex")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window can only be given with center=False")
    if center:
        signal = _extended(signal, n_fft // 2, pad_mode)
    if n_fft > signal.shape[-1]:
        raise RuntimeError(f"stft: n_fft={n_fft} is longer than the signal {spec}")
    if align_to_window:
        signal = _extended(signal, (n_fft - length) // 2, "constant")
    frames, norm = signal.unfold(-1, n_fft, hop) * weights, "ortho" if normalized else "backward"
    if is_complex or (onesided is not None and not onesided):
        result = fourier.COMPLEX_TO_COMPLEX(frames, (spec.ndim,), norm, False).mT
    else:
        result = fourier.REAL_TO_HALF(frames, (spec.ndim,), norm).mT
    if spec.names:  # Frames follow one another as the samples did.
        result = result.rename(*spec.names[:-1], None, spec.names[-1])
    return result if return_complex is None or return_complex else view_as_real(result)


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    """The signals `[batch, sample]` that frames `[batch, frame, sample]` add up to."""
    batch, count, size = frames.shape
    length = size + hop * (count - 1)
    return ADD_OVERLAPPING(frames, batch * length, (length, hop, 1), 0).view(batch, length)


@public
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` with the same arguments is closest to `input`, cut to `length`."""
    spec = expect_tensor(input, "istft")
    if spec.ndim not in (2, 3) or not spec.dtype.is_complex or not spec.numel:
        raise RuntimeError(f"istft: expected the complex result of stft, got {spec}")
    hop, own_length, weights = _framing("istft", input, n_fft, hop_length, win_length, window)
    onesided = spec.shape[-2] != n_fft if onesided is None else onesided
    if spec.shape[-2] != (n_fft // 2 + 1 if onesided else n_fft):
        raise RuntimeError(
            f"istft: {spec} does not have the frequencies of n_fft={n_fft} and onesided={onesided}"
        )
    if hop > own_length or (length is not None and length < 0):
        raise RuntimeError(
            "istft: expected hop_length <= win_length and length >= 0, "
            f"got hop_length={hop}, win_length={own_length} and length={length}"
        )
    if onesided if return_complex else weights.is_complex():
        raise RuntimeError(
            "istft: a complex signal cannot be onesided, and a complex window needs return_complex"
        )
    spectra = unnamed(input).reshape(-1, *spec.shape[-2:]).mT
    norm = "ortho" if normalized else "backward"
    if return_complex:
        frames = fourier.COMPLEX_TO_COMPLEX(spectra, (2,), norm, True)
    else:
        frames = fourier.HALF_TO_REAL(spectra[..., : n_fft // 2 + 1], (2,), norm, n_fft)
    total = _overlap_add(frames * weights, hop)
    coverage = _overlap_add((weights * weights).expand(1, *frames.shape[1:]), hop)
    start = n_fft // 2 if center else 0
    length = total.shape[1] - 2 * start if length is None else length
    total, coverage = total[:, start : start + length], coverage[:, start : start + length]
    if not input.is_meta and every_example(coverage.abs() < 1e-11).any():
        raise RuntimeError(
            "istft: the windows are all zero at some sample, so it cannot be restored"
        )
    if total.shape[1] < length:
        warnings.warn(f"istft: the signal is padded with zeros to length={length}", stacklevel=2)
    result = fourier.resized(total / coverage, 1, length).reshape(*spec.shape[:-2], length)
    return result.rename(*spec.names[:-2], spec.names[-1]) if spec.names else result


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


def _window(
    profile: Profile,
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    return sample_window(profile, window_length, periodic, dtype, layout, device, requires_grad)


hann_window = public_partial(
    "hann_window",
    _window,
    cosines([0.5, 0.5]),
    "One period of a raised cosine. `periodic=False` makes it symmetric, for filter design.",
)
blackman_window = public_partial(
    "blackman_window",
    _window,
    cosines([0.42, 0.5, 0.08]),
    "A sum of two cosines, which leaks less than `hann_window` and blurs more.",
)
bartlett_window = public_partial("bartlett_window", _window, lambda x: 1 - x.abs(), "A triangle.")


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
    pin_memory: bool = False,
) -> Tensor:
    """A cosine of height `beta` around `alpha`, which does not quite reach zero."""
    return sample_window(
        cosines([alpha, beta]), window_length, periodic, dtype, layout, device, requires_grad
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
    pin_memory: bool = False,
) -> Tensor:
    """A Bessel-function bell. A larger `beta` leaks less and blurs more."""
    return sample_window(
        bessel_bell(beta), window_length, periodic, dtype, layout, device, requires_grad
    )
