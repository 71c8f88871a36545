"""An op made by `@wb.pointwise` gives what its function gives on whole tensors."""

import copy
import math
import types

import numpy as np
import pytest

import workbench as wb
from workbench.testing import assert_close


@wb.pointwise
def swish(x, beta=1.0, *, shift=0):
    """A smooth gate."""
    return x * wb.sigmoid(beta * x) + shift


def leaf(*values, dtype=wb.float32):
    return wb.tensor(values, dtype=dtype, requires_grad=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a - b) ** 2 / (1 + abs(b)) - 2**a,
        lambda a, b: wb.where((a > 0) & ~(b == 2), a.tanh(), -b) % 3,
        # The slopes at these corners are conventions, which a formula must keep.
        lambda a, b: a.relu() + b.clamp(0, 2) + wb.maximum(a, b),
        lambda a, b: swish(a, b) + wb.nn.functional.gelu(b),
        lambda a, b: b * (a + (a.round() - a).detach()),
        lambda a, b: (wb.complex(a, b) * 1j).exp().imag + (a + 3).double().lgamma(),
    ],
)
def test_values_and_gradients_match_the_plain_function(function):
    a, b = leaf([-1.5], [0.0], [2.0]), leaf(0.0, 2.0)
    ours, plain = wb.pointwise(function)(a, b), function(a, b)
    assert_close(ours, plain)
    assert_close(wb.autograd.grad(ours.sum(), (a, b)), wb.autograd.grad(plain.sum(), (a, b)))


@pytest.mark.parametrize(
    "function", [lambda a, b: a * b + 1, lambda a, b: a / b, lambda a, b: a < b]
)
def test_dtypes_are_promoted_step_by_step(function):
    tensors = [wb.ones(2, dtype=each) for each in (wb.uint8, wb.int64, wb.float16, wb.float32)]
    op = wb.pointwise(function)
    for a in tensors:
        for b in (*tensors, wb.tensor(3, dtype=wb.float64), 3, 0.5):
            assert_close(op(a, b), function(a, b))


def test_arithmetic_on_number_arguments_keeps_double_precision():
    op = wb.pointwise(lambda x, n, rate: x * (1 / n) + (1 - rate))
    assert op(wb.ones(1, dtype=wb.float64), 3, 0.1).item() == 1 / 3 + (1 - 0.1)
    assert op(wb.ones(1), 3, 0.1).dtype is wb.float32


def test_one_recording_serves_every_shape_and_number(capsys):
    op = wb.pointwise(lambda x, k: print("recorded") or x * k)
    assert op(wb.ones(2), 2.0).tolist() == [2, 2]
    assert op(wb.ones(1, 1), 3.0).tolist() == [[3]]
    assert capsys.readouterr().out == "recorded\n"


def test_a_branch_that_is_not_taken_leaves_no_nan_in_the_gradient():
    x = leaf(-1.0, 0.0, 4.0)
    wb.pointwise(lambda x: wb.where(x > 0, x.sqrt(), 0))(x).sum().backward()
    assert x.grad.tolist() == [0, 0, 0.25]


def test_second_derivative():
    x = leaf(2.0)
    (slope,) = wb.autograd.grad(wb.pointwise(lambda x: x.relu() ** 3)(x), x, create_graph=True)
    assert (slope.item(), wb.autograd.grad(slope, x)[0].item()) == (12, 12)


def test_it_behaves_like_a_function_and_like_an_op():
    x, out = wb.tensor([0.0, 1.0], names=["time"]), wb.empty(2)
    assert (swish.__name__, swish.__doc__) == ("swish", "A smooth gate.")
    assert copy.deepcopy(swish) is swish
    assert swish(x, shift=1, beta=0.0, out=out) is out
    assert (out.tolist(), out.names) == ([1, 1.5], ("time",))
    assert swish(x.to("meta")).is_meta


def test_kernel_source():
    op, x = wb.pointwise(lambda x: x.sinh() * 3), wb.ones(2)
    assert "sinh(" in op.kernel_source((x,))
    assert "cosh(" in op.kernel_source((x,), backward=True)
    assert "cuda.threadIdx" in op.kernel_source((x,), device="cuda")
    with pytest.raises(RuntimeError, match="needs no backward kernel"):
        wb.pointwise(lambda x: x > 0).kernel_source((x,), backward=True)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: x if x > 0 else 0, "wb.where"),
        (lambda x: max(x, 0), "wb.maximum"),
        (lambda x: math.exp(x), "wb.exp"),
        (lambda x: np.exp(x), "workbench's elementwise functions"),
        (lambda x: x - x.mean(), "one symbolic element"),
        (lambda x: x.add_(1), "whole tensor"),
        (lambda x: wb.ones(2) * x, "Pass it as an argument"),
        (lambda x: (x, x), "one value"),
        (lambda *xs: xs[0], "cannot have the parameter"),
    ],
)
def test_errors_say_what_to_do(function, advice):
    with pytest.raises((TypeError, AttributeError), match=advice):
        wb.pointwise(function)(wb.ones(2))


def test_activations_with_settings_work_inside_a_formula():
    def formula(x):
        return wb.nn.functional.softplus(x, 2) + wb.nn.functional.leaky_relu(x, 0.3)

    x = wb.linspace(-3, 3, 7)
    assert wb.allclose(wb.pointwise(formula)(x), formula(x))


SLOPE = 2.0


@pytest.mark.parametrize("wrap", [lambda f: f, wb.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("way", ["global", "closure", "attribute", "helper", "inner op"])
def test_a_formula_follows_what_it_reads_from_outside(way, wrap, monkeypatch):
    slope, settings = 2.0, types.SimpleNamespace(slope=2.0)
    helper, inner = lambda x: x * SLOPE, wb.pointwise(lambda x: x * SLOPE)
    formulas = {
        "global": lambda x: x * SLOPE,
        "closure": lambda x: x * slope,
        "attribute": lambda x: x * settings.slope,
        "helper": lambda x: helper(x),
        "inner op": lambda x: inner(x),
    }
    op, x = wb.pointwise(formulas[way]), wb.ones(2, requires_grad=True)
    op(x)
    call, results = wrap(lambda x: op(x)), []
    for slope in [2.0] * 4 + [3.0] * 4:
        settings.slope = slope
        monkeypatch.setitem(globals(), "SLOPE", slope)
        results.append((call(x), slope))
    for result, slope in results:
        assert result.tolist() == wb.autograd.grad(result.sum(), x)[0].tolist() == [slope] * 2
