"""Models that MXNet 1.9.1 saved and ran, and public graphs in the older layouts."""

import json

import numpy as np
import pytest

import workbench as wb
from support.shared_files import shared_file
from workbench import sym

MODELS = ["mlp2", "lenet", "resblock", "arith", "linreg"]
ZOO = ["zoo/resnet18_v1", "zoo/squeezenet_v1.1", "zoo/save_000800"]


def fixture(name):
    return shared_file(f"fixtures/mxnet/{name}")


def recorded(model, prefix):
    with np.load(fixture(f"{model}.npz")) as arrays:
        return {k.split(":")[1]: arrays[k] for k in arrays if k.startswith(f"{prefix}:")}


def assert_recorded(tensors, model, prefix):
    expected = recorded(model, prefix)
    found = tensors if isinstance(tensors, dict) else {str(i): x for i, x in enumerate(tensors)}
    assert found.keys() == expected.keys()
    for key, array in expected.items():
        actual = found[key].detach().numpy()
        np.testing.assert_allclose(actual, array, rtol=1e-4, atol=1e-5, err_msg=key, strict=True)


def load(model):
    return sym.load(fixture(f"{model}-symbol.json")), sym.load_params(
        fixture(f"{model}-0000.params")
    )


@pytest.mark.parametrize("model", MODELS + ZOO)
def test_names_and_shapes(model):
    net = sym.load(fixture(f"{model}-symbol.json"))
    expected = json.loads(fixture(f"{model}-shapes.json").read_text())
    inputs, inner = dict(expected["inputs"]), net.get_internals()
    arguments, outputs, states = net.infer_shape(**inputs)
    for key, names, shapes in [
        ("arguments", net.list_arguments(), arguments),
        ("outputs", net.list_outputs(), outputs),
        ("auxiliary_states", net.list_auxiliary_states(), states),
        ("internals", inner.list_outputs(), inner.infer_shape(**inputs)[1]),
    ]:
        assert [[n, list(s)] for n, s in zip(names, shapes, strict=True)] == expected[key]
    assert sym.load_json(net.tojson()).tojson() == net.tojson()


@pytest.mark.parametrize("model", MODELS)
def test_outputs_gradients_and_states(model):
    net, params = load(model)
    args, states = ({k[4:]: v for k, v in params.items() if k[:3] == p} for p in ("arg", "aux"))
    args |= {name: wb.tensor(array) for name, array in recorded(model, "in").items()}
    grads = {name: wb.full_like(x, 7) for name, x in args.items()}
    run = net.bind("cpu", args, args_grad=grads, aux_states=states)
    assert_recorded(run.forward(is_train=False), model, "out")
    assert_recorded(run.forward(is_train=True), model, "train_out")
    heads = recorded(model, "head_grad")
    run.backward([heads[str(index)] for index in range(len(heads))])
    assert_recorded(grads, model, "grad")
    assert_recorded(states, model, "aux_after")


@pytest.mark.parametrize("model", MODELS)
def test_as_a_module(model):
    net, params = load(model)
    inputs = {k: wb.tensor(x, requires_grad=True) for k, x in recorded(model, "in").items()}
    module = net.to_module(params, inputs=list(inputs))

    def outputs():
        result = module(**inputs)
        return result if isinstance(result, tuple) else (result,)

    module.eval()
    assert_recorded(outputs(), model, "out")
    module.train()
    results, heads = outputs(), recorded(model, "head_grad")
    assert_recorded(results, model, "train_out")
    wb.autograd.backward(results, [wb.tensor(heads[str(i)]) for i in range(len(heads))])
    leaves = inputs | dict(module.named_parameters())
    grads = {k: wb.zeros_like(x) if x.grad is None else x.grad for k, x in leaves.items()}
    assert_recorded(grads, model, "grad")
    assert_recorded(dict(module.named_buffers()), model, "aux_after")


@pytest.mark.parametrize("model", MODELS)
def test_files_are_written_as_mxnet_wrote_them(model, tmp_path):
    net, params = load(model)
    sym.save_params(tmp_path / "again", params)
    assert (tmp_path / "again").read_bytes() == fixture(f"{model}-0000.params").read_bytes()

    ours, theirs = json.loads(net.tojson()), json.loads(fixture(f"{model}-symbol.json").read_text())
    del ours["node_row_ptr"], theirs["node_row_ptr"]  # It differs between MXNet's own builds.
    assert ours == theirs


@pytest.mark.parametrize(
    ("model", "shape"), list(zip(ZOO, [(1, 3, 64, 64), (1, 3, 48, 48), (2, 200)], strict=True))
)
def test_public_graphs_run(model, shape):
    net = sym.load(fixture(f"{model}-symbol.json"))
    run = net.simple_bind("cpu", grad_req="null", data=shape)
    for x in run.arg_arrays:
        x.normal_(0, x[0].numel() ** -0.5)
    for name, x in run.aux_dict.items():
        x.fill_(name.endswith("var"))
    (output,) = run.forward()
    assert [output.shape] == net.infer_shape(data=shape)[1]
    assert output.isfinite().all()
    assert output.std() > 0


def test_old_attributes_are_upgraded():
    notes = sym.load(fixture("zoo/save_000800-symbol.json")).attr_dict()
    assert notes["data"] == {"__ctx_group__": "stage1", "__lr_mult__": "0.2"}
    assert notes["fc1_weight"]["__lr_mult__"] == "1.2"
    assert "__lr_mult__" not in notes["fc1_bias"]
    assert "weight_lr_mult" not in notes["fc1"]
