"""cuDNN's switches can be set, and change nothing: convolutions run on workbench's own kernels."""

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "is_available", "version"]

enabled = allow_tf32 = True
benchmark = deterministic = False


def is_available() -> bool:
    """Always False."""
    return False


def version() -> None:
    """None, as in a PyTorch without cuDNN."""
