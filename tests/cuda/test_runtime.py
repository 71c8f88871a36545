"""`wb.cuda`, and sharing CUDA memory."""

import copy
import gc
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from workbench.doctor import checks
from workbench.kernels.cuda import devices, libraries
from workbench.kernels.cuda.simulator import Simulator
from workbench.spec import dtypes


def test_without_a_driver(monkeypatch, fresh_devices):
    def no_library(name):
        raise OSError(name)

    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    monkeypatch.setattr(libraries.ctypes, "CDLL", no_library)
    libraries.driver.cache_clear()
    assert (wb.cuda.is_available(), wb.cuda.device_count(), wb.cuda.memory_allocated()) == (
        False,
        0,
        0,
    )
    wb.cuda.empty_cache()
    for attempt in (lambda: wb.zeros(0, device="cuda"), wb.ones(1).cuda, wb.cuda.synchronize):
        with pytest.raises(RuntimeError, match="no NVIDIA driver .* NUMBA_ENABLE_CUDASIM=1"):
            attempt()


def test_the_simulator_is_chosen_by_its_variable():
    """Here large loops run as CPU kernels, and a user's own kernel runs on Numba's threads."""
    script = """if True:
        import workbench as wb
        from numba import cuda

        @cuda.jit
        def square(x):
            x[cuda.grid(1)] **= 2

        assert wb.cuda.is_available() and wb.cuda.get_device_name() == "Simulator"
        x = wb.arange(5000, device="cuda")
        square[2, 2](x)
        assert x[:5].tolist() == [0, 1, 4, 9, 4] and x.argsort(stable=True)[2].item() == 2
        x[x + 1]
        try:
            wb.cuda.synchronize()
        except IndexError:
            print(x.device, x.sum().item())
    """
    environment = {
        **os.environ,
        "NUMBA_ENABLE_CUDASIM": "1",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.stdout == f"cuda:0 {sum(range(5000)) + 8}\n", done.stderr


def test_a_users_kernel_shares_memory(cuda):
    if devices.open_gpu(0).name == "Simulator":
        pytest.skip("needs a GPU")
    from numba import cuda

    @cuda.jit
    def square(x):
        x[cuda.grid(1)] **= 2

    x = wb.arange(8.0, device="cuda")
    square[1, 4](x[::2])
    assert x.tolist() == [0, 1, 4, 3, 16, 5, 36, 7]
    array = cuda.to_device(np.ones(2))
    wb.as_tensor(array).add_(1)
    assert array.copy_to_host().tolist() == [2, 2]


def test_numba_understands_a_tensor_as_a_kernel_argument(compiler, cuda):
    from cuda.core.utils import StridedMemoryView
    from numba import types
    from numba.cuda.typing.typeof import typeof

    x = wb.empty(4, 6, device="cuda")[1:, ::2]
    assert typeof(x) == types.Array(types.float32, 2, "A")
    view = StridedMemoryView.from_dlpack(x, stream_ptr=0)  # As Numba's launch does.
    assert (view.ptr, view.shape, view.strides) == (x.data_ptr(), (3, 3), (6, 2))


def test_memory_statistics(cuda):
    gc.collect()
    wb.cuda.empty_cache()
    wb.cuda.reset_peak_memory_stats()
    before, reserved = wb.cuda.memory_allocated(), wb.cuda.memory_reserved()
    x = wb.empty(1000, device="cuda")
    view, address = x[3:], x.data_ptr()
    del x
    assert wb.cuda.memory_allocated() == before + 4096
    del view
    assert (wb.cuda.memory_allocated(), wb.cuda.max_memory_allocated()) == (before, before + 4096)
    assert wb.empty(1001, device="cuda").data_ptr() == address
    assert before + 4096 <= wb.cuda.memory_reserved() <= reserved + (2 << 20)
    wb.cuda.empty_cache()
    assert wb.cuda.memory_reserved() == reserved
    with pytest.raises(ValueError, match="Expected a cuda device"):
        wb.cuda.memory_allocated("cpu")


def test_data_shares_device_memory_and_keeps_it_alive(cuda):
    gc.collect()
    before = wb.cuda.memory_allocated()
    weight = wb.nn.Parameter(wb.ones(2, device="cuda"))
    weight.data.add_(1)
    weight.data = weight.data
    data, duplicate = weight.data, copy.deepcopy(weight)
    weight.data = wb.zeros(2, device="cuda")
    assert (weight.tolist(), data.tolist(), duplicate.tolist()) == ([0, 0], [2, 2], [2, 2])
    assert wb.cuda.memory_allocated() == before + 3 * 512
    del weight, data, duplicate
    assert wb.cuda.memory_allocated() == before


def test_out_of_memory_leaves_the_device_usable(cuda):
    with pytest.raises(wb.cuda.OutOfMemoryError, match="CUDA out of memory. Tried to allocate"):
        wb.empty(wb.cuda.mem_get_info()[1], device="cuda")
    assert wb.ones(2, device="cuda").tolist() == [1, 1]


def test_events(cuda):
    start, end = wb.cuda.Event(enable_timing=True), wb.cuda.Event(enable_timing=True)
    with pytest.raises(ValueError, match="must be recorded"):
        start.elapsed_time(end)
    start.record()
    end.record()
    end.synchronize()
    assert end.query() and start.elapsed_time(end) >= 0
    with pytest.raises(ValueError, match="enable_timing=True"):
        start.elapsed_time(wb.cuda.Event())


def test_more_elements_than_32_bits_can_count(cuda):
    if devices.open_gpu(0).name == "Simulator" or wb.cuda.mem_get_info()[0] < 6 << 30:
        pytest.skip("needs a GPU with 6 GiB free")
    x = wb.ones(2**31 + 5, dtype=wb.uint8, device="cuda")
    x[-1] = 7
    assert (x.sum().item(), x.argmax().item()) == (2**31 + 11, 2**31 + 4)


def test_strides_beyond_32_bits(cuda):
    x = wb.empty(2**31 + 8, dtype=wb.uint8, device="cuda")
    x[:: 2**30 + 1] = 3
    x[2 : 2**31 + 3 : 2**31].fill_(5)
    assert (x[2**30 + 1].item(), x[2**31 + 2].item(), x[:: 2**30 + 1].sum().item()) == (3, 5, 11)


def exported(tensor, **changes):
    return SimpleNamespace(
        __cuda_array_interface__={**tensor.__cuda_array_interface__, **changes}, of=tensor
    )


@pytest.mark.parametrize("type", dtypes.ALL, ids=lambda type: type.name)
def test_both_protocols_share_memory(cuda, type):
    x = wb.zeros(3, 4, dtype=type, device="cuda")[1:, ::2].T
    assert x.__dlpack_device__() == (2, 0)
    for shared in (wb.as_tensor(exported(x)), wb.from_dlpack(x.__dlpack__(max_version=(1, 0)))):
        assert (shared.dtype, shared.device, shared.stride()) == (type, x.device, x.stride())
        x.zero_()
        shared[0].fill_(1)
        assert x.tolist() == [[1, 1], [0, 0]]


def test_the_array_interface(cuda):
    x = wb.zeros(2, 3, device="cuda")
    assert x.__cuda_array_interface__ == {
        "version": 3,
        "shape": (2, 3),
        "strides": None,
        "typestr": "<f4",
        "data": (x.data_ptr(), False),
        "stream": 1,
    }
    assert wb.as_tensor(exported(x[:0])).shape == (0, 3)
    assert not hasattr(x.cpu(), "__cuda_array_interface__")
    with pytest.raises(RuntimeError, match="read-only"):
        wb.as_tensor(exported(x, data=(x.data_ptr(), True))).add_(1)
    with pytest.raises(RuntimeError, match="requires grad"):
        x.requires_grad_().__cuda_array_interface__


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"strides": (-12, 4)}, ValueError),
        ({"strides": (12, 2)}, ValueError),
        ({"data": (0, False)}, ValueError),
        ({"typestr": ">f4"}, ValueError),
        ({"typestr": "<M8"}, TypeError),
        ({"stream": 0}, ValueError),
        ({"mask": object()}, NotImplementedError),
    ],
)
def test_arrays_that_cannot_be_shared(cuda, changes, error):
    with pytest.raises(error):
        wb.as_tensor(exported(wb.zeros(2, 3, device="cuda"), **changes))


def test_a_capsule_keeps_device_memory_alive(cuda):
    gc.collect()
    before = wb.cuda.memory_allocated()
    shared = wb.from_dlpack(wb.ones(2, device="cuda").__dlpack__())
    assert wb.cuda.memory_allocated() == before + 512
    assert np.from_dlpack(shared, device="cpu").tolist() == [1, 1]
    del shared
    assert wb.cuda.memory_allocated() == before


@pytest.mark.parametrize("type", dtypes.RARE, ids=lambda type: type.name)
def test_rarer_dtypes_are_converted_on_the_device(cuda, type):
    x = wb.tensor([0.3, 1.0, 7.0, 200.0])
    assert x.cuda().to(type).cfloat().tolist() == x.to(type).cfloat().tolist()


@pytest.mark.parametrize("name", checks.CHECKS)
def test_the_doctors_checks_pass(request, name):
    if not devices.device_count() or devices.is_simulated():
        request.getfixturevalue("fresh_devices")[0] = Simulator()
    checks.compare(checks.CHECKS[name])
