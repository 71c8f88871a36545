"""The iterators of PyTorch's `DataLoader`, with which fastai runs a loader of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from workbench.utils.data import DataLoader, IterableDataset


class _DatasetKind:
    Map, Iterable = 0, 1


class _Stream(IterableDataset[Any]):
    """Any iterable as a data set. A worker's `get_worker_info().dataset` has its attributes."""

    def __init__(self, source: Iterable[Any]) -> None:
        self._source = source

    def __iter__(self) -> Iterator[Any]:
        return iter(self._source)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._source, name)


class _BaseDataLoaderIter(Iterator[Any]):
    """One epoch of a `DataLoader`, or of a look-alike whose data set gives whole batches."""

    def __init__(self, loader: Any) -> None:
        if not isinstance(loader, DataLoader):
            if loader._dataset_kind != _DatasetKind.Iterable or loader._auto_collation:
                raise NotImplementedError(f"{type(loader).__name__} must derive from DataLoader")
            settings = "num_workers collate_fn pin_memory timeout worker_init_fn generator"
            options = {name: getattr(loader, name) for name in settings.split()}
            loader = DataLoader(_Stream(loader.dataset), None, **options)
        self._batches = iter(loader)

    def __next__(self) -> Any:
        return next(self._batches)
