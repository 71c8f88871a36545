"""`inspect`: what it keeps of a run, and its controls without a browser."""

import pytest

import workbench as wb
import workbench.nn.functional as F
from support.handwritten import Transformer
from workbench import nn
from workbench.testing import assert_close


def test_every_value_and_gradient_is_that_of_a_plain_run():
    model, tokens = Transformer(), wb.randint(20, (2, 5))

    def loss(out):
        return F.cross_entropy(out.flatten(0, 1), tokens.flatten())

    seen = wb.widgets.inspect(model, tokens, loss=loss)
    assert seen.error is None and model.out.weight.grad is None
    kept = []
    model.blocks[1].attn.register_forward_hook(lambda _, x, y: kept.extend([x[0], y]))
    value = loss(model(tokens))
    grads = wb.autograd.grad(value, [*kept, model.blocks[1].attn.proj.weight])
    step = seen["blocks.1.attn"]
    assert_close([step.input, step.output, seen["loss"].output], [*kept, value])
    assert_close([step.input_grad, step.output_grad, step.weight_grads["proj.weight"]], list(grads))
    assert_close(seen["blocks.0.attn.heads.2:softmax"].output.sum(-1), wb.ones(2, 5))
    assert "blocks.0:add #2" in seen and "blocks.0.attn · Attention" not in seen
    with pytest.raises(KeyError, match="blocks.1"):
        seen["block.1"]


def test_writes_in_place_change_neither_the_record_nor_the_model():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.relu, self.drop = nn.BatchNorm1d(3), nn.ReLU(True), nn.Dropout()

        def forward(self, x):
            y = self.relu(self.norm(x)).clone()
            y[:, 0].add_(100)
            return self.drop(self.relu(y))

    model, x, state = Net(), wb.randn(8, 3), wb.get_rng_state()
    seen = wb.widgets.inspect(model, x)
    assert seen.error is None and seen["x"].output_grad.shape == (8, 3)
    assert seen["norm"].output.min() < 0 and seen["relu"].input.min() < 0
    assert seen["relu"].output.min() == 0 and seen[":clone"].output.max() < 100
    assert seen["relu #2"].input[:, 0].min() >= 100
    assert seen["relu #2"].reads[0].source is seen[":add_"]
    assert wb.equal(state, wb.get_rng_state()) and not model.norm.running_mean.any()


def test_fused_attention_shows_its_weights():
    class Fused(nn.Module):
        def forward(self, q):
            return F.scaled_dot_product_attention(q, q, q[..., :2], is_causal=True)

    q = wb.randn(1, 2, 5, 4)
    step = wb.widgets.inspect(Fused(), q)[":scaled_dot_product_attention"]
    assert_close(step.attention @ q[..., :2], step.output)
    layer, x = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), wb.randn(1, 5, 8)
    step = wb.widgets.inspect(layer, x)["self_attn:multi_head_attention_forward"]
    assert_close(step.attention, layer.eval().self_attn(x, x, x, average_attn_weights=False)[1])


def test_an_error_ends_the_diagram_at_its_layer():
    seen = wb.widgets.inspect(nn.Sequential(nn.LazyLinear(3), nn.Linear(4, 1)), wb.ones(2, 2))
    assert isinstance(seen.error, RuntimeError) and seen.selected.name == "1:linear"
    assert seen["1"].input.shape == (2, 3) and "raised an error" in repr(seen)


def test_every_step_can_be_shown_and_no_widget_is_left_behind():
    ipywidgets = pytest.importorskip("ipywidgets")
    from support.widgets import parts, press, shown

    words = ["<b>", *"bcd"]
    seen = wb.widgets.inspect(Transformer(1), wb.zeros(1, 4).long(), tokens=words)
    for name in ("blocks.0", "blocks.0.attn.heads.1", "blocks.0.attn.heads.1:softmax"):
        (spot,) = [each for each in parts(seen, ipywidgets.Button) if each.description == name] or [
            None
        ]
        seen.select(name) if spot is None else spot._click_handlers.callbacks[0](spot)
        assert seen.selected is seen[name]
    assert "&lt;b&gt;</text>" in shown(seen) and "softmax(-1)" in shown(seen)
    seen.select("out")
    press(seen, "weight")
    assert wb.equal(eval(seen._explorer.code), seen["out"].weights["weight"])
    for name in list(seen)[:20]:
        assert "no picture" not in shown(seen.select(name))
    seen.select("out")
    count = len(ipywidgets.widgets.widget._instances)
    seen.select("embed").select("out")
    assert len(ipywidgets.widgets.widget._instances) == count


def test_wires_pass_through_idle_layers_and_tell_equal_inputs_apart():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.skip = nn.Identity()

        def forward(self, a, b):
            return self.skip(a) + a * b

    x = wb.ones(2).long()
    text = repr(wb.widgets.inspect(Net(), x, x))
    assert "%2 = skip · Identity(%1)" in text and "mul(%1, %3)" in text and "add(%2, %4)" in text
