"""Real archives give the outputs, gradients and buffers that PyTorch recorded."""

import numpy as np
import pytest

import workbench as wb
from support.script_archives import reloaded
from support.shared_files import shared_file
from workbench import nn

CASES = {
    "resnet_traced": ["ones", "noise"],
    "resnet_scripted": ["ones", "noise", "train"],
    "control_flow": ["default", "masked", "summary"],
    "encoder_traced": ["traced_shape", "other_shape"],
    "lstm_scripted": ["default", "state"],
    "shakespeare": None,
}


def load(name, **options):
    file = "shakespeare.pt.zip" if name == "shakespeare" else f"generated/{name}.pt"
    return wb.jit.load(shared_file(f"fixtures/torchscript/{file}"), **options)


def flattened(value, key):
    if isinstance(value, dict | tuple | list):
        for part, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(each, f"{key}/{part}")
    else:
        yield key, value


def nested(recorded, key):
    if key in recorded:
        array = recorded[key]
        return wb.tensor(array) if array.ndim else array.item()
    parts = {name[len(key) + 1 :].split("/")[0] for name in recorded if name.startswith(key + "/")}
    return tuple(nested(recorded, f"{key}/{part}") for part in sorted(parts))


def inputs_of(recorded, name, case):
    if not name.startswith("resnet"):
        return nested(recorded, f"{case}/in")
    noise = np.random.RandomState(0).standard_normal((1, 3, 224, 224)).astype("float32")
    return (wb.ones(1, 3, 224, 224) if case == "ones" else wb.tensor(noise),)


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_recorded_results(name, is_saved_again):
    with np.load(shared_file(f"fixtures/torchscript/generated/{name}.npz")) as file:
        recorded = dict(file)
    cases = sorted({key.partition("/")[0] for key in recorded})
    assert cases == sorted(CASES[name] or cases)
    for case in cases:
        m = load(name, map_location="cpu")
        m = (reloaded(m) if is_saved_again else m).train(case == "train")
        assert m.unsupported_ops() == []
        output = (m.summary if case == "summary" else m)(*inputs_of(recorded, name, case))
        found = dict(flattened(output, f"{case}/out"))
        if any(key.startswith(f"{case}/grad/") for key in recorded):
            (output[0] if isinstance(output, tuple) else output).sum().backward()
        found |= {f"{case}/grad/{key}": each.grad for key, each in m.named_parameters()}
        found |= {f"{case}/buffer/{key}": each for key, each in m.named_buffers()}
        for key, expected in recorded.items():
            if key.startswith(f"{case}/") and "/in/" not in key:
                array = found[key].detach().numpy()
                np.testing.assert_allclose(array, expected, 1e-4, 1e-4, err_msg=key, strict=True)


def test_an_archive_from_a_gpu_asks_for_map_location():
    if not wb.cuda.is_available():
        with pytest.raises(RuntimeError, match='map_location="cpu"'):
            load("shakespeare")


def test_a_raise_in_an_archive_keeps_its_class_and_shows_its_line():
    with pytest.raises(ValueError, match=r"(?s)expected 2 dimensions, got 1.*RaiseException.*\^"):
        load("control_flow")(wb.ones(4))


def test_the_weights_of_an_lstm_stay_its_parameters():
    m = load("lstm_scripted").double()
    assert m.lstm._flat_weights[0] is m.lstm.weight_ih_l0
    assert isinstance(m.lstm.weight_ih_l0, nn.Parameter)
    assert (m.lstm.hidden_size, m.lstm.original_name) == (8, "LSTM")
    assert m.lstm(wb.ones(1, 2, 5).double())[0].dtype is wb.float64


def test_fine_tuning_within_a_new_model_that_is_then_saved():
    model = nn.Sequential(load("control_flow"), nn.Linear(4, 1))
    x, optimizer = wb.randn(5, 4), wb.optim.SGD(model.parameters(), lr=0.01)
    before = model(x).square().mean()
    before.backward()
    optimizer.step()
    assert model(x).square().mean() < before
    assert reloaded(wb.jit.script(model))(x).allclose(model(x))
