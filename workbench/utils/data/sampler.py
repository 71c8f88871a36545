"""Samplers: the order in which a loader visits a data set."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from workbench.core.base import Tensor
from workbench.core.dispatch import admitted
from workbench.core.generator import Generator
from workbench.ops.randomness.random_tensors import randint, randperm
from workbench.ops.randomness.samplers import multinomial
from workbench.ops.tensors.factories import empty
from workbench.ops.tensors.from_data import as_tensor
from workbench.spec import dtypes

Index = TypeVar("Index", covariant=True)


def draw_seed(generator: Generator | None) -> int:
    """A seed for other generators."""
    return int(empty((), dtype=dtypes.int64, device="cpu").random_(generator=generator))


class Sampler(Generic[Index]):
    """The base class of samplers. Define `__iter__`, which gives one epoch's indices."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Every index in a new random order each epoch, or with `replacement`, independent draws."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self._num_samples, self.generator = admitted((num_samples, generator), "RandomSampler")
        self.replacement = _check_flag("replacement", replacement, TypeError)
        _check_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """The number of indices in an epoch."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, count = len(self.data_source), self.num_samples
        if count and not size:
            raise ValueError(f"cannot draw {count} samples from an empty data set")
        # The epoch has a generator of its own, so its order is settled however slowly it is read.
        own = self.generator or Generator().manual_seed(draw_seed(None))
        # A generator that others use too must end where PyTorch leaves it, so a last draw is made
        # even if none of it is wanted.
        step = 32 if self.replacement else max(size, 1)
        for wanted in (*[step] * (count // step), count % step):
            if self.replacement:
                yield from randint(size, (wanted,), generator=own, device="cpu").tolist()
            else:
                yield from randperm(size, generator=own, device="cpu")[:wanted].tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, admitted(generator, "SubsetRandomSampler")

    def __iter__(self) -> Iterator[int]:
        order = randperm(len(self.indices), generator=self.generator, device="cpu").tolist()
        yield from (self.indices[position] for position in order)

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.num_samples = _check_count("num_samples", num_samples)
        self.generator = admitted(generator, "WeightedRandomSampler")
        self.replacement = _check_flag("replacement", replacement)
        self.weights = as_tensor(weights, dtype=dtypes.float64, device="cpu")
        if self.weights.ndim != 1:
            raise ValueError(f"weights should be a 1d sequence, but got {self.weights._spec}")

    def __iter__(self) -> Iterator[int]:
        count, generator = self.num_samples, self.generator
        draws = multinomial(self.weights, count, self.replacement, generator=generator)
        yield from draws.tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Another sampler's indices in lists of `batch_size`; the last is shorter, or is dropped."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler, self.batch_size = sampler, _check_count("batch_size", batch_size)
        self.drop_last = _check_flag("drop_last", drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return full + (rest > 0 and not self.drop_last)


def _check_count(name: str, value: object) -> int:
    value = admitted(value, name)
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} should be a positive integer value, but got {name}={value}")
    return value


def _check_flag(name: str, value: object, error: type[Exception] = ValueError) -> bool:
    value = admitted(value, name)
    if not isinstance(value, bool):
        raise error(f"{name} should be a boolean value, but got {name}={value}")
    return value
