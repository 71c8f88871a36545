"""A little of everything that depends on the system, in few kernels: they compile slowly under an
emulator, where this is the sample that always runs."""

import numpy as np
import pytest

import workbench as wb
from workbench import nn
from workbench.utils.data import DataLoader


@pytest.fixture
def two_threads(request):
    before = wb.get_num_threads()
    request.addfinalizer(lambda: wb.set_num_threads(before))
    wb.set_num_threads(2)


@pytest.mark.usefixtures("two_threads")
def test_a_compiled_step_trains_as_numpy_does():
    rng = np.random.default_rng(0)
    x, y, w = (rng.standard_normal(s, np.float32) for s in [(600, 64), (600, 10), (64, 10)])
    inputs, targets, weight = wb.tensor(x), wb.tensor(y), nn.Parameter(wb.tensor(w / 8))
    optimizer, w = wb.optim.SGD([weight], lr=0.5), w / 8

    @wb.compile
    def step():
        optimizer.zero_grad()
        ((inputs @ weight).tanh() - targets).square().mean().backward()
        optimizer.step()

    for _ in range(3):
        step()
        out = np.tanh(x @ w)
        w = w - 0.5 * x.T @ (2 * (out - y) * (1 - out**2) / y.size)
    np.testing.assert_allclose(weight.detach().numpy(), w, atol=1e-5)


@pytest.mark.usefixtures("two_threads")
def test_threads_share_a_loop_that_calls_the_c_library():
    x = np.linspace(-9, 9, 200_000, dtype=np.float32)
    np.testing.assert_allclose(wb.hypot(wb.tensor(x), wb.tensor(x)), np.hypot(x, x), 1e-6)


@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
def test_a_mapped_file_is_saved_over(tmp_path, suffix):
    path = tmp_path / f"mon modèle{suffix}"
    wb.save({"x": wb.tensor([1, 2])}, path)
    mapped = wb.load(path, mmap=True)
    wb.save({"x": wb.tensor([3])}, path)
    assert (mapped["x"].tolist(), wb.load(path)["x"].tolist()) == ([1, 2], [3])


def test_a_spawned_worker_takes_a_local_function():
    options = {"collate_fn": lambda numbers: wb.tensor(sum(numbers)), "num_workers": 1}
    loader = DataLoader(range(5), 2, multiprocessing_context="spawn", **options)
    assert [batch.item() for batch in loader] == [1, 5, 4]
