"""Tensors whose ops are recorded, and run only when a value is needed."""

from workbench.lazy.pending import barrier, is_pending, mode, stats

__all__ = ["barrier", "is_pending", "mode", "stats"]
