"""The cases of MXNet.jl's symbolic-node tests, in row-major Python."""

import math
import operator

import numpy as np
import pytest

import workbench as wb
from workbench import sym

A = np.float32([[1, 2], [3, 4]])
B = 2 * A


def mlp2():
    net = sym.FullyConnected(sym.Variable("data"), name="fc1", num_hidden=1000)
    return sym.FullyConnected(sym.Activation(net, act_type="relu"), name="fc2", num_hidden=10)


def mlp_chain():
    return sym.chain(
        sym.Variable("data"),
        sym.FullyConnected(name="fc1", num_hidden=1000),
        sym.Activation(act_type="relu"),
        sym.FullyConnected(name="fc2", num_hidden=10),
    )


def two_layers():
    first = sym.FullyConnected(sym.Variable("data"), name="fc1", num_hidden=10)
    return first, sym.FullyConnected(first, name="fc2", num_hidden=100)


def value(net, **args):
    run = net.bind("cpu", {name: wb.tensor(x) for name, x in args.items()})
    run.forward()
    (output,) = run.outputs
    return output.numpy()


@pytest.mark.parametrize("build", [mlp2, mlp_chain])
def test_lists(build):
    net = build()
    assert net.list_arguments() == ["data", "fc1_weight", "fc1_bias", "fc2_weight", "fc2_bias"]
    assert net.list_outputs() == ["fc2_output"]
    assert net.list_auxiliary_states() == []


def test_perceptron_in_a_chain():
    net = sym.chain(
        sym.Variable("data"),
        lambda x: sym.MLP(x, [20, 10, 6], prefix="magic_"),
        sym.LinearRegressionOutput(label=sym.Variable("label")),
    )
    weights = [f"magic_fc{i}_{kind}" for i in (1, 2, 3) for kind in ("weight", "bias")]
    assert net.list_arguments() == ["data", *weights, "label"]


def test_internals():
    first, net = two_layers()
    assert net.list_arguments() == ["data", "fc1_weight", "fc1_bias", "fc2_weight", "fc2_bias"]
    inner = net.get_internals()["fc1_output"]
    assert inner.list_arguments() == first.list_arguments() == ["data", "fc1_weight", "fc1_bias"]


def test_children():
    x, y = sym.variables("x y")
    assert len((x + y).list_outputs()) == 1
    assert (x + y).get_children().list_outputs() == ["x", "y"]
    assert x.get_children() is None


def test_composition():
    _, net1 = two_layers()
    net2 = sym.Activation(sym.FullyConnected(name="fc3", num_hidden=10), act_type="relu")
    net2 = sym.FullyConnected(net2, name="fc4", num_hidden=20)
    before = net2.tojson()
    assert net2.list_arguments()[0] == "fc3_data"
    both = sym.Group([net2(fc3_data=net1, name="composed"), net1])
    assert both.list_outputs() == ["composed_output", "fc2_output"]
    assert both.list_arguments() == net1.list_arguments() + net2.list_arguments()[1:]
    assert net2.tojson() == before


def test_shapes():
    arguments = [(100, 100), (1000, 100), (1000,), (10, 1000), (10,)]
    assert mlp2().infer_shape(data=(100, 100)) == (arguments, [(100, 10)], [])
    with pytest.raises(RuntimeError, match="'fc1'.*\\(1, 100\\).*\\(1000, 100\\)"):
        mlp2().infer_shape(data=(100, 100), fc1_weight=(1, 100))
    with pytest.warns(UserWarning, match="'data'"):
        assert mlp2().infer_shape() == (None, None, None)


def test_save_and_load(tmp_path):
    net = mlp2()
    net.save(tmp_path / "net.json")
    assert sym.load(tmp_path / "net.json").tojson() == net.tojson()


def test_attributes():
    data = sym.Variable("data")
    assert (data.name, data.attr("test")) == ("data", None)
    data.set_attr("test", "1.0")
    assert data.attr("test") == "1.0"
    assert sym.Variable("data2", attr={"test": "hallo!"}).attr("test") == "hallo!"
    settings = {"kernel": (1, 1), "num_filter": 1}
    assert sym.Convolution(data, **settings).attr("b") is None
    assert sym.Convolution(data, **settings, attr={"test": "1.0"}).attr("test") == "1.0"
    assert sym.Convolution(data, **settings, attr={"__test__": "2"}).attr("__test__") == "2"
    with pytest.raises(ValueError, match="test2"):
        sym.Variable("data3", attr={"test": "1.0", "test2": 1.0})
    with pytest.raises(ValueError, match="test2"):
        sym.Convolution(data, **settings, attr={"test": "1.0", "test2": 1.0})


def test_names():
    x, y = sym.variables("x y")
    with sym.NameManager():
        made = [sym.Convolution(x, kernel=(1, 1), num_filter=1), sym.Activation(x, "relu")]
        made += [sym.sum(x), sym.sum(x), sym.ElementWiseSum(x, y), x + y, x + 1, 42**x]
    expected = "convolution0 activation0 sum0 sum1 elementwisesum0 _plus0 _plusscalar0"
    assert [each.name for each in made] == [*expected.split(), "_rpower_scalar0"]
    assert sym.Group([x, y]).name is None
    assert mlp2().get_internals().name is None
    assert repr(x) == "<Symbol x>"


def test_variables_of_one_name_are_distinct():
    assert (sym.Variable("x") + sym.Variable("x")).list_arguments() == ["x", "x"]
    assert [each.name for each in sym.variables("x y z")] == ["x", "y", "z"]


def test_functions():
    x, y = sym.variables("x y")
    assert value(sym.sum(x), x=A).tolist() == [10]
    assert value(sym.ElementWiseSum(x, y), x=A, y=B).tolist() == (A + B).tolist()
    product = value(sym.dot(x, y), x=np.ones((100, 2), "f"), y=np.ones((2, 200), "f"))
    np.testing.assert_array_equal(product, np.full((100, 200), 2, "f"), strict=True)
    for power in (math.e**x, sym.exp(x)):
        assert value(power, x=np.zeros((2, 3), "f")).tolist() == [[1, 1, 1]] * 2


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("shape", "codes", "reverse", "expected"),
    [
        ((24,), (2, 3, 4), False, (2, 3, 4)),
        ((10, 5, 4), (-1, 0), True, (50, 4)),
        ((10, 5, 4), (-1, 0), False, (40, 5)),
        ((2, 3, 4), (4, 0, 2), False, (4, 3, 2)),
        ((2, 3, 4), (6, 1, -1), False, (6, 1, 4)),
        ((2, 3, 4, 2), (3, 2, -2), False, (3, 2, 4, 2)),
        ((2, 3, 4, 5), (-3, -3), False, (6, 20)),
        ((2, 3, 4), (0, 0, -4, 2, 2), False, (2, 3, 2, 2)),
    ],
)
def test_reshape(shape, codes, reverse, expected, mirrored):
    if mirrored:
        shape, codes, reverse, expected = shape[::-1], codes[::-1], not reverse, expected[::-1]
    x = np.arange(math.prod(shape), dtype="f").reshape(shape)
    result = value(sym.reshape(sym.Variable("x"), codes, reverse=reverse), x=x)
    np.testing.assert_array_equal(result, x.reshape(expected), strict=True)


@pytest.mark.parametrize("op", ["add", "sub", "mul", "truediv", "pow"])
def test_arithmetic(op):
    op, (x, y) = getattr(operator, op), sym.variables("x y")
    formulas = [lambda x, y: op(x, y), lambda x, y: op(y, x), lambda x, y: -x]
    for scalar in (42, -1, math.e, math.pi):
        formulas += [lambda x, y, s=scalar: op(x, s), lambda x, y, s=scalar: op(s, x)]
    formulas.append(lambda x, y: op(op(-1, x), 42))
    for formula in formulas:
        result = value(formula(x, y), x=A, y=B)
        np.testing.assert_allclose(result, formula(A, B), rtol=1e-6, strict=True)
