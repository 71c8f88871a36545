"""Data sets, and the loader that serves them in batches."""

from workbench.core import namespaces as _namespaces
from workbench.utils.data.collation import (
    default_collate as default_collate,
    default_convert as default_convert,
)
from workbench.utils.data.dataloader import DataLoader as DataLoader
from workbench.utils.data.dataset import (
    ChainDataset as ChainDataset,
    ConcatDataset as ConcatDataset,
    Dataset as Dataset,
    IterableDataset as IterableDataset,
    StackDataset as StackDataset,
    Subset as Subset,
    TensorDataset as TensorDataset,
    random_split as random_split,
)
from workbench.utils.data.distributed import DistributedSampler as DistributedSampler
from workbench.utils.data.sampler import (
    BatchSampler as BatchSampler,
    RandomSampler as RandomSampler,
    Sampler as Sampler,
    SequentialSampler as SequentialSampler,
    SubsetRandomSampler as SubsetRandomSampler,
    WeightedRandomSampler as WeightedRandomSampler,
)
from workbench.utils.data.workers import get_worker_info as get_worker_info

__all__ = _namespaces.exports(globals())
