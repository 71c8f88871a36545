"""Hooks on what autograd saves, and reading it back from `grad_fn`."""

import gc
import weakref

import pytest

import workbench as wb
from workbench.autograd.graph import save_on_cpu, saved_tensors_hooks


class Cube(wb.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


def loss_of(x):
    y = (x @ x.T).mul(0.1).exp_()
    return Cube.apply(y).softmax(1).square().sum() + x.clone().mul_(x).relu_().sum()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    "hooks",
    [
        saved_tensors_hooks(lambda x: x.tolist(), wb.tensor),
        saved_tensors_hooks(lambda x: x.mT.contiguous().mT if x.ndim > 1 else x, lambda x: x),
        save_on_cpu(pin_memory=True),
    ],
)
def test_derivatives_of_two_orders_are_unchanged(hooks, compiled):
    def derivatives(loss):
        (first,) = wb.autograd.grad(loss, x, create_graph=True)
        return first, *wb.autograd.grad(first.square().sum(), x)

    x = wb.randn(3, 2, requires_grad=True)
    with hooks:
        loss = (wb.compile(loss_of) if compiled else loss_of)(x)
    wb.testing.assert_close(derivatives(loss), derivatives(loss_of(x)))


def test_the_graph_keeps_only_what_the_innermost_hook_packs():
    x, heard = wb.ones(2, requires_grad=True), []
    with (
        saved_tensors_hooks(heard.append, None),
        saved_tensors_hooks(lambda x: x.tolist(), lambda x: wb.tensor(x) * 5),
    ):
        y = x * 3
        memory, loss = weakref.ref(y._storage), y.square().sum()
    del y
    gc.collect()
    assert (memory(), heard) == (None, [])
    loss.backward()
    assert x.grad.tolist() == [2 * 15 * 3] * 2


@pytest.mark.parametrize(
    ("unpack", "message"),
    [(lambda x: x, "modified by an inplace"), (lambda x: x[:1], "in place of"), (str, "not str")],
)
def test_a_wrong_value_is_refused(unpack, message):
    y = wb.ones(2, requires_grad=True) * 3
    with saved_tensors_hooks(lambda x: x, unpack):
        loss = y.square().sum()
    y.add_(1)
    with pytest.raises((RuntimeError, TypeError), match=message):
        loss.backward()


def test_a_step_shows_what_it_saved():
    a, b = wb.tensor([2.0], requires_grad=True), wb.tensor([5.0], requires_grad=True)
    product, power = a * b, a.exp()
    assert (product.grad_fn._saved_self.item(), product.grad_fn._saved_other.item()) == (2, 5)
    assert power.grad_fn._saved_result.equal(power)
    assert not hasattr(power.grad_fn, "_saved_self")
    power.backward()
    with pytest.raises(RuntimeError, match="second time"):
        power.grad_fn._saved_result


def test_a_saved_leaf_is_the_same_object_while_it_has_the_saved_memory():
    a, b = wb.tensor([2.0], requires_grad=True), wb.tensor([5.0], requires_grad=True)
    step = (a * b).grad_fn
    assert step._saved_self is a and step._saved_other is b
    a.data = wb.tensor([7.0])
    assert step._saved_self.item() == 2
    with saved_tensors_hooks(lambda x: x + 1, lambda x: x):
        assert (a * b).grad_fn._saved_other.item() == 6
