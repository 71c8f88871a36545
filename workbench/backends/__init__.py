"""The switches that PyTorch scripts set for its vendor libraries. None changes a result here."""

from workbench.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
