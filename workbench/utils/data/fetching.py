"""How one batch is read from a data set, in the main process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from workbench.core.base import Tensor
from workbench.core.host import share_array
from workbench.utils.data.collation import default_collate
from workbench.utils.data.dataset import Subset, TensorDataset


class Fetcher:
    """Call it with a list of indices, or with one index if samples are not batched."""

    def __init__(self, dataset: Any, collate: Callable[[Any], Any], is_batched: bool) -> None:
        self.dataset, self.collate, self.is_batched = dataset, collate, is_batched

    def restart(self) -> None:
        """Begin an epoch."""

    def __call__(self, request: Any) -> Any:
        if not self.is_batched:
            return self.collate(self.dataset[request])
        dataset, indices = _behind_subsets(self.dataset, request)
        if getattr(dataset, "__getitems__", None):
            return self.collate(dataset.__getitems__(indices))
        is_plain = self.collate is default_collate and _indexes_like(dataset, TensorDataset)
        if is_plain and set(map(type, indices)) <= {int, np.int64} and len(indices):
            rows = share_array(np.array(indices, np.int64))
            return [tensor[rows].contiguous() for tensor in dataset.tensors]
        return self.collate([dataset[index] for index in indices])


class StreamFetcher(Fetcher):
    """Each call gives the stream's next batch, whatever is asked for, until `StopIteration`."""

    def __init__(
        self, dataset: Any, collate: Callable[[Any], Any], groups: Iterable[Any] | None
    ) -> None:
        super().__init__(dataset, collate, groups is not None)
        self.groups = dataset if groups is None else groups

    def restart(self) -> None:
        self.stream: Iterator[Any] = iter(self.groups)

    def __call__(self, request: Any) -> Any:
        return self.collate(next(self.stream))


def _indexes_like(dataset: object, kind: Any) -> bool:
    """A subclass with its own `__getitem__`, to transform samples say, must not be bypassed."""
    return getattr(type(dataset), "__getitem__", None) is kind.__getitem__


def _behind_subsets(dataset: Any, indices: Any) -> tuple[Any, Any]:
    while _indexes_like(dataset, Subset) and not hasattr(dataset, "__getitems__"):
        chosen = dataset.indices
        if isinstance(chosen, Tensor) and chosen.ndim == 1:
            indices = chosen[list(indices)].tolist()
        else:
            indices = [chosen[index] for index in indices]
        dataset = dataset.dataset
    return dataset, indices
