"""Intel's GPUs are not supported. A script that looks for one falls back to the CPU."""

__all__ = ["is_available"]


def is_available() -> bool:
    """Always False."""
    return False
