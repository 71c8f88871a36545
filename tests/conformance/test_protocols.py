"""Pytrees and `__torch_function__` against PyTorch's, and the two libraries in one notebook."""

import operator
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Generator

import numpy as np
import pytest
import torch
import torch.utils._pytree as their_pytree

import workbench as wb
import workbench.utils._pytree as pytree

Point = namedtuple("Point", "x y")


class Box:
    def __init__(self, *items):
        self.items = items

    def __eq__(self, other):
        return self.items == other.items


for module in (pytree, their_pytree):
    module.register_pytree_node(Box, lambda box: (list(box.items), None), lambda x, _: Box(*x))

TREES = [
    1,
    None,
    [],
    (1, [2, {"b": 3, "a": (4,)}], None, "text"),
    Point(1, [2, 3]),
    OrderedDict(z=1, a=deque([2, 3], maxlen=4)),
    defaultdict(list, k=[1, 2]),
    [Box(1, (2, 3)), {4}],
]


@pytest.mark.parametrize("tree", TREES, ids=lambda tree: type(tree).__name__)
def test_pytrees(tree):
    (leaves, spec), (expected, theirs) = pytree.tree_flatten(tree), their_pytree.tree_flatten(tree)
    assert (leaves, spec.num_leaves, spec.type is None) == (
        expected,
        theirs.num_leaves,
        theirs.is_leaf(),
    )
    rebuilt = pytree.tree_unflatten(leaves, spec)
    assert (rebuilt, type(rebuilt), pytree.tree_structure(rebuilt)) == (tree, type(tree), spec)
    for use in (
        lambda module: module.tree_map(lambda a, b: repr([a, b]), tree, tree),
        lambda module: module.tree_map_only(int, lambda a: -a, tree),
        lambda module: module.tree_leaves(tree, is_leaf=lambda a: isinstance(a, list)),
        lambda module: module.tree_any(lambda a: a == 3, tree),
    ):
        assert use(pytree) == use(their_pytree)


def test_trees_of_different_structures_raise():
    for module in (pytree, their_pytree):
        assert module.tree_map(max, {"a": 1, "b": 5}, {"b": 2, "a": 3}) == {"a": 3, "b": 5}
        with pytest.raises(ValueError, match=r"."):
            module.tree_map(max, [1, 2], [1])


def test_a_mode_hears_the_same_calls():
    def heard(library):
        class Log(library.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                names.append(func.__name__)
                return func(*args, **(kwargs or {}))

        names, layer = [], library.nn.Linear(2, 2)
        with Log():
            x = library.ones(2, 2)
            y = library.nn.functional.relu(layer(x) * 2 + x)[0]
            library.cat([y, y]).sum().backward()
        return names

    assert heard(wb) == heard(torch)


@pytest.mark.parametrize(
    "use",
    [
        lambda a, b: a == b,
        lambda a, b: a + b,
        lambda a, b: a.add_(b),
        lambda a, b: a[b.long()],
        lambda a, b: a[:, b.long()],
        lambda a, b: wb.cat([a, b]),
        lambda a, b: wb.nn.functional.linear(a, weight=b),
        lambda a, b: setattr(a, "grad", b),
        lambda a, b: b == a,
        lambda a, b: b * a,
    ],
)
def test_their_tensor_is_refused_by_name(use):
    with pytest.raises(TypeError, match="made by PyTorch"):
        use(wb.ones(2, 2), torch.ones(2, 2))


def test_their_function_names_our_tensor():
    with pytest.raises(TypeError, match="made by workbench"):
        torch.exp(wb.ones(2))
    assert torch.from_dlpack(wb.ones(2)).tolist() == wb.tensor(torch.ones(2)).tolist() == [1, 1]


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"])
@pytest.mark.parametrize("steps", [2, 5])
def test_recurrent_layers_keep_a_subclass(name, steps):
    def run(library):
        marked = type("Marked", (library.Tensor,), {})
        library.manual_seed(0)
        layer = getattr(library.nn, name)(3, 2)
        results = their_pytree.tree_leaves(layer(library.ones(steps, 3).as_subclass(marked)))
        sum(each.sum() for each in results).backward()
        assert all(type(each) is marked for each in results)
        return next(layer.parameters()).grad.flatten().tolist()

    assert run(wb) == pytest.approx(run(torch), abs=1e-5)


@pytest.mark.parametrize("library", [torch, wb])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_the_rows_of_a_subclass(library, requires_grad):
    class Looking(library.Tensor):
        @classmethod
        def __torch_function__(cls, *message):
            result = super().__torch_function__(*message)
            if isinstance(result, Generator):
                list(result)  # As fastai does, in search of tensors.
            return result

    rows = list(library.ones(2, 3, requires_grad=requires_grad).as_subclass(Looking))
    assert [(type(row), row.requires_grad) for row in rows] == [(Looking, requires_grad)] * 2


@pytest.mark.parametrize("library", [torch, wb])
def test_no_memory_format_keeps_the_layout(library):
    x = library.ones(2, 3).t()
    for function in (library.clone, library.zeros_like, library.Tensor.double, library.Tensor.cpu):
        assert function(x, memory_format=None).stride() == (1, 3)
    assert x.to(memory_format=None) is x


def test_a_lazy_instance_norm():
    def run(library):
        library.manual_seed(0)
        layer = library.nn.LazyInstanceNorm1d()
        return repr((layer(library.randn(2, 3, 4)).detach(), layer, layer.running_var))

    assert run(wb) == run(torch)


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize("function", [operator.add, operator.truediv, operator.matmul])
@pytest.mark.parametrize(
    ("ours", "theirs"), [("float32", "int64"), ("float32", "float32"), ("int64", "int32")]
)
def test_an_operator_with_an_array_promotes_as_numpy_does(function, ours, theirs):
    array = np.array([[1, 2], [3, 4]], theirs)
    got, wanted = (function(x.ones(2, 2, dtype=getattr(x, ours)), array) for x in (wb, torch))
    assert repr(got) == repr(wanted)


@pytest.mark.parametrize("name", ["sum", "mean", "prod"])
@pytest.mark.parametrize("dim", [(), (0,)])
def test_a_reduction_along_a_dimension_has_its_own_grad_fn(name, dim):
    got, wanted = (getattr(x.ones(2, 3, requires_grad=True), name)(*dim) for x in (wb, torch))
    assert repr(got) == repr(wanted)


@pytest.mark.parametrize("library", [torch, wb])
@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_a_dual_keeps_the_tangent_that_it_was_given(library):
    forward, x, tangent = library.autograd.forward_ad, library.ones(2, 2), library.eye(2)
    with forward.dual_level():
        dual = forward.make_dual(x, tangent)
        assert forward.unpack_dual(dual).tangent is tangent
        assert forward.unpack_dual(dual + 1).tangent is not tangent
        assert forward.unpack_dual(dual[0]).tangent.tolist() == [1, 0]
        dual[0] *= 3
        assert forward.unpack_dual(dual).tangent.tolist() == [[3, 0], [0, 1]]


@pytest.mark.parametrize("library", [torch, wb])
@pytest.mark.parametrize("slope", [2, 3])
@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_gradcheck_in_forward_mode(library, slope):
    class Double(library.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        jvp = staticmethod(lambda ctx, tangent: slope * tangent)

    x, y = (library.arange(3.0).double().requires_grad_() for _ in "xy")
    options = {"check_forward_ad": True, "check_backward_ad": False, "check_undefined_grad": False}
    is_right = library.autograd.gradcheck(
        lambda x, y: Double.apply(x) * y, (x, y), raise_exception=False, **options
    )
    assert is_right == (slope == 2)


def test_a_packed_sequence_is_converted():
    def run(library):
        packed = library.nn.utils.rnn.pack_sequence([library.ones(1), library.ones(2)], False)
        return [repr(getattr(packed, x)()) for x in ("cpu", "float", "double", "half", "long")]

    assert run(wb) == run(torch)


@pytest.mark.parametrize("library", [torch, wb])
def test_a_function_takes_and_saves_a_constant_sparse_tensor(library):
    class Spread(library.autograd.Function):
        @staticmethod
        def forward(ctx, adjacency, x):
            ctx.save_for_backward(adjacency)
            return adjacency @ x

        @staticmethod
        def backward(ctx, grad):
            return None, ctx.saved_tensors[0].t() @ grad

    x = library.ones(2, 1, requires_grad=True)
    Spread.apply(library.tensor([[0.0, 2], [0, 3]]).to_sparse(), x).sum().backward()
    assert x.grad.tolist() == [[0], [5]]
