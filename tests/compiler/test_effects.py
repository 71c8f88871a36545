"""A compiled function has the plain one's values, effects and exceptions, whatever it does."""

import contextlib
import io
import os
import random
import sys
import warnings

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F
from support.twins import compare, snapshot
from workbench import nn


class Box:
    gain = 2.0

    def scaled(self, x):
        return x * self.gain


class Slotted:
    __slots__ = ("gain",)


class Lenient:
    def __getattr__(self, name):
        return 1.5


# Statements that read or change state. Each may use `x`, and leaves a tensor in it.
STATEMENTS = [
    "x = (x * 0.5).tanh() + weight",
    "x = model(x)",
    "x = F.dropout(x, 0.3)",
    "x = x * gain",
    "x = box.scaled(x)",
    "x = x * slotted.gain + lenient.gain",
    "x = x + settings['shift'][0] * len(settings)",
    "x = scale(x)",
    "x = x * space.gain",
    "x = x * getattr(space, 'ga' + 'in')",
    "x = x * float(os.environ['WORKBENCH_TEST_GAIN'])",
    "x = x * len(wrapper.wrap('a b c d'))",
    "x = x * random.random()",
    "x = x + np.random.beta(1, 1)",
    "x = x * array[0].item()",
    "x = x + wb.from_numpy(array)",
    "x = x * next(counter)",
    "x = x * (2 if first is second else 3)",
    "first['k'] += 1; x = x * second['k']; first['k'] -= 1",
    "x = -x if x.sum() > 0 else x",
    "x = x + x[x > 0].sum()",
    "x = x + table[labels].sum()",
    "x = x + table[(x[0] > 0).long() * position].sum()",
    "x = x + F.cross_entropy(x, labels)",
    "x = x * sum(len(each) for each in (log, queue))",
    "total.add_(x.detach().mean())",
    "array[0] += 1",
    "log.append(x.sum().detach())",
    "log.append(x.mean().item())",
    "queue.append(1)",
    "space.last = x.detach() + 1",
    "space.calls += 1",
    "Box.gain = 3.0",
    "print('at', x.shape)",
    "warnings.warn('careful')",
    "model.eval(); x = model(x); model.train()",
    "wb.manual_seed(3)",
    "x = x.detach(); optimizer.zero_grad(); model(x).square().mean().backward(); optimizer.step()",
    "scheduler.step()",
    "assert gain < 4, 'too much'",
    "with contextlib.suppress(KeyError): x = x * settings['extra']",
    "try: x = x + table[labels].sum()\n    except IndexError: log.append(-1.0)",
]
# What a notebook does between calls.
CHANGES = [
    "gain = rng.choice([1.0, 2.0, 5.0])",
    "box.gain = rng.choice([1.0, 2.0])",
    "vars(box).clear()",
    "Box.gain = rng.choice([1.0, 2.0])",
    "box.scaled = lambda x: -x",
    "slotted.gain = lenient.gain = rng.random()",
    "settings['shift'][0] += 1",
    "settings['extra'] = 2.0",
    "scale.__defaults__ = (rng.random(),)",
    "space.gain = rng.random()",
    "os.environ['WORKBENCH_TEST_GAIN'] = str(rng.random())",
    "wrapper.width = rng.choice([1, 3])",
    "array[0] = rng.random()",
    "second = rng.choice([first, {'k': 1}])",
    "labels = wb.tensor([0, 1, rng.choice([2, 2, 7])])",
    "position = rng.choice([1, 9])",
    "weight = wb.randn(3)",
    "model.train(rng.random() < 0.5)",
    "model[0].register_forward_hook(lambda *a: log.append(0.0))",
    "model[0].register_forward_hook(lambda module, args, result: result * gain)",
    "optimizer.param_groups[0]['lr'] = rng.random() / 10",
    "len = lambda value: 2",
    "log.clear()",
]
SETUP = """
import collections, textwrap, types
gain, weight, table, total = 1.0, wb.randn(3), wb.randn(3, 2), wb.zeros(())
box, slotted, lenient = Box(), Slotted(), Lenient()
Box.gain = slotted.gain = 2.0
space = types.SimpleNamespace(gain=2.0, calls=0, last=wb.zeros(3, 3))
settings, first, second = {'shift': [1.0]}, {'k': 1}, {'k': 1}
log, queue, counter = [], collections.deque(maxlen=2), iter(range(1000))
wrapper, array = textwrap.TextWrapper(width=3), np.ones(3, 'float32')
labels, position = wb.tensor([0, 1, 2]), 1
model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh())
optimizer = wb.optim.SGD(model.parameters(), 0.01, momentum=0.5)
scheduler = wb.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
def scale(x, by=1.0):
    return x * by
"""
STATE = "[log, total, space.calls, space.last, Box.gain, model, array.tolist(), wb.rand(1)]"


def history(source, path, seed, compile):
    """Everything that 14 calls give, print, warn of, raise and leave behind."""
    rng, found = random.Random(seed), []
    names = {"rng": rng, **globals()}
    wb.manual_seed(seed), random.seed(seed), np.random.seed(seed)  # noqa: NPY002
    os.environ["WORKBENCH_TEST_GAIN"] = "1"
    exec(SETUP, names)
    exec(__builtins__["compile"](source, str(path), "exec"), names)
    function = compile(names["program"])
    used = [x for x in CHANGES if any(w in source for w in x.replace(".", " ").split()[:1])]
    for _ in range(14):
        if rng.random() < 0.4:
            exec(rng.choice(used * 3 + CHANGES), names)
        with (
            contextlib.redirect_stdout(io.StringIO()) as text,
            warnings.catch_warnings(record=True, action="always") as caught,
        ):
            try:
                values, error = function(wb.randn(3, 3)), ""
            except (IndexError, AssertionError) as raised:
                values, error = None, repr(raised)
        said = text.getvalue(), error, sum("careful" in str(each.message) for each in caught)
        found.append((said, snapshot([values, eval(STATE, names)])))
    return found


@pytest.mark.parametrize("seed", range(1500 if os.environ.get("WORKBENCH_FULL") == "1" else 80))
def test_a_random_program_with_state(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_TEST_GAIN", "1")
    rng = random.Random(seed)
    body = rng.choices(STATEMENTS[:9], k=2) + rng.choices(STATEMENTS, k=rng.randrange(3))
    body = [*rng.sample(body, len(body)), STATEMENTS[seed % len(STATEMENTS)], "return x * 2"]
    source = "\n    ".join(["def program(x):", *body]) + "\n"
    (path := tmp_path / "program.py").write_text(source)
    runs = [history(source, path, seed, how) for how in (wb.compile, lambda function: function)]
    for (said, values), (expected_said, expected) in zip(*runs, strict=True):
        assert said == expected_said, source
        wb.testing.assert_close(values, expected, rtol=2e-3, atol=2e-3, msg=lambda m: m + source)


def test_one_dict_passed_twice():
    def scenario(compile):
        @compile
        def function(x, a, b):
            a["gain"] = 5.0
            return x * b["gain"]

        yield [function(wb.ones(1), {"gain": 5.0}, {"gain": 1.0}) for _ in range(2)]
        yield function(wb.ones(1), both := {"gain": 1.0}, both)

    compare(scenario)


def test_cuts_keep_the_rest_compiled():
    @wb.compile
    def function(x):
        y = x.tanh() * 2 + 1
        if y.sum() > 0:
            y = y.exp() * 3
        return y[y > 1].sin() + 1

    for _ in range(2):  # The traced call, and a deferred one.
        result, explanation = function(wb.arange(4.0)), function.explain()
        wb.testing.assert_close(result, function.__wrapped__(wb.arange(4.0)))
        assert [cut.split("`")[1] for cut in explanation.cuts] == [
            "if y.sum() > 0:",
            "return y[y > 1].sin() + 1",
        ]
        assert len(explanation.after.nodes) < len(explanation.before.nodes)
        assert not explanation.skips_python
        assert "if y.sum() > 0" in explanation.obstacle
    assert "if y.sum() &gt; 0" in explanation._repr_html_()


def test_only_the_last_lines_of_a_step_run_in_python():
    model, losses, lines = nn.Linear(4, 3), [], []
    optimizer = wb.optim.SGD(model.parameters(), 0.1)

    @wb.compile
    def step(x, y, *, weight=1.0):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y) * weight
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        return loss * 2

    x, y = wb.randn(8, 4), wb.randint(3, (8,))
    results = [step(x, y).item() for _ in range(3)]
    sys.setprofile(lambda frame, *_: lines.append(frame.f_code.co_name))
    results.append(step(x, y).item())
    sys.setprofile(None)
    assert "backward" not in lines
    assert results == [2 * loss for loss in losses]
    assert losses == sorted(set(losses), reverse=True)
    assert "skipped up to line" in repr(step.explain())
    assert "losses.append" in step.explain().cuts[0]


def test_a_split_function_keeps_its_variables_and_its_lines():
    events, count = [], 0

    class Noisy:
        def __del__(self):
            events.append("gone")

    @wb.compile
    def function(x, keep, flag):
        nonlocal count
        y = x.exp().sin().cos()
        if flag:
            z = y + 1
        events.append("ran")
        count += 1
        return z

    for _ in range(4):
        function(wb.ones(1), Noisy(), True)
    assert (events.count("ran"), events[:2], count) == (4, ["ran", "gone"], 4)
    with pytest.raises(UnboundLocalError) as caught:
        function(wb.ones(1), None, False)
    assert str(caught.traceback[-1].statement).strip() == "return z"


def test_a_failed_step_leaves_what_the_plain_one_would():
    def scenario(compile):
        model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout())
        optimizer = wb.optim.Adam(model.parameters())

        @compile
        def step(x, y):
            loss = F.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        for shift in (0, 0, 3, 0):
            with pytest.raises(IndexError, match="Target") if shift else contextlib.nullcontext():
                step(wb.randn(8, 4), wb.randint(3, (8,)) + shift)
            yield model, [state["step"] for state in optimizer.state.values()], wb.rand(1)

    compare(scenario, compiles=1)


def test_a_gradient_scaler_and_checkpoints():
    def scenario(compile):
        model, calls = nn.Linear(4, 3), []
        optimizer, scaler = wb.optim.SGD(model.parameters(), 0.1), wb.GradScaler("cpu")

        @compile
        def step(x):
            optimizer.zero_grad()
            part = lambda x: calls.append(1) or model(x).tanh()  # noqa: E731
            loss = wb.utils.checkpoint.checkpoint(part, x, use_reentrant=False).square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

        yield from ([step(wb.randn(8, 4)), model, len(calls)] for _ in range(4))

    compare(scenario)


def test_endless_change_takes_bounded_room():
    function = wb.compile(lambda x, by: (x * by).tanh().sum())
    for size in range(1, 1001):
        assert function(wb.zeros(size), size).item() == 0
    assert len(function._kinds.table) <= wb.compiler.kinds.MOST_KINDS
    assert sum(len(kind.variants) for kind in function._kinds.table.values()) <= 16


def test_shapes_that_come_back_are_all_compiled():
    function = wb.compile(lambda x: (x * 2).tanh().sum())
    for _ in range(4):
        for size in range(2, 42):
            function(wb.zeros(size))
    assert [len(kind.variants) for kind in function._kinds.table.values()] == [1] * 40


class Decoder(nn.Module):
    def forward(self, x, position):
        self.cache = wb.cat([self.cache, x * position])
        return self.cache.softmax(0)[-1:]


def decode_with_own_cache(step, model):
    model.cache = wb.ones(1)
    for _ in range(24):
        yield step(wb.ones(1), 2)


def decode_with_a_list(step, model):
    caches = [(wb.ones(1),)]
    for position in range(24):
        caches = step(caches, position)
        yield caches[0][0]


@pytest.mark.parametrize(
    ("decode", "function"),
    [
        (decode_with_own_cache, None),
        (decode_with_a_list, lambda caches, at: [(wb.cat([x, x[-1:] + at]),) for (x,) in caches]),
    ],
)
def test_decoding_with_a_growing_cache_is_compiled_once_warm(decode, function):
    model = Decoder()
    expected = list(decode(function or model, model))
    step = wb.compile(function or model)
    for _ in range(6):
        wb.testing.assert_close(list(decode(step, model)), expected)
    reasons = step.explain().reasons
    shown = [step.explain().kernels[0].shape for _ in decode(step, model)]
    assert step.explain().reasons == reasons
    assert step.explain().skips_python
    assert len(set(shown)) > 20


def test_a_large_call_is_fused_though_its_shape_never_comes_back(monkeypatch):
    monkeypatch.undo()
    function = wb.compile(lambda x: ((x * 2 + 1).abs() * x).neg())
    for size in [*range(2, 20), *range(1 << 20, (1 << 20) + 20)]:
        assert function(wb.ones(size))[-1].item() == -3
    assert [kernel.shape for kernel in function.explain().kernels] == [(size,)]


def test_a_count_that_never_repeats_leaves_the_kernels_fused():
    function = wb.compile(lambda x, count: (x * count + 1).neg())
    for count in range(40):
        assert function(wb.ones(2), count).tolist() == [-count - 1] * 2
    assert not function.explain().skips_python
    assert len(function.explain().kernels) == 1


def test_the_variants_of_many_shapes_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(wb.compiler.kinds, "MOST_KERNELS", 10)
    function = wb.compile(lambda x: x * 2 + 1)
    for size in [*range(2, 30)] * 5:
        assert function(wb.ones(size))[-1].item() == 3
    assert sum(len(kind.variants) for kind in function._kinds.table.values()) == 5


def test_tiny_kernels_are_not_worth_deferring(monkeypatch):
    monkeypatch.undo()
    for size, is_fused in ((4, False), (1 << 20, True)):
        function = wb.compile(lambda x: (x * random.random() + 1).tanh() * 2)
        for _ in range(3):
            function(wb.ones(size))
        assert ("one by one" not in repr(function.explain())) == is_fused


def test_disable_is_compiling_and_reset():
    seen = []

    @wb.compiler.disable
    def inner(x):
        seen.append(wb.compiler.is_compiling())
        return x.sin().cos()

    function = wb.compile(lambda x: inner(x.exp() + wb.compiler.is_compiling()) * 2)
    for _ in range(3):
        wb.testing.assert_close(function(wb.zeros(2)), inner(wb.full((2,), 2.0)) * 2)
    assert not any(seen)
    assert not wb.compiler.is_compiling()
    assert "inner is disabled" in function.explain().cuts[0]
    assert not any("sin" in kernel.name for kernel in function.explain().kernels)
    wb.compiler.reset()
    assert function.explain().reasons == []


def test_a_debugger_sees_every_call():
    function, lines = wb.compile(lambda x: x * 2 + 1), []

    def follow(frame, event, argument):
        lines.append(frame.f_code is function.__wrapped__.__code__)

    sys.settrace(follow)
    try:
        results = [function(wb.ones(1)).item() for _ in range(3)]
    finally:
        sys.settrace(None)
    assert (results, sum(lines)) == ([3, 3, 3], 3)


def test_explain_shows_the_latest_call():
    function, found = wb.compile(lambda x, by: x * (by or x.sum().item())), []
    for by in (1, 0, 1, 0, 0, 1):
        function(wb.ones(2), by)
        found.append(function.explain().skips_python)
    assert found == [True, False, True, False, False, True]
