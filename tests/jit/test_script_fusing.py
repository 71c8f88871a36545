"""A script that runs often is compiled, and nothing but its speed shows it."""

import copy

import pytest

import workbench as wb
from support.script_archives import reloaded
from workbench import nn
from workbench.jit.runtime import fusing


@pytest.fixture
def blocks(monkeypatch):
    """The blocks that have been handed to the compiler, which happens on the third call."""
    found, make = [], fusing._as_one_node

    def watched(*args):
        node = make(*args)
        found.append(node.attributes["block"])
        return node

    monkeypatch.setattr("workbench.jit.runtime.steps.CALLS_BEFORE_IMPROVING", 3)
    monkeypatch.setattr(fusing, "_as_one_node", watched)
    return found


def did_compile(blocks):
    return any(each.compiled.explain().skips_python for each in blocks)


def test_training_then_other_shapes_modes_and_dtypes(blocks):
    eager = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh())
    m = reloaded(wb.jit.script(eager))
    optimizers = [wb.optim.SGD(each.parameters(), lr=0.1) for each in (m, eager)]
    for step, rows in enumerate([5] * 7 + [2, 5] + [5] * 7):
        x, outputs = wb.randn(rows, 3), []
        for model, optimizer in zip((m, eager), optimizers, strict=True):
            optimizer.zero_grad()
            outputs.append(model.train(step < 9)(x))
            outputs[-1].square().sum().backward()
            optimizer.step()
        wb.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)
    wb.testing.assert_close(m.state_dict(), eager.state_dict(), atol=1e-4, rtol=1e-4)
    assert did_compile(blocks)
    x = wb.randn(5, 3).double()
    wb.testing.assert_close(m.double()(x), eager.double()(x), atol=1e-4, rtol=1e-4)
    with pytest.raises(RuntimeError, match=r"(?s)\[5, 7\].*torch.linear.*\^"):
        m(wb.ones(5, 7).double())


def test_copies_share_code_and_not_weights(blocks):
    first = wb.jit.script(nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1)))
    second, x = copy.deepcopy(first), wb.ones(2)
    nn.init.constant_(second[2].bias, 100)
    expected = [first(x).item(), second(x).item()]
    for _ in range(4):
        assert [first(x).item(), second(x).item()] == pytest.approx(expected)
    assert did_compile(blocks)


def test_values_identities_and_lists_are_not_frozen(blocks):
    unit = wb.jit.compile("""
        def f(a, b, scale: float):
            parts = [a * scale + 1]
            c = (a + 1) * 2 if a is b else (a - b) * 2
            if float(c.sum()) > 0:
                parts.append(c.neg() * 3)
            parts.append(torch.rand_like(a) * 0 + len(parts))
            return torch.stack(parts).sum() + 1, torch.rand(()) + 1
    """)
    a, b, draws = wb.ones(2), wb.full((2,), 3.0), set()
    for inputs, expected in [((a, a, 1.0), -15)] * 6 + [((a, b, 1.0), 7), ((a, b, 2.0), 9)] * 2:
        total, draw = unit.f(*inputs)
        assert total.item() == expected
        draws.add(draw.item())
    assert len(draws) == 10 and did_compile(blocks)
