import gc
import gzip
import io
import os
import stat
import subprocess
import sys
import threading
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from support.checkpoints import loaded, plain, sample, saved
from support.shared_files import shared_file
from workbench import system


def fixture(name):
    return shared_file(f"fixtures/torchscript/generated/{name}")


def test_everything_survives():
    assert plain(loaded(saved(sample(wb)))) == plain(sample(wb))


def test_file_from_the_first_release_still_loads():
    contents = wb.load(Path(__file__).with_name("sample.pt"))
    assert contents.pop("named").names == ("row", None)
    assert plain(contents) == plain(sample(wb))


def test_sharing_and_identity_survive():
    x, ring = wb.zeros(4), []
    ring.append((ring, x))
    a, b, view, data, ring = loaded(saved([x, x, x[2:], x.data, ring]))
    view += 1
    assert a is b is ring[0][1]
    assert ring[0][0] is ring
    assert a.tolist() == data.tolist() == [0, 0, 1, 1]


def test_names_and_attributes_survive():
    weight = wb.nn.Parameter(wb.ones(1, 2, names=("out", "in")))
    weight.note, weight._no_decay = {"mask": wb.ones(1)}, True
    x, weight = loaded(saved([wb.ones(2, names=("a",), requires_grad=True), weight]))
    (x.sum() + weight.sum()).backward()
    assert (x.names, x.grad.names, weight.grad.names) == (("a",), ("a",), ("out", "in"))
    assert (weight.note["mask"].item(), weight._no_decay) == (1, True)


def test_sparse_and_quantized_tensors_survive():
    sparse = wb.sparse_coo_tensor([[2, 0, 2]], [[1.0], [2.0], [3.0]], (4, 1), names=("a", "b"))
    quantized = wb.quantize_per_tensor(wb.arange(6.0).view(2, 3), 0.5, 3, wb.qint8)
    before = [sparse, sparse.coalesce(), quantized.t().rename("a", "b"), wb.qint8, wb.sparse_coo]
    after = loaded(saved(before))
    assert repr(after) == repr(before)
    assert [each.names for each in after[:3]] == [("a", "b")] * 3
    assert [each.is_coalesced() for each in after[:2]] == [False, True]


def test_a_sparse_leaf_still_learns():
    coo = wb.eye(2).to_sparse().requires_grad_()
    for leaf in loaded(saved([coo, wb.eye(2).to_sparse_csr().requires_grad_()])):
        leaf.sum().backward()
        assert leaf.grad.to_dense().tolist() == [[1, 0], [0, 1]]


def test_numpy_values():
    array = np.arange(6, dtype=">i2").reshape(2, 3).T
    number, first, second = loaded(saved([np.float32(0.5), array, array]))
    assert (type(number), number) == (float, 0.5)
    assert first is second
    np.testing.assert_array_equal(first, array, strict=True)


def test_memory_of_an_array_and_read_only_memory():
    array = np.arange(12.0).reshape(3, 4)[1:, ::2]
    x, y = loaded(saved([wb.from_numpy(array), wb.frombuffer(b"ab", dtype=wb.uint8)]))
    assert (x.tolist(), y.add_(1).tolist()) == (array.tolist(), [98, 99])


@pytest.mark.parametrize("name", ["state_dict", "state_dict_legacy"])
def test_files_from_pytorch(name):
    tensors, expected = wb.load(fixture(f"{name}.pth")), np.load(fixture(f"{name}.npz"))
    assert {f"value/{key}" for key in tensors} == set(expected)
    for key, tensor in tensors.items():
        values = tensor.detach().float() if tensor.dtype is wb.bfloat16 else tensor.detach()
        np.testing.assert_array_equal(values.numpy(), expected[f"value/{key}"], strict=True)
    tensors["base"].fill_(7)
    for key in ("tied", "row", "transposed", "strided", "expanded"):
        assert set(tensors[key].numpy().flat) == {7}
    assert type(tensors["parameter"]) is wb.nn.Parameter


def test_training_resumes_from_a_pytorch_checkpoint():
    checkpoint, expected = wb.load(fixture("training.pth")), np.load(fixture("training.npz"))
    model = wb.nn.Sequential(wb.nn.Linear(4, 5), wb.nn.Tanh(), wb.nn.Linear(5, 2))
    optimizer = wb.optim.Adam(model.parameters())
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    model(wb.tensor(expected["x"])).square().mean().backward()
    optimizer.step()
    for key, tensor in model.state_dict().items():
        np.testing.assert_allclose(tensor.numpy(), expected[f"next/{key}"], atol=1e-6)


@pytest.mark.parametrize(
    "where",
    ["meta", wb.device("meta"), {"cpu": "meta"}, lambda storage, location: storage.to("meta")],
)
def test_map_location(where):
    x = loaded(saved(wb.ones(4, 3)[1:].t()), map_location=where)
    assert (x.is_meta, x.shape, x.stride(), x.storage_offset()) == (True, (3, 3), (1, 3), 3)


def test_safetensors(tmp_path):
    tensors = sample(wb)["dtypes"]
    del tensors["complex128"]
    tensors.update(view=wb.arange(6).view(2, 3).t(), scalar=wb.tensor(1.0), empty=wb.ones(0, 2))
    tensors["named"] = wb.ones(1, 2, names=("row", None))
    wb.save(tensors, tmp_path / "a.safetensors")
    # The contents decide and not the name, which in a download cache is a hash.
    result = wb.load((tmp_path / "a.safetensors").rename(tmp_path / "blob"))
    assert (result.keys(), result["named"].names) == (tensors.keys(), ("row", None))
    for key, tensor in tensors.items():
        assert plain(result[key]) == plain(tensor.contiguous())
    assert result["float32"].add_(1).tolist() == [1, 2, 101]
    assert wb.load(tmp_path / "blob", "meta")["view"].is_meta


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
@pytest.mark.skipif(sys.platform == "win32", reason="links there need a privilege")
def test_saving_keeps_links_and_permissions(tmp_path, name):
    target, link = tmp_path / "target", tmp_path / name
    target.touch(0o640)
    link.symlink_to(target)
    wb.save({"x": wb.ones(1)}, link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert wb.load(target)["x"].item() == 1


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize(("owner", "name"), [(zipfile.ZipFile, "open"), (system, "flush_to_disk")])
def test_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch, error, owner, name):
    def fail(*arguments, **options):
        raise error

    wb.save("old", tmp_path / "a.pt")
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(owner, name, fail)
        wb.save(wb.ones(3), tmp_path / "a.pt")
    assert os.listdir(tmp_path) == ["a.pt"]  # noqa: PTH208
    assert wb.load(tmp_path / "a.pt") == "old"


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(TypeError, match=r"obj\['run'\]\[1\], a function.*top level"):
        wb.save({"run": [1, lambda: 0]}, tmp_path / "a.pt")
    with pytest.raises(TypeError, match=r"Use its save\(\)"):
        wb.save(wb.jit.script(wb.nn.ReLU()), tmp_path / "a.pt")
    z = wb.ones(2, dtype=wb.complex64)
    with pytest.raises(RuntimeError, match="same data as different types"):
        wb.save([z, z.real], tmp_path / "a.pt")
    with pytest.raises(RuntimeError, match="Parent directory"):
        wb.save(1, tmp_path / "missing" / "a.pt")
    with pytest.raises(ValueError, match="'epoch'"):
        wb.save({"epoch": 1}, tmp_path / "a.safetensors")
    with pytest.raises(RuntimeError, match="complex128"):
        wb.save({"z": z.cdouble()}, tmp_path / "a.safetensors")
    with pytest.raises(AttributeError, match="expected a path"):
        wb.save("a.pt", z)
    assert not list(tmp_path.iterdir())


def test_members_are_aligned(tmp_path):
    data = saved(sample(wb))
    (tmp_path / "a.pt").write_bytes(data)
    with zipfile.ZipFile(tmp_path / "a.pt") as file:
        for member in file.infolist():
            start = member.header_offset + 30 + len(member.filename) + len(member.extra)
            assert start % 64 == 0
            assert data[start : start + member.file_size] == file.read(member)


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
def test_mapping_a_file(tmp_path, name):
    path, marker = tmp_path / name, wb.tensor(list(b"marker"), dtype=wb.uint8)
    wb.save({"x": marker, "y": wb.ones(3), "empty": wb.ones(0)}, path)
    before, mapped = path.read_bytes(), wb.load(path, mmap=True)
    if sys.platform == "linux":  # Where a private mapping follows the file until it is written to.
        with path.open("r+b") as file:
            file.seek(before.index(b"marker"))
            file.write(b"M")
        assert mapped["x"].tobytes() == b"Marker"
    before = path.read_bytes()
    assert mapped["y"].add_(1).tolist() == [2, 2, 2]
    assert path.read_bytes() == before
    wb.save(mapped, path)
    assert wb.load(path)["y"].tolist() == mapped["y"].tolist() == [2, 2, 2]
    wb.save({"x": marker * 0}, path)
    assert mapped["x"].tobytes().lower() == b"marker"
    del mapped
    assert list(tmp_path.iterdir()) == [path]


def test_saving_over_a_file_that_another_program_has_open(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "SECONDS_TO_RETRY", 0)
    path = tmp_path / "modèle à 10%.pt"
    wb.save("old", path)
    with path.open("rb") as file:
        if sys.platform == "win32":
            with pytest.raises(PermissionError, match="is open in .* The new file is ") as caught:
                wb.save("new", path)
            assert wb.load(path) == "old"
            path = str(caught.value).partition("The new file is ")[2]
        else:
            wb.save("new", path)
        assert (wb.load(file), wb.load(path)) == ("old", "new")


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
def test_loaded_tensors_are_freed_without_the_garbage_collector(tmp_path, name, request):
    wb.save({"x": wb.tensor([1, 2])}, tmp_path / name)
    request.addfinalizer(gc.enable)
    gc.disable()
    storage = weakref.ref(wb.load(tmp_path / name)["x"]._storage)
    assert storage() is None


def test_saving_waits_for_a_scanner(tmp_path):
    wb.save("old", tmp_path / "a.pt")
    scanner = threading.Timer(0.1, (tmp_path / "a.pt").open("rb").close)
    scanner.start()
    wb.save("new", tmp_path / "a.pt")
    scanner.join()
    assert wb.load(tmp_path / "a.pt") == "new"


def test_what_cannot_be_mapped_is_read(tmp_path):
    data = saved(sample(wb))
    (tmp_path / "a.gz").write_bytes(gzip.compress(data))
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(tmp_path / "again.pt", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    with gzip.open(tmp_path / "a.gz") as unpacked:
        for source in (io.BytesIO(data), unpacked, tmp_path / "again.pt"):
            assert plain(wb.load(source, mmap=True)) == plain(sample(wb))
    legacy = fixture("state_dict_legacy.pth")
    assert plain(wb.load(legacy, mmap=True)) == plain(wb.load(legacy))


PEAK = """
import re, sys, workbench as wb, safetensors
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
load, before = wb.load, peak()
size = sum(tensor.nbytes for tensor in load(sys.argv[1], mmap=sys.argv[2] == "True").values())
print((peak() - before) / size)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
@pytest.mark.parametrize("mmap", [False, True])
def test_loading_holds_one_copy(tmp_path, name, mmap):
    size = 1 << (30 if os.environ.get("WORKBENCH_FULL") else 26)
    wb.save({"x": wb.from_numpy(np.ones(size, np.uint8))}, tmp_path / name)
    command = [sys.executable, "-c", PEAK, tmp_path / name, str(mmap)]
    copies = float(subprocess.check_output(command, cwd=Path(wb.__file__).parents[1]))
    assert copies < (0.1 if mmap else 1.1)
