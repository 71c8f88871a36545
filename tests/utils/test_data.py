from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import workbench as wb
from workbench.utils import data
from workbench.utils.data import DataLoader, Subset, TensorDataset, default_collate

Point = namedtuple("Point", "x y")


def listed(loader):
    return [batch.tolist() for batch in loader]


def test_batches_and_length():
    assert listed(DataLoader(range(5), 2)) == [[0, 1], [2, 3], [4]]
    assert listed(DataLoader(range(5), 2, drop_last=True)) == [[0, 1], [2, 3]]
    assert listed(DataLoader(range(5), batch_sampler=[[4, 0], [1]])) == [[4, 0], [1]]
    assert list(DataLoader(range(3), None, sampler=[2, 0])) == [2, 0]
    assert list(DataLoader([], 2)) == []
    assert len(DataLoader(range(5), 2)) == len(iter(DataLoader(range(5), 2))) == 3
    assert len(DataLoader(range(5), 2, drop_last=True)) == 2


def test_shuffling_is_new_each_epoch_and_follows_the_seed():
    def epochs(**options):
        loader = DataLoader(range(50), 50, shuffle=True, **options)
        return listed(loader) + listed(loader)

    wb.manual_seed(0)
    first, second = epochs()
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    wb.manual_seed(0)
    assert epochs() == [first, second]
    own, again = (epochs(generator=wb.Generator().manual_seed(0)) for _ in range(2))
    assert own == again


def test_tensor_dataset_is_gathered_once_and_gives_what_stacking_would(monkeypatch):
    dataset = TensorDataset(wb.arange(24.0).view(4, 6).t(), wb.arange(6))
    nested = Subset(Subset(dataset, [5, -2, 0, 1]), wb.tensor([3, 1, 0]))
    (slow,) = DataLoader(nested, 3, collate_fn=lambda batch: default_collate(batch))
    monkeypatch.setattr(wb, "stack", None)
    (quick,) = DataLoader(nested, 3)
    assert type(quick) is type(slow) is list
    assert quick[1].tolist() == [1, 4, 5]
    assert [(x.tolist(), x.stride()) for x in quick] == [(x.tolist(), x.stride()) for x in slow]


def test_subclasses_keep_their_own_indexing():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    class Shifted(Subset):
        def __getitem__(self, index):
            return super().__getitem__(index) + 1

    class Batched(list):
        def __getitems__(self, indices):
            return [-index for index in indices]

    assert listed(DataLoader(Shifted(Doubled(wb.arange(3)), [2, 1]), 2)) == [[5, 3]]
    assert listed(DataLoader(Subset(Batched("abc"), [2, 1]), 2)) == [[-2, -1]]


def test_index_out_of_range():
    with pytest.raises(IndexError):
        list(DataLoader(TensorDataset(wb.ones(3)), sampler=[3]))


def test_collation_follows_the_structure():
    samples = [
        OrderedDict(point=Point(n, n / 2), pair=(np.full(2, n, np.int16), f"s{n}"), flag=n > 0)
        for n in range(2)
    ]
    batch = default_collate(samples)
    assert type(batch) is OrderedDict
    assert [each.dtype for each in batch["point"]] == [wb.int64, wb.float64]
    assert batch["point"].y.tolist() == [0, 0.5]
    assert (batch["pair"][0].dtype, batch["pair"][0].tolist()) == (wb.int16, [[0, 0], [1, 1]])
    assert batch["pair"][1] == ("s0", "s1")
    assert batch["flag"].dtype is wb.bool
    assert default_collate([np.float32(1), np.float32(2)]).dtype is wb.float32
    assert data.default_convert({"a": (np.ones(1), "b")})["a"][0].dtype is wb.float64


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: default_collate([np.ones(1), np.ones(2)]), RuntimeError),
        (lambda: default_collate([[1], [1, 2]]), RuntimeError),
        (lambda: default_collate([None]), TypeError),
        (lambda: default_collate([np.array(["a"])]), TypeError),
        (lambda: TensorDataset(wb.ones(1), wb.ones(2)), AssertionError),
        (lambda: TensorDataset(np.ones(1)), TypeError),
        (lambda: DataLoader([1], 0), ValueError),
        (lambda: DataLoader([], shuffle=True), ValueError),
        (lambda: DataLoader([1], shuffle=True, sampler=[0]), ValueError),
        (lambda: DataLoader([1], 2, batch_sampler=[[0]]), ValueError),
        (lambda: DataLoader([1], persistent_workers=True), ValueError),
        (lambda: DataLoader(data.ChainDataset([]), shuffle=True), ValueError),
        (lambda: setattr(DataLoader([1]), "batch_size", 2), ValueError),
        (lambda: data.random_split(range(5), [2, 2]), ValueError),
        (lambda: data.random_split(range(5), [6, -1]), ValueError),
    ],
)
def test_bad_arguments(make, error):
    with pytest.raises(error):
        make()


@pytest.mark.parametrize(("lengths", "expected"), [([7, 4], [7, 4]), ([0.3, 0.3, 0.4], [4, 3, 4])])
def test_random_split(lengths, expected):
    parts = data.random_split(range(11), lengths, wb.Generator().manual_seed(1))
    assert [len(part) for part in parts] == expected
    order = [sample for part in parts for sample in part]
    assert order != sorted(order) == list(range(11))


def test_combined_datasets():
    joined = Subset("ab", [1, 0]) + data.ConcatDataset(["", "cd"])
    assert (list(joined), joined[-3]) == (list("bacd"), "a")
    assert data.StackDataset("ab", "cd")[1] == ("b", "d")
    assert data.StackDataset(x="ab")[0] == {"x": "a"}


def test_samplers():
    wb.manual_seed(0)
    longer = list(data.RandomSampler(range(4), num_samples=10))
    assert (len(longer), sorted(longer[:4]), sorted(longer[4:8])) == (
        10,
        [0, 1, 2, 3],
        [0, 1, 2, 3],
    )
    drawn = list(data.RandomSampler(range(3), replacement=True, num_samples=5000))
    assert np.bincount(drawn) == pytest.approx([5000 / 3] * 3, rel=0.1)
    assert sorted(data.SubsetRandomSampler([7, 9, 8])) == [7, 8, 9]
    weighted = list(data.WeightedRandomSampler([1, 0, 3], 4000))
    assert np.bincount(weighted) == pytest.approx([1000, 0, 3000], rel=0.1)
