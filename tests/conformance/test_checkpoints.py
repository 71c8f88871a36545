"""Files move between workbench and PyTorch in both directions."""

import io
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

import workbench as wb
from support.checkpoints import loaded, plain, sample, saved


def test_pytorch_reads_ours_with_its_own_allow_list():
    result = loaded(saved(sample(wb)), torch, weights_only=True)
    assert plain(result) == plain(sample(torch))
    assert len({view.untyped_storage().data_ptr() for view in result["views"]}) == 1


def test_pytorch_maps_ours_into_memory(tmp_path):
    wb.save(sample(wb), tmp_path / "a.pt")
    assert plain(torch.load(tmp_path / "a.pt", mmap=True)) == plain(sample(torch))


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_we_read_pytorchs(protocol, is_zip):
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
    assert plain(loaded(saved(sample(torch), torch, **options))) == plain(sample(wb))
    values = [np.float32(0.5), np.arange(6).reshape(2, 3).T, np.ones((0, 2), bool), frozenset("a")]
    assert repr(loaded(saved(values, torch, **options))) == repr(values)


def test_legacy_checkpoints_in_a_row():
    parts = [saved(torch.ones(n), torch, _use_new_zipfile_serialization=False) for n in (1, 2)]
    file = io.BytesIO(b"".join(parts))
    assert [wb.load(file).tolist() for _ in parts] == [[1], [1, 1]]


def test_file_without_checksums():
    torch.serialization.set_crc32_options(False)
    try:
        data = saved(torch.arange(3), torch)
    finally:
        torch.serialization.set_crc32_options(True)
    assert loaded(data).tolist() == [0, 1, 2]


def test_lazy_conjugation_and_negation_are_carried_out():
    z = torch.tensor([1 + 2j, 3 - 4j])
    assert [x.tolist() for x in loaded(saved([z, z.conj()[1:]], torch))] == [z.tolist(), [3 + 4j]]
    assert loaded(saved(z.conj().imag, torch)).tolist() == [-2, 4]


def test_names_pass_through_pytorch():
    x = wb.ones(2, 3, names=("row", "column"))
    there = loaded(saved([x, wb.nn.Parameter(x)]), torch, weights_only=True)
    assert [type(each) for each in there] == [torch.Tensor, torch.nn.Parameter]
    assert there[0].tolist() == x.tolist()
    assert [each.names for each in loaded(saved(there, torch))] == [x.names] * 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("first", "second"), [(wb, torch), (torch, wb)], ids=["out", "in"])
def test_sparse_and_quantized(first, second):
    sparse = first.sparse_coo_tensor([[2, 0, 2], [1, 1, 1]], [1.0, 2.0, 3.0], (4, 2))
    for before in (sparse, sparse.coalesce()):
        after = loaded(saved(before, first), second)
        assert after.is_coalesced() == before.is_coalesced()
        assert plain(after.to_dense()) == plain(before.to_dense())
    for dtype in (first.quint8, first.qint8, first.qint32):
        before = first.quantize_per_tensor(first.arange(6.0), 0.5, 3, dtype)[1:]
        after = loaded(saved(before, first), second)
        assert (str(after.dtype), after.q_zero_point()) == (str(dtype), 3)
        assert after.dequantize().tolist() == [1, 2, 3, 4, 5]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_other_layouts_and_schemes_are_refused():
    with pytest.raises(RuntimeError, match="sparse_csr"):
        loaded(saved(torch.eye(2).to_sparse_csr(), torch))
    scales, zeros = torch.ones(2), torch.zeros(2, dtype=torch.int64)
    with pytest.raises(RuntimeError, match="per channel"):
        loaded(saved(torch.quantize_per_channel(scales, scales, zeros, 0, torch.qint8), torch))


def test_numpy_array_opens_in_pytorch():
    array = np.arange(6.0).reshape(2, 3).T
    np.testing.assert_array_equal(loaded(saved(array), torch, weights_only=False), array)


@pytest.mark.parametrize(("first", "second"), [(wb, torch), (torch, wb)], ids=["out", "in"])
def test_module_state(first, second):
    old, new = (
        each.nn.Sequential(each.nn.Linear(2, 3), each.nn.BatchNorm1d(3)) for each in (first, second)
    )
    new.load_state_dict(loaded(saved(old.state_dict(), first), second))
    assert plain(new.state_dict()) == plain(old.state_dict())


def test_safetensors(tmp_path):
    path, ours, theirs = tmp_path / "a.safetensors", sample(wb)["dtypes"], sample(torch)["dtypes"]
    del ours["complex128"], theirs["complex128"]
    wb.save(ours, path)
    assert plain(sorted(safetensors.torch.load_file(path).items())) == plain(sorted(ours.items()))
    safetensors.torch.save_file(theirs, path)
    assert plain(sorted(wb.load(path).items())) == plain(sorted(ours.items()))


@pytest.mark.parametrize("dtype", [torch.uint16, torch.float8_e4m3fn])
def test_dtypes_that_we_lack(tmp_path, dtype):
    tensors = {"x": torch.zeros(2, dtype=dtype)}
    torch.save(tensors, tmp_path / "a.pt")
    safetensors.torch.save_file(tensors, tmp_path / "a.safetensors")
    for path in tmp_path.iterdir():
        with pytest.raises(pickle.UnpicklingError, match="dtype"):
            wb.load(path)


def test_whole_module_is_refused_with_advice():
    with pytest.raises(pickle.UnpicklingError, match="torch.nn.modules.linear.Linear.*state_dict"):
        loaded(saved(torch.nn.Linear(1, 1), torch), weights_only=False)
