"""What a compiled function notices, and what it says about what it cannot."""

import dataclasses
import types

import numpy as np
import pytest

import workbench as wb
from support.twins import compare
from workbench import nn

scale = 2.0


def test_globals_closures_attributes_and_items():
    def scenario(compile):
        global scale
        scale, shift, config = 2.0, 1, types.SimpleNamespace(gain=3.0, inner={"by": [1.0]})

        def helper(x, settings):
            return x * settings.gain + settings.inner["by"][0]

        function = compile(lambda x: helper(x * scale + shift, config))
        x = wb.arange(3)
        yield function(x)
        scale = 0.5
        yield function(x)
        shift = 7
        yield function(x)
        config.gain = -1.0
        yield function(x)
        config.inner["by"][0] = 9.0
        yield function(x)
        config.unused, scale = 1, float("0.5")
        yield function(x)

    reasons = compare(scenario, compiles=5)
    assert "scale changed from 2.0 to 0.5" in reasons[1]
    assert "config.gain changed from 3.0 to -1.0" in reasons[3]


def test_equal_numbers_of_other_types_differ():
    def scenario(compile):
        function = compile(lambda x, by: x * by)
        yield from (function(wb.arange(1, 3), by) for by in (1, 1.0, True))
        yield from (1 / function(wb.ones(2), by) for by in (0.0, -0.0))

    compare(scenario, compiles=5)


def test_structured_arguments_and_results():
    @dataclasses.dataclass
    class Pair:
        low: object
        high: object

    def scenario(compile):
        @compile
        def function(batch, *, extra=None):
            total = batch["a"] + sum(batch["b"]) + (0 if extra is None else extra)
            return {"pair": Pair(total.min(0), total.max()), "count": len(batch["b"])}

        for count, options in ((1, {}), (1, {}), (2, {}), (2, {"extra": wb.ones(3)})):
            found = function(
                {"a": wb.randn(3), "b": list(wb.randn(count, 3).clone() * 1)[:1] * count}, **options
            )
            yield found["pair"].low.values, found["pair"].high, found["count"]

    compare(scenario, compiles=3)


def test_a_global_tensor_that_is_replaced_becomes_an_input():
    def scenario(compile):
        function = compile(lambda: data * 2)
        for _ in range(5):
            data = wb.randn(3)
            yield function()

    compare(scenario, compiles=2)


def test_a_tensor_that_the_function_assigns_is_assigned_by_each_call():
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", wb.zeros(3))
            self.state = None

        def forward(self, x):
            self.mean = 0.9 * self.mean + 0.1 * x
            self.state = (x, x + 1) if self.state is None else (self.state[1], self.state[0] * x)
            return self.mean + self.state[0]

    def scenario(compile):
        model = Running()
        call = compile(model)
        yield from ([call(wb.randn(3)), model, model.state] for _ in range(6))

    assert len(compare(scenario)) <= 4


def test_a_modules_own_counter_is_part_of_the_answer():
    class Warming(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    def scenario(compile):
        model = compile(Warming())
        yield from (model(wb.ones(2)) for _ in range(4))

    assert "it changes self.calls" in compare(scenario)[-1]


def test_aliasing_among_arguments():
    def scenario(compile):
        @compile
        def function(a, b):
            a.mul_(2)
            return a + b

        x, y = wb.randn(6), wb.randn(6)
        for a, b in ((x, y), (x, x), (y, x), (x[:4], y[:4]), (x[:4], x[2:]), (x[2:], x[:4])):
            yield function(a, b), x, y
        array = np.arange(6, dtype="float32")
        yield function(wb.from_numpy(array[:4]), wb.from_numpy(array[1:5]))

    compare(scenario)


def test_an_argument_that_is_a_tensor_the_function_writes():
    def scenario(compile):
        total = wb.ones(4)
        function = compile(lambda x: (total.add_(1), x * 2)[1])
        yield from ([function(x), total] for x in (wb.randn(4), total.detach(), wb.randn(4)))

    compare(scenario)


def test_slices_of_one_data_set_need_few_traces():
    def scenario(compile):
        data = wb.randn(40)
        function = compile(lambda a, b: a * b + data[:4])
        yield from (function(data[i : i + 4], data[2 * i : 2 * i + 4]) for i in range(15))

    compare(scenario, compiles=2)


def test_results_that_are_views_stay_views():
    def scenario(compile):
        function = compile(lambda x: (x.view(2, 2), (y := x * 2), y[1:]))
        for row in wb.randn(3, 4):
            view, y, tail = function(row)
            view.add_(1), tail.zero_()
            yield row, y

    compare(scenario, compiles=1)


def test_constants_are_fresh_and_random_numbers_follow_the_seed():
    def scenario(compile):
        function = compile(lambda: (wb.tensor([1.0, 2.0]).add_(wb.rand(2)), wb.rand(2)))
        yield [function() for _ in range(3)]
        seeded = compile(lambda: wb.rand(2, generator=wb.Generator().manual_seed(3)))
        yield [seeded() for _ in range(2)]

    compare(scenario)


def test_checks_of_values_are_compiled_too():
    def scenario(compile):
        @compile
        def function(mean, spread):
            sample = wb.distributions.Normal(mean, spread).rsample() + wb.normal(mean, spread)
            action = wb.distributions.Categorical(logits=sample).sample()
            chance = nn.functional.binary_cross_entropy(sample.sigmoid(), spread)
            return chance, nn.functional.one_hot(action, 3)

        yield from (function(wb.randn(3), wb.rand(3)) for _ in range(2))
        with pytest.raises(ValueError, match="scale"):
            function(wb.randn(3), -wb.ones(3))

    compare(scenario, compiles=1)


def test_names_survive():
    function = wb.compile(lambda x, y: (x + y).sum("time"))
    x, y = wb.randn(2, 3, names=("batch", "time")), wb.randn(3, 2, names=("time", "batch"))
    for _ in range(2):
        assert function(x, y).names == ("batch",)
        wb.testing.assert_close(function(x, y), (x + y).sum("time"))


def test_host_routines_and_sorts_are_steps():
    def scenario(compile):
        function = compile(lambda x: wb.fft.rfft(x * 2).abs().sort(descending=True).values + 1)
        yield from (function(wb.randn(8)) for _ in range(2))

    compare(scenario, compiles=1)


def test_pytorchs_options():
    assert wb.compile(wb.relu, disable=True) is wb.relu
    strict = wb.compile(fullgraph=True, mode="max-autotune")(lambda x: x[x > 0])
    for _ in range(2):
        with pytest.raises(RuntimeError, match="fullgraph=True.*a value was read at line"):
            strict(wb.ones(2))
    assert type(wb.compile(nn.Linear(1, 1))._orig_mod) is nn.Linear


def test_a_compiled_script_module():
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), wb.ones(3, 2)
    compiled = wb.compile(wb.jit.script(model))
    wb.testing.assert_close([compiled(x) for _ in range(3)], [model(x)] * 3)
    assert [node.kind for node in compiled.explain().after.nodes] == ["linear+tanh"]


def test_an_error_comes_after_the_writes_before_it():
    @wb.compile
    def function(x):
        x.add_(1)
        return x @ wb.ones(5)

    x = wb.zeros(2)
    with pytest.raises(RuntimeError, match="size mismatch"):
        function(x)
    assert x.tolist() == [1, 1]


def test_methods_and_nested_compiled_functions():
    class Scaler:
        by = 2

        @wb.compile
        def scale(self, x):
            return x * self.by

    scaler = Scaler()
    outer = wb.compile(lambda x: scaler.scale(x) + 1)
    assert outer(wb.ones(1)).item() == 3
    scaler.by = 5
    assert (outer(wb.ones(1)).item(), scaler.scale(wb.ones(1)).item()) == (6, 5)
    assert len(outer.explain().after.nodes) == 1


def test_explain():
    @wb.compile
    def function(x):
        unused = x.exp()
        y = x.tanh() * x.tanh()
        return (y + 1).sum() if unused is not None else None

    assert "not been called" in repr(function.explain())
    function(wb.ones(8))
    explanation = function.explain()
    assert [node.kind for node in explanation.before.nodes] == [
        "exp",
        "tanh",
        "tanh",
        "mul",
        "add",
        "sum",
    ]
    (kernel,) = explanation.kernels
    assert kernel.name == "tanh+mul+add+sum"
    assert "def kernel(" in kernel.source
    for form in (repr(explanation), explanation._repr_html_()):
        assert "y = x.tanh() * x.tanh()" in form
        assert "it is the first call" in form
