"""DLPack, both ways, with PyTorch and NumPy."""

import weakref

import numpy as np
import pytest
import torch

import workbench as wb
from workbench.spec import dtypes

VIEWS = {
    "whole": lambda x: x,
    "strided": lambda x: x[1:, ::2].T,
    "scalar": lambda x: x[1, 2],
    "expanded": lambda x: x[:1].expand(2, 4),
    "empty": lambda x: x[:0],
}
each_dtype = pytest.mark.parametrize("type", dtypes.ALL, ids=lambda type: type.name)


def values(type):
    return (np.arange(12).reshape(3, 4) % 5 * (1 + 2j if type.is_complex else 1)).astype(type.numpy)


def assert_shared(ours, theirs):
    assert (str(ours.dtype), ours.shape, ours.tolist()) == (
        str(theirs.dtype),
        theirs.shape,
        theirs.tolist(),
    )
    if ours.numel():
        assert ours.data_ptr() == theirs.data_ptr()
        assert all(
            size == 1 or a == b
            for size, a, b in zip(ours.shape, ours.stride(), theirs.stride(), strict=True)
        )


@each_dtype
def test_to_torch(type):
    for view in VIEWS.values():
        ours = view(wb.from_numpy(values(type)))
        assert_shared(ours, torch.from_dlpack(ours))
        assert_shared(ours, torch.from_dlpack(ours.__dlpack__()))


@each_dtype
def test_from_torch(type):
    for view in VIEWS.values():
        theirs = view(torch.tensor(values(type).tolist(), dtype=getattr(torch, type.name)))
        assert_shared(wb.from_dlpack(theirs), theirs)
        assert_shared(wb.from_dlpack(torch.utils.dlpack.to_dlpack(theirs)), theirs)


@pytest.mark.parametrize("type", [each for each in dtypes.ALL if each is not wb.bfloat16], ids=str)
def test_numpy_round_trip(type):
    array = values(type)[1:, ::2].T
    back = np.from_dlpack(wb.from_dlpack(array))
    assert back.__array_interface__ == array.__array_interface__


def test_memory_lives_as_long_as_its_last_user():
    array = np.arange(4.0)
    alive = weakref.ref(array)
    view = torch.from_dlpack(wb.from_dlpack(array)[1:])
    unused = wb.from_dlpack(array).__dlpack__()
    del array
    assert view.tolist() == [1, 2, 3]
    del view
    assert alive() is not None
    del unused
    assert alive() is None


def test_read_only_memory_stays_read_only():
    ours = wb.from_dlpack(np.frombuffer(b"abcd", np.uint8))
    with pytest.raises(RuntimeError, match="read-only"):
        ours.zero_()
    assert not np.from_dlpack(ours).flags.writeable
    with pytest.raises(BufferError):
        ours.__dlpack__()


@pytest.mark.parametrize("library", [wb, torch])
def test_copies(library):
    ours, theirs = wb.ones(3), torch.ones(3)
    for source in (ours, theirs):
        library.from_dlpack(source, copy=True).zero_()
        assert source.tolist() == [1, 1, 1]
        assert library.from_dlpack(source, copy=False, device="cpu").data_ptr() == source.data_ptr()


@pytest.mark.parametrize("library", [wb, torch])
def test_refusals(library):
    x = library.ones(2)
    capsule = x.__dlpack__()
    library.from_dlpack(capsule)
    for error, attempt in [
        (RuntimeError, lambda: library.from_dlpack(capsule)),
        (BufferError, lambda: library.from_dlpack(library.ones(2, requires_grad=True))),
        (TypeError, lambda: x.__dlpack__(stream="default")),
        (AssertionError, lambda: x.__dlpack__(stream=1)),
        (ValueError, lambda: x.__dlpack__(dl_device=(2, 0), copy=False)),
        (ValueError, lambda: x.to("meta").__dlpack_device__()),
    ]:
        with pytest.raises(error):
            attempt()


def test_arrays_that_no_tensor_can_describe():
    unaligned = np.frombuffer(bytearray(9), np.float32, offset=1)
    for array in (np.ones(3)[::-1], unaligned):
        with pytest.raises(ValueError):
            wb.from_dlpack(array)
    with pytest.raises(RuntimeError, match="invalid capsule"):
        wb.from_dlpack([1.0])


def test_a_producer_from_before_dlpack_1():
    array = np.ones(2)

    class Old:
        __dlpack_device__ = array.__dlpack_device__

        def __dlpack__(self, stream=None):
            return array.__dlpack__()

    wb.from_dlpack(Old()).add_(1)
    assert array.tolist() == [2, 2]
