"""Event files for TensorBoard, and the same curves in a notebook."""

from workbench.utils.tensorboard.writer import SummaryWriter

__all__ = ["SummaryWriter"]
