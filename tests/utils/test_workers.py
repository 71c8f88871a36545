"""The data sets here are local classes, which like those of a notebook cannot be imported."""

import multiprocessing
import os
import random
import threading

import numpy as np
import pytest

import workbench as wb
from workbench import system
from workbench.utils.data import DataLoader, IterableDataset, TensorDataset, get_worker_info


@pytest.fixture(autouse=True, params=sorted({system.START_METHOD, "spawn"}))
def start_method(request, monkeypatch):
    monkeypatch.setattr(system, "START_METHOD", request.param)
    yield request.param
    assert not multiprocessing.active_children()


def dataset_of(function, length):
    class Local:
        def __len__(self):
            return length

        def __getitem__(self, index):
            return function(index)

    return Local()


def listed(loader):
    return [batch.tolist() for batch in loader]


def test_workers_give_the_same_batches_as_none():
    dataset = dataset_of(lambda index: wb.full((100_000,), float(index)) * 2, 11)
    results = []
    for workers in (0, 2):
        wb.manual_seed(0)
        results.append(wb.cat(list(DataLoader(dataset, 3, shuffle=True, num_workers=workers))))
    assert wb.equal(*results)
    assert sorted(results[1][:, -1].tolist()) == list(range(0, 22, 2))


def test_each_worker_and_epoch_has_its_own_repeatable_random_numbers():
    dataset = dataset_of(lambda _: (wb.rand(()).item(), random.random(), np.random.rand()), 2)  # noqa: NPY002
    loader = DataLoader(dataset, None, num_workers=2)
    wb.manual_seed(0)
    epochs = [*loader, *loader]
    assert len({number for sample in epochs for number in sample}) == 12
    wb.manual_seed(0)
    assert list(loader) == epochs[:2]


def test_stream_is_shared_out_by_worker():
    class Stream(IterableDataset):
        shift = 0

        def __iter__(self):
            worker = get_worker_info()
            return iter(range(self.shift, self.shift + (7 if worker and worker.id else 3)))

    def prepare(worker):
        get_worker_info().dataset.shift += 10 * worker

    assert listed(DataLoader(Stream(), 2)) == [[0, 1], [2]]
    loader = DataLoader(Stream(), 2, num_workers=2, worker_init_fn=prepare, persistent_workers=True)
    expected = [[0, 1], [10, 11], [2], [12, 13], [14, 15], [16]]
    assert listed(loader) == listed(loader) == expected


def test_persistent_workers_drop_an_abandoned_epoch():
    dataset = dataset_of(lambda index: (index, os.getpid()), 6)
    loader = DataLoader(dataset, None, num_workers=2, persistent_workers=True)
    abandoned = iter(loader)
    _, worker = next(abandoned)
    epoch = list(loader)
    assert [index for index, _ in epoch] == list(range(6))
    assert epoch[0][1] == worker != os.getpid()
    with pytest.raises(RuntimeError, match="another epoch"):
        next(abandoned)


def test_leaving_early_stops_the_workers():
    assert next(iter(DataLoader(range(100), num_workers=2))).item() == 0


def test_error_arrives_in_its_place_with_its_traceback():
    batches = iter(DataLoader(dataset_of(lambda index: 1 // (index - 1), 3), None, num_workers=2))
    assert next(batches) == -1
    with pytest.raises(ZeroDivisionError, match=r"(?s)worker process 1.*index - 1"):
        next(batches)
    assert list(batches) == [1]


def test_dead_worker_is_reported():
    dataset = dataset_of(lambda _: os._exit(9), 4)
    with pytest.raises(RuntimeError, match="exited unexpectedly with code 9"):
        list(DataLoader(dataset, num_workers=2))


def test_stuck_worker_times_out():
    dataset = dataset_of(lambda _: threading.Event().wait(), 1)
    with pytest.raises(RuntimeError, match="timed out"):
        list(DataLoader(dataset, num_workers=1, timeout=0.05))


def test_workers_keep_the_default_dtype(request):
    request.addfinalizer(lambda: wb.set_default_dtype(wb.float32))
    wb.set_default_dtype(wb.float64)
    (sample,) = DataLoader(dataset_of(lambda _: wb.tensor(0.1), 1), None, num_workers=1)
    assert sample.item() == 0.1


def test_workers_write_to_shared_memory(start_method):
    seen, total = wb.zeros(4).share_memory_(), multiprocessing.get_context(start_method).Value("i")

    def note(index):
        with total.get_lock():
            total.value += index
        return seen[index].add_(1).item()

    assert list(DataLoader(dataset_of(note, 4), None, num_workers=2)) == [1] * 4
    assert (seen.tolist(), total.value) == ([1] * 4, 6)


def test_large_data_sets_and_requests_do_not_block():
    values = wb.arange(3_000_000)
    loader = DataLoader(TensorDataset(values), 500_000, num_workers=1)
    assert wb.equal(wb.cat([batch for (batch,) in loader]), values)


def test_a_data_set_that_cannot_be_sent_is_explained(start_method):
    class Fragile(list):
        def __reduce__(self):
            return int, ("no number",)

    lock = threading.Lock()
    locked = DataLoader(dataset_of(lambda _: lock.locked(), 1), None, num_workers=2)
    fragile = DataLoader(Fragile([7]), None, num_workers=2)
    if start_method == "fork":
        assert [*locked, *fragile] == [False, 7]
        return
    with pytest.raises(TypeError, match=r"(?s)lock.*each global"):
        iter(locked)
    with pytest.raises(RuntimeError, match=r"(?s)could not load.*no number"):
        iter(fragile)


def test_a_chosen_context():
    loader = DataLoader(
        TensorDataset(wb.arange(3)), 2, num_workers=1, multiprocessing_context="spawn"
    )
    assert [batch.tolist() for (batch,) in loader] == [[0, 1], [2]]
