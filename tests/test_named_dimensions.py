"""The rules for dimension names. `test_registry.py` checks that every op follows them."""

import copy
import io
import itertools
import pickle

import numpy as np
import pytest

import workbench as wb
from workbench import nn

SIZES = {"a": 2, "b": 2, "c": 3}


def named(*names):
    return wb.randn([SIZES.get(name, 2) for name in names], names=names)


FACTORIES = {
    **dict.fromkeys(("zeros", "ones", "empty", "rand", "randn", "eye"), (2, 3)),
    "full": ((2, 3), 1.0),
    "randint": (5, (2, 3)),
    "tensor": ([[1, 2]],),
    "arange": (3,),
    "linspace": (0, 1, 3),
    "logspace": (0, 1, 3),
    "randperm": (3,),
}


@pytest.mark.parametrize("factory", FACTORIES)
def test_factories_take_names(factory):
    make, args = getattr(wb, factory), FACTORIES[factory]
    names = ("a", None)[: make(*args).ndim]
    assert make(*args, names=names).names == names


def test_new_tensors_and_likenesses():
    x = named("a", "c")
    assert wb.zeros_like(x).names == wb.randn_like(x).names == wb.tensor(x).names == x.names


def test_renaming_gives_a_view():
    x = named("a", "b", "c")
    assert x.rename(a="b", b="a").names == ("b", "a", "c")
    assert x.rename(..., "z").names == ("a", "b", "z")
    assert x.rename(b=None).names == ("a", None, "c")
    assert not x.rename(None).has_names()
    assert x.rename(None).data_ptr() == x.data_ptr()


def test_refining_only_adds_names():
    x = named(None, "b", None)
    assert x.refine_names("a", ...).names == ("a", "b", None)
    assert x.refine_names("a", ..., "c").names == ("a", "b", "c")
    with pytest.raises(RuntimeError, match="'b' to 'z'"):
        x.refine_names("a", "z", "c")


def test_aligning_permutes_and_inserts():
    x = named("a", "b", "c")
    assert x.align_to("c", ...).equal(x.permute(2, 0, 1))
    assert x.align_to(..., "new", "a").names == ("b", "c", "new", "a")
    assert named("c").align_as(x).shape == (1, 1, 3)
    assert named(None, "c").align_to("c", ...).names == ("c", None)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: wb.zeros(2, 2, names=("a", "a")),
        lambda x: wb.zeros(2, 2, names=("a",)),
        lambda x: x.rename(a="c"),
        lambda x: x.rename(absent="z"),
        lambda x: x.rename(..., ...),
        lambda x: x.rename("p", "q", a="z"),
        lambda x: x.align_to("a"),
        lambda x: x.align_to("a", "c", "a"),
        lambda x: x.sum("absent"),
        lambda x: x[{"absent": 0}],
        lambda x: x.unflatten("a", [("c", 1), ("z", 2)]),
    ],
)
def test_wrong_names_raise(call):
    with pytest.raises(RuntimeError):
        call(named("a", "c"))


def test_a_name_for_a_dim():
    x = named("a", "b", "c")
    assert (x.size("c"), x.sum("b").names, x.softmax("c").names) == (3, ("a", "c"), x.names)
    assert x.permute("c", "a", "b").names == ("c", "a", "b")
    assert wb.cat([x, x], "c").size("c") == 6
    flat = x.flatten(["b", "c"], "pixel")
    assert (flat.names, flat.shape) == (("a", "pixel"), (2, 6))
    assert flat.unflatten("pixel", [("b", 2), ("c", 3)]).equal(x)


def test_unknown_dimensions_have_no_name():
    x = named("a", "c")
    assert (x.unsqueeze(0).names, x.reshape(6).names) == ((None, "a", "c"), (None,))
    assert (x @ x.T).names == ("a", None)
    assert (x @ wb.ones(3, 2, names=("other", "b"))).names == ("a", "b")


def test_alignment_agrees_with_xarray():
    xarray = pytest.importorskip("xarray")
    orders = [order for n in (1, 2, 3) for order in itertools.permutations("abc", n)]
    for left, right in itertools.product(orders, repeat=2):
        x, y = named(*left), named(*right)
        expected = xarray.DataArray(x.numpy(), dims=left) - xarray.DataArray(y.numpy(), dims=right)
        if len(expected.dims) > max(x.ndim, y.ndim):
            x = x.align_to(*expected.dims)
        order = right if set(right) > set(left) else expected.dims
        xarray.testing.assert_identical((x - y).to_xarray(), expected.transpose(*order))


@pytest.mark.parametrize("op", [wb.sub, wb.eq, wb.broadcast_tensors, wb.Tensor.add_, wb.dist])
def test_an_outer_product_must_be_asked_for(op):
    message = r"\[a, batch\] and \[bacth\].*align_to\('a', 'batch', 'bacth'\)"
    with pytest.raises(RuntimeError, match=message):
        op(named("a", "batch"), named("bacth"))


def test_any_one_operand_may_hold_all_the_names():
    assert wb.where(named("a") > 0, named("c"), named("c", "a")).names == ("c", "a")


def test_gradients_of_aligned_operands():
    x, y = named("a", "b").requires_grad_(), named("c", "b", "a").requires_grad_()
    (x * y).sum().backward()
    assert (x.grad.names, y.grad.names) == (x.names, y.names)
    np.testing.assert_allclose(x.grad, y.detach().numpy().sum(0).T, rtol=1e-5)


def test_with_a_missing_name_dimensions_pair_from_the_right():
    assert (named(None, "b") + named("a", None)).names == ("a", "b")
    assert (named("a", "b") + wb.ones(2)).names == ("a", "b")
    with pytest.raises(RuntimeError, match="'b'.*'a'"):
        named(None, "b") + named("a")


def test_errors_show_both_operands():
    x = wb.ones(32, 16, names=("batch", "feat"))
    with pytest.raises(RuntimeError, match=r"\[batch=32, feat=16\].*\[feat=8\]"):
        x + wb.ones(8, names=("feat",))


def test_subscripts_by_name():
    x = named("a", "b", "c")
    part = x[{"c": slice(0, 2), "a": 0}]
    assert (part.names, part.tolist()) == (("b", "c"), x.numpy()[0, :, :2].tolist())
    x[{"c": 1}] = 7
    assert (x.numpy()[..., 1] == 7).all()


def test_contract():
    x, y = named("a", "b", "c"), named("c", "d", "a")
    result = wb.contract(x, y, "c")
    assert set(result.names) == {"a", "b", "d"}
    expected = np.einsum("abc,cda->abd", x.numpy(), y.numpy())
    np.testing.assert_allclose(result.align_to("a", "b", "d"), expected, atol=1e-5)


def test_names_survive_layers():
    images = wb.randn(2, 1, 4, 4, names=("batch", "channel", "height", "width"))
    layers = [nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2)]
    assert nn.Sequential(*layers, nn.Dropout())(images).names == images.names
    head = nn.Sequential(nn.LayerNorm(3), nn.Linear(3, 5))
    assert head(named("batch", "c")).names[0] == "batch"
    words = wb.zeros(2, 3, dtype=wb.int64, names=("batch", "time"))
    assert nn.Embedding(4, 5)(words).names == ("batch", "time", None)


def test_names_survive_copies_and_files():
    x, file = named("a", None), io.BytesIO()
    wb.save(x, file)
    file.seek(0)
    copies = [wb.load(file), pickle.loads(pickle.dumps(x)), copy.deepcopy(x)]
    assert {each.names for each in [*copies, x.to("meta"), x.double()]} == {x.names}


def test_renaming_a_leaf_renames_its_gradient():
    x = named("a", "b").requires_grad_()
    for names in [("a", "b"), ("b", "a"), (None, None)]:
        (x.rename_(*names) * wb.tensor([1.0, 2.0])).sum().backward()
        assert x.grad.names == names
    assert x.grad.tolist() == [[3, 6], [3, 6]]


def test_xarray_shares_memory_both_ways():
    xarray = pytest.importorskip("xarray")
    array = xarray.DataArray(np.zeros((2, 3)), dims=("a", "c"))
    assert wb.from_xarray(array).add_(1).names == ("a", "c")
    assert array.sum() == 6
    assert wb.from_xarray(array[::-1]).shape == wb.tensor(array).shape == (2, 3)
    x = named("a", None)
    assert x.to_xarray().dims == ("a", "dim_1")
    assert np.shares_memory(x.to_xarray().data, x.numpy())
    with pytest.raises(TypeError, match="DataArray"):
        wb.from_xarray(np.zeros(2))
