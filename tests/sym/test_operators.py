"""Every operator against what MXNet 1.9.1 gave: names, shapes, dtypes, values and gradients."""

import ast
import json
import os
import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from support.mxnet_cases import CASES, run_case
from workbench import sym
from workbench.sym.registry import OPERATORS

FULL = os.environ.get("WORKBENCH_FULL") == "1"


@cache
def recorded():
    with np.load(Path(__file__).with_name("mxnet_results.npz")) as file:
        values = np.split(file["values"], file["ends"][:-1])
        rows = zip(file["keys"], file["descriptions"], values, strict=True)
        return {key.decode(): (text.decode(), numbers) for key, text, numbers in rows}


def bind(net, args, states, learning):
    grads = {name: wb.tensor(args[name]) for name in learning}
    return net.bind("cpu", args, grads, aux_states=states), wb.tensor


def test_every_operator_has_a_case():
    used = {
        node["op"]
        for make, _, _ in CASES.values()
        for node in json.loads(make(sym).tojson())["nodes"]
    }
    assert {operator.name for operator in OPERATORS.values()} - used == set()


@pytest.mark.parametrize("key", CASES)
def test_names_and_shapes(key):
    make, inputs, _ = CASES[key]
    with sym.NameManager():
        net = sym.load_json(make(sym).tojson())
    names, shapes, types = ast.literal_eval(recorded()[key][0])
    assert (net.list_arguments(), net.list_outputs(), net.list_auxiliary_states()) == names
    assert list(net.infer_shape(**{name: x.shape for name, x in inputs.items()})) == shapes
    inferred = net.infer_type(**{name: x.dtype for name, x in inputs.items()})[1]
    assert [type.name for type in inferred] == types


@pytest.mark.parametrize("key", CASES if FULL else random.Random(0).sample(list(CASES), 70))
def test_values_and_gradients(key):
    with sym.NameManager():
        description, values = run_case(key, sym, bind, lambda x: x.numpy().copy())
    assert description == recorded()[key][0]
    np.testing.assert_allclose(values, recorded()[key][1], rtol=1e-4, atol=2e-5)


def gradient(net, head, **values):
    grad = wb.zeros_like(values["x"])
    run = net.bind("cpu", values, {"x": grad})
    (output,) = run.forward(is_train=True)
    run.backward(head)
    return output, grad


def test_softmax_output_can_use_the_incoming_gradient():
    """As MXNet documents it. Version 1.9 multiplies by the output instead."""
    net = sym.SoftmaxOutput(*sym.variables("x y"), out_grad=True)
    _, grad = gradient(net, wb.tensor([[2.0, 4.0]]), x=wb.zeros(1, 2), y=wb.tensor([1]))
    assert grad.tolist() == [[1.0, -2.0]]


def test_channels_last_convolutions():
    x, weight = wb.randn(1, 2, 4, 4), wb.randn(2, 2, 2, 2)
    for layer in (sym.Convolution, sym.Deconvolution):
        first, last = (
            layer(*sym.variables("x w"), kernel=(2, 2), num_filter=2, no_bias=True, layout=layout)
            for layout in ("NCHW", "NHWC")
        )
        (result,) = last.eval(x=x.movedim(1, -1), w=weight.movedim(1, -1))
        wb.testing.assert_close(result.movedim(-1, 1), first.eval(x=x, w=weight)[0])


def test_dropout_follows_the_mode():
    x, ones = sym.Variable("x"), wb.ones(20, 20)
    output, grad = gradient(sym.Dropout(x, p=0.75, axes=(1,)), None, x=ones)
    assert set(output.flatten().tolist()) == {0, 4}
    assert output.equal(grad)
    assert output.equal(output[:, :1].expand(20, 20))
    assert sym.Dropout(x).eval(x=ones)[0].equal(ones)
    assert set(sym.Dropout(x, mode="always").eval(x=ones)[0].flatten().tolist()) == {0, 2}


def test_random_slopes_stay_in_their_bounds():
    net = sym.LeakyReLU(sym.Variable("x"), act_type="rrelu", lower_bound=0.25, upper_bound=0.5)
    output, grad = gradient(net, None, x=-wb.ones(50))
    assert 0.25 <= grad.min() < grad.max() <= 0.5
    assert output.equal(-grad)
