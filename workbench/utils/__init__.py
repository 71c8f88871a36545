"""Tools around training."""

from workbench.utils import data

__all__ = ["data"]
