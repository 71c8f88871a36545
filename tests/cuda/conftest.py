"""The devices that these tests run on. Each fixture leaves the process as it found it.

`cuda` is a real GPU if there is one, and otherwise the simulator with a single thread. `any_cuda`
adds, without a GPU, the simulator with blocks of several threads and the mock driver.
"""

import contextlib
import importlib.util
import math
import sys
import warnings

import pytest

import workbench as wb
from support.mock_cuda import MockCuda
from workbench.kernels.cuda import devices, libraries, loader, memory, pinned
from workbench.kernels.cuda.gpu import Limits
from workbench.kernels.cuda.simulator import Simulator
from workbench.spec.caching import clear_plans

HAS_GPU = devices.device_count() > 0 and not devices.is_simulated()
# Numba chooses between its compiler and its simulator when it is imported.
CAN_COMPILE = not devices.is_simulated()


@pytest.fixture(autouse=True)
def _needs_numba_cuda():
    if importlib.util.find_spec("numba_cuda") is None:
        pytest.skip('numba-cuda is not installed: pip install ".[cuda]"')


@pytest.fixture(autouse=True)
def _no_silent_fallback():
    """A test of compiled code would pass for the wrong reason if the code ran eagerly."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", wb.CompileWarning)
        yield


@pytest.fixture
def compiler():
    if not CAN_COMPILE:
        pytest.skip("numba-cuda cannot compile while NUMBA_ENABLE_CUDASIM is set")


@pytest.fixture
def fresh_devices(monkeypatch):
    """No device is open, and no plan refers to one."""
    monkeypatch.setattr(devices, "opened", {})
    monkeypatch.setattr(pinned, "_spare", {})
    monkeypatch.setattr(pinned, "_being_read", {})
    clear_plans()
    yield devices.opened
    clear_plans()


@contextlib.contextmanager
def simulated(opened, **options):
    opened[0] = Simulator(largest_loop=math.inf, **options)
    # Numba's simulator waits at a barrier by spinning, for a whole time slice.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def interpretable_ptx(kernel, capability):
    ptx = loader.ptx(kernel, capability)
    if "call.uni" in ptx:  # As float64 sine, pow and lgamma do.
        pytest.skip("the kernel compiles, but the PTX interpreter does not run calls")
    return ptx.encode()


@pytest.fixture
def install_mock(compiler, fresh_devices, monkeypatch):
    """A function that puts a `MockCuda` in place of NVIDIA's libraries."""
    installed = []

    def install(**options):
        installed.append(mock := MockCuda(**options))
        monkeypatch.setattr(libraries, "load_driver", lambda: mock.library)
        monkeypatch.setattr(libraries, "load_library", lambda name: mock.library)
        monkeypatch.setattr(loader, "machine_code", interpretable_ptx)
        # With a segment for each block, the mock notices an access past a block's end.
        monkeypatch.setattr(memory, "SMALL_SEGMENT", 0)
        monkeypatch.setattr(memory, "_MOST_PARTS", 1)
        forget_libraries()
        return mock

    def forget_libraries():
        libraries.driver.cache_clear()
        libraries.cublas.cache_clear()
        libraries.cublas_lt.cache_clear()

    yield install
    forget_libraries()
    assert not any(mock.errors for mock in installed)


@pytest.fixture
def mock(install_mock):
    installed = install_mock()
    devices.open_gpu(0).limits = Limits(threads=16, resident_blocks=4, max_blocks=3, warp=4)
    return installed


@pytest.fixture
def roomy_mock(mock):
    """With memory for the workspace that cuBLAS needs in a graph."""
    mock.total_memory += 32 << 20
    mock.free_memory += 32 << 20
    return mock


@pytest.fixture
def driver(request):
    """Something that has graphs: a real GPU, or else the mock."""
    if not HAS_GPU:
        request.getfixturevalue("roomy_mock")


@pytest.fixture(params=["gpu"] if HAS_GPU else ["simulator", "mock"])
def cuda_or_driver(request):
    request.getfixturevalue("driver" if request.param == "mock" else "cuda")


@pytest.fixture
def cuda(request):
    if HAS_GPU:
        yield
    else:
        with simulated(request.getfixturevalue("fresh_devices")):
            yield


@pytest.fixture(params=["gpu"] if HAS_GPU else ["thread", "blocks", "mock"])
def any_cuda(request):
    if request.param == "blocks":
        with simulated(request.getfixturevalue("fresh_devices"), limits=Limits(4, 3, 2)):
            yield
    else:
        yield request.getfixturevalue("mock" if request.param == "mock" else "cuda")
