"""Modes, `__torch_function__` and subclasses of `Tensor`."""

import copy
import pickle
import threading

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import modes, nn
from workbench.modes import Mode, hiding
from workbench.overrides import TorchFunctionMode, wrap_torch_function


class Calls(Mode):
    def __init__(self, log=None, label=""):
        self.log, self.label = [] if log is None else log, label

    def call(self, function, args, kwargs):
        self.log.append(self.label + function.__name__)
        return function(*args, **kwargs)


class Ops(Mode):
    def __init__(self):
        self.log = []

    def op(self, op, args):
        self.log.append(op.name)
        return op(*args)


def test_a_mode_sees_what_the_program_called():
    x, layer = wb.ones(2, 3), nn.Linear(3, 2)
    with Calls() as calls:
        F.softmax(2 * layer(x) - 1, dim=1)[0].T.sum().item()
    assert calls.log == ["linear", "mul", "sub", "softmax", "__getitem__", "T", "sum", "item"]


def test_a_mode_sees_ops_in_both_passes():
    x = wb.ones(3, requires_grad=True)
    with Ops() as ops:
        y = x.tanh()
        y.detach().clone().add_(1)
        y.sum().backward()
    assert ops.log[:5] == ["tanh", "detach", "clone", "add_", "sum"]
    assert "tanh_backward" in ops.log
    assert x.grad.tolist() == pytest.approx([1 - np.tanh(1) ** 2] * 3)


def test_the_innermost_mode_goes_first_and_each_goes_once():
    log, x = [], wb.ones(2)
    outer = Calls(log, "outer ")
    with outer, Calls(log, "inner "), outer:
        x.exp()
    assert log == ["inner exp", "outer exp"]


def test_a_mode_can_replace_a_call():
    class Swap(Mode):
        def call(self, function, args, kwargs):
            return (wb.sub if function is wb.add else function)(*args, **kwargs)

    x = wb.full((1,), 5.0)
    with Swap():
        results = x + 2, x.add(2), wb.add(x, 2)
    assert [each.item() for each in (*results, x + 2)] == [3, 3, 3, 7]


def test_a_mode_can_look_inside_a_call():
    class Inside(Calls):
        def call(self, function, args, kwargs):
            if function is not F.softmin:
                return super().call(function, args, kwargs)
            with self:
                return function.__wrapped__(*args, **kwargs)

    x = wb.ones(2)
    with Inside() as calls:
        F.softmin(x, 0)
    assert "softmin" not in calls.log
    assert "softmax" in calls.log


def test_scopes_nest():
    class Scopes(Mode):
        def scope(self, function, proceed, args, kwargs):
            log.append(type(args[0]).__name__)
            return proceed(*args, **kwargs)

    log, model, x = [], nn.Sequential(nn.Linear(2, 2), nn.Tanh()), wb.ones(2)
    optimizer = wb.optim.SGD(model.parameters(), 0.1)
    with Scopes():
        model(x).sum().backward()
        optimizer.step()
    assert log[:4] == ["Sequential", "Linear", "Tanh", "BackwardPass"]
    assert log[-1] == "SGD"


def test_hiding_and_other_threads():
    x = wb.ones(2)
    with Calls() as calls, Ops() as ops:
        with hiding():
            x.exp()
        with hiding(calls):
            x.sin()
        with hiding(Ops):
            x.cos()
        thread = threading.Thread(target=x.tan)
        thread.start()
        thread.join()
    assert (calls.log, ops.log) == (["cos"], ["sin"])


def test_an_error_leaves_no_mode_behind():
    x = wb.ones(2)
    with Calls() as calls:
        with pytest.raises(RuntimeError):
            x + wb.ones(3)
        x.exp()
    assert calls.log == ["ones", "add", "exp"]
    assert not modes.on_calls


@pytest.mark.parametrize("wrap", [wb.compile, lambda f: wb.jit.trace(f, wb.ones(2))])
def test_compiled_code_runs_op_by_op_under_a_mode(wrap):
    function, x = wrap(lambda a: a.exp().sin()), wb.ones(2)
    for _ in range(40):
        function(x)
    with Ops() as ops:
        function(x)
    assert ops.log == ["exp", "sin"]


def test_a_torch_function_is_never_ignored():
    class Mistaken(wb.modes.Mode):
        __torch_function__ = print

    with pytest.raises(TypeError, match="TorchFunctionMode"), Mistaken():
        pass


def test_a_torch_function_mode():
    class Doubles(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func in (wb.ones, wb.tensor):
                kwargs = {"dtype": wb.float64, **kwargs}
            return func(*args, **kwargs)

    with Doubles():
        assert wb.ones(2).dtype is wb.tensor([1]).dtype is wb.float64
    assert wb.ones(2).dtype is wb.float32


class Tagged(wb.Tensor):
    def _wrap(self):  # Libraries' subclasses have private names of their own.
        return "mine"


def test_a_subclass_is_kept():
    x = Tagged([[1.0, 2.0], [3.0, 4.0]])
    results = [x + 1, 1 - x, wb.ones(2) * x, x.T, x[0], x.sum(), F.relu(x), wb.cat([x, x])]
    results += [*x.max(0), *x.split(1), *x, x.data, copy.deepcopy(x), pickle.loads(pickle.dumps(x))]
    assert {type(each) for each in results} == {Tagged}
    assert x.max(0).values.tolist() == [3, 4]
    assert x.add_(1) is x
    assert type(x.as_subclass(wb.Tensor) + 1) is wb.Tensor
    assert type(wb.tensor(x)) is wb.Tensor
    assert repr(x[0]) == "Tagged([2., 3.])"
    assert vars(x) == {}


def test_gradients_flow_through_a_subclass():
    leaf = wb.tensor([1.0, 2.0], requires_grad=True)
    y = leaf.as_subclass(Tagged) * 2
    y.mul_(leaf)
    y.sum().backward()
    assert leaf.grad.tolist() == [4, 8]
    assert vars(leaf) == {}
    assert type(nn.Parameter(leaf) * 2) is wb.Tensor


def test_the_most_derived_class_wins_and_strangers_do_not_mix():
    class Child(Tagged):
        pass

    class Stranger(wb.Tensor):
        pass

    assert type(Tagged([1]) + Child([1])) is Child
    with pytest.raises(TypeError, match="no implementation found for 'add'"):
        Tagged([1]) + Stranger([1])


def test_a_subclass_cannot_hide_a_field():
    with pytest.raises(TypeError, match="cannot define _spec"):
        type("Clash", (wb.Tensor,), {"_spec": None})


class Scaled:
    """No tensor, but it takes part in the protocol."""

    def __init__(self, scale):
        self.scale = scale

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        if func not in (wb.mul, wb.stack, twice):
            return NotImplemented
        return func.__name__, types


@wrap_torch_function(lambda x: [x])
def twice(x):
    return 2 * x


def test_any_class_can_override():
    x, scaled = wb.ones(2), Scaled(2)
    assert wb.mul(x, other=scaled) == x * scaled == ("mul", (Scaled,))
    assert wb.stack([x, scaled]) == ("stack", (Scaled,))
    assert (twice(scaled), twice(3)) == (("twice", (Scaled,)), 6)
    with pytest.raises(TypeError, match="no implementation found for 'exp'"):
        wb.exp(scaled)


def test_threads_that_share_a_leaf_lose_no_gradient():
    weight = wb.zeros(200_000, requires_grad=True)

    def work():
        for _ in range(50):
            (weight + 1).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert weight.grad.unique().tolist() == [200]


def test_gradients_from_users_line_up_by_name():
    values = wb.arange(4.0).view(2, 2)
    a = values.rename("N", "C").clone().requires_grad_()
    b = values.rename("N", "C").T.clone().requires_grad_()

    class Product(wb.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(ctx, grad):
            a, b = ctx.saved_tensors
            return b * grad, a * grad

    Product.apply(a, b).backward((values + 1).rename("N", "C").T)
    assert a.grad.tolist() == b.grad.T.tolist() == (values * (values + 1)).tolist()
    a.grad = b.detach()
    assert (a.grad.names, a.grad.tolist()) == (("N", "C"), values.tolist())
    with pytest.raises(RuntimeError, match="does not fit the names"):
        a.grad = values.rename("N", "K")


def test_a_class_that_needs_torch_dispatch_is_refused():
    class Logged(wb.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return func(*args, **kwargs)

    for make in (Logged, lambda x: x.as_subclass(Logged)):
        with pytest.raises(NotImplementedError, match="Logged defines __torch_dispatch__"):
            make(wb.ones(2))
