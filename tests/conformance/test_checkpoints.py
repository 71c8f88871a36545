"""Files move between workbench and PyTorch in both directions."""

import io
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch

import workbench as wb
from support.checkpoints import loaded, plain, sample, saved
from workbench.spec import dtypes

BOTH_WAYS = pytest.mark.parametrize(
    ("first", "second"), [(wb, torch), (torch, wb)], ids=["out", "in"]
)


def test_pytorch_reads_ours_with_its_own_allow_list():
    result = loaded(saved(sample(wb)), torch, weights_only=True)
    assert plain(result) == plain(sample(torch))
    assert len({view.untyped_storage().data_ptr() for view in result["views"]}) == 1


def test_pytorch_maps_ours_into_memory(tmp_path):
    wb.save(sample(wb), tmp_path / "a.pt")
    assert plain(torch.load(tmp_path / "a.pt", mmap=True)) == plain(sample(torch))


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
@pytest.mark.parametrize("protocol", range(6))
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
@BOTH_WAYS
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


def test_numpy_array_opens_in_pytorch():
    array = np.arange(6.0).reshape(2, 3).T
    np.testing.assert_array_equal(loaded(saved(array), torch, weights_only=False), array)


@BOTH_WAYS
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


@pytest.mark.filterwarnings("ignore::UserWarning")
@BOTH_WAYS
@pytest.mark.parametrize("name", [each.name for each in dtypes.RARE])
def test_rarer_dtypes(tmp_path, first, second, name):
    x = first.tensor([[1.0, 2.0], [4.0, 8.0]]).to(getattr(first, name))
    before = [x, x.t()[1:], x.view(first.uint8), x.clone()[:0], first.nn.Parameter(x, False)]
    after = loaded(saved(before, first), second, weights_only=True)
    assert plain(after) == plain(before)
    assert len({each.untyped_storage().data_ptr() for each in after[:3]}) == 1
    if name != "complex32":
        path = tmp_path / "a.safetensors"
        (wb.save if first is wb else safetensors.torch.save_file)({"x": x}, path)
        after = safetensors.torch.load_file(path) if first is wb else loaded(path.read_bytes())
        assert plain(after["x"]) == plain(x)


@pytest.mark.filterwarnings("ignore::UserWarning")
@BOTH_WAYS
def test_compressed_layouts_and_channels(first, second):
    x = first.tensor([[0.0, 1.0], [2.0, 0.0]])
    before = [
        *(x.to_sparse_csr(), x.to_sparse_csc(), first.stack([x, x]).to_sparse_csr()),
        x.to_sparse(layout=first.sparse_bsr, blocksize=(1, 2)),
        first.quantize_per_channel(x, x[1] + 0.5, first.tensor([0, 3]), 1, first.quint8),
    ]
    after = loaded(saved(before, first), second, weights_only=True)
    assert repr(after).split() == repr(before).split()


@pytest.mark.filterwarnings("ignore::UserWarning")
@BOTH_WAYS
def test_storages(first, second):
    x, y = first.arange(3.0), first.tensor([1, 2], dtype=first.int16)
    x, typed, untyped = loaded(saved([x[1:], x.storage(), y.untyped_storage()], first), second)
    x += 10
    assert (typed.tolist(), str(typed.dtype), typed[1]) == ([0, 11, 12], "torch.float32", 11)
    assert untyped.tolist() == [1, 0, 2, 0]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tensors_that_we_lack_pass_through():
    bits = torch.arange(4, dtype=torch.uint8)
    before = [bits.view(torch.float4_e2m1fn_x2), torch.nested.nested_tensor([bits[:1], bits[1:]])]
    here = loaded(saved([*before, bits + 1], torch))
    assert "float4_e2m1fn_x2" in here[0].reason
    assert here[2].tolist() == [1, 2, 3, 4]
    packed, nested, _ = loaded(saved(here), torch)
    assert (packed.dtype, packed.view(torch.uint8).tolist()) == (before[0].dtype, [0, 1, 2, 3])
    assert nested[1].tolist() == [1, 2, 3]


def test_big_endian_file():
    values = [1 + 2j, 3 - 4j]
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(saved(wb.tensor(values)))) as old,
        zipfile.ZipFile(file, "w") as new,
    ):
        changes = {"byteorder": b"big", "data/0": np.array(values, ">c8").tobytes()}
        for name in old.namelist():
            new.writestr(name, changes.get(name.partition("/")[2]) or old.read(name))
    assert loaded(file.getvalue()).tolist() == loaded(file.getvalue(), torch).tolist() == values


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
def test_the_tar_format(tmp_path):
    def dumps(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    members = {
        "storages": dumps(1, (7, "cpu", torch.FloatStorage))
        + struct.pack("<q6f", 6, *range(6))
        + dumps([(8, 7, 1, 5)]),
        "tensors": dumps(1, (9, 8, torch.FloatTensor)) + struct.pack("<6q", 2, 2, 2, 1, 2, 1),
        # [tensor 9, Parameter(tensor 9) with the state (requires_grad, volatile, hooks)]
        "pickle": b"\x80\x02(U\x019Qctorch.nn.parameter\nParameter\nU\x019Q\x85R\x89\x89N\x87bl.",
    }
    with tarfile.open(tmp_path / "old.pth", "w") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    expected = torch.load(tmp_path / "old.pth", weights_only=False)
    assert expected[0].tolist() == [[2, 4], [3, 5]]
    for ours, theirs in zip(wb.load(tmp_path / "old.pth"), expected, strict=True):
        assert (type(ours).__name__, ours.tolist()) == (type(theirs).__name__, theirs.tolist())
        assert not ours.requires_grad
