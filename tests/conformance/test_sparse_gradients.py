"""`Embedding(sparse=True)`: its gradient, and the optimizers that take one."""

import pytest
import torch

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same(ours, theirs):
    wb.testing.assert_close(ours.detach(), wb.tensor(theirs.detach().numpy()))


@pytest.mark.parametrize("padding", [None, 1, -6])
def test_the_gradient_lists_each_lookup(padding):
    grads = []
    for library in (wb, torch):
        library.manual_seed(0)
        layer = library.nn.Embedding(7, 2, padding_idx=padding, sparse=True)
        layer(library.tensor([[1, 4], [4, 0]])).square().sum().backward()
        grads.append(layer.weight.grad)
    assert repr(grads[0]) == repr(grads[1])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("layer", ["Embedding", "EmbeddingBag"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adagrad", {"lr_decay": 0.1}),
        ("SparseAdam", {"eps": 0.01, "maximize": True}),
    ],
)
def test_training_follows_pytorchs(name, options, layer, compiled):
    def trained(library):
        library.manual_seed(0)
        table = getattr(library.nn, layer)(20, 3, sparse=True)
        optimizer = getattr(library.optim, name)(list(table.parameters()), lr=0.1, **options)

        def step(first, second):
            optimizer.zero_grad(set_to_none=layer == "Embedding")
            (table(first) * table(second)).sum().backward()
            table(first).sin().sum().backward()
            optimizer.step()

        step = wb.compile(step) if compiled and library is wb else step
        for _ in range(6):
            step(*library.randint(20, (2, 2, 3)))
        return table.weight

    assert_same(trained(wb), trained(torch))


def test_a_weight_with_a_dense_use_too_gets_a_dense_gradient():
    table, rows = wb.nn.Embedding(3, 1, sparse=True), wb.tensor([2, 2])
    seen = []
    table.weight.register_hook(lambda grad: seen.append(grad.is_sparse))
    table(rows).sum().backward()
    (table(rows).sum() + table.weight.sum()).backward()
    wb.nn.functional.embedding(rows, table.weight * 2, sparse=True).sum().backward()
    table(rows).sum().backward()
    assert (table.weight.grad.tolist(), seen) == ([[1], [1], [11]], [True, False, False, True])


@pytest.mark.parametrize(
    ("name", "sparse"), [("Adam", True), ("NAdam", True), ("SparseAdam", False)]
)
def test_the_wrong_kind_of_gradient_is_refused(name, sparse):
    table = wb.nn.Embedding(3, 1, sparse=sparse)
    optimizer, before = getattr(wb.optim, name)(table.parameters()), table.weight.tolist()
    table(wb.tensor([1])).sum().backward()
    with pytest.raises(RuntimeError, match=f"{name} does not support"):
        optimizer.step()
    assert (table.weight.tolist(), optimizer.state) == (before, {})
