"""What tutorials start with: looking for a GPU, setting flags, importing by long paths."""

import contextlib
import copy
import importlib

import pytest

import workbench as wb
from workbench import nn


@pytest.fixture(params=[0, 1])
def gpus(request, monkeypatch):
    monkeypatch.setattr(wb.cuda.devices, "device_count", lambda: request.param)
    return request.param


def test_looking_for_a_gpu(gpus):
    assert not (wb.backends.mps.is_available() or wb.mps.is_available() or wb.xpu.is_available())
    assert wb.accelerator.is_available() == gpus
    assert wb.accelerator.current_accelerator() == (wb.device("cuda") if gpus else None)


def test_flags_can_be_set(monkeypatch):
    monkeypatch.setattr(wb.backends.cudnn, "benchmark", True)
    monkeypatch.setattr(wb.backends.cuda.matmul, "allow_tf32", True)
    for precision in ("medium", "highest"):
        wb.set_float32_matmul_precision(precision)
        assert wb.get_float32_matmul_precision() == precision


@pytest.mark.filterwarnings("error")
def test_only_the_cpu_is_promised_to_be_deterministic(gpus):
    if gpus:
        with pytest.raises(NotImplementedError, match="no fixed order"):
            wb.use_deterministic_algorithms(True)
        with pytest.warns(UserWarning, match="no fixed order"):
            wb.use_deterministic_algorithms(True, warn_only=True)
    wb.use_deterministic_algorithms(not gpus)


def test_autocast_for_a_gpu_that_may_be_absent(gpus):
    with contextlib.nullcontext() if gpus else pytest.warns(match="CUDA is not"):
        assert wb.cuda.amp.autocast()(wb.is_autocast_enabled)() == gpus


@pytest.mark.parametrize(
    "path",
    [
        "cuda.amp.GradScaler",
        "distributions.bernoulli.Bernoulli",
        "distributions.categorical.Categorical",
        "optim.adamw.AdamW",
        "random.manual_seed",
    ],
)
def test_long_import_paths(path):
    module, name = f"workbench.{path}".rsplit(".", 1)
    assert getattr(importlib.import_module(module), name) is eval(f"wb.{path}")


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("hub.load", "load_state_dict_from_url"),
        ("distributions.Zipf", "$"),
    ],
)
def test_a_missing_name_gives_the_way_round(path, advice):
    with pytest.raises(AttributeError, match=f"not implemented.*{advice}"):
        eval(f"wb.{path}")


@pytest.mark.filterwarnings("error")
def test_a_module_compiles_in_place():
    model, x = nn.Linear(3, 2), wb.randn(4, 3)
    expected = model(x)
    assert model.compile(fullgraph=True) is None
    twin = copy.deepcopy(model)
    nn.init.zeros_(twin.weight)
    for _ in range(2):
        wb.testing.assert_close(model(x), expected)
        wb.testing.assert_close(twin(x), model.bias.expand(4, 2))
    assert (type(model), list(model.state_dict())) == (nn.Linear, ["weight", "bias"])
    assert model.forward.explain().reasons == ["Compiled because it is the first call."]


def test_binary_cross_entropy_checks_its_operands_and_compiles():
    loss, half = nn.BCELoss(), wb.full((3,), 0.5)
    compiled = wb.compile(loss, fullgraph=True)
    wb.testing.assert_close(compiled(half, half), -half[0].log())
    for value in (-0.1, 1.1, wb.nan):
        wrong = wb.tensor([0, value, 1])
        for name, operands in ("input", (wrong, half)), ("target", (half, wrong)):
            with pytest.raises(RuntimeError, match=f"{name} should be between 0 and 1"):
                loss(*operands)
            with pytest.raises(RuntimeError, match="between 0 and 1"):
                compiled(*operands)
