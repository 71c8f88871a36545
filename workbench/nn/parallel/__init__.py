"""Training one model on several processes."""

from workbench.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DistributedDataParallel"]
