"""Apple's GPUs are not supported. A script that looks for one falls back to the CPU."""

from workbench.backends.mps import is_available

__all__ = ["is_available"]
