"""Apple's GPUs are not supported. A script that looks for one falls back to the CPU."""

__all__ = ["is_available", "is_built"]


def is_available() -> bool:
    """Always False."""
    return False


def is_built() -> bool:
    """Always False."""
    return False
