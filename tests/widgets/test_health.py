"""A monitor's measurements of each layer, its history as a table, and runs drawn together."""

from urllib.parse import unquote

import pytest

import workbench as wb
from workbench import modes, nn
from workbench.widgets import Monitor


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.relu, self.last = nn.Linear(1, 4), nn.ReLU(inplace=True), nn.Linear(4, 2)
        self.first.weight.data = wb.tensor([[1.0], [-1], [-1], [-1]])
        self.first.bias.data.zero_()
        self.last.weight.data = wb.tensor([[9.0] * 4, [0.1] * 4])
        self.last.bias.data.zero_()

    def forward(self, x):
        return self.last(self.relu(self.first(x))).tanh()


def train(model, monitor, steps):
    optimizer, x = wb.optim.SGD(model.parameters(), lr=0.01), wb.tensor([[1.0], [2.0]])
    with monitor:
        for _ in range(steps):
            with wb.no_grad():
                model(-x)  # An evaluation, which is not measured.
            optimizer.zero_grad()
            loss = model(x).sum()
            loss.backward()
            optimizer.step()
            monitor.step(loss)
    return monitor


def test_one_step_is_measured_exactly():
    model = Net()
    before = wb.cat([each.detach().flatten() for each in model.last.parameters()])
    monitor = train(model, Monitor(1, model, health=True), 1)
    after = wb.cat([each.detach().flatten() for each in model.last.parameters()])
    health = monitor.health
    assert health["dead"] == {"relu": [0.75]} and health["saturated"] == {"tanh()": [0.5]}
    assert health["mean"]["first"] == [-0.75] and health["gradient"]["tanh()"] == [1]
    assert health["update"]["last"] == [
        pytest.approx(((after - before).norm() / before.norm()).item())
    ]
    assert "✕ relu: 75% dead" in repr(monitor) and "75% dead" in monitor._repr_html_()


def test_measuring_changes_nothing_and_ends_with_the_block():
    model, plain = Net(), Net()
    monitor = train(model, Monitor(None, model, health=True), 20)
    assert monitor.health["dead"]["relu"].steps == [1, 11] and not modes.on_calls
    assert monitor.history["loss"] == train(plain, Monitor(), 20).history["loss"]
    with pytest.raises(ValueError, match="needs the model"):
        Monitor(health=True)


def test_history_has_steps_and_makes_a_table():
    with Monitor() as monitor:
        for loss in (3, 2):
            monitor.step(loss)
        monitor.log(accuracy=0.5)
        monitor.log(accuracy=0.75)
    assert monitor.history["loss"].steps == [1, 2] and monitor.history["accuracy"].steps == [2, 2]
    pytest.importorskip("pandas")
    table = monitor.history.to_dataframe().fillna(-1)
    assert table.index.tolist() == [1, 2, 2]
    assert table.to_dict("list") == {"loss": [3, 2, -1], "accuracy": [-1, 0.5, 0.75]}


def test_runs_share_their_axes():
    with Monitor(title="<slow>") as slow:
        for loss in (9, 8, 7):
            slow.step(loss)
    with Monitor(title="fast", against=slow) as fast:
        for loss in (5, 1):
            fast.step(loss)
    for shown in (fast, wb.widgets.overlay(slow, fast)):
        html = unquote(shown._repr_html_())
        assert html.count("Curve of loss") == 1 and "&lt;slow&gt;" in html
        assert all(f">{label}</text>" in html for label in (9, 1, 3))
