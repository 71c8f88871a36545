"""Data sets: things that give a sample for an index, or a stream of samples."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from workbench.core.base import Tensor, expect_tensor
from workbench.core.generator import Generator
from workbench.core.other_libraries import refuse_foreign
from workbench.ops.composites import paired
from workbench.ops.randomness.random_tensors import randperm

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """The base class of data sets. Define `__getitem__`, and `__len__` for the usual samplers."""

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Any) -> Dataset[Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample], Iterable[Sample]):
    """The base class of streams. Define `__iter__`.

    Each worker of a loader runs its own copy, and can pick its share with `get_worker_info()`.
    """

    def __add__(self, other: Any) -> Dataset[Sample]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple["Tensor", ...]]):
    """Sample `i` is row `i` of each tensor. A loader takes a whole batch with one gather."""

    def __init__(self, *tensors: Tensor) -> None:
        specs = [expect_tensor(tensor, "TensorDataset", "tensors") for tensor in tensors]
        if len({tensor.size(0) for tensor in tensors}) > 1:
            raise AssertionError(f"Size mismatch between tensors: {specs} differ in their rows")
        rows = [each for each in tensors if each.names[0]]
        for each in tensors if rows else ():
            paired(each, rows[0]._spec, "TensorDataset", (0, *[None] * (each.ndim - 1)))
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return self.tensors[0].size(0)


class StackDataset(Dataset[Any]):
    """Sample `i` is sample `i` of each data set: a tuple, or a dict if they are given by name."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes data sets either by position or by name")
        lengths = [len(each) for each in args or kwargs.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"Size mismatch between datasets: their lengths are {lengths}")
        self.datasets, self._length = args or kwargs, lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple(dataset[index] for dataset in self.datasets)

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[Sample]):
    """Several data sets, end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise AssertionError("datasets should not be an empty iterable")
        if any(isinstance(each, IterableDataset) for each in self.datasets):
            raise AssertionError("ConcatDataset does not support IterableDataset: use ChainDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Any:
        if index < -len(self):
            raise ValueError(f"the index {index} is before the first of {len(self)} samples")
        if index >= len(self):
            raise IndexError(f"the index {index} is after the last of {len(self)} samples")
        index %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError("ChainDataset only supports IterableDataset")
            yield from dataset

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int] | Tensor) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, list):
            return self.dataset[[self.indices[each] for each in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Deal the samples at random into parts of these lengths, or of shares that add up to 1."""
    refuse_foreign(generator, "random_split")
    total, counts = len(dataset), [int(length) for length in lengths]
    if min(lengths, default=0) < 0:
        raise ValueError(f"lengths cannot be negative, got {list(lengths)}")
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * share) for share in lengths]
        for turn in range(total - sum(counts)):
            counts[turn % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"Length of split at index {counts.index(0)} is 0", stacklevel=2)
    elif sum(counts) != total or counts != list(lengths):
        raise ValueError(
            f"Sum of input lengths {list(lengths)} does not equal 1, or the length of the input "
            f"dataset, {total}"
        )
    order = randperm(total, generator=generator, device="cpu").tolist()
    ends = itertools.accumulate(counts, initial=0)
    return [Subset(dataset, order[start:stop]) for start, stop in itertools.pairwise(ends)]
