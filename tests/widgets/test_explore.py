"""The explorer's controls, worked from Python. tests/browser works them with a mouse."""

import random
import threading

import numpy as np
import pytest

import workbench as wb
from workbench.display import blocks
from workbench.inspection.snapshots import snapshot_of
from workbench.widgets import selection
from workbench.widgets.search import find_next

ipywidgets = pytest.importorskip("ipywidgets")
from support.widgets import parts, press, shown  # noqa: E402

NAN = float("nan")


def choose(explorer, axis, mode, value=None):
    parts(explorer, ipywidgets.Dropdown)[axis].value = mode
    if value is not None:
        kind = ipywidgets.IntSlider if mode == "slice" else ipywidgets.IntRangeSlider
        parts(explorer, kind)[axis].value = value


def test_sliders_slice_by_name():
    x = wb.randn(5, 4, 6, 7, names=("batch", "channel", "height", "width"))
    explorer = wb.widgets.explore(x)
    choose(explorer, 0, "slice", 3)
    choose(explorer, 3, "show", (2, 4))
    assert explorer.code == "x[{'batch': 3, 'channel': 0, 'width': slice(2, 5)}]"
    assert np.array_equal(explorer.view.numpy(), x.numpy()[3, 0, :, 2:5])
    assert "float32[height=6, width=3]" in shown(explorer)


def test_dimensions_with_one_reduction_are_reduced_together():
    x = wb.randn(3, 4, 5, 6)
    explorer = wb.widgets.explore(x)
    choose(explorer, 1, "std")
    choose(explorer, 3, "std")
    assert explorer.code == "x[0].std((0, 2))"
    assert np.allclose(explorer.view.numpy(), x.numpy()[0].std((0, 2), ddof=1))


@pytest.mark.parametrize("names", [None, ("a", "it's", "c"), ("a", None, "c")])
def test_the_code_gives_the_view(names):
    x, chance = wb.randn(3, 4, 5, names=names), random.Random(0)
    explorer = wb.widgets.explore(x)
    for _ in range(12):
        mode = chance.choice(["show", "slice", "sum", "max"])
        choose(explorer, chance.randrange(3), mode, 1 if mode == "slice" else (1, 2))
        pasted = eval(explorer.code, {"x": x})
        assert wb.equal(pasted, explorer.view) and pasted.names == explorer.view.names


@pytest.mark.parametrize(
    ("make", "mode", "code"),
    [
        (lambda x: x.long(), "mean", "x.double().mean(0)"),
        (lambda x: x > 2, "mean", "x.double().mean(0)"),
        (lambda x: x * 1j, "max", "x.abs().amax(0)"),
        (lambda x: x.to_sparse(), "max", "x.to_dense().amax(0)"),
        (lambda x: wb.quantize_per_tensor(x, 1, 0, wb.qint8), "max", "x.dequantize().amax(0)"),
    ],
)
def test_every_kind_of_tensor_reduces(make, mode, code):
    x = make(wb.arange(6.0).view(2, 3))
    explorer = wb.widgets.explore(x)
    choose(explorer, 0, mode)
    assert explorer.code == code
    assert wb.equal(eval(code), explorer.view)


def test_the_code_starts_with_the_argument_as_written():
    layer = wb.nn.Linear(3, 2)
    assert wb.widgets.explore(layer.weight).code == "layer.weight"
    assert wb.widgets.explore(layer.weight - 1).code == "(layer.weight - 1)"
    assert wb.widgets.explore(layer.weight, name="w").code == "w"
    explorer = eval("wb.widgets.explore(layer.weight)")
    assert wb.equal(eval(explorer.code), layer.weight)
    assert eval("wb.widgets.explore(bias)", {"wb": wb, "bias": layer.bias}).code == "bias"


def test_jumps_visit_each_nan_and_start_over():
    x = wb.zeros(4, 3, 3)
    x[1, 0, 2] = x[1, 2, 0] = x[3, 1, 1] = NAN
    x[2, 0, 0] = -float("inf")
    explorer = wb.widgets.explore(x)
    choose(explorer, 0, "mean")
    for index in ([1, 0, 2], [1, 2, 0], [3, 1, 1], [1, 0, 2]):
        press(explorer, "Next NaN")
        assert f"NaN at {index}" in shown(explorer)
        assert explorer.code == f"x[{index[0]}]"
    press(explorer, "Next inf")
    assert explorer.code == "x[2]"
    x.zero_()
    press(explorer, "Next NaN")
    assert "no NaN in this tensor" in shown(explorer)
    assert "1 -inf" not in shown(explorer)


def test_a_slice_full_of_nan_takes_one_jump():
    x = wb.zeros(4, 8, 8)
    x[1] = x[3] = NAN
    explorer = wb.widgets.explore(x)
    for expected in ("x[1]", "x[3]", "x[1]"):
        press(explorer, "Next NaN")
        assert explorer.code == expected


def test_a_large_matrix_starts_with_a_window_that_follows_the_jump(monkeypatch):
    monkeypatch.setattr(selection, "FIRST_VIEW", 100)
    x = wb.zeros(50, 50)
    x[30, 49] = NAN
    explorer = wb.widgets.explore(x)
    assert explorer.code == "x[0:10, 0:10]"
    press(explorer, "Next NaN")
    assert explorer.code == "x[25:35, 40:50]"


def test_search_crosses_blocks_in_row_major_order(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 16)
    values = np.where(np.random.default_rng(0).random((7, 5, 6)) < 0.1, NAN, 0).transpose(2, 0, 1)
    expected = [tuple(index) for index in np.argwhere(np.isnan(values)).tolist()]
    snapshot, found = snapshot_of(wb.from_numpy(values)), [None]
    for _ in range(len(expected) + 1):
        found.append(find_next(snapshot, np.isnan, found[-1]))
    assert found[1:] == [*expected, expected[0]]


def test_only_the_visible_slice_is_sent():
    explorer = wb.widgets.explore(wb.randn(50, 200, 200))
    assert len(shown(explorer).encode()) < 42_000


@pytest.mark.parametrize(
    "make",
    [
        lambda: wb.tensor(NAN),
        lambda: wb.zeros(0),
        lambda: wb.zeros(0, 3, 4, 5),
        lambda: wb.full((20, 20), NAN),
        lambda: wb.zeros(3, 4, 5, device="meta"),
        lambda: wb.zeros([2] * 8),
        lambda: wb.ones(2, 3, dtype=wb.bfloat16),
        lambda: wb.ones(2, 3, requires_grad=True) * 2,
    ],
)
def test_odd_tensors_show(make):
    x = make()
    explorer = wb.widgets.explore(x)
    for name in ("Next NaN", "Next inf"):
        press(explorer, name)
    for kind in parts(explorer, ipywidgets.Dropdown)[-1].options:
        parts(explorer, ipywidgets.Dropdown)[-1].value = kind
    assert str(x.dtype).removeprefix("torch.") in shown(explorer)
    assert repr(explorer).startswith("x: ") and not explorer.view.requires_grad


def test_the_tensor_may_change_while_it_is_explored():
    x = wb.randn(3, 300, 300)
    explorer, done = wb.widgets.explore(x), threading.Event()

    def scribble():
        while not done.is_set():
            for value in (NAN, 1.0, float("inf"), -2.0):
                x[:, ::2] = value

    thread = threading.Thread(target=scribble)
    thread.start()
    try:
        for turn in range(15):
            choose(explorer, 0, "slice", turn % 3)
            press(explorer, "Next NaN")
            assert "Heatmap" in shown(explorer)
    finally:
        done.set()
        thread.join()
    x.resize_(2)
    choose(explorer, 0, "slice", 2)
    assert explorer.view.shape == (300, 300)


def test_refusals():
    with pytest.raises(TypeError, match="list"):
        wb.widgets.explore([1, 2])
    with pytest.raises(ValueError, match="positions"):
        wb.widgets.explore(wb.sparse_coo_tensor([[0], [0]], [1.0], (10**6, 10**6)))


def test_code_never_runs_a_call_or_a_data_set_again():
    class Noisy:
        def __getitem__(self, index):
            return wb.rand(3, 4, 5)

    x, noisy, batches = wb.ones(3, 4, 5), Noisy(), [wb.rand(3, 4, 5)]
    for explorer in (
        wb.widgets.explore(wb.nn.functional.dropout(x)),
        wb.widgets.explore(noisy[0] + 1),
    ):
        assert explorer.code.startswith("wb.widgets.explored(")
        assert wb.equal(eval(explorer.code), explorer.view)
    assert wb.widgets.explore(batches[0]).code == "batches[0][0]"
    with pytest.raises(LookupError, match="run its cell again"):
        wb.widgets.explored(0)


def test_the_picture_is_labelled_as_the_controls_are():
    explorer = wb.widgets.explore(wb.randn(2, 40, 60))
    parts(explorer, ipywidgets.IntRangeSlider)[2].value = (20, 49)
    for label in ("dim 1", "dim 2", "20", "49"):
        assert f">{label}</text>" in shown(explorer)
    words = [f"word{at}" for at in range(12)]
    explorer = wb.widgets.explore(wb.eye(12), tokens=words)
    parts(explorer, ipywidgets.IntRangeSlider)[1].value = (3, 11)
    assert shown(explorer).count(">word2<") == 1 and shown(explorer).count(">word3<") == 2
