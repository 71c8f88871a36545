"""Training one model on several processes."""

from workbench.nn.parallel.data_parallel import DataParallel
from workbench.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]
