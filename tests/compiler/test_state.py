"""Python state that a compiled function makes, changes or reaches by an odd way."""

import collections
import dataclasses
import functools
import gc
import pickle
import types
import weakref

import numpy as np
import pytest

import workbench as wb
from support.twins import compare
from workbench import nn
from workbench.compiler import stretches
from workbench.utils.checkpoint import checkpoint


def vector():
    return wb.randn(4)


def test_state_that_is_made_at_first_use():
    def scenario(compile):
        holder, sums, seen, first = types.SimpleNamespace(), [], set(), 0

        @compile
        def function(x):
            nonlocal first
            if not hasattr(holder, "total"):
                holder.total = wb.zeros_like(x)
            if not sums:
                sums.append(wb.zeros_like(x))
            scale, first = 5 if first == 0 else len(seen), 1
            seen.add("x")
            return (holder.total.add_(x) + sums[0].add_(x)) * scale

        yield from (function(vector()) for _ in range(4))

    compare(scenario)


def test_containers_among_the_arguments_may_be_changed():
    @dataclasses.dataclass
    class Batch:
        fields: dict
        skips: list

    def scenario(compile):
        function = compile(lambda x: x.fields.pop("y") * x.fields["x"] + x.skips.pop())
        for _ in range(3):
            batch = Batch({"x": vector(), "y": vector()}, [vector(), vector()])
            yield function(batch), len(batch.fields), batch.skips

    compare(scenario)


def test_a_history_that_is_read_back():
    def scenario(compile):
        states = [vector()]
        function = compile(lambda x: states.append(states[-1] + x))
        yield [function(vector()) for _ in range(3)], states

    compare(scenario)


def test_a_list_of_tensors_that_is_replaced():
    def scenario(compile):
        weights = [vector() for _ in range(20)]

        @compile
        def function(x):
            nonlocal weights
            weights = [weight + x for weight in weights]

        yield [function(vector()) for _ in range(3)], weights

    compare(scenario, compiles=1)


def test_switching_modes_inside():
    def scenario(compile):
        model = nn.Dropout()
        train, test = compile(lambda x: model.train()(x)), compile(lambda x: model.eval()(x))
        yield from ([train(vector()), model.training, test(vector())] for _ in range(20))

    compare(scenario, compiles=3)


class Dial:
    """Its value comes from a descriptor, as a widget's does."""

    class Reading:
        def __get__(self, owner, kind):
            return owner.hidden[0]

        def __set__(self, owner, value):
            owner.hidden = np.array([value]).tolist()

    scale = Reading()


def keyword_setting(holder):
    return getattr(holder, "lambda", 1.0)


@pytest.mark.parametrize(
    ("make", "read", "write"),
    [
        (Dial, lambda x: x.scale, lambda x, value: setattr(x, "scale", value)),
        (vector, lambda x: x.scale, lambda x, value: setattr(x, "scale", value)),
        (collections.UserDict, lambda x: x["scale"], lambda x, value: x.update(scale=value)),
        (types.SimpleNamespace, keyword_setting, lambda x, value: setattr(x, "lambda", value)),
        (types.SimpleNamespace, lambda x: sum(vars(x).values()), lambda x, v: setattr(x, "a", v)),
    ],
)
def test_settings_wherever_they_are_kept(make, read, write):
    def scenario(compile):
        holder = make()
        function = compile(lambda x: x * read(holder))
        for value in (2.0, 3.0, 3.0):
            write(holder, value)
            yield function(vector())

    compare(scenario)


def test_an_attribute_that_appears_and_code_that_is_replaced():
    def scenario(compile):
        class Net(nn.Module):
            def forward(self, x):
                return helper(x) * keyword_setting(settings)

        def helper(x):
            return x + 1

        settings, model = types.SimpleNamespace(), compile(Net())
        yield model(vector())
        setattr(settings, "lambda", 2.0)
        yield model(vector())
        helper.__code__ = (lambda x: x * 5).__code__
        yield model(vector())
        Net.forward = lambda self, x: -x
        yield model(vector())

    compare(scenario)


def test_a_learning_rate_that_the_program_reads_itself():
    class Decaying(wb.optim.SGD):
        def step(self):
            self.param_groups[0]["params"][0].data.mul_(1 - self.param_groups[0]["lr"])
            super().step()

    def scenario(compile):
        w, v = nn.Parameter(vector()), nn.Parameter(vector())
        first, second = Decaying([w], lr=0.1), wb.optim.SGD([v], lr=0.1)
        group = second.param_groups[0]
        steps = compile(lambda: first.step()), compile(lambda: (second.step(), v * group["lr"]))
        w.grad, v.grad = vector(), vector()
        for rate in (0.1, 0.5):
            first.param_groups[0]["lr"] = group["lr"] = rate
            yield [step() for step in steps], w

    compare(scenario)


def test_an_optimizer_made_inside_starts_afresh():
    def scenario(compile):
        @compile
        def fit(x):
            guess = wb.zeros(4, requires_grad=True)
            optimizer = wb.optim.Adam([guess], lr=0.1)
            (guess * x).sum().backward()
            optimizer.step()
            return guess.detach()

        yield from (fit(vector()) for _ in range(3))

    compare(scenario)


def test_a_module_made_inside_is_a_local_variable():
    def scenario(compile):
        function = compile(lambda x, y: (nn.BCEWithLogitsLoss(pos_weight=(w := y.abs()))(x, y), w))
        yield from (function(vector(), vector()) for _ in range(3))

    compare(scenario, compiles=1)


def test_gradients_taken_inside_see_how_the_arguments_are_related():
    def scenario(compile):
        a, b = vector().requires_grad_(), vector().requires_grad_()
        function = compile(lambda x, y: wb.autograd.grad((x * y).sum(), [x, y]))
        yield function(a, b), function(a, a), function(a * b, b), function(a * b, b)

    compare(scenario)


def test_a_backward_pass_with_effects():
    def scenario(compile):
        kept = []

        class Spy(wb.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * 1

            @staticmethod
            def backward(ctx, grad):
                kept.append(grad * 1)
                return grad

        function = compile(lambda x: checkpoint(wb.tanh, Spy.apply(x), use_reentrant=False))
        for _ in range(2):
            function(vector().requires_grad_()).sum().backward()
            yield kept[-1]

    compare(scenario)


def test_a_result_that_feeds_another_shows_its_whole_gradient():
    def scenario(compile):
        function = compile(lambda x: ((hidden := x * 2), hidden.tanh()))
        for _ in range(3):
            hidden, result = function(vector().requires_grad_())
            yield wb.autograd.grad((hidden + result).sum(), hidden)

    compare(scenario)


def test_a_write_to_a_converted_weight_is_noticed():
    model = nn.Linear(4, 4).double()
    loss = wb.compile(model)(vector().double().requires_grad_()).sum()
    with wb.no_grad():
        model.weight.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_an_interrupt_leaves_no_garbage_in_a_cache(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    table, kept = functools.cache(lambda size: wb.arange(size) * 1234.5), []
    function = wb.compile(lambda x: kept.append(x + table(4)), check=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stretches, "Executable", interrupt)
        function(wb.ones(4))
    assert table(4).tolist() == (kept[-1] - 1).tolist() == [0, 1234.5, 2469, 3703.5]


def test_a_replaced_model_is_let_go():
    function = wb.compile(lambda x: model(x))
    model = nn.Linear(4, 4)
    function(vector())
    old, model = weakref.ref(model), nn.Linear(4, 4)
    function(vector())
    gc.collect()
    assert old() is None


def test_a_compiled_module_pickles():
    model, x = nn.Linear(4, 4), vector()
    wb.testing.assert_close(pickle.loads(pickle.dumps(wb.compile(model)))(x), model(x))


def test_a_scan_keeps_its_order_in_any_layout():
    def scenario(compile):
        conv = nn.Conv2d(2, 8, 3).requires_grad_(False)
        yield compile(lambda x: conv(x).flatten(1).cumsum(1).sum(0))(wb.randn(2, 2, 5, 5))

    compare(scenario)
