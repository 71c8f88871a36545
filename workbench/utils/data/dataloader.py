"""The loader: a sampler chooses indices, a fetcher reads them, and workers may do the reading."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

from workbench.core.base import Tensor
from workbench.core.dispatch import admitted
from workbench.core.generator import Generator
from workbench.core.other_libraries import library_of, refuse_foreign
from workbench.kernels.cuda import devices
from workbench.utils.data.collation import default_collate, default_convert
from workbench.utils.data.dataset import IterableDataset, Sample
from workbench.utils.data.fetching import Fetcher, StreamFetcher
from workbench.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler, draw_seed
from workbench.utils.data.workers import Workers

# The samplers are built from these, so a later change would be ignored.
_FIXED = ("dataset", "batch_size", "drop_last", "sampler", "batch_sampler", "persistent_workers")


class DataLoader(Generic[Sample]):
    """The batches of a data set: `for x, y in DataLoader(data, batch_size=32, shuffle=True)`.

    `batch_size=None` gives single samples. `num_workers` processes each keep `prefetch_factor`
    batches ready. Batches always arrive in order. With a GPU, `pin_memory` pins their tensors.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        settings = batch_size, num_workers, drop_last, generator
        batch_size, num_workers, drop_last, generator = admitted(settings, "DataLoader")
        # Another library's data set will do if it is indexed and its samples suit `collate_fn`.
        if (
            library_of(dataset)
            and hasattr(dataset, "__iter__")
            and not isinstance(dataset, IterableDataset)
        ):
            refuse_foreign(dataset, "DataLoader")
        if num_workers < 0 or timeout < 0 or (prefetch_factor is not None and prefetch_factor < 1):
            raise ValueError(
                "num_workers and timeout should be non-negative and prefetch_factor positive, "
                f"but got {num_workers}, {timeout} and {prefetch_factor}"
            )
        if not num_workers and (prefetch_factor or persistent_workers or multiprocessing_context):
            raise ValueError(
                "prefetch_factor, persistent_workers and multiprocessing_context "
                "need num_workers > 0"
            )
        is_ordered = bool(shuffle) or sampler is not None
        if isinstance(dataset, IterableDataset) and (is_ordered or batch_sampler is not None):
            raise ValueError("an IterableDataset has its own order: leave out shuffle and samplers")
        if shuffle and sampler is not None:
            raise ValueError("sampler option is mutually exclusive with shuffle")
        if batch_sampler is not None and (batch_size != 1 or is_ordered or drop_last):
            raise ValueError(
                "batch_sampler is mutually exclusive with batch_size, shuffle, sampler, drop_last"
            )
        if batch_size is None and drop_last:
            raise ValueError("batch_size=None is mutually exclusive with drop_last")

        if isinstance(dataset, IterableDataset):
            sampler = dataset  # Batching a stream's samples is like batching indices.
        elif sampler is None:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        self.collate_fn = collate_fn or (
            default_convert if batch_sampler is None else default_collate
        )
        self.num_workers, self.worker_init_fn, self.timeout = num_workers, worker_init_fn, timeout
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.multiprocessing_context = multiprocessing_context
        self.persistent_workers, self.pin_memory = persistent_workers, pin_memory
        self._kept_workers: Workers | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and name in vars(self):
            raise ValueError(f"{name} attribute should not be set after DataLoader is initialized")
        super().__setattr__(name, value)

    def _requests(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        return len(self._requests())

    def __iter__(self) -> Iterator[Any]:
        # Drawn even without workers, so that their number does not change the shuffling. As in
        # PyTorch, workers that are kept get no new one.
        workers = self._kept_workers
        is_kept = workers is not None and workers.close.alive
        seed = 0 if is_kept else draw_seed(self.generator)
        fetcher = Fetcher(self.dataset, self.collate_fn, self.batch_sampler is not None)
        requests = self._requests()
        if isinstance(self.dataset, IterableDataset):
            fetcher = StreamFetcher(self.dataset, self.collate_fn, self.batch_sampler)
            requests = itertools.repeat(None)
        if not self.num_workers:
            fetcher.restart()
            return _Epoch(self, map(fetcher, requests))
        if workers is None or not is_kept:
            prepare, context = self.worker_init_fn, self.multiprocessing_context
            workers = Workers(fetcher, self.num_workers, seed, prepare, context)
            self._kept_workers = workers if self.persistent_workers else None
        return _Epoch(self, _Prefetched(self, workers, iter(requests)))


def _pinned(batch: Any) -> Any:
    """A batch with its dense CPU tensors pinned. A type of the user's may define `pin_memory`."""
    if isinstance(batch, Tensor):
        is_dense = not (batch.is_sparse or batch.is_quantized)
        return batch.pin_memory() if batch.is_cpu and is_dense else batch
    if hasattr(batch, "pin_memory"):
        return batch.pin_memory()
    if isinstance(batch, tuple) and hasattr(batch, "_fields"):
        return type(batch)(*map(_pinned, batch))
    if type(batch) in (list, tuple):
        return type(batch)(map(_pinned, batch))
    return {key: _pinned(each) for key, each in batch.items()} if type(batch) is dict else batch


class _Epoch(Iterator[Any]):
    """Batches with a length, for progress bars."""

    def __init__(self, loader: DataLoader[Any], batches: Iterator[Any]) -> None:
        self._loader = loader
        pins = loader.pin_memory and devices.device_count()
        self._batches = map(_pinned, batches) if pins else batches

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)


class _Prefetched(Iterator[Any]):
    """Deals requests to the workers in turn, and collects the answers in the same order."""

    def __init__(self, loader: DataLoader[Any], workers: Workers, requests: Iterator[Any]) -> None:
        self._loader, self._workers, self._requests = loader, workers, requests
        self._epoch = workers.epoch = workers.epoch + 1
        self._waiting: deque[int] = deque()
        for worker in list(range(loader.num_workers)) * (loader.prefetch_factor or 2):
            self._ask(worker)

    def _ask(self, worker: int) -> None:
        for request in itertools.islice(self._requests, 1):
            self._workers.ask(worker, request)
            self._waiting.append(worker)

    def __next__(self) -> Any:
        while self._waiting:
            if self._epoch != self._workers.epoch or not self._workers.close.alive:
                raise RuntimeError("this epoch's workers have stopped, or have begun another epoch")
            worker = self._waiting.popleft()
            self._ask(worker)
            try:
                return self._workers.answer(worker, self._loader.timeout)
            except StopIteration:
                if not isinstance(self._loader.dataset, IterableDataset):
                    raise
                # This worker's stream has ended.
                self._waiting = deque(each for each in self._waiting if each != worker)
        if not self._loader.persistent_workers:
            self._workers.close()
        raise StopIteration
