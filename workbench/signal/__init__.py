"""Signal processing, modelled on SciPy's module of that name."""

from workbench.signal import windows

__all__ = ["windows"]
