import copy
import dataclasses
import threading

import pytest

import workbench as wb
from support.markup import HOSTILE, visible_text
from workbench import nn


def network(features=6):
    wb.manual_seed(0)
    layers = [nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(inplace=True), nn.Linear(features, 2)]
    return nn.Sequential(*layers), wb.randn(8, 4)


def test_the_numbers_are_those_of_a_real_pass():
    model, x = network()
    table = wb.debug.summary(model, x, loss=lambda output: (output * output).sum())
    hidden = model[1](model[0](x))
    hidden.retain_grad()
    output = model[3](hidden.relu())
    (output * output).sum().backward()

    assert table.error is None
    assert table.outputs[""].mean == pytest.approx(output.mean().item(), rel=1e-4)
    assert table.outputs["1"].std == pytest.approx(hidden.std().item(), rel=1e-4)
    assert table.outputs["2"].zeros == (hidden <= 0).sum()
    # Of the values before the in-place ReLU overwrote them.
    assert table.gradients["1"].norm == pytest.approx(hidden.grad.norm().item(), rel=1e-4)
    weight = model[0].weight.grad.norm().item()
    assert table.gradients["0.weight"].norm == pytest.approx(weight, rel=1e-4)
    assert "BatchNorm1d" in visible_text(table) and "[8, 6]" in repr(table)


class Restless(nn.Module):
    """Changes everything that a forward pass can."""

    def __init__(self):
        super().__init__()
        self.norm, self.lazy, self.drop = nn.BatchNorm1d(4), nn.LazyLinear(3), nn.Dropout()
        self.scale = nn.Parameter(wb.ones(4))
        self.indirect = lambda x: self.norm(x)
        self.seen, self.calls, self.lock = [], 0, threading.Lock()
        self.last = self.scale * 2

    def forward(self, x, fail=False):
        self.calls += 1
        self.seen.append(x)
        self.drop.train()
        with wb.no_grad():
            self.scale += 1
        y = self.lazy(self.drop(self.indirect(x.mul_(2) * self.scale)))
        if fail:
            raise ValueError("as asked")
        return y


@pytest.mark.parametrize("fail", [False, True])
def test_nothing_changes(fail):
    model, x = Restless(), wb.randn(8, 4)
    model.drop.eval()
    model.scale.grad = wb.ones(4)
    fired = []
    model.scale.register_hook(fired.append)
    pending = (model.scale * model.scale).sum()
    state, before = copy.deepcopy(model.norm.state_dict()), x.clone()
    random_state, code = wb.get_rng_state(), nn.Module.__call__.__code__

    table = wb.debug.summary(model, x, fail=fail)

    assert (table.error is not None) == fail
    assert {"norm", "drop", "lazy"} <= table.outputs.keys()
    wb.testing.assert_close(model.norm.state_dict(), state, rtol=0, atol=0)
    assert x.equal(before) and wb.get_rng_state().equal(random_state)
    assert model.scale.tolist() == model.scale.grad.tolist() == [1] * 4
    assert model.norm.weight.grad is None
    assert (model.calls, model.seen, fired, model.drop.training) == (0, [], [], False)
    assert isinstance(model.lazy, nn.LazyLinear)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert nn.Module.__call__.__code__ is code
    pending.backward()  # No version has moved on.


def test_a_failing_layer_ends_the_table():
    model, x = network(features=5)
    table = wb.debug.summary(model.append(nn.Tanh()), x)
    assert isinstance(table.error, RuntimeError)
    assert list(table.outputs) == ["0", "1", "2"]
    for text in (repr(table), visible_text(table)):
        assert "3 (Linear) failed on float32[8, 6]" in text
        assert "not reached" in text and str(table.error) in text


def test_a_failing_loss_keeps_the_forward_pass():
    table = wb.debug.summary(*network(), loss=lambda output: 1 / 0)
    assert "the loss failed" in repr(table) and "3" in table.outputs
    table = wb.debug.summary(*network(), loss=lambda output: 1.0)
    assert "must return a Tensor, not float" in repr(table)


def test_a_model_with_its_own_call_is_followed():
    class Direct(nn.Sequential):
        def __call__(self, x):
            return self[1](self[0](x))

    table = wb.debug.summary(Direct(nn.Linear(4, 6), nn.ReLU()), wb.ones(8, 4))
    assert table.outputs.keys() == {"", "0", "1"} and "failed" not in repr(table)


def test_trouble_is_flagged_where_it_is():
    model, x = network()
    with wb.no_grad():
        model[3].bias[0] = float("nan")
    model[0].spare = nn.Parameter(wb.ones(2))
    lines = {line.split()[0]: line for line in repr(wb.debug.summary(model, x)).splitlines()}
    assert "✕ 8 NaN" in lines["3"] and "✕ 1 NaN" in lines["bias"] and "✕" not in lines["2"]
    assert "✕ no gradient" in lines["spare"]


def test_a_layer_called_in_a_loop_gets_few_rows():
    class Loop(nn.Module):
        def __init__(self):
            super().__init__()
            self.cells = nn.ModuleList([nn.Sequential(nn.Linear(4, 4), nn.Tanh())])

        def forward(self, x):
            for _ in range(200):
                x = self.cells[0](x)
            return {"last": x, "steps": 200}

    text = repr(wb.debug.summary(Loop(), wb.ones(8, 4)))
    assert text.count("cells.0") == 6 and "and 194 more calls" in text


def test_no_grad_frozen_meta_and_empty_runs_show():
    model, x = network()
    with wb.no_grad():
        assert wb.debug.summary(model, x).gradients == {}
    assert wb.debug.summary(model.requires_grad_(False), x).gradients == {}
    assert "[0, 2]" in visible_text(wb.debug.summary(model.eval(), x[:0]))
    attention = nn.TransformerEncoderLayer(4, 2, device="meta")
    table = wb.debug.summary(attention, wb.empty(5, 3, 4, device="meta"))
    assert table.error is None and "[5, 3, 2048]" in visible_text(table)
    assert "no call seen" not in repr(table) and "✕" not in repr(table)


def test_names_and_errors_stay_text():
    model = nn.Sequential()
    model.add_module(HOSTILE, nn.Identity())
    model.register_forward_hook(lambda *_: {}[HOSTILE])
    assert visible_text(wb.debug.summary(model, wb.ones(2))).count("<script>") == 2


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="model must be a Module, not builtin"):
        wb.debug.summary(print, wb.ones(1))
    with pytest.raises(TypeError, match="loss must be a function"):
        wb.debug.summary(nn.ReLU(), wb.ones(1), loss=wb.ones(()))


def test_results_in_a_dataclass_and_attributes_that_hold_themselves():
    @dataclasses.dataclass
    class Result:
        scores: wb.Tensor

    class Wrapping(nn.Linear):
        def forward(self, x):
            return Result(super().forward(x))

    model = Wrapping(2, 3)
    model.notes = []
    model.notes.append(model.notes)
    found = wb.debug.summary(model, wb.ones(4, 2))
    assert found.outputs[""].count == 12
    assert "weight" in found.gradients
