import pytest

import workbench as wb
from workbench.core.end_of_backward import at_end_of_backward


def test_callbacks_run_once_in_turn_after_every_gradient():
    a, b, seen = wb.ones((), requires_grad=True), wb.ones((), requires_grad=True), []

    def late():
        seen.append((a.grad.item(), b.grad.item()))

    y = a * b
    for tensor in (a, b, y):
        tensor.register_hook(lambda grad: at_end_of_backward(late, 2))
    a.register_hook(lambda grad: at_end_of_backward(lambda: seen.append("early"), 1))
    wb.autograd.grad(y, a, retain_graph=True)
    assert seen == []
    y.backward()
    assert seen == ["early", (1, 1)]


def test_a_failed_pass_leaves_no_callback_behind():
    x, seen = wb.ones((), requires_grad=True), []
    y = x * 2
    y.register_hook(lambda grad: at_end_of_backward(lambda: seen.append(1), 0))
    y.register_hook(lambda grad: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.backward()
    (x * 2).backward()
    assert seen == []
