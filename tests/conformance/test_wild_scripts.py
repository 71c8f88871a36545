"""Whole models, scripted and traced by each library, and then loaded and run by the other."""

import importlib.util
import re
from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch

import workbench as wb
from support import wild_models
from support.opinfo.conversion import Converter
from support.script_calls import assert_same, flat, to_pytorch, to_workbench

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = [
    (name, way)
    for name in wild_models.MODELS
    for way in ("script", "trace")
    if (name, way) != ("GreedyDecoder", "trace")
]


@pytest.fixture(scope="module")
def our_models(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "our_wild_models.py"
    source = Path(wild_models.__file__).read_text().replace("from torch", "from workbench")
    path.write_text(re.sub(r"(?m)^import torch$", "import workbench as torch", source))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.MODELS


def compiled(library, way, model, example):
    if way == "script":
        return library.jit.script(model)
    return library.jit.trace(model, example, check_trace=False, strict=False)


def tensors(result):
    if isinstance(result, dict | list | tuple):
        items = result.values() if isinstance(result, dict) else result
        return [leaf for each in items for leaf in tensors(each)]
    return [result] if getattr(result, "requires_grad", False) else []


def behaviour(model, inputs):
    """The results of two calls, the gradients of the second, and the state after them."""
    first = flat(model(*inputs))
    second = model(*inputs)
    sum(each.sin().sum() for each in tensors(second)).backward()
    gradients = [each.grad for _, each in sorted(model.named_parameters())]
    return first, second, gradients, [each for _, each in sorted(model.state_dict().items())]


@pytest.mark.parametrize(("name", "way"), CASES)
def test_their_file_runs_here(name, way):
    torch.manual_seed(0)
    kind = wild_models.MODELS[name]
    model = kind().train(way == "script")
    loaded = to_workbench(script := compiled(torch, way, model, kind.example(2)))
    # PyTorch's own trace of a packed sequence holds for one batch size only.
    inputs = kind.example(2 if name == "Tagger" else 3)
    ours = Converter(wb)(inputs)
    assert_same(behaviour(loaded, ours), behaviour(script, inputs), 1e-3)
    assert all("nested" in op or "padded_tensor" in op for op in loaded.unsupported_ops())
    # This is where PyTorch's attention layers switch to their fused operators.
    with torch.no_grad(), wb.no_grad():
        again = to_pytorch(loaded.eval())
        assert_same(loaded(*ours), wanted := script.eval()(*inputs), 1e-3)
        assert_same(again(*inputs), wanted, 1e-3)


@pytest.mark.parametrize(("name", "way"), CASES)
def test_our_file_runs_there(name, way, our_models):
    wb.manual_seed(0), torch.manual_seed(0)
    model = our_models[name]().train(way == "trace")
    script = compiled(wb, way, model, our_models[name].example(2))
    theirs, eager = to_pytorch(script), wild_models.MODELS[name]().train(way == "trace")
    eager.load_state_dict(theirs.state_dict())
    inputs = wild_models.MODELS[name].example(2 if name == "Tagger" else 3)
    wanted = behaviour(eager, inputs)
    assert_same(behaviour(theirs, inputs), wanted, 1e-3)
    assert_same(behaviour(script, Converter(wb)(inputs)), wanted, 1e-3)
