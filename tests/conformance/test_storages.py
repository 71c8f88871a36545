"""Storages and `set_`, against PyTorch's."""

import warnings

import pytest

pytest.importorskip("torch")

import torch

import workbench as wb


def scenario(library):
    x = library.tensor([[4.0, 1], [5, 3], [2, 1]])
    storage, raw = x[1].storage(), x.untyped_storage()
    storage[0] = 2
    raw[4] = 1
    copy = storage.clone().fill_(9)
    made = library.UntypedStorage(24).copy_(raw)
    views = [
        library.empty(0).set_(storage, 1, (2, 2), (1, 2)),
        library.empty(0, dtype=library.int16).set_(made),
        library.empty(0).set_(library.TypedStorage([1, 2, 3], dtype=library.float32), 1, (2,)),
        library.empty(0).set_(x.T),
        x.clone().set_(),
    ]
    x.add_(1)
    facts = [len(raw), raw.element_size(), storage.element_size(), raw[3], library.is_storage(raw)]
    return [facts, list(storage), list(copy), made.tolist(), [each.tolist() for each in views]]


def test_storages():
    with warnings.catch_warnings(action="ignore"):
        assert scenario(wb) == scenario(torch)


def test_set_stays_within_the_storage():
    storage = wb.ones(4).storage()
    for arguments in ((1, (4,)), (0, (2, 2), (3, 1))):
        with pytest.raises(RuntimeError):
            wb.empty(0).set_(storage, *arguments)
    with pytest.raises(RuntimeError, match="int64"):
        wb.arange(2).set_(storage)
