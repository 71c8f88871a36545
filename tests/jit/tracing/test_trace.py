import io
import math
import os
import warnings

import numpy as np
import pytest

import workbench as wb
from support.view_programs import view_program
from workbench import nn
from workbench.nn import functional as F
from workbench.testing import assert_close


def kinds(traced):
    return [node.kind for node in traced.graph.walk()]


def reloaded(traced):
    file = io.BytesIO()
    wb.jit.save(traced, file)
    return wb.jit.load(file.getvalue())


SIZED = [
    lambda x: x.view(x.size(0), -1),
    lambda x: x.reshape(*x.shape[:-1], 2, x.shape[-1] // 2),
    lambda x: x / x.size(0) ** 0.5 + 1 / (x.numel() - 1) - 0.5 * x.shape[1],
    lambda x: x + wb.arange(x.shape[0], dtype="float")[:, None, None],
    lambda x: x[: x.size(0) - 1, x.size(1) // 2, None, ..., -1],
    lambda x: wb.zeros(x.shape) + wb.tensor([x.size(0)]) + x.new_ones(x.size(0), 1, 1),
    lambda x: F.pad(x, (0, -x.size(0) % 4)),
    lambda x: F.interpolate(x, size=math.ceil(x.size(0) * 1.5)),
    lambda x: x[x > 0].sum() + x[:, [0, 2]].sum() + x[0, :, wb.tensor([1, 2])].sum(),
    lambda x: (2 - x, 2 / x, 2**x, 2 % x, 7 // x, x // 2, -x, abs(x), (x > 0) & ~(x > 1)),
    lambda x: {"low": x.min(1).values, "high": x.max(axis=1, keepdims=True)[1].float()},
    lambda x: [x.mT @ x, wb.einsum("abc,abd->cd", x, x), x.norm(dim=1), x.to(wb.float64)],
    lambda x: wb.cat(x.split(2, -1)[::-1], 1),
    lambda x: (x, x.size(0) * 2, None),
    lambda x: (y := x * 1).data.mul_(2) + y + wb.div(x, 2, rounding_mode="floor"),
    lambda x: x.sum(dim=None, keepdim=True) + x[[0, x.size(0) - 1]],
]


@pytest.mark.parametrize("function", SIZED)
def test_a_trace_holds_at_another_size(function):
    traced = wb.jit.trace(function, wb.randn(2, 3, 4))
    x = wb.randn(5, 3, 4)
    assert_close(traced(x), function(x))
    assert_close(reloaded(traced)(x), function(x))


@pytest.mark.filterwarnings("error")
def test_numpy_arithmetic_on_a_size_stays_variable():
    traced = wb.jit.trace(
        lambda x: x / np.sqrt(x.shape[-1]) + np.int64(2) * x.size(0), wb.ones(1, 4)
    )
    for each in (traced, reloaded(traced)):
        assert each(wb.full((2, 9), 6.0)).tolist() == [[6] * 9] * 2


def test_another_numpy_function_of_a_size_warns():
    with pytest.warns(wb.jit.TracerWarning, match="NumPy's log2"):
        traced = wb.jit.trace(lambda x: x * np.log2(x.shape[-1]), wb.ones(4))
    assert traced(wb.ones(4)).tolist() == [2] * 4


def test_weights_stay_live_and_only_outer_ops_are_kept():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True), nn.Linear(4, 2))
    traced, x = wb.jit.trace(model, wb.randn(2, 3)), wb.randn(5, 3)
    assert [k for k in kinds(traced) if "aten" in k] == [
        "aten::linear",
        "aten::relu",
        "aten::linear",
    ]
    assert list(traced.state_dict()) == list(model.state_dict())
    nn.init.ones_(model[0].weight)
    assert_close(traced(x), model(x))
    weights = list(model.parameters())
    assert_close(*(wb.autograd.grad(each(x).sum(), weights) for each in (traced, model)))


def test_running_statistics_move_once_for_each_call():
    layer, twin, x = nn.BatchNorm1d(3), nn.BatchNorm1d(3), wb.randn(4, 3)
    traced = wb.jit.trace(layer, x)
    assert layer.num_batches_tracked == 1
    traced(x).sum().backward()
    twin(x), twin(x)
    assert_close(dict(traced.state_dict()), dict(twin.state_dict()))


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(wb.ones(2))
        self.register_buffer("total", wb.zeros(2))
        self.register_buffer("last", wb.zeros(2))

    def forward(self, x):
        y = x * self.weight + self.last
        with wb.no_grad():
            self.total[0] += y.sum()
            scale = self.weight * 2
        self.last = x.detach() + 1
        return y * scale + self.total

    def doubled(self, x):
        return self.weight * x * 2


def test_state_no_grad_and_other_methods():
    model, twin, x = Stateful(), Stateful(), wb.tensor([1.0, 2.0])
    traced = reloaded(wb.jit.trace_module(model, {"forward": x, "doubled": x}))
    twin(x)
    for _ in range(2):
        got, wanted = traced(x), twin(x)
        assert_close(got, wanted)
    assert_close(
        wb.autograd.grad(got.sum(), traced.weight), wb.autograd.grad(wanted.sum(), twin.weight)
    )
    assert_close(traced.doubled(x), x * 2)


@pytest.mark.filterwarnings("ignore::workbench.jit.TracerWarning")
@pytest.mark.parametrize("seed", range(1000 if os.environ.get("WORKBENCH_FULL") else 25))
def test_random_views_and_writes(seed):
    program = view_program(seed)
    traced = wb.jit.trace(program, (wb.randn(3, 4), wb.randn(4, 4)), check_trace=False)
    sources, results = [wb.randn(3, 4, requires_grad=True), wb.randn(4, 4, requires_grad=True)], []
    for run in (traced, program):
        inputs = [each * 1 for each in sources]
        outputs = [*run(*inputs), *inputs]
        loss = sum((each * each).sum() for each in outputs)
        results.append((outputs, wb.autograd.grad(loss, sources)))
    assert_close(*results, rtol=1e-4, atol=1e-4)


def test_the_only_write_left_is_the_last_step():
    def program(x):
        y = x * 2
        y.t()[0].relu_()
        y.narrow(1, 1, 1).mul_(x.sum())
        x.view(-1)[1:3] = y[0]
        return y

    found = kinds(wb.jit.trace(program, wb.randn(2, 2)))
    assert [kind for kind in found if kind.endswith("_")] == ["aten::copy_"] == found[-1:]


def test_a_write_keeps_the_dtype_and_the_source_of_its_gradient():
    def program(x, w):
        x.mul_(w)
        return wb.tensor([1, 2], dtype=wb.int32).cumsum_(0), x.clone().gt_(0), x.half().add_(w)

    w = wb.ones(2, requires_grad=True)
    traced, x = wb.jit.trace(program, (wb.ones(2), w)), wb.tensor([2.0, -3.0])
    assert_close(traced(x.clone(), w), program(x.clone(), w))
    traced(x, w)
    assert wb.autograd.grad(x.sum(), w)[0].tolist() == [2, -3]


FROZEN = [
    lambda x: x if x.sum() > 0 else -x,
    lambda x: x * x.max().item(),
    lambda x: x * len(x),
    lambda x: x * float(x[0]),
    lambda x: wb.stack([row * 2 for row in x]),
    lambda x: sum(x[i] for i in range(x.size(0))),
    lambda x: x if x.size(0) > 1 else -x,
    lambda x: wb.from_numpy(x.numpy() * 2),
    lambda x: wb.tensor([x[0], x[1]]),
    lambda x: x * (1 in x),
]


@pytest.mark.parametrize("function", FROZEN)
def test_what_is_frozen_is_reported_with_its_line(function):
    with pytest.warns(wb.jit.TracerWarning) as caught:
        wb.jit.trace(function, wb.ones(2))
    assert (caught[0].filename, caught[0].lineno) == (__file__, function.__code__.co_firstlineno)


def test_checks_find_other_branches_and_python_state():
    with warnings.catch_warnings(), pytest.raises(wb.jit.TracingCheckError):
        warnings.simplefilter("ignore")
        wb.jit.trace(FROZEN[0], wb.ones(2), check_inputs=[(-wb.ones(2),)])
    calls = iter(range(9))
    with pytest.warns(wb.jit.TracerWarning, match="another result"):
        wb.jit.trace(lambda x: x + next(calls), wb.ones(2))
    assert wb.jit.trace(lambda x: F.dropout(x) + wb.rand(99), wb.ones(99))(wb.ones(99)).std() > 0


def test_a_script_inside_a_trace_keeps_its_branch():
    @wb.jit.script
    def flip(x, scale: float = 2.0):
        return x * scale if x.sum() > 0 else -x

    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = wb.jit.script(nn.Linear(2, 2))

        def forward(self, x):
            return flip(x) + self.inner(x)

    model = Outer()
    assert_close(reloaded(wb.jit.trace(model, wb.ones(2)))(-wb.ones(2)), model(-wb.ones(2)))


@wb.pointwise
def cube(x):
    return x * x * x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: cube(x), r"no operator[^^]*cube"),
        (lambda x: x.view(wb.int32), "view"),
        (lambda x: x.clone().resize_(5), "resize_"),
        (lambda x: nn.Linear(2, 2)(x), "requires a gradient"),
        (lambda x: (x.requires_grad_() * 2).sum().backward(), "backward"),
        (lambda x: "text", "returned a str"),
    ],
)
def test_what_cannot_be_traced_is_refused(function, message):
    with pytest.raises(RuntimeError, match=message):
        wb.jit.trace(function, wb.ones(2))
    assert not wb.jit.is_tracing()


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell])
def test_a_recurrent_layer_is_one_operator(kind):
    layer, x = kind(3, 2), wb.randn(4, 3)
    assert_close(wb.jit.trace(layer, wb.randn(2, 3))(x), layer(x))


def test_a_lazy_layer_must_have_been_called():
    layer = nn.LazyLinear(2)
    with pytest.raises(RuntimeError, match="before its first call"):
        wb.jit.trace(layer, wb.ones(3))
    assert_close(layer(wb.ones(3)), wb.jit.trace(layer, wb.ones(3))(wb.ones(3)))


def test_inputs():
    x, y = wb.ones(2), wb.arange(2.0)
    assert_close(wb.jit.trace(lambda a, b: a - b, (x, x))(x, y), x - y)
    nested = wb.jit.trace(lambda pair, named: pair[1] - named["k"], ((x, x + 1), {"k": x + 2}))
    assert_close(nested((x, y), {"k": x}), y - x)
    by_name = wb.jit.trace(lambda a, b: a - b, example_kwarg_inputs={"b": x, "a": y})
    assert_close(by_name(x, b=y), x - y)
    with pytest.raises(RuntimeError, match="got Tensor, int"):
        wb.jit.trace(lambda a, n: a * n, (x, 2))
    with pytest.raises(RuntimeError, match="shared before"):
        wb.jit.trace(lambda a, b: a.add_(1) + b, (x, x[:1]))


def test_is_tracing_and_sizes_that_outlive_the_trace():
    seen = []
    wb.jit.trace(lambda x: seen.append((wb.jit.is_tracing(), x.size(0))) or x, wb.ones(3))
    assert seen == [(True, 3), (False, 3)]
    assert wb.ones(seen[0][1] + 1).shape == (4,)
