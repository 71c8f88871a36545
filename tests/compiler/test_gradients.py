"""A compiled call is differentiable from outside."""

import copy

import pytest

import workbench as wb
from support.twins import compare
from workbench import nn


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))


def test_a_compiled_module_trains_in_an_eager_loop():
    def scenario(compile):
        model = network()
        compiled, optimizer = compile(model), wb.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            # Two calls before one backward pass, so each needs its own saved values.
            (compiled(wb.randn(16, 4)) * compiled(wb.randn(16, 4))).mean().backward()
            optimizer.step()
            yield model

    compare(scenario, compiles=1)


def test_a_compiled_module_is_the_same_module():
    model, x = network(), wb.randn(16, 4)
    compiled = wb.compile(model)
    assert isinstance(compiled, nn.Sequential)
    assert list(compiled.state_dict()) == list(model.state_dict())
    assert not compiled.eval().training and not model.training
    twin = copy.deepcopy(compiled)
    twin[2].weight.data.zero_()
    wb.testing.assert_close([compiled(x), twin(x)], [model(x), twin[2].bias.expand(16, 3)])


def test_an_input_that_was_computed_from_a_parameter():
    def scenario(compile):
        w = wb.randn(3, requires_grad=True)
        function = compile(lambda h: (h * w).tanh())
        function(function(function(w * 2))).sum().backward()
        yield w.grad

    compare(scenario, compiles=1)


def test_an_unused_output_adds_no_nan_and_no_gradient():
    def scenario(compile):
        function = compile(lambda a, b: ((h := a.sin()) * 2, (h * 0).log() + b, h * b))
        for chosen in ((0,), (0, 2), (0,)):
            a, b = (wb.ones(2, requires_grad=True) for _ in range(2))
            results = function(a, b)
            sum(results[index].sum() for index in chosen).backward()
            yield a.grad, b.grad

    compare(scenario, compiles=1)


def test_a_write_to_a_saved_tensor_is_noticed():
    function = wb.compile(lambda x, w: (x * w).exp())
    for spoil in (lambda x, y: x.add_(1), lambda x, y: y.add_(1)):
        x, w = wb.ones(2), wb.ones(2, requires_grad=True)
        y = function(x, w)
        spoil(x, y)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            y.sum().backward()


def test_a_replays_write_is_noticed_by_eager_code():
    w = wb.ones(2, requires_grad=True)
    update = wb.compile(wb.no_grad()(lambda: w.mul_(2)))
    update()
    loss = (w * w).sum()
    update()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_second_derivatives_outside_and_inside():
    def scenario(compile):
        model = network()
        outside = compile(model)

        @compile
        def residual(x):
            (slope,) = wb.autograd.grad(model(x.requires_grad_()).sum(), x, create_graph=True)
            return slope.square().mean()

        for _ in range(2):
            x = wb.randn(16, 4, requires_grad=True)
            (slope,) = wb.autograd.grad(outside(x).sum(), x, create_graph=True)
            (slope.square().mean() + residual(other := wb.randn(16, 4))).backward()
            yield model, x.grad, other.grad

    compare(scenario)


@pytest.mark.parametrize("first", [0, 2], ids=["from the start", "after a skipped call"])
def test_a_second_derivative_through_dropout_a_norm_and_a_view(first):
    def scenario(compile):
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        critic = compile(lambda x: model(x).squeeze(1))
        for _ in range(first):
            critic(wb.randn(16, 4, requires_grad=True)).sum().backward()
        for _ in range(3):
            x = wb.randn(16, 4, requires_grad=True)
            (slope,) = wb.autograd.grad(critic(x).square().sum(), x, create_graph=True)
            slope.square().mean().backward()
            yield model, x.grad, wb.rand(2)

    compare(scenario, compiles=1)


def test_a_second_derivative_after_the_state_has_changed():
    def scenario(compile):
        model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Tanh())
        critic = compile(model)
        for _ in range(3):
            x = wb.randn(16, 4, requires_grad=True)
            total = critic.train()(x).sum()
            model.eval()
            wb.autograd.grad(total, x, create_graph=True)[0].square().mean().backward()
            yield model, x.grad

    compare(scenario)


def test_a_custom_function():
    class Cube(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x * x

        @staticmethod
        def backward(ctx, grad):
            return 3 * grad * ctx.saved_tensors[0] ** 2

    def scenario(compile):
        function = compile(lambda x: Cube.apply(x + 1))
        for _ in range(2):
            x = wb.randn(3, requires_grad=True)
            function(x).sum().backward()
            yield x.grad

    compare(scenario)


def test_a_backward_pass_through_a_compiled_call_inside_another():
    x = wb.ones(2, requires_grad=True)
    inner = wb.compile(lambda x: x * x)
    outer = wb.compile(lambda y: y.sum().backward())
    outer(inner(x)), outer(inner(x))
    assert "ops from before the call" in outer.explain().obstacle
    assert x.grad.tolist() == [4, 4]


def test_the_grad_fn_of_every_calls_result_takes_hooks():
    step, x = wb.compile(lambda x: (x * x).sum()), wb.ones(3, requires_grad=True)
    for _ in range(4):
        x.grad, result = None, step(x)
        result.grad_fn.register_prehook(lambda grads: (grads[0] * 2,))
        result.backward()
        assert x.grad.tolist() == [4, 4, 4]
