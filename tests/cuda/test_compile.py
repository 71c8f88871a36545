"""Compiled code, lazy mode and scripts on CUDA give what eager code gives on the CPU."""

import copy
import os
from functools import partial
from unittest.mock import patch

import pytest

import workbench as wb
from benchmarks import models
from support import programs
from support.script_archives import saved
from support.training import training_step
from workbench import nn
from workbench.compiler import hot_blocks
from workbench.kernels.cuda import loader

IS_FULL = os.environ.get("WORKBENCH_FULL") == "1"
assert_close = partial(wb.testing.assert_close, rtol=1e-4, atol=1e-4, check_device=False)


def network(name):
    """A model, and a function that draws a batch for it."""
    wb.manual_seed(0)
    if name == "mlp":
        model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Dropout(0.25), nn.Linear(6, 3))
        return model, lambda: (wb.randn(5, 4), wb.randint(3, (5,)))
    if name == "cnn":
        layers = nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2)
        model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 3))
        return model, lambda: (wb.randn(2, 1, 4, 4), wb.randint(3, (2,)))
    model = models.gpt(wb, vocabulary=5, length=3, width=4, heads=2, depth=1)
    return model, lambda: (wb.randint(5, (2, 3)), wb.randint(5, (6,)))


def adam_step(model):
    # A bias before a norm has a gradient of pure rounding error, which a smaller eps would magnify.
    optimizer = wb.optim.Adam(model.parameters(), lr=0.02, eps=1e-3)
    return training_step(model, optimizer), optimizer


def trained(name, device, wrap):
    model, batch = network(name)
    step, optimizer = adam_step(model.to(device))
    step, losses = wrap(step), []
    for _ in range(4):
        losses.append(step(*(x.to(device) for x in batch())))
        optimizer.param_groups[0]["lr"] *= 0.5
    return step, (losses, model.state_dict(), [each.grad for each in model.parameters()])


@pytest.mark.parametrize("name", ["mlp", "cnn", "gpt"])
def test_training(cuda_or_driver, name):
    step, found = trained(name, "cuda", wb.compile)
    # Only on the same device does dropout draw the same numbers.
    assert_close(found, trained(name, "cuda" if name == "mlp" else "cpu", lambda step: step)[1])
    assert found[0][-1].is_cuda and step.explain().reasons[1:] == []


def test_training_lazily(cuda_or_driver):
    _, found = trained("mlp", "cuda", wb.lazy.mode())
    assert_close(found, trained("mlp", "cuda", lambda step: step)[1])


@pytest.mark.parametrize("name", ["mlp", "cnn", "gpt"])
def test_fused_float32_kernels_assemble_and_hold_no_float64(roomy_mock, monkeypatch, name):
    kernels, load = [], loader.machine_code
    monkeypatch.setattr(loader, "machine_code", lambda x, at: kernels.append(x) or load(x, at))
    step, _ = trained(name, "cuda", wb.compile)
    assert len(step.explain().after.nodes) < len(step.explain().before.nodes)
    assert kernels and not any(".f64" in loader.ptx(kernel, (9, 0)) for kernel in kernels)
    monkeypatch.undo()
    longest = sorted(kernels, key=lambda kernel: -len(kernel.source))[: None if IS_FULL else 3]
    assert all(loader.machine_code(kernel, (9, 0)).startswith(b"\x7fELF") for kernel in longest)


def test_a_compiled_module_is_differentiable(cuda_or_driver):
    model, batch = network("mlp")
    compiled = wb.compile(copy.deepcopy(model.cuda()))
    for seed in range(3):
        x, _ = batch()
        for module in (model, compiled):
            wb.manual_seed(seed)
            module(x.cuda()).square().sum().backward()
    assert_close(*([x.grad for x in module.parameters()] for module in (compiled, model)))


def test_transfers_within_a_function(cuda_or_driver):
    def function(x, w, scale):
        there = x.to(w.device) * scale
        back = ((there @ w).relu() @ w).cpu() + x
        return back, back.to(w.device).sum()

    compiled = wb.compile(function)
    for _ in range(3):
        x, w, scale = wb.randn(2, 3), wb.randn(3, 3), wb.randn(())
        found = compiled(x, w.cuda(), scale)
        assert [each.device.type for each in found] == ["cpu", "cuda"]
        assert_close(found, function(x, w, scale))


@pytest.mark.filterwarnings("ignore:.*run on the CPU")
def test_a_host_routine_between_two_graphs(cuda_or_driver):
    def function(x):
        spectrum = wb.view_as_real(wb.fft.fft((x @ x).relu() @ x)).sum(-1)
        return (spectrum @ x).relu() @ x

    compiled = wb.compile(function)
    for _ in range(3):
        x = wb.randn(3, 3)
        assert_close(compiled(x.cuda()), function(x))


def observed_on_cuda(function, seed):
    """`programs.observe`, with the inputs on the GPU."""
    inputs = [x.detach().cuda().requires_grad_(x.requires_grad) for x in programs.inputs(seed)]
    randn = wb.randn
    with (
        patch.object(programs, "inputs", lambda seed: inputs),
        # A GPU's random numbers are not the CPU's.
        patch.object(wb, "rand_like", wb.ones_like),
        patch.object(wb, "randn", lambda *size, **more: randn(*size, **more).cuda()),
    ):
        return programs.observe(function, seed)


# These three need no float64 routine, which the mock could not run.
@pytest.mark.parametrize("seed", range(60) if IS_FULL else (2, 5, 6))
def test_random_program(cuda_or_driver, seed):
    function, source = programs.random_function(seed)
    compiled = wb.compile(function)
    for values in range(seed, seed + 3):
        with patch.object(wb, "rand_like", wb.ones_like):
            expected = programs.observe(function, values)
        found = observed_on_cuda(compiled, values)
        assert_close(found, expected, rtol=1e-9, atol=1e-9, msg=lambda text: f"{text}\n{source}")


def lazily(function):
    def run(*arguments):
        with wb.lazy.mode():
            function(*arguments)
        wb.cuda.synchronize()

    return run


MODES = {"eager": lambda function: function, "compiled": wb.compile, "lazy": lazily}


@pytest.mark.parametrize("mode", MODES)
def test_a_bad_index_stops_a_handwritten_update(cuda_or_driver, mode):
    def learn(table, indices):
        table.grad = None
        table[indices].square().sum().backward()
        with wb.no_grad():
            table -= table.grad / 4

    start, step = wb.arange(6.0).view(3, 2), MODES[mode](learn)
    table, twin = (start.clone().to(place).requires_grad_() for place in ("cuda", "cpu"))
    for index in (3, 1, -(2**40), 2, 2, 2**62, 0):
        if 0 <= index < 3:
            step(table, wb.tensor([1, index], device="cuda"))
            learn(twin, wb.tensor([1, index]))
        else:
            with pytest.raises(IndexError, match="queued earlier"):
                step(table, wb.tensor([1, index], device="cuda"))
        assert_close(table, twin)


@pytest.mark.parametrize("mode", ["eager", "compiled"])
@pytest.mark.parametrize("is_outside", [False, True])
def test_a_bad_label_changes_no_parameter_or_state(cuda_or_driver, mode, is_outside):
    model, batch = network("mlp")
    step, optimizer = adam_step(model.cuda())
    step, (x, y) = MODES[mode](step), (each.cuda() for each in batch())
    bad = wb.tensor([0, 1, 2**40, -7, 3], device="cuda")
    for _ in range(3):
        step(x, y)
        before = copy.deepcopy((model.state_dict(), optimizer.state_dict()["state"]))
        with pytest.raises(IndexError, match="queued earlier"):
            step(x[bad], y) if is_outside else step(x, bad)
        assert_close((model.state_dict(), optimizer.state_dict()["state"]), before, rtol=0, atol=0)


@pytest.mark.parametrize("mode", MODES)
def test_nothing_is_written_through_a_bad_index(cuda, mode):
    table, bad = wb.zeros(3, device="cuda"), wb.tensor([1, 3], device="cuda")
    write = MODES[mode](lambda: table.index_fill_(0, bad, 7.0))
    for _ in range(3):
        with pytest.raises(IndexError):
            write()
        assert table.tolist() == [0, 0, 0]


def test_lazy_mode_does_not_lose_an_earlier_fault(cuda):
    x, bad = wb.ones(3, device="cuda"), wb.tensor([7], device="cuda")
    for _ in range(6):
        with pytest.raises(IndexError):
            x[bad]
            lazily(lambda: x.mul_(2).add_(1))()
    assert x.tolist() == [1, 1, 1]


def test_explain_shows_the_cuda_source(cuda):
    compiled = wb.compile(lambda x: (x * 2 + 1).relu())
    compiled(wb.ones(3, device="cuda"))
    (kernel,) = compiled.explain().kernels
    assert "cuda.threadIdx.x" in kernel.source
    assert "cuda.threadIdx.x" in repr(compiled.explain())


def test_a_loaded_script_module(cuda_or_driver, monkeypatch):
    monkeypatch.setattr(hot_blocks, "CALLS_BEFORE_COMPILING", 1)
    model, batch = network("mlp")
    archive = saved(wb.jit.script(model.eval()))
    for loaded in (wb.jit.load(archive, map_location="cuda"), wb.jit.load(archive).cuda()):
        for _ in range(4):
            x, _ = batch()
            found = loaded(x.cuda())
            assert found.is_cuda
            assert_close(found, model(x))


def test_lazy_mode_does_not_lose_a_late_fault(cuda):
    x, bad = wb.ones(3, device="cuda"), wb.tensor([7], device="cuda")
    with pytest.raises(IndexError), wb.lazy.mode():
        (x[bad].cpu() + 1).tolist()
    with wb.lazy.mode():
        y = x + 1
    wb.cuda.synchronize()
    assert not wb.lazy.is_pending(y)
