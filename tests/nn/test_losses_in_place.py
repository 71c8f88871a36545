"""A program may scale a loss, or add to it, in place."""

import pytest

import workbench as wb
import workbench.nn.functional as F


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss", "mse_loss", "multi_margin_loss"])
def test_a_loss_can_be_changed_in_place(name, reduction):
    x = wb.randn(4, 5, requires_grad=True)
    target = wb.randn(4, 5) if name == "mse_loss" else wb.arange(4)
    first, second = (getattr(F, name)(x, target, reduction=reduction) for _ in range(2))
    first /= 4
    first += x.sum()
    grads = [wb.autograd.grad(loss.sum(), x) for loss in (first, second / 4 + x.sum())]
    wb.testing.assert_close(*grads)
