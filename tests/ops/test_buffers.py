import array
import gc
import mmap
import multiprocessing
import struct

import numpy as np
import pytest

import workbench as wb
from workbench.system import START_METHOD


def test_count_offset_and_shape():
    data = struct.pack("6h", *range(6))
    assert wb.frombuffer(data, dtype=wb.int16, count=2, offset=4).tolist() == [2, 3]
    assert wb.frombuffer(data, dtype="short", shape=(-1, 3)).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert wb.frombuffer(data, dtype="short", count=1, offset=10, shape=()).item() == 5
    assert wb.frombuffer(b"", dtype=wb.float32, shape=(0, 2)).shape == (0, 2)


def test_the_buffer_stays_alive_and_in_place():
    source = bytearray(b"abc")
    x = wb.frombuffer(source, dtype=wb.uint8)[1:]
    with pytest.raises(BufferError):
        source.extend(bytes(1000))
    del source
    gc.collect()
    assert x.add_(1).tobytes() == b"cd"


@pytest.mark.parametrize(
    ("buffer", "options", "message"),
    [
        (bytes(10), {}, "10 bytes are not a whole number of float32"),
        (bytes(8), {"count": 3}, "need 12 bytes, but the buffer has 8"),
        (bytes(8), {"shape": (2, 2)}, r"float32\[2, 2\] needs 16 bytes"),
        (bytes(8), {"shape": (1,)}, "needs 4 bytes"),
        (bytes(8), {"offset": 12}, "outside"),
        (bytes(8), {"offset": -4}, "outside"),
        (bytes(9), {"offset": 1}, "not aligned"),
        (np.zeros(4, "f4")[::2], {}, "without gaps"),
        (np.zeros(4, object), {}, "plain bytes"),
        ([1.0], {}, "buffer protocol"),
    ],
)
def test_a_buffer_that_does_not_fit(buffer, options, message):
    with pytest.raises(ValueError, match=message):
        wb.frombuffer(buffer, dtype=wb.float32, **options)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x.zero_(),
        lambda x: x.data.fill_(1),
        lambda x: x.detach().view(2, 2).T.mul_(2),
        lambda x: x.__setitem__(0, 1),
        lambda x: x.__setitem__([0, 1], 1),
        lambda x: x.__setitem__(x == 0, 1),
        lambda x: x.copy_(wb.ones(4)),
        lambda x: x.normal_(),
        lambda x: x.uniform_(),
        lambda x: x.cumsum_(0),
        lambda x: x.scatter_(0, wb.tensor([0]), 1),
        lambda x: wb.ones(4, out=x),
        lambda x: wb.exp(wb.ones(4), out=x),
        lambda x: x.numpy().fill(1),
    ],
)
def test_every_write_to_read_only_memory_raises(write, tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(16))
    with (tmp_path / "zeros").open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    for source in (bytes(16), mapped):
        x = wb.frombuffer(source, dtype=wb.float32)
        with pytest.raises((RuntimeError, ValueError), match="read-only"):
            write(x)
        assert (x + 1).tolist() == [1] * 4


def test_asarray():
    source = array.array("f", [1, 2])
    wb.asarray(source).add_(1)
    wb.asarray(source, copy=True).add_(1)
    assert source.tolist() == [2, 3]
    x = wb.ones(2, requires_grad=True)
    assert wb.asarray(x, copy=False) is x
    assert not wb.asarray(x, requires_grad=False).requires_grad
    assert x.requires_grad
    assert wb.asarray([1, 2], dtype=wb.float64, requires_grad=True).requires_grad
    for data, dtype in (([1], None), (np.ones(2), wb.float32), (np.ones(2)[::-1], None)):
        with pytest.raises(ValueError, match="copy=False"):
            wb.asarray(data, dtype=dtype, copy=False)


def test_views_have_one_storage():
    x = wb.tensor([1, 2, 3], dtype=wb.uint8)
    storage = x[1:].untyped_storage()
    assert (storage.data_ptr(), storage.nbytes(), storage.tolist()) == (x.data_ptr(), 3, [1, 2, 3])
    assert x.is_set_to(x[:])
    assert not x.is_set_to(x.pin_memory())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_shared_memory_shows_another_process_s_writes():
    x = wb.arange(4)[1:]
    assert not x.is_shared()
    assert x.share_memory_().data.is_shared()
    child = multiprocessing.get_context(START_METHOD).Process(target=x.add_, args=(10,))
    child.start()
    child.join()
    assert x.tolist() == [11, 12, 13]
