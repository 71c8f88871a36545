"""The cases of TorchSharp's tests of loading, saving and compiling scripts."""

import numpy as np
import pytest

import workbench as wb
from support.shared_files import shared_file
from workbench import Tensor

LINEAR_RELU = [0.313458264, 0, 0.9996568, 0, 0, 0]


def path_of(name):
    return shared_file(f"fixtures/torchscript/{name}")


def load(name, **options):
    return wb.jit.load(path_of(name), **options)


def assert_values(found, expected):
    np.testing.assert_allclose(found.detach().numpy(), np.float32(expected), atol=1e-6, strict=True)


@pytest.fixture
def pair():
    return wb.rand(3, 4), wb.rand(3, 4)


def test_a_layer_and_a_relu_by_forward_and_by_call():
    m = load("linrelu.script.dat")
    assert_values(m.forward(wb.ones(10)), LINEAR_RELU)
    assert_values(m(wb.ones(10)), LINEAR_RELU)


@pytest.mark.parametrize("way", ["path", "text", "bytes", "file"])
def test_a_saved_function_has_no_children(way):
    path = path_of("func.script.dat")
    with path.open("rb") as file:
        m = wb.jit.load(
            {"path": path, "text": str(path), "bytes": path.read_bytes()}.get(way, file)
        )
    assert list(m.named_modules()) == [("", m)]
    assert list(m.named_children()) == []
    assert_values(m(wb.ones(10), wb.ones(10)), [2] * 10)


def test_a_call_runs_hooks_and_forward_does_not():
    m, ran = load("linrelu.script.dat"), []
    m.register_forward_pre_hook(lambda module, args: ran.append(1) or args)
    m.register_forward_pre_hook(lambda module, args: ran.append(2) or args)
    m.register_forward_hook(lambda module, args, output: ran.append(4) or output)
    m.register_forward_hook(lambda module, args, output: ran.append(8) or output)
    m.forward(wb.ones(10))
    assert ran == []
    assert_values(m(wb.ones(10)), LINEAR_RELU)
    assert ran == [1, 2, 4, 8]


def test_a_loaded_module_is_saved_and_loaded_again(tmp_path):
    wb.jit.save(load("linrelu.script.dat"), tmp_path / "again.ts")
    assert_values(wb.jit.load(tmp_path / "again.ts")(wb.ones(10)), LINEAR_RELU)


def test_a_scripted_module():
    expected = [1.554085, 1.01024628, -1.35086036, -1.84021854, 0.0127189457, 0.5994258]
    assert_values(load("scripted.script.dat")(wb.ones(6)), expected)


def test_nested_layers_and_an_input_of_the_wrong_shape():
    m = load("l1000_100_10.script.dat")
    assert (len(list(m.named_modules())), len(list(m.named_children()))) == (5, 2)
    expected = [0.564213157, -0.04519982, -0.005117342, 0.395530462, -0.3780813]
    expected += [-0.004734449, -0.3221216, -0.289159119, 0.268511474, 0.180702567]
    assert_values(m(wb.ones(1000)), expected)
    with pytest.raises(RuntimeError, match=r"(?s)100.*1000.*torch.linear"):
        m(wb.ones(100))


def test_a_file_that_is_no_archive():
    with pytest.raises(RuntimeError, match="bug510.dat: this is no TorchScript archive"):
        load("bug510.dat")


def test_moving_and_loading_to_a_gpu(has_gpu):
    ways = (
        lambda: load("linrelu.script.dat").to("cuda"),
        lambda: load("linrelu.script.dat", map_location="cuda"),
    )
    for way in ways:
        if has_gpu:
            m = way()
            assert {each.device.type for each in m.parameters()} == {"cuda"}
            assert_values(m(wb.ones(10).cuda()).cpu(), LINEAR_RELU)
        else:
            with pytest.raises(RuntimeError, match="(?i)cuda|gpu"):
                way()


@pytest.mark.parametrize(
    ("name", "kind", "returns"),
    [("tuple_out.dat", tuple, tuple[Tensor, Tensor]), ("list_out.dat", list, list[Tensor])],
)
def test_tuples_and_lists_as_results(name, kind, returns, pair):
    x, y = pair
    result = load(name, returns=returns)(x, y)
    assert type(result) is kind
    assert result[0].equal(x + y) and result[1].equal(x - y)
    with pytest.raises(TypeError, match="should return"):
        load("func.script.dat", returns=returns)(x, y)


def test_exported_methods(pair):
    (x, y), m = pair, load("exported.method.dat")
    total, difference = m(x, y)
    assert total.equal(x + y) and difference.equal(x - y)
    assert m.invoke("add_scalar", wb.zeros(10), 1).equal(wb.ones(10))
    assert_values(m.invoke("predict", wb.zeros(10))[:2], [0.35233343, 0.53992343])
    assert m.predict(wb.ones(10)).equal(m.p + 1)


def test_compiling_indented_source(pair):
    unit = wb.jit.compile("""
      def relu_script(a, b):
        return torch.relu(a + b)
      def relu6_script(a, b):
        return torch.relu6(a + b)
      def add_i(x: Tensor, i: int) -> Tensor:
        return x + i
      def add_d(x: Tensor, i: float) -> Tensor:
        return x + i
      def add_ii(x: int, i: int) -> Tuple[int,int]:
        return (x + i,x-i)
    """)
    x, y = pair[0] * 20 - 10, pair[1]
    assert unit.invoke("relu_script", x, y).equal((x + y).relu())
    assert unit.invoke("relu6_script", x, y).equal((x + y).clamp(0, 6))
    assert unit.invoke("add_i", wb.zeros(3, 4), 1).equal(wb.ones(3, 4))
    assert unit.add_d(wb.zeros(3, 4), 1.0).equal(wb.ones(3, 4))
    assert unit.invoke("add_ii", 3, 1) == (4, 2)


def test_any_and_nested_results(pair):
    unit = wb.jit.compile("""
      def none_script(a: Any, b: Any):
        return a
      def none_tuple(a: Any, b: Any):
        return (a, None)
      def tuple_tuple(a: Any, b: Any, c:Any):
        return (a, (b, None))
      def list_list(a: Any, b: Any, c:Any):
        return [a, [b, c]]
      def list_tuple(a: Any, b: Any, c:Any):
        return [a, (b, c)]
      def list_tuple_list(a: Any, b: Any, c:Any):
        return [a, (b, [c, None])]
    """)
    # Containers compare their items by identity first, so these are the very same tensors.
    (x, y), w = pair, wb.randn(3, 6)
    assert unit.none_script(None, None) is None
    assert unit.none_script(None, y) is None
    assert unit.none_script(x, None) is x
    assert unit.none_tuple(None, None) == (None, None)
    assert unit.none_tuple(x, None) == (x, None)
    assert unit.tuple_tuple(x, y, w) == (x, (y, None))
    assert unit.list_tuple(x, y, w) == [x, (y, w)]
    assert unit.list_list(x, y, w) == [x, [y, w]]
    assert unit.list_tuple_list(x, y, w) == [x, (y, [w, None])]


def test_lists_as_arguments(pair):
    unit = wb.jit.compile("""
      def list_first(a: List[Tensor]) -> Tensor:
        return a[0]
      def list_two(a: List[Tensor]) -> List[Tensor]:
        return [a[0],a[1]]
      def list_from_two(a: List[Tensor], b: List[Tensor]) -> List[Tensor]:
        return [a[0],a[1],b[0],b[1]]
    """)
    (x, y), w = pair, wb.randn(3, 6)
    assert unit.invoke("list_first", [x, y]) is x
    assert unit.invoke("list_two", [x, w]) == [x, w]
    assert unit.invoke("list_from_two", [x, y], [y, w]) == [x, y, y, w]


def test_scoring_an_image_model():
    scores = load("generated/resnet_traced.pt").forward(wb.ones(1, 3, 224, 224))
    with np.load(path_of("generated/resnet_traced.npz")) as recorded:
        np.testing.assert_allclose(scores.detach().numpy(), recorded["ones/out"], atol=1e-4)
