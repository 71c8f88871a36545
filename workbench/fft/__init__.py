"""Discrete Fourier transforms, as in `torch.fft`.

`n` or `s` cuts the signal, or pads it with zeros, before the transform. `norm` says which direction
divides by the number of points: "backward" (the default), "forward", or "ortho" for a square root
in each. A transformed dimension keeps its name.
"""

from workbench.fft.frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from workbench.fft.transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    hfft2,
    hfftn,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    ihfft2,
    ihfftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]
