import contextlib
import gzip
import io
import json
import pickle
import random
import struct
import zipfile

import numpy as np
import pytest

import workbench as wb
from support.checkpoints import loaded, sample, saved
from support.shared_files import shared_file
from workbench.formats.errors import FormatError
from workbench.formats.objects import Call, Global
from workbench.formats.pickling import Pickler
from workbench.formats.records import SparseRecord, StorageRecord


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(f"root/{name}", data)
    return file.getvalue()


def crafted(value, data=bytes(16)):
    """A checkpoint that makes the calls in `value`, with four floats as its storage."""
    return zipped({"data.pkl": Pickler(lambda _: None).dumps(value), "data/0": data})


def view(offset=0, shape=(4,), strides=(1,), count=4, location="cpu", **options):
    storage = StorageRecord(wb.float32, count, location, None)
    arguments = (storage, offset, shape, strides, False, {})
    return Call("torch._utils._rebuild_tensor_v2", arguments, **options)


def npy():
    file = io.BytesIO()
    np.save(file, np.ones(2))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>Sign in</html>", "HTML"),
        (b'{"error": "not found"}', "JSON"),
        (npy(), "NumPy array"),
        (gzip.compress(b"x", mtime=0), "compressed"),
        (pickle.dumps({"a": 1}), "plain pickle"),
        (b"hello", "unknown format.*hello"),
        (zipped({"a.npy": b""}), "no data.pkl"),
        (zipped({"data.pkl": b"N.", "constants.pkl": b")."}), "TorchScript"),
        (zipped({"data.pkl": b"N."}, zipfile.ZIP_BZIP2), "unusual"),
        (struct.pack("<Q", 99) + b'{"x":', "safetensors file is truncated"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_message_names_the_cause_and_the_file(tmp_path, data, message):
    (tmp_path / "model.pt").write_bytes(data)
    with pytest.raises(FormatError, match=f"model.pt: .*{message}"):
        wb.load(tmp_path / "model.pt")


def test_error_is_of_both_of_pytorchs_classes():
    for error in (RuntimeError, pickle.UnpicklingError):
        with pytest.raises(error):
            loaded(b"hello")
    with pytest.raises(EOFError, match="empty"):
        loaded(b"")


def test_file_opened_as_text():
    with pytest.raises(TypeError, match="binary mode"):
        wb.load(io.StringIO("PK"))


def legacy_bytes():
    return shared_file("fixtures/torchscript/generated/state_dict_legacy.pth").read_bytes()


@pytest.mark.parametrize("whole", [lambda: saved(sample(wb)), legacy_bytes], ids=["zip", "legacy"])
def test_truncated_anywhere(whole):
    data = whole()
    for length in [*range(16, len(data), 23), len(data) - 1]:
        with pytest.raises(FormatError, match="truncated"):
            loaded(data[:length])


def test_flipped_bit_in_a_tensor():
    data = saved(wb.tensor(list(b"some tensor"), dtype=wb.uint8))
    with pytest.raises(FormatError, match="damaged.*CRC"):
        loaded(data.replace(b"some tensor", b"some tensos"))


@pytest.mark.parametrize("protocol", range(6))
def test_code_is_never_run(tmp_path, protocol):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    data = zipped({"data.pkl": pickle.dumps(Trap(), protocol)})
    with pytest.raises(FormatError, match="io.open, which is not on the allow-list"):
        loaded(data, weights_only=True)
    for options in ({}, {"weights_only": False}):
        assert loaded(data, **options).args == (str(tmp_path / "ran"), "w")
    with wb.serialization.safe_globals([open]):
        assert loaded(data).class_name.endswith("io.open")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (view(offset=1), "outside its storage"),
        (view(shape=(2, 2), strides=(3, 1)), "outside its storage"),
        (view(offset=-1), "impossible"),
        (view(offset=3, strides=(-1,)), "impossible"),
        (view(shape=(2, 2)), "impossible"),
        (view(shape=(4.0,)), "impossible"),
        (view(shape=(2**40,) * 2, strides=(0, 0)), "impossible"),
        (view(shape=(1,), strides=(2**63,)), "impossible"),
        (view(shape=(1,) * 65, strides=(1,) * 65), "impossible"),
        (view(count=2**40), "should have 4398046511104 bytes, but the file has 16"),
        (view(count=-1), "damaged"),
        ([view(), view()], "data/1 is missing"),
        (view(state={"_address": 8}), "damaged"),
        (Call("torch._utils._rebuild_parameter", (1, True, {})), "damaged"),
        (Call("__builtin__.bytearray", (2**40,)), "damaged"),
        (Call("numpy.dtype", ("O8,O8",)), "no type code"),
        (Call("collections.deque", (range(2**60),)), "damaged"),
        (Call("_codecs.encode", ("a", "zlib")), "latin1"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_contents(value, message):
    with pytest.raises(FormatError, match=message):
        loaded(crafted(value))


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        (wb.tensor([[0, 3]]), "found index 3"),
        (wb.tensor([[0, -1]]), "negative"),
        (wb.tensor([[1, 0]]), "not sorted"),
        (wb.tensor([[0]]).expand(1, 2**40), "damaged"),
        ("text", "damaged"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_sparse_indices(indices, message):
    with pytest.raises(RuntimeError, match=message):
        loaded(saved(SparseRecord(indices, wb.ones(2), (3,), True)))


def test_attributes_cannot_reach_a_tensors_fields():
    name, arguments, *_ = view()
    state = {"_address": 8, "_grad": 1, "shape": 2, "tolist": 3, "note": 4}
    wrapped = (Global(name), Global("torch.Tensor"), arguments, state)
    x = loaded(crafted(Call("torch._tensor._rebuild_from_type_v2", wrapped)))
    assert (x.tolist(), vars(x)) == ([0, 0, 0, 0], {"note": 4})


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (b"ctorch\nfloat32\n}X\x08\x00\x00\x00itemsizeK\x01sb.", "damaged"),
        (b"})" + b"\x85" * 100_000 + b"Ns.", "over 1000 items"),
        (b"}N" + b"q\x00h\x00\x86" * 60 + b"Ns.", "over 1000 items"),
        (
            b"](" + b"N" * 20_000 + b"e\x85q\x00(" + b"c__builtin__\nset\nh\x00R" * 500 + b"t.",
            "expands",
        ),
        (b"\x8e" + struct.pack("<Q", 2**60) + b".", "damaged"),
        (b"\x82\x01.", "EXT1 is not allowed"),
    ],
    ids=["rewrite a dtype", "deep key", "wide key", "many copies", "long bytes", "extension"],
)
def test_hostile_pickles(program, message):
    with pytest.raises(FormatError, match=message):
        loaded(zipped({"data.pkl": program}))
    assert wb.float32.itemsize == 4


@pytest.mark.parametrize(
    "name", ["workbench.tensor.Tensor", "workbench.kernels.storage.Storage", "workbench.nn.Buffer"]
)
def test_state_cannot_say_where_memory_is(name):
    call = Call(name, (), (None, {"address": 8, "_address": 8}), is_new=True)
    with contextlib.suppress(FormatError):
        assert type(loaded(crafted(call), weights_only=False)) is wb.serialization.Inert


def test_object_array_is_never_made_from_bytes():
    state = (1, (1,), np.dtype(object), False, b"AAAAAAAA")
    with pytest.raises(FormatError, match="expected list"):
        loaded(crafted(Call("numpy._core.multiarray._reconstruct", (np.ndarray,), state)))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"shape": [3]}, "does not suit"),
        ({"shape": [-2, -1]}, "does not suit"),
        ({"data_offsets": [4, 12]}, "does not suit"),
        ({"shape": [2**30], "data_offsets": [0, 2**32]}, "truncated"),
        ({"dtype": "F4"}, "dtype F4"),
    ],
)
def test_bad_safetensors(entry, message):
    header = json.dumps({"x": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **entry}})
    with pytest.raises(FormatError, match=message):
        loaded(struct.pack("<Q", len(header)) + header.encode() + bytes(8))


def test_large_memo_index_allocates_nothing():
    assert loaded(zipped({"data.pkl": b"K\x07r\xff\xff\xff\xff."})) == 7


def test_zip_bomb():
    with pytest.raises(FormatError, match="would unpack to"):
        loaded(zipped({"data.pkl": bytes(80 << 20)}, zipfile.ZIP_DEFLATED))


def test_missing_device_suggests_map_location():
    data = crafted(view(location="mps"))
    with pytest.raises(RuntimeError, match="'mps'.*map_location"):
        loaded(data)
    for where in ("cpu", {"mps": "cpu"}, lambda storage, location: storage):
        assert loaded(data, map_location=where).tolist() == [0] * 4


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("part", ["pickle", "zip"])
def test_random_damage_raises_or_stays_within_memory(part):
    rng, whole = random.Random(0), saved(sample(wb))
    with zipfile.ZipFile(io.BytesIO(whole)) as archive:
        members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    checked = 0
    for _ in range(500):
        data = bytearray(members["data.pkl"] if part == "pickle" else whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        with contextlib.suppress(RuntimeError):
            result = loaded(zipped({**members, "data.pkl": data}) if part == "pickle" else data)
            for tensor in tensors_in(result):
                end = tensor._storage.address + tensor._storage.nbytes
                assert tensor._storage.address <= tensor._address <= end - tensor._spec.nbytes
                checked += 1
    assert checked


def tensors_in(value):
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in tensors_in(item)]
    return [value] if isinstance(value, wb.Tensor) else []
