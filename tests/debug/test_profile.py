import itertools
import threading
from types import SimpleNamespace

import pytest

import workbench as wb
from workbench import nn
from workbench.debug import profile, profiling


def trained():
    model = nn.Sequential(nn.Linear(4, 8), nn.Sequential(nn.ReLU(), nn.Linear(8, 2)))
    optimizer = wb.optim.Adam(model.parameters())
    x = wb.ones(16, 4)
    with profile() as p:
        for _ in range(3):
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
    return p


def test_ops_and_layers_in_all_three_phases():
    p = trained()
    calls = {"linear": 6, "relu": 3, "sum": 3, "(autograd)": 3, "Adam.step": 3}
    assert {name: cost.calls for name, cost in p.ops.items()} == calls
    assert list(p.layers) == [
        "Sequential",
        "0 (Linear)",
        "1 (Sequential)",
        "1.0 (ReLU)",
        "1.1 (Linear)",
    ]
    assert p.ops["linear"].backward_seconds > 0 == p.ops["linear"].optimizer_seconds
    assert p.ops["Adam.step"].optimizer_seconds == p.ops["Adam.step"].seconds > 0
    assert p.layers["Sequential"].seconds > p.ops["linear"].seconds + p.ops["relu"].seconds
    assert sum(cost.seconds for cost in p.ops.values()) <= p.seconds
    # Its result and its gradient; and two moments and a count for each parameter, once.
    assert p.layers["1.0 (ReLU)"].bytes == 3 * 2 * 16 * 8 * 4
    assert p.ops["Adam.step"].bytes == (2 * (32 + 8 + 16 + 2) + 4) * 4


def test_the_peak_counts_only_what_is_alive_at_once():
    with profile() as p:
        x = wb.ones(100)
        for _ in range(5):
            x = (x + x).view(100)
            x.add_(1)
    assert (p.peak_bytes, p.allocated_bytes) == (800, 2400)
    assert p.ops["view"].bytes == p.ops["add_"].bytes == 0


def test_compile_time_is_apart(monkeypatch):
    clock, planning = {"now": 0.0}, SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(profiling, "perf_counter", lambda: clock["now"])
    monkeypatch.setattr(profiling, "planning", planning)

    class Slow(wb.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            clock["now"] += 10
            planning.seconds += 9
            return x.clone()

        backward = forward

    with profile() as p:
        Slow.apply(wb.ones((), requires_grad=True)).backward()
    slow = p.ops["Slow"]
    assert (slow.forward_seconds, slow.backward_seconds, slow.compile_seconds) == (1, 1, 18)
    assert (p.seconds, p.compile_seconds, p.ops["(autograd)"].seconds) == (2, 18, 0)


def test_a_closure_is_not_charged_to_the_optimizer():
    x = wb.ones(2, requires_grad=True)
    with profile() as p:
        wb.optim.SGD([x], lr=0.1).step(lambda: x.exp().sum().backward())
    assert p.ops["exp"].forward_seconds > 0 < p.ops["exp"].backward_seconds
    assert p.ops["SGD.step"].bytes < p.ops["exp"].bytes == 16


def test_profiles_nest_survive_errors_and_ignore_other_threads():
    x = wb.ones(2)
    with profile() as outer:
        x + 1
        with pytest.raises(RuntimeError), profile() as inner:
            nn.Linear(3, 1, device="meta")(x)
        thread = threading.Thread(target=x.exp)
        thread.start()
        thread.join()
        x + 1
    x + 1
    assert outer.ops["add"].calls == 2
    assert outer.ops["linear"].calls == inner.ops["linear"].calls == 1
    assert "add" not in inner.ops
    assert "exp" not in outer.ops


def test_tables():
    first, second = trained(), trained()
    for by, sort in itertools.product(["op", "layer"], ["memory", "calls", "order"]):
        one, other = (p.table(by, sort=sort, times=False) for p in (first, second))
        assert (repr(one), one._repr_html_()) == (repr(other), other._repr_html_())
    assert "backward" in repr(first)
    assert "peak memory" in first._repr_html_()
    assert "peak memory 0 B" in repr(profile()) + profile()._repr_html_()
    with pytest.raises(ValueError, match="sort must be"):
        first.table(sort="name")


def test_names_stay_text_and_long_tables_are_cut():
    model = nn.Sequential(*[nn.Identity() for _ in range(50)])
    model.add_module("<script>", nn.ReLU())
    with profile() as p:
        model(wb.ones(1))
    html = p.table("layer")._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert "12 more" in html


class Waiting(nn.Module):
    def __init__(self, clock):
        super().__init__()
        self.clock = clock

    def forward(self, x):
        self.clock[0] += 5.0
        return x + 1


def test_time_outside_ops_counts_and_the_slowest_layers_come_first(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("workbench.debug.profiling.perf_counter", lambda: clock[0])
    model = nn.Sequential(*[nn.ReLU() for _ in range(69)], Waiting(clock))
    model(wb.ones(2))
    with wb.debug.profile() as p:
        model(wb.ones(2))
    assert p.layers["69 (Waiting)"].forward_seconds == pytest.approx(5, abs=0.5)
    assert p.layers["Sequential"].forward_seconds == pytest.approx(5, abs=0.5)
    assert repr(p).index("69 (Waiting)") < repr(p).index("0 (ReLU)")
    assert "69 (Waiting)" in repr(p.table("layer", sort="order"))


def test_two_models_are_kept_apart():
    first, second = (nn.Sequential(nn.Linear(2, 2)) for _ in range(2))
    with wb.debug.profile() as p:
        for model in (first, second, second):
            nn.MSELoss()(model(wb.ones(2)), wb.ones(2))
    assert {name: cost.calls for name, cost in p.layers.items()} == {
        "Sequential": 1,
        "0 (Linear)": 1,
        "Sequential #2": 2,
        "Sequential #2: 0 (Linear)": 2,
        "MSELoss": 3,
    }
