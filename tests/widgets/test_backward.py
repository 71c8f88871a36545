"""Stepping through a backward pass."""

import pytest

import workbench as wb

ipywidgets = pytest.importorskip("ipywidgets")
from support.widgets import parts, press, shown  # noqa: E402


def test_gradients_arrive_one_op_at_a_time():
    w = wb.tensor(3.0, requires_grad=True)
    h = w * 2
    loss = h * 10 + h
    stepper = wb.widgets.backward(loss)
    assert "step 0 of 3" in shown(stepper) and "grad 11" not in shown(stepper)
    press(stepper, "Step")
    assert "1 of 2 terms" in shown(stepper) and "waits for 1 more term" in shown(stepper)
    press(stepper, "Step")
    assert "grad 11" in shown(stepper) and "grad 22" not in shown(stepper)
    assert "sum of 2 terms" in shown(stepper)
    press(stepper, "Step")
    assert "grad 22" in shown(stepper)
    press(stepper, "Back")
    assert "grad 22" not in shown(stepper)
    assert "w  float32[]  grad 22" in repr(stepper)


def test_no_grad_changes_and_the_graph_stays_usable():
    w = wb.tensor([1.0, 2.0], requires_grad=True)
    w.grad = wb.tensor([100.0, 100.0])
    h = w * w
    h.retain_grad()
    accumulated = []
    w.register_post_accumulate_grad_hook(accumulated.append)
    loss = h.sum()
    stepper = wb.widgets.backward(loss)
    press(stepper, "Finish")
    assert "grad [2, 4]" in shown(stepper) and "grad [100" not in shown(stepper)
    assert w.grad.tolist() == [100, 100] and h.grad is None and not accumulated
    loss.backward()
    assert w.grad.tolist() == [102, 104]


def test_stepping_outlives_the_graph_and_the_weights():
    model = wb.nn.Linear(1, 1, bias=False)
    loss = model(wb.tensor([[5.0]])).sum()
    stepper = wb.widgets.backward(loss, model)
    loss.backward()
    wb.optim.SGD(model.parameters(), lr=1).step()
    del loss, model
    press(stepper, "Finish")
    assert "weight" in shown(stepper) and "grad [5]" in shown(stepper)


def test_hooks_run_once_and_count():
    w, calls = wb.tensor(1.0, requires_grad=True), []
    h = w * 2
    h.register_hook(lambda grad: calls.append(1) or grad * 7)
    stepper = wb.widgets.backward(h + 1)
    for name in ("Finish", "Restart", "Finish"):
        press(stepper, name)
    assert len(calls) == 1 and "grad 14" in shown(stepper)


def test_an_op_with_several_outputs_and_one_that_passes_nothing_back():
    class Blocked(wb.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            return a + 1, b + 1

        @staticmethod
        def backward(ctx, first, second):
            return first + second, None

    a, b = (wb.tensor(1.0, requires_grad=True) for _ in range(2))
    first, second = Blocked.apply(a, b * 1)
    stepper = wb.widgets.backward(first * 2 + second * 3)
    (slider,) = parts(stepper, ipywidgets.IntSlider)
    for step in range(slider.max + 1):
        slider.value = step
        assert f"step {step} of" in shown(stepper)
    text = repr(stepper)
    assert "grad 2, grad 3" in text and "a  float32[]  grad 5" in text
    assert "b  float32[]  no gradient" in text


def test_a_nan_gradient_is_marked():
    w = wb.tensor(0.0, requires_grad=True)
    assert "grad nan  [alarm]" in repr(wb.widgets.backward(w.sqrt() * 0))


def test_odd_losses():
    w = wb.tensor([1.0, 2.0], requires_grad=True)
    assert "grad [3, 0]" in repr(wb.widgets.backward(w * 3, gradient=wb.tensor([1.0, 0.0])))
    assert "step 0 of 0" in shown(wb.widgets.backward(wb.tensor(1.0, requires_grad=True)))
    press(wb.widgets.backward(wb.ones(3, device="meta", requires_grad=True).sum()), "Finish")


def test_refusals():
    w = wb.tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(RuntimeError, match="does not require grad"):
        wb.widgets.backward(wb.tensor(1.0))
    with pytest.raises(RuntimeError, match="scalar"):
        wb.widgets.backward(w * 2)
    loss = (w * w).sum()
    loss.backward()
    with pytest.raises(RuntimeError, match="before loss.backward"):
        wb.widgets.backward(loss)


@pytest.mark.parametrize(
    "cut", [lambda y: y.split(2), lambda y: y.chunk(2), lambda y: y.view(2, 2).unbind()]
)
def test_each_piece_of_a_split_has_its_gradient(cut):
    a, b = cut(wb.tensor([1.0, 2, 3, 4], requires_grad=True) * 2)
    assert "grad [6, 8], grad [2, 4]" in repr(wb.widgets.backward((a * b).sum()))
