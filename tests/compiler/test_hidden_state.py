"""State that no line of the program names, and what a split or a twin might give away."""

from __future__ import annotations

import collections
import enum
import functools
import types

import numpy as np
import pytest

import workbench as wb
from support.twins import compare
from workbench import nn


def thrice(function, *args):
    return [function(*args) for _ in range(3)]


def test_a_setting_of_one_of_the_librarys_hooks():
    def scenario(compile):
        layer = nn.utils.spectral_norm(nn.Linear(3, 3))
        function = compile(lambda x: layer(x).sum().backward())
        thrice(function, wb.ones(3))
        next(iter(layer._forward_pre_hooks.values())).n_power_iterations = 5
        yield function(wb.ones(3)), layer.weight_u

    compare(scenario)


def test_a_method_that_a_layer_is_given_later():
    layer, x = nn.Conv1d(1, 1, 1), wb.ones(1, 1, 3)
    thrice(function := wb.compile(layer), x)
    layer._conv_forward = lambda x, weight, bias: x * 7
    assert function(x).tolist() == [[[7, 7, 7]]]


@pytest.mark.parametrize("file", ["<ipython-input-1>", np.__file__])
def test_an_override_that_only_the_library_calls(file):
    names = {"nn": nn, "log": [], "__name__": "layers"}
    source = "class Conv(nn.Conv1d):\n def _conv_forward(self, x, *rest): log.append(1); return -x"
    exec(compile(source, file, "exec"), names)
    thrice(wb.compile(names["Conv"](1, 1, 1)), wb.ones(1, 1, 3))
    assert names["log"] == [1, 1, 1]


def test_an_attribute_of_a_decorated_function():
    @wb.no_grad()
    def double(x):
        double.calls += 1
        return x * 2

    double.calls = 0
    thrice(wb.compile(double), wb.ones(1))
    assert double.calls == 3


def test_a_deque_of_another_limit():
    space = types.SimpleNamespace()
    function = wb.compile(lambda x: space.recent.append(x * 2))
    for limit in (2, 5):
        space.recent = collections.deque([wb.ones(1), wb.ones(1)], limit)
        thrice(function, wb.ones(1))
        assert len(space.recent) == limit


def test_a_ufunc_of_the_programs_own():
    note = np.frompyfunc((log := []).append, 1, 1)
    thrice(wb.compile(lambda x: note(1) or x * 2), wb.ones(1))
    assert log == [1, 1, 1]


def test_an_object_that_changes_class():
    class Double:
        def __call__(self, x):
            return x * 2

    class Triple:
        def __call__(self, x):
            return x * 3

    scale = Double()
    thrice(function := wb.compile(lambda x: scale(x)), wb.ones(1))
    scale.__class__ = Triple
    assert function(wb.ones(1)).item() == 3


def test_an_enum_is_guarded():
    def scenario(compile):
        Gain = enum.Enum("Gain", {"LOW": 2, "HIGH": 3})
        gain = Gain.LOW
        function = compile(lambda x: x * gain.value + (gain is Gain.HIGH))
        yield thrice(function, wb.ones(1))
        gain = Gain.HIGH
        yield thrice(function, wb.ones(1))

    compare(scenario, compiles=2)


def test_a_kl_formula_that_is_registered_later():
    class Mine(wb.distributions.Normal):
        pass

    p = Mine(wb.full((1,), 7.0), wb.ones(1))
    thrice(function := wb.compile(lambda: wb.distributions.kl_divergence(p, p)))
    wb.distributions.register_kl(Mine, Mine)(lambda p, q: p.loc)
    assert function().item() == 7


def test_the_keys_and_attributes_of_a_result():
    class Pair(collections.namedtuple("Pair", "x y")):
        pass

    def tagged(x):
        pair = Pair(x, x * 2)
        pair.tag = 3
        return pair

    assert [pair.tag for pair in thrice(wb.compile(tagged), wb.ones(1))] == [3, 3, 3]
    function = wb.compile(lambda x: {x: x * 2})
    assert all(x in function(x) for x in thrice(wb.ones, 1))


@pytest.mark.parametrize("watch", [wb.Tensor.retain_grad, lambda h: h.register_hook(wb.neg)])
def test_watching_an_arguments_gradient(watch):
    def scenario(compile):
        weight, function = wb.ones(2, requires_grad=True), compile(lambda h: [watch(h), h * 2][1])
        for _ in range(3):
            function(hidden := weight * 3).sum().backward()
            yield hidden.retains_grad, weight.grad

    compare(scenario)


def test_a_hook_on_what_is_differentiated_by():
    weight = wb.ones(1, requires_grad=True)
    function = wb.compile(lambda h: wb.autograd.grad((h * h).sum(), h)[0])
    thrice(function, weight * 3)
    (hidden := weight * 3).register_hook(wb.neg)
    assert function(hidden).item() == -6


def test_a_second_derivative_never_uses_values_that_came_later():
    x, shift = wb.ones(1, requires_grad=True), wb.zeros(1)
    result = thrice(wb.compile(lambda x: (x + shift).tanh()), x)[-1]
    shift += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        wb.autograd.grad(result, x, create_graph=True)


@pytest.mark.parametrize(
    "both",
    [lambda a, b: (a.exp(), b.sin()), lambda a, b: (a + 1, b * 2), lambda a, b: (a + b,) * 2],
)
def test_results_that_each_have_a_backward_pass(both):
    def scenario(compile):
        function, (a, b) = compile(both), [wb.randn(2, requires_grad=True) for _ in range(2)]
        for _ in range(3):
            for result in function(a, b):
                result.sum().backward()
            yield a.grad, b.grad

    compare(scenario)


def test_a_write_to_what_only_an_unused_result_saved():
    def scenario(compile):
        weight = wb.randn(2, requires_grad=True)
        function = compile(lambda x: ((h := weight.sin()) * x, h + 1))
        for x in thrice(wb.ones, 2):
            _, used = function(x)
            x += 1
            used.sum().backward()
            yield weight.grad

    compare(scenario, compiles=1)


def test_autograd_sees_the_writes_that_it_would():
    data, double = wb.compile(lambda x: x.data), wb.compile(lambda x: x.mul_(2))
    for _ in range(3):
        hidden = wb.ones(1, requires_grad=True) * 1
        loss = hidden * hidden
        double(data(hidden))
        loss.backward()
    leaf = wb.ones(1, requires_grad=True)
    with wb.no_grad():
        view = leaf[:]
    with pytest.raises(RuntimeError, match="no_grad"):
        double(view)


def test_attributes_of_partials_parameters_and_lenient_modules():
    class Scaled(nn.Parameter):
        gain = 1

    def scenario(compile):
        partial, weight, module = functools.partial(max), Scaled(), types.ModuleType("settings")
        partial.gain, module.__getattr__ = 1, lambda name: 1
        function = compile(lambda x: x * partial.gain * weight.gain * module.gain)
        for each in (partial, weight, module):
            yield thrice(function, wb.ones(1))
            each.gain = 2
        yield function(wb.ones(1))

    compare(scenario, compiles=4)


ROWS = [(0, 1), (2, 5), (3, 9), (4, 1), (7, 2)]


def test_rows_of_one_tensor_stay_the_callers_objects():
    def scenario(compile):
        @compile
        def saliency(a, b):
            (a.requires_grad_() * b).sum().backward()
            return b

        data, combine = wb.randn(10, 4), compile(lambda a, b: a + b if a is b else a - b)
        for a, b in ((data[i], data[j]) for i, j in ROWS):
            yield combine(a, b), saliency(a, b) is b, a.grad
        yield combine(a := data[1], a)

    compare(scenario)


def test_any_two_rows_of_one_tensor_share_a_trace():
    def scenario(compile):
        data, function = wb.randn(10, 4), compile(lambda a, b: a - b)
        yield [function(data[i], data[j]) for i, j in ROWS]

    compare(scenario, compiles=2)


def test_a_split_comes_before_a_count_and_not_only_before_a_read():
    count = 0

    @wb.compile
    def function(x):
        nonlocal count
        y = x.exp().sin().cos()
        count += 1
        return y.item()

    thrice(function, wb.ones(1))
    assert count == 3
    assert "skipped up to line" in repr(function.explain())


def test_definitions_after_a_split():
    def annotated(x):
        y = x.exp().sin().cos()
        log.append(1)

        def same(z: Undefined):  # noqa: F821
            return z

        return same(y)

    def used_by_an_earlier_closure(x):
        early = lambda: late()  # noqa: E731
        y = x.exp().sin().cos()
        log.append(1)

        def late():
            return y

        return early()

    log, x = [], wb.ones(1)
    for plain in (annotated, used_by_an_earlier_closure):
        function = wb.compile(plain)
        wb.testing.assert_close([function(x) for _ in range(5)], [plain(x)] * 5)


@pytest.mark.parametrize(
    ("owner", "name", "expected"),
    [(nn.functional, "linear", 7), (nn.functional, "relu", 7), (nn.Linear, "forward", 7)],
)
def test_a_patch_to_what_a_layer_calls_is_noticed(monkeypatch, owner, name, expected):
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU())
    compiled = wb.compile(lambda x: model(x).detach())
    thrice(compiled, wb.ones(1))
    assert compiled.explain().skips_python
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: wb.full((1,), 7.0))
    assert compiled(wb.ones(1)).item() == expected


def test_a_method_of_one_tensor_is_noticed():
    compiled, x = wb.compile(lambda x: x.relu()), wb.ones(1)
    thrice(compiled, x)
    x.relu = lambda: wb.zeros(1)
    assert compiled(x).item() == 0


def test_a_new_name_of_a_function_is_noticed():
    def helper():
        pass

    compiled = wb.compile(lambda x: x * len(helper.__name__))
    thrice(compiled, wb.ones(1))
    helper.__name__ = "f"
    assert compiled(wb.ones(1)).item() == 1
