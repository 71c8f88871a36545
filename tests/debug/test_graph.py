import re
from urllib.parse import unquote

import pytest

import workbench as wb
from support.handwritten import Transformer
from support.markup import HOSTILE, visible_text
from workbench import nn


def test_variables_name_the_boxes_and_gradients_appear_once_they_exist():
    w = wb.tensor([1.0, 2.0], requires_grad=True)
    h = w * 3
    h.retain_grad()
    loss = (h * w).sum()
    assert "grad" not in repr(wb.debug.graph(loss))
    loss.backward()
    assert repr(wb.debug.graph(loss)).splitlines() == [
        "loss: 3 ops · 1 parameter",
        "  %1 = w  float32[2]  grad [6, 12]",
        "  %2 = h = mul(%1)  float32[2]  grad [1, 2]",
        "  %3 = mul(%2, %1)  float32[2]",
        "  %4 = loss = sum(%3)  float32[]",
    ]


def test_drawing_leaves_the_graph_ready_for_backward():
    w = wb.ones(4, requires_grad=True)
    loss = (w * w).sum()
    visible_text(wb.debug.graph(loss))
    assert w.grad is None
    loss.backward()
    assert "grad norm 4" in visible_text(wb.debug.graph(loss))


@pytest.mark.parametrize("is_given", [True, False])
def test_ops_are_placed_in_the_modules_whose_parameters_they_use(is_given):
    inner = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 3))
    model = nn.Sequential(nn.Embedding(5, 3), nn.ReLU(), inner)
    loss = model(wb.tensor([0, 1])).sum()
    boxes = wb.debug.graph(loss, model if is_given else None).boxes
    assert {box.label for box in boxes if box.role == "parameter"} == set(model.state_dict())
    assert [box.group for box in boxes if box.label == "relu"] == [(), ("2",)]
    assert [box.group for box in boxes if box.label == "addmm"] == [("2", "2.0"), ("2", "2.2")]


def test_two_models_keep_their_variables_names():
    encoder, decoder = nn.Linear(3, 3, device="meta"), nn.Linear(3, 3, device="meta")
    text = repr(wb.debug.graph(decoder(encoder(wb.empty(2, 3, device="meta")))))
    assert "encoder.weight" in text and "decoder: Linear" in text


def test_a_gradient_that_is_not_finite_raises_an_alarm():
    w = wb.zeros(2, requires_grad=True)
    loss = (w * float("nan")).sum()
    loss.backward()
    assert "✕ w" in visible_text(wb.debug.graph(loss))


def test_odd_graphs_show():
    class Twice(wb.autograd.Function):
        forward = staticmethod(lambda ctx, x: (x * 1, x * 2))

    w = wb.ones(4, requires_grad=True)
    assert "does not require grad" in visible_text(wb.debug.graph(wb.ones(2)))
    assert "1 parameter" in visible_text(wb.debug.graph(w))
    assert "2 × float32[4]" in visible_text(wb.debug.graph(wb.add(*Twice.apply(w))))
    assert "Twice" in visible_text(wb.debug.graph(Twice.apply(w)[1]))
    assert "tensor" in visible_text(wb.debug.graph(wb.ones(2, requires_grad=True) * 2))
    model = nn.ModuleDict({HOSTILE: nn.Linear(4, 1)})
    assert "<script>" in visible_text(wb.debug.graph(model[HOSTILE](w), model))


def test_a_long_chain_needs_no_recursion():
    value = wb.ones(1, requires_grad=True)
    for _ in range(3000):
        value = value * 1
    assert "3,000 ops" in visible_text(wb.debug.graph(value))


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="'tensor' must be Tensor, not float"):
        wb.debug.graph(1.0)
    with pytest.raises(TypeError, match="model must be a Module"):
        wb.debug.graph(wb.ones(1), "model")


@pytest.mark.parametrize("depth", [2, 30])
def test_the_boxes_of_a_handwritten_transformer_are_its_modules(depth):
    model = Transformer(depth)
    picture = wb.debug.graph(model(wb.zeros(1, 3).long()).sum(), model)
    assert "softmax" in picture.only("blocks.1.attn.heads.3").text()
    assert picture.only("blocks.1").text().splitlines()[-1].split()[2].startswith("add(")
    boxes = re.findall(r">\+ ([^<]*)<", unquote(picture._repr_html_()))
    assert any("blocks.0" in box for box in boxes) and not any("steps" in box for box in boxes)
