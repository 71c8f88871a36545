"""The thread pool, the kernel cache and memory, under what a notebook does to them."""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from support.interrupts import interrupt, moments
from workbench.kernels import cache
from workbench.kernels.cpu import host_memory

SCRIPT = """
import sys
import workbench as wb
assert wb.ones(2000).add(1).numpy().sum() == 4000
print("compiled" if "numba" in sys.modules else "cached")
"""


def python(code, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    text = process.communicate(timeout=240)[0].strip()
    assert process.returncode == 0
    return text


@pytest.fixture
def four_threads():
    before = wb.get_num_threads()
    wb.set_num_threads(4)
    yield
    wb.set_num_threads(before)


def work(seed):
    x = wb.randn(300, 700, generator=wb.Generator().manual_seed(seed))
    return ((x @ x.T).tanh().sum(0) + x.softmax(1).sum(1)).sum().item()


@pytest.mark.usefixtures("four_threads")
def test_results_do_not_depend_on_the_thread_count():
    expected = work(0)
    for count in (1, 3):
        wb.set_num_threads(count)
        assert (wb.get_num_threads(), work(0)) == (count, expected)


@pytest.mark.usefixtures("four_threads")
def test_shared_scatters_and_columns_give_the_same_bits():
    x, places = wb.randn(3001, 301), wb.randint(5, (3001, 301))

    def compute():
        overlapping = x.detach().requires_grad_()
        overlapping.unfold(0, 3, 1).backward(x[2:, :, None].expand(-1, -1, 3))
        scattered = [x.scatter_add(dim, places, x) for dim in (0, 1)]
        sums = [x.sum(0), x.view(-1, 7).sum(0), x.view(-1, 43).softmax(0), x[0, :3].outer(x[1])]
        return [each.tobytes() for each in (*scattered, *sums, overlapping.grad, x[:, 0] @ x)]

    expected = compute()
    wb.set_num_threads(1)
    assert compute() == expected


def test_bad_thread_count():
    with pytest.raises(RuntimeError, match="1 to 256"):
        wb.set_num_threads(0)


@pytest.mark.usefixtures("four_threads")
def test_calls_from_several_python_threads():
    expected = [work(seed) for seed in range(6)]
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(work, list(range(6)) * 8)) == expected * 8


@pytest.mark.usefixtures("four_threads")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can fork safely")
def test_fork_while_another_thread_computes():
    expected, stop = [work(seed) for seed in range(3)], threading.Event()

    def keep_busy():
        while not stop.is_set():
            work(0)

    background = threading.Thread(target=keep_busy)
    background.start()
    try:
        context = multiprocessing.get_context("fork")
        for seed in range(3):
            child = context.Process(target=lambda s: os._exit(work(s) != expected[s]), args=(seed,))
            child.start()
            child.join(120)
            assert child.exitcode == 0
    finally:
        stop.set()
        background.join()


def test_processes_share_a_cache_and_survive_its_damage(tmp_path):
    racing = [python(SCRIPT, WORKBENCH_CACHE_DIR=tmp_path) for _ in range(2)]
    assert "compiled" in [output(process) for process in racing]
    assert output(python(SCRIPT, WORKBENCH_CACHE_DIR=tmp_path)) == "cached"
    for number, file in enumerate(sorted(tmp_path.iterdir())):
        content = file.read_bytes()
        file.write_bytes(
            [b"", content[:-9], content[:99] + b"\xff" * 9 + content[108:]][number % 3]
        )
    assert output(python(SCRIPT, WORKBENCH_CACHE_DIR=tmp_path)) == "compiled"
    assert output(python(SCRIPT, WORKBENCH_CACHE_DIR=tmp_path)) == "cached"


def test_a_cache_that_cannot_be_written_costs_only_a_rebuild(tmp_path, monkeypatch):
    # A file in the folder's place stops root too, which permissions would not.
    (tmp_path / "file").touch()
    monkeypatch.setenv("WORKBENCH_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert [cache.cached("key", lambda code=code: code) for code in (b"a", b"b")] == [b"a", b"b"]


def test_another_processor_gets_kernels_of_its_own():
    code = """
import numpy as np, workbench as wb
x = wb.randn(70, 90)
np.testing.assert_allclose((x @ x.T).numpy(), x.numpy() @ x.numpy().T, atol=1e-3)
np.testing.assert_allclose(x.exp().half().numpy(), np.exp(x.numpy()), 2e-3)
from workbench.kernels.cpu import processor
print(processor.vector_registers()[1])
"""
    assert output(python(code, NUMBA_CPU_NAME="generic")) == "16"


def test_importing_and_a_first_small_cell_load_nothing_heavy():
    code = """
import sys, workbench as wb
repr(wb.tensor([1.0, 2.0]) * 2 + wb.arange(2))
heavy = "numba", "llvmlite", "scipy", "ml_dtypes", "IPython", "torch"
print([name for name in heavy if name in sys.modules])
"""
    assert output(python(code, WORKBENCH_ALWAYS_COMPILE=0)) == "[]"


def test_memory_is_freed_at_once_without_the_garbage_collector():
    gc.disable()
    try:
        x = wb.ones(1000, requires_grad=True)
        y = x * 2
        y[1:].add_(y.sin()[1:]).tanh_()
        z = y.exp()
        (grad,) = wb.autograd.grad(z.sum(), z, create_graph=True)
        watched = [weakref.ref(each._storage) for each in (x, y, z)] + [weakref.ref(z._node)]
        del x, y, z, grad
        assert [each() for each in watched] == [None] * 4
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "make",
    [
        lambda: wb.empty(10),
        lambda: wb.empty(10_000),
        lambda: wb.empty(100_000),
        lambda: wb.from_dlpack(np.ones(3)),
    ],
)
def test_no_destructor_trips_over_an_interrupted_allocation(make):
    make()
    for moment in moments(make, 1000):
        assert interrupt(make, moment) == moment


def test_an_array_keeps_its_tensors_memory():
    values = wb.full((10_000,), 3.0).numpy()
    wb.full((10_000,), 4.0)
    assert np.all(values == 3)


def test_the_pool_of_spare_blocks_is_bounded():
    held = [wb.empty(10_000_000) for _ in range(12)]
    del held
    assert host_memory.spare_bytes() <= host_memory.POOL_LIMIT


def test_memory_stays_flat_while_training():
    model = wb.nn.Sequential(wb.nn.Linear(8, 64), wb.nn.Tanh(), wb.nn.Linear(64, 3))
    optimizer = wb.optim.Adam(model.parameters())
    x, y = wb.randn(32, 8), wb.randint(3, (32,))

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            wb.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()

    train(300)
    tracemalloc.start()
    gc.disable()
    try:
        train(2000)  # Until Python's own lists of spare tuples are full.
        before = tracemalloc.get_traced_memory()[0]
        train(1000)
        assert tracemalloc.get_traced_memory()[0] - before < 8000
    finally:
        gc.enable()
        tracemalloc.stop()
