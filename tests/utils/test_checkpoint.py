import weakref

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench.utils.checkpoint import checkpoint


def test_activations_are_freed_and_the_noise_is_repeated():
    hidden = []

    def block(x):
        inner = F.dropout(x, 0.5).exp()
        hidden.append(weakref.ref(inner._storage))
        return inner * inner

    def run(call):
        wb.manual_seed(1)
        x = wb.ones(20, requires_grad=True)
        y = call(block, x)
        is_freed, between = hidden[-1]() is None, wb.rand(1)
        y.sum().backward()
        assert hidden[-1]() is None
        return is_freed, [x.grad.tolist(), between.tolist(), wb.rand(1).tolist()]

    plain, kept = run(lambda function, x: function(x)), run(checkpoint)
    assert (plain[0], kept[0]) == (False, True)
    assert plain[1] == kept[1]


def test_a_call_that_cannot_be_repeated_is_refused():
    x = wb.ones(2, requires_grad=True) * 1
    y = checkpoint(wb.exp, x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()
    functions = [wb.exp, wb.tanh]
    with pytest.raises(RuntimeError, match="other ops"):
        checkpoint(lambda x: functions.pop()(x), x).sum().backward()
