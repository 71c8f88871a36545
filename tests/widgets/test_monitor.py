"""The monitor outside a notebook. tests/browser has it inside one."""

import math
import re
import subprocess
import sys
import weakref
from contextlib import nullcontext
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest

import workbench as wb
from workbench.widgets import Monitor

NAN, INF = float("nan"), float("inf")


def test_a_script_gets_a_tqdm_bar_and_needs_no_ipython():
    script = """
import sys
sys.modules["IPython"] = sys.modules["ipywidgets"] = None
import workbench as wb
with wb.widgets.Monitor(3, title="Fit") as monitor:
    for loss in (3, 2, 0.5):
        monitor.step(loss)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.search(r"Fit: 100%.*3/3.*loss=0.5", result.stderr), result.stderr
    assert result.stdout == ""


def test_history_holds_plain_numbers_and_keeps_no_graph():
    loss = wb.tensor(2.0, requires_grad=True) * 2
    with Monitor() as monitor:
        monitor.step(loss, lr=np.float32(0.5))
        monitor.step(wb.tensor([[1.5]], dtype=wb.float64))
        monitor.step(wb.tensor([7.0, 0.25], dtype=wb.float16)[1])
        monitor.log(accuracy=wb.tensor(1))
    reference = weakref.ref(loss)
    del loss
    assert reference() is None
    assert monitor.history == {"loss": [4, 1.5, 0.25], "lr": [0.5], "accuracy": [1]}
    assert repr(monitor) == "Training: 3 steps\nloss: 4 → 0.25\nlr: 0.5\naccuracy: 1"


def test_gradient_norms_are_exact_and_change_nothing():
    model = wb.nn.Sequential(wb.nn.Linear(3, 2), wb.nn.Tanh(), wb.nn.Linear(2, 1))
    model(wb.ones(4, 3)).sum().backward()
    before = [parameter.grad.numpy().copy() for parameter in model.parameters()]
    with Monitor(model=model, gradient_every=3) as monitor:
        for _ in range(7):
            monitor.step()
    expected = math.sqrt(sum((grad**2).sum() for grad in before))
    assert monitor.history == {"gradient norm": pytest.approx([expected] * 3)}  # Steps 1, 4, 7.
    assert all(np.array_equal(p.grad, g) for p, g in zip(model.parameters(), before, strict=True))
    assert "2 Linear" in unquote(monitor._repr_html_())


def test_cleared_gradients_are_explained():
    with Monitor(model=wb.nn.Linear(2, 2)) as monitor:
        monitor.step(1)
    assert "before zero_grad()" in repr(monitor)


def test_an_interrupt_passes_through_and_the_run_can_go_on():
    monitor = Monitor(4)
    with pytest.raises(KeyboardInterrupt), monitor:
        monitor.step(3)
        raise KeyboardInterrupt
    assert repr(monitor).startswith("Training: 1 of 4 steps, interrupted")
    with monitor:
        monitor.step(2)
    assert repr(monitor) == "Training: 2 of 4 steps\nloss: 3 → 2"


@pytest.mark.parametrize(
    "values",
    [[], [0], [1, 1], [NAN], [1, INF, NAN], [-1e308, 1e308] * 200, [5e-324, 1.7e308], [-3, 0, 2]],
)
def test_any_values_draw_as_well_formed_pictures(values):
    model = wb.nn.Sequential(*(wb.nn.Linear(1, 1) for _ in range(30)))
    with Monitor(0, model) as monitor:
        for value in values:
            model[0].bias.grad = wb.tensor([value], dtype=wb.float64).float()
            monitor.step(value, **{"<b>\0&": value})
    html = monitor._repr_html_()
    pictures = re.findall(r'src="data:image/svg\+xml,([^"]*)"', html)
    assert len(pictures) == (4 if values else 0) and "<b><b>" not in html
    for picture in pictures:
        for path in ElementTree.fromstring(unquote(picture)).findall(".//{*}path"):
            assert not re.search("nan|inf", path.get("d"))


def test_a_long_run_stays_small_and_keeps_its_spike_and_its_nan():
    with Monitor() as monitor:
        for step in range(1, 50_001):
            monitor.step({123: 77.0, 40_000: NAN}.get(step, 1.0))
    html = unquote(monitor._repr_html_())
    assert len(html) < 10_000 and ">77<" in html and "first NaN at step 40,000" in html


def test_refusals_count_no_step():
    with Monitor() as monitor:
        for bad in (wb.ones(2), "1.5", 1j, wb.tensor(1j), np.ones(2)):
            with pytest.raises(TypeError, match="'extra' must be one real number"):
                monitor.step(1.0, extra=bad)
    assert monitor.steps == 0 and monitor.history == {}
    with pytest.raises(TypeError, match="number of steps"):
        Monitor(range(3))
    with pytest.raises(TypeError, match="nn.Module"):
        Monitor(3, "model")
    with pytest.raises(ValueError, match="at least 1"):
        Monitor(gradient_every=0)


@pytest.mark.parametrize("how", ["compiled", "lazy"])
def test_compiled_and_lazy_loops_log_what_an_eager_one_does(how):
    def history(wrap, context):
        wb.manual_seed(0)
        model, x = wb.nn.Linear(3, 1), wb.ones(4, 3)
        optimizer = wb.optim.SGD(model.parameters(), lr=0.05)

        @wrap
        def train():
            optimizer.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            optimizer.step()
            return loss

        with context, Monitor(5, model, gradient_every=2) as monitor:
            for _ in range(5):
                monitor.step(train())
        return monitor.history

    expected = history(lambda train: train, nullcontext())
    if how == "compiled":
        found = history(wb.compile, nullcontext())
    else:
        found = history(lambda train: train, wb.lazy.mode())
    assert found == {name: pytest.approx(values, rel=1e-4) for name, values in expected.items()}
