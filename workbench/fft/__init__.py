"""Discrete Fourier transforms, as in `torch.fft`.

`n` or `s` cuts the signal, or pads it with zeros, before the transform. `norm` says which direction
divides by the number of points: "backward" (the default), "forward", or "ortho" for a square root
in each. A transformed dimension keeps its name.
"""

from workbench.core import namespaces as _namespaces
from workbench.fft.frequencies import (
    fftfreq as fftfreq,
    fftshift as fftshift,
    ifftshift as ifftshift,
    rfftfreq as rfftfreq,
)
from workbench.fft.transforms import (
    fft as fft,
    fft2 as fft2,
    fftn as fftn,
    hfft as hfft,
    hfft2 as hfft2,
    hfftn as hfftn,
    ifft as ifft,
    ifft2 as ifft2,
    ifftn as ifftn,
    ihfft as ihfft,
    ihfft2 as ihfft2,
    ihfftn as ihfftn,
    irfft as irfft,
    irfft2 as irfft2,
    irfftn as irfftn,
    rfft as rfft,
    rfft2 as rfft2,
    rfftn as rfftn,
)

__all__ = _namespaces.exports(globals())
