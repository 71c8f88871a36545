"""Building, inferring and drawing, beyond the reference's cases."""

import copy
import inspect
import json
import pickle

import numpy as np
import pytest

import workbench as wb
from workbench import sym

x, y, z = sym.variables("x y z")


def test_every_function_has_a_docstring():
    functions = [getattr(sym, name) for name in sym.__all__] + [sym.contrib.BilinearResize2D]
    assert all(function.__doc__ for function in functions)
    assert list(inspect.signature(sym.sum).parameters)[:3] == ["data", "axis", "keepdims"]


def test_ways_to_spell_a_call():
    expected = sym.Reshape(data=x, shape=(0, -1), name="r").tojson()
    assert x.reshape([0, -1], name="r").tojson() == expected
    assert sym.reshape(x, np.array([0, -1]), reverse=None, name="r").tojson() == expected
    assert (np.float32(2) * x).attr("scalar") == "2.0"
    assert x.astype(wb.half).attr("dtype") == sym.Cast(x, np.float16).attr("dtype") == "float16"
    assert sym.UpSampling(data=x, scale=2, sample_type="nearest").list_arguments() == ["x"]
    with sym.NameManager("block_"):
        assert [sym.relu(x).name, sym.relu(x, name="last").name] == ["block_relu0", "block_last"]


def test_outputs_are_chosen_by_position_or_name():
    parts = sym.split(x, num_outputs=3, name="part")
    assert [each.list_outputs() for each in parts] == [[f"part_output{i}"] for i in range(3)]
    assert parts[-1].list_outputs() == parts["part_output2"].list_outputs()
    assert (len(parts), len(parts[1:]), repr(parts)) == (3, 2, "<Symbol part>")
    with pytest.raises(ValueError, match="there are 'part_output0'"):
        parts["part"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sym.FullyConnected(x, name="fc"), RuntimeError, "'fc'.*'num_hidden' is required"),
        (lambda: sym.relu(x, slope=2), RuntimeError, "unknown setting 'slope'"),
        (lambda: sym.Activation(x, "swish"), RuntimeError, "swish.*one of relu"),
        (lambda: sym.FullyConnected(x, num_hidden=2.5), RuntimeError, "expected an integer"),
        (lambda: sym.FullyConnected(x, y, z, 2, True), TypeError, "only inputs"),
        (lambda: sym.relu(x, data=y), TypeError, "twice"),
        (lambda: sym.relu(x, y), TypeError, "too many"),
        (lambda: sym.relu(wb.ones(2)), TypeError, "through a Variable"),
        (lambda: sym.Group([x, y]) + 1, TypeError, "2 outputs"),
        (lambda: sym.Group([]), TypeError, "empty"),
        (lambda: sym.Variable(3), TypeError, "must be a string"),
        (lambda: x + "1", TypeError, "unsupported operand"),
        (lambda: bool(x > 0), TypeError, "no value"),
        (lambda: (x + y)(w=z), ValueError, "no variable called 'w'"),
        (lambda: (x + y)(z, z, z), ValueError, "3 values for 2"),
        (lambda: x(y, name="renamed"), ValueError, "no last node"),
        (lambda: x.infer_shape(data=(1,)), ValueError, "there are 'x'"),
        (lambda: sym.RNN, AttributeError, "RNN"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_attributes_are_saved_as_mxnet_needs_them():
    net = sym.sum(x, axis=1, attr={"axis": "a note", "lr_mult": "2"})
    saved = json.loads(net.tojson())["nodes"][1]["attrs"]
    assert saved == {"axis": "1", "__axis__": "a note", "__lr_mult__": "2"}
    assert net.infer_shape(x=(2, 3))[1] == [(2,)]
    assert sym.load_json(sym.relu(x, attr={"a": "b"}).tojson()).attr("a") == "b"
    twin = copy.deepcopy(net)
    twin.set_attr("lr_mult", "3")
    assert (net.attr("lr_mult"), twin.list_attr()["__lr_mult__"]) == ("2", "3")


def test_shapes_travel_backwards():
    net = sym.FullyConnected(sym.exp(x) + y, num_hidden=4) * z
    assert net.infer_shape(y=(2, 3))[0] == [(2, 3), (2, 3), (4, 3), (4,), (2, 4)]
    assert (x + y).infer_shape((0, 3), (2, 0)) == ([(2, 3)] * 2, [(2, 3)], [])


def test_partial_shapes():
    net = sym.BatchNorm(sym.Convolution(x, kernel=(3, 3), num_filter=5, no_bias=True))
    assert net.infer_shape_partial() == ([()] * 4, [()], [(), ()])
    arguments = [(0, 2, 0, 8), (5, 2, 3, 3), (5,), (5,)]
    assert net.infer_shape_partial(x=(0, 2, 0, 8)) == (arguments, [(0, 5, 0, 6)], [(5,)] * 2)
    two = sym.Group([sym.sum(x), sym.sum(y)])
    assert two.infer_shape_partial(x=(3,))[:2] == ([(3,), ()], [(1,), ()])
    assert sym.Concat(x, y).infer_shape_partial(x=(0, 2), y=(0, 3))[1] == [(0, 5)]


def test_declared_shapes_and_dtypes():
    net = sym.Variable("v", shape=(0, 3), dtype="double") + x
    assert net.infer_shape(x=(2, 0))[1] == [(2, 3)]
    assert net.infer_shape(v=(5,))[1] == [(5,)]
    assert net.infer_type() == ([wb.float64] * 2, [wb.float64], [])


def test_dtypes():
    net = sym.BatchNorm(sym.FullyConnected(sym.Cast(x, dtype="float16"), num_hidden=2))
    half, full = [wb.float16], [wb.float32] * 2
    assert net.infer_type(x=np.uint8) == ([wb.uint8, *half * 2, *full], half, full)
    assert net.infer_type_partial()[0][:2] == [None, wb.float16]
    with pytest.warns(UserWarning, match="'x'"):
        assert net.infer_type() == (None, None, None)
    with pytest.raises(RuntimeError, match="'total'.*'y' is float64"):
        sym.add_n(x, y, name="total").infer_type(x="float32", y="float64")


@pytest.mark.parametrize(
    ("net", "shapes", "message"),
    [
        (sym.elemwise_add(x, y, name="n"), [(2, 3), (1, 3)], "conflict"),
        (sym.broadcast_add(x, y, name="n"), [(2, 3), (4,)], "rhs=float32\\[4\\]"),
        (sym.Concat(x, y, name="n"), [(2, 3), (1, 3)], "arg1"),
        (sym.Reshape(x, (5, 5), name="n"), [(2, 3, 4)], "5, 5"),
        (sym.Reshape(x, (0, 0, 0), name="n"), [(2, 3)], "run out"),
        (sym.Reshape(x, (-4, 2, -1), name="n"), [(5,)], "split"),
        (sym.Reshape(x, (-1, -1), name="n"), [(4,)], "-1"),
        (sym.Convolution(x, kernel=(3, 3), num_filter=1, name="n"), [(1, 9, 9)], "4-D"),
        (sym.Convolution(x, kernel=3, num_filter=1, num_group=0, name="n"), [(1, 9, 9)], "group"),
        (sym.Pooling(x, kernel=(3, 3), name="n"), [(1, 1, 2, 2)], "larger"),
        (sym.Pooling(x, kernel=(1, 1), stride=(0, 0), name="n"), [(1, 1, 2, 2)], "stride"),
        (sym.Deconvolution(x, kernel=10**11, num_filter=1, name="n"), [(1, 1, 2)], "too large"),
        (sym.split(x, num_outputs=2, name="n"), [(2, 3)], "equal parts"),
        (sym.SoftmaxOutput(x, y, name="n"), [(2, 3), (3,)], "label"),
        (sym.sum(x, axis=2, name="n"), [(2, 3)], "axis 2"),
        (sym.slice_axis(x, 0, 1, 3, name="n"), [(2,)], "outside"),
        (sym.Crop(x, h_w=(3, 3), name="n"), [(1, 1, 2, 2)], "fit"),
    ],
)
def test_conflicts_name_the_node(net, shapes, message):
    with pytest.raises(RuntimeError, match=f"'n': .*{message}"):
        net.infer_shape(*shapes)


def test_a_chain_of_ten_thousand():
    net = x
    for _ in range(10_000):
        net = net + 1
    net = pickle.loads(pickle.dumps(sym.load_json((net + y).tojson())))
    assert net.infer_shape(y=(2,)) == ([(2,), (2,)], [(2,)], [])
    assert net.infer_type(y="double")[0] == [wb.float64] * 2
    assert net(x=z).eval(z=[1, 2], y=[0, 0])[0].tolist() == [10_001, 10_002]


def test_it_lowers_to_the_shared_graph():
    graph = sym.Activation(x, "relu", name="act").graph
    assert repr(graph).splitlines() == [
        "symbol(%x):",
        "  %act_output = mxnet::Activation[act_type='relu'](%x)",
        "  return (%act_output)",
    ]


def test_the_picture_has_shapes_and_no_weights():
    net = sym.Convolution(x, kernel=(3, 3), stride=(2, 2), num_filter=8, name="<b>conv")
    net = sym.Dropout(net, mode="always")
    state = wb.get_rng_state()
    picture = net.show(x=(0, 3, 9, 9))
    assert [(box.detail, box.note) for box in picture.boxes] == [
        ("[?, 3, 9, 9]", ""),
        ("[?, 8, 4, 4]", "Convolution 3×3 /2×2 → 8"),
        ("[?, 8, 4, 4]", "Dropout"),
    ]
    assert "<b>conv" not in picture._repr_html_() + net._repr_html_()
    assert wb.get_rng_state().equal(state)
    conflict = sym.Variable("a", shape=(1,)) + sym.Variable("b", shape=(2,))
    assert "<img" in conflict._repr_html_()
