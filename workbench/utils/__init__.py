"""Tools around training."""

from workbench.utils import checkpoint, data

__all__ = ["checkpoint", "data"]
