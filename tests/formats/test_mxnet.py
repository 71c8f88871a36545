"""MXNet's files: every version, the saved samples, and damage."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench import sym

HERE = Path(__file__).parent
SAMPLE = (HERE / "sample-symbol.json").read_text("utf-8")


def sample():
    net = sym.FullyConnected(sym.Variable("data", shape=(0, 2)), num_hidden=2, name="fc")
    net = sym.BatchNorm(net, eps=0, name="norm", attr={"note": "größer"})
    params = {
        "arg:fc_weight": wb.tensor([[1.0, 2.0], [3.0, 4.0]]),
        "arg:fc_bias": wb.tensor([0.5, -0.5]),
        "arg:norm_gamma": wb.tensor([9.0, 9.0]),
        "arg:norm_beta": wb.tensor([0.0, 1.0]),
        "aux:norm_moving_mean": wb.tensor([1.5, 0.5]),
        "aux:norm_moving_var": wb.tensor([4.0, 1.0]),
    }
    return net, params


def test_the_saved_samples_still_load():
    net, params = sym.load(HERE / "sample-symbol.json"), sym.load_params(HERE / "sample.params")
    assert net.attr("note") == "größer"
    assert net.eval(data=[[1, 1]], **params)[0].tolist() == [[1, 7]]


def test_the_samples_are_still_what_is_written(tmp_path):
    net, params = sample()
    net.save(tmp_path / "sample-symbol.json")
    sym.save_params(tmp_path / "sample.params", params)
    for name in ("sample-symbol.json", "sample.params"):
        assert (tmp_path / name).read_bytes() == (HERE / name).read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_from_other_editors(tmp_path, encoding):
    (tmp_path / "net").write_bytes(SAMPLE.replace("\n", "\r\n").encode(encoding))
    assert sym.load(tmp_path / "net").tojson() == SAMPLE
    assert sym.load_json("\ufeff" + SAMPLE).tojson() == SAMPLE


def graph(*nodes, heads=None):
    """JSON for a variable `x` followed by these nodes."""
    nodes = [{"op": "null", "name": "x", "inputs": []}, *nodes]
    return json.dumps({"nodes": nodes, "heads": heads or [[len(nodes) - 1, 0]]})


def node(op, name="n", inputs=((0, 0),), key="attrs", **attributes):
    return {"op": op, "name": name, "inputs": inputs, key: attributes}


@pytest.mark.parametrize("key", ["param", "attr", "attrs"])
@pytest.mark.parametrize("kernel", ["(2, 2)", "(2,2)", "[2, 2]", "(2L, 2L)", " (2, 2,) "])
def test_layouts_and_spellings(key, kernel):
    settings = {"kernel": kernel, "global_pool": "0", "layout": "None", "cudnn_off": "False"}
    net = sym.load_json(graph(node("Pooling", key=key, **settings)))
    assert net.infer_shape(x=(1, 1, 5, 4))[1] == [(1, 1, 4, 3)]


def test_old_names_and_meanings():
    net = sym.load_json(
        graph(node("_PlusScalar", scalar="1"), node("argmax", "m", [[1, 0]], axis="-1"))
    )
    assert '"_plus_scalar"' in net.tojson()
    assert net.eval(x=[[1, 2], [4, 3]])[0].tolist() == [2]


def test_nodes_may_be_in_any_order():
    text = graph(node("exp", "b", [[2, 0]]), node("relu", "a"), heads=[[1, 0]])
    assert sym.load_json(text).get_internals().list_outputs() == ["x", "a_output", "b_output"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (graph(node("RNN"), node("relu"), node("Custom", "c")), "Custom .*'c'.*, RNN"),
        (graph(node("relu", "a", [[2, 0]]), node("relu", "b", [[1, 0]])), "cycle: '[ab]' -> '"),
        (graph(node("relu", inputs=[[1, 0]])), "cycle: 'n' -> 'n'"),
        (graph(node("relu", inputs=[[7, 0]])), "'n' refer to node 7"),
        (graph(node("relu", inputs=[[-1, 0]])), "'n' refer to node -1"),
        (graph(node("relu", inputs=[[0, 1]])), "'n' uses output 1 of variable 'x'"),
        (graph(node("relu", inputs=[[0, -1]])), "'n' uses output -1"),
        (graph(node("relu", inputs=[["0", 0]])), "inputs of node 'n' must be like"),
        (graph(node("relu", inputs=[])), "'n' has 0 inputs"),
        (graph(node("null")), "'n' is a variable"),
        (graph(node("relu"), heads=[[1, 1]]), "heads uses output 1 of relu 'n'"),
        (graph(node("relu"), heads=[[2, 0]]), "'heads'.* node 2"),
        (graph(node("sum", axis=1)), "'axis' of node 'n' must be a string"),
        (graph(node("sum", axis="(1 + 0,)")), "'n': cannot read axis"),
        (graph(node("_mul_scalar", scalar="__import__('math').pi")), "'n': cannot read scalar"),
        (graph(node("sum", mode="fast")), "'n': unknown setting 'mode'"),
        (graph(node("split", num_outputs="1000000000000")), "'n'.*from 1 to 65536"),
        (graph(*[node("split", num_outputs="65536")] * 17), "outputs in all"),
        (graph(node("reshape", shape="1," * 2000)), "'n'.*at most 1024 numbers"),
        (graph({"name": "n"}), "node 1 must be"),
        ('{"nodes": [], "heads": []}', "no outputs"),
        ('{"architectures": []}', "no list of 'nodes'"),
        ("[" * 100_000, "nested too deeply"),
        (SAMPLE[:200], "not valid JSON"),
        ("", "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_graphs_name_the_file_and_the_node(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text, "utf-8")
    with pytest.raises(RuntimeError, match=f"bad.json: .*{message}"):
        sym.load(tmp_path / "bad.json")


V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
# Saved from the second GPU, in int32.
VALUES = struct.pack("<9i", 2, 1, 4, *range(6))


def params_file(*arrays, names=(b"arg:w",)):
    tail = b"".join(struct.pack("<Q", len(name)) + name for name in names)
    head = struct.pack("<3Q", 0x112, 0, len(arrays))
    return head + b"".join(arrays) + struct.pack("<Q", len(names)) + tail


def load_bytes(tmp_path, content):
    (tmp_path / "w.params").write_bytes(content)
    return sym.load_params(tmp_path / "w.params")


@pytest.mark.parametrize(
    "header",
    [
        struct.pack("<3I", 2, 2, 3),
        struct.pack("<Ii2q", V1, 2, 2, 3),
        struct.pack("<Iii2q", V2, 0, 2, 2, 3),
        struct.pack("<Iii2q", V3, 0, 2, 2, 3),
    ],
    ids=["V0", "V1", "V2", "V3"],
)
def test_every_version_of_params(tmp_path, header):
    weight = load_bytes(tmp_path, params_file(header + VALUES))["arg:w"]
    assert (weight.dtype, weight.add_(1).tolist()) == (wb.int32, [[1, 2, 3], [4, 5, 6]])


def test_placeholders_and_files_without_names(tmp_path):
    empties = struct.pack("<I", 0), struct.pack("<Iii", V2, 0, 0), struct.pack("<Iii", V3, 0, -1)
    content = params_file(*empties, struct.pack("<2I", 1, 6) + VALUES, names=())
    assert [x.shape for x in load_bytes(tmp_path, content)] == [(0,), (0,), (0,), (6,)]


def test_params_round_trip(tmp_path):
    types = ["float32", "float64", "float16", "bfloat16", "uint8", "int8", "int32", "int64", "bool"]
    tensors = {name: wb.tensor([[1, 0, 1], [0, 0, 1]], dtype=name).T for name in types}
    tensors |= {"é": wb.tensor(2.0, requires_grad=True), "empty": wb.zeros(0, 3)}
    sym.save_params(tmp_path / "all", tensors)
    loaded = sym.load_params(tmp_path / "all")
    assert list(loaded) == list(tensors)
    for name, x in tensors.items():
        assert (loaded[name].dtype, loaded[name].shape) == (x.dtype, x.shape)
        assert loaded[name].tolist() == x.tolist()


def test_a_refused_save_keeps_the_old_file(tmp_path):
    sym.save_params(tmp_path / "w", [np.ones(2)])
    with pytest.raises(TypeError, match="'z': MXNet has no complex64"):
        sym.save_params(tmp_path / "w", {"z": wb.tensor([1j])})
    assert sym.load_params(tmp_path / "w")[0].tolist() == [1, 1]


def test_every_truncation_is_refused(tmp_path):
    content = (HERE / "sample.params").read_bytes()
    for size in range(len(content)):
        with pytest.raises(RuntimeError, match="w.params: the file is truncated"):
            load_bytes(tmp_path, content[:size])


# Saved by MXNet 1.9.1.
SPARSE = (HERE / "sparse.params").read_bytes()


def test_sparse_arrays_load_as_dense_ones(tmp_path):
    loaded = load_bytes(tmp_path, SPARSE)
    values, zeros = [[0, 1, 2], [0, 0, 0], [3, 0, 4], [0, 0, 0]], [[0] * 3] * 2
    assert [x.tolist() for x in loaded.values()] == [values, values, zeros, zeros, values]
    assert loaded["csr"].dtype is wb.float64


SIX = struct.pack("<2I", 1, 6) + VALUES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (params_file(struct.pack("<Iiiq", V2, 0, 1, 2**50) + VALUES), "truncated"),
        (params_file(struct.pack("<Iiiq", V2, 0, 1, -6) + VALUES), "shape \\(-6,\\)"),
        (params_file(struct.pack("<Iii3q", V3, 0, 3, 0, 2**62, 2**62) + VALUES), "shape"),
        (params_file(struct.pack("<I", 10**9)), "dimensions"),
        (params_file(struct.pack("<Ii", V2, 3)), "storage type 3"),
        (
            SPARSE.replace(struct.pack("<2q", 4, 3), struct.pack("<2q", 2, 3), 1),
            "indices of array 1",
        ),
        (
            SPARSE.replace(
                struct.pack("<5q", 0, 2, 2, 4, 4), struct.pack("<5q", 0, 2**40, 2, 4, 4)
            ),
            "indices of array 2",
        ),
        (SPARSE.replace(struct.pack("<2q", 4, 3), struct.pack("<2q", 2**40, 3), 1), "over 16 GiB"),
        (params_file(struct.pack("<2I3i", 1, 1, 1, 0, 99)), "dtype number 99"),
        (params_file(SIX, SIX), "1 names for 2 arrays"),
        (params_file(SIX, SIX, names=[b"a", b"a"]), "same name"),
        (params_file(SIX, names=[b"\xff"]), "UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x03\x04" + bytes(30), "zip"),
        (SAMPLE.encode(), "JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_params_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(RuntimeError, match=f"w.params: .*{message}"):
        load_bytes(tmp_path, content)
