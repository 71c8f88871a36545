import math

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import nn

IMAGE, SEQUENCE = ("batch", "channel", "height", "width"), ("time", "batch", "feature")


@pytest.fixture(autouse=True)
def seeded():
    wb.manual_seed(0)


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(4),
        nn.InstanceNorm2d(4),
        nn.GroupNorm(2, 4),
        nn.MaxPool2d(2),
        nn.AdaptiveAvgPool2d(3),
        nn.AdaptiveMaxPool2d(3),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.PixelShuffle(2),
        nn.ZeroPad2d(1),
        nn.Dropout2d(),
        nn.PReLU(4),
        nn.GLU("channel"),
        nn.Softmax("channel"),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_names_survive_image_layers(layer):
    x = wb.randn(2, 4, 4, 4, names=IMAGE, requires_grad=True)
    result = layer(x)
    result.sum().backward()
    assert result.names == x.grad.names == IMAGE


def test_names_survive_sequence_layers():
    x = wb.randn(3, 2, 4, names=SEQUENCE)
    output, (hidden, cell) = nn.LSTM(4, 5)(x)
    assert output.names == SEQUENCE and hidden.names == cell.names == (None, "batch", "feature")
    assert nn.GRUCell(4, 5)(x[0]).names == ("batch", "feature")
    assert nn.TransformerEncoderLayer(4, 2, 8)(x).names == SEQUENCE
    memory = x.rename(time="source")
    output, weights = nn.MultiheadAttention(4, 2)(x, memory, memory)
    assert output.names == SEQUENCE and weights.names == ("batch", "time", "source")


def test_a_loss_lines_named_operands_up():
    x = wb.randn(3, 3, names=("a", "b"))
    assert F.mse_loss(x, x.t()).item() == F.l1_loss(x, x.t()).item() == 0


def test_a_broadcast_target_warns():
    with pytest.warns(UserWarning, match=r"float32\[3\].*float32\[3, 1\]"):
        nn.MSELoss()(wb.ones(3, 1), wb.ones(3))


def test_dropout_keeps_the_mean_and_masks_the_gradient():
    x, layer = wb.ones(20_000, requires_grad=True), nn.Dropout(0.75)
    result = layer(x)
    result.sum().backward()
    assert set(result.tolist()) == {0, 4} and wb.equal(x.grad, result)
    assert result.mean().item() == pytest.approx(1, abs=0.05)
    assert layer.eval()(x) is x
    assert not F.dropout(x, 1.0).any()


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Dropout1d(), (50, 4)), (nn.Dropout2d(), (5, 10, 2, 2)), (nn.Dropout3d(), (50, 1, 2, 2))],
)
def test_channel_dropout_drops_channels_whole(layer, shape):
    assert {tuple(row) for row in layer(wb.ones(shape)).view(50, 4).tolist()} == {
        (0,) * 4,
        (2,) * 4,
    }


def test_alpha_dropout_keeps_mean_and_variance():
    result = nn.AlphaDropout(0.3)(wb.randn(20_000))
    assert [result.mean().item(), result.std().item()] == pytest.approx([0, 1], abs=0.03)


def test_gumbel_softmax_draws_with_the_right_odds():
    logits = wb.tensor([0.2, 0.8]).log().expand(10_000, 2)
    assert F.gumbel_softmax(logits, hard=True).mean(0).tolist() == pytest.approx(
        [0.2, 0.8], abs=0.02
    )


def test_a_refused_batch_is_not_counted():
    layer = nn.BatchNorm1d(3)
    with pytest.raises(ValueError):
        layer(wb.ones(1, 3))
    assert layer.num_batches_tracked.item() == 0


def test_saturated_gates_give_finite_gradients():
    x = wb.tensor([[[-1e4, 1e4]], [[1e4, -1e4]]], requires_grad=True)
    for layer in nn.LSTM(2, 3), nn.GRU(2, 3):
        layer(x)[0].sum().backward()
    assert x.grad.isfinite().all()


def test_a_gradient_through_the_cell_state_alone():
    cell, x = nn.LSTMCell(2, 2).double(), wb.randn(2, dtype=wb.float64, requires_grad=True)
    assert wb.autograd.gradcheck(lambda x: cell(x)[1], (x,))


@pytest.mark.parametrize(
    "state", [wb.zeros(1, 2, 3), (wb.zeros(1, 1, 3),) * 2, (wb.zeros(2, 3),) * 2]
)
def test_a_wrong_hidden_state_is_explained(state):
    with pytest.raises(RuntimeError, match=r"Expected hidden state float32\[1, 2, 3\] and"):
        nn.LSTM(2, 3)(wb.zeros(4, 2, 2), state)


def test_a_causal_mask_hides_the_future():
    layer, x = nn.TransformerEncoderLayer(4, 2, 8).eval(), wb.randn(3, 2, 4)
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    assert wb.allclose(layer(x, mask)[:2], layer(x[:2], mask[:2, :2], is_causal=True), atol=1e-5)


def test_lazy_layers_become_real_with_the_same_parameters():
    model = nn.Sequential(nn.LazyConv2d(2, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(5))
    before = list(model.parameters())
    with pytest.raises(ValueError, match="uninitialized"):
        nn.init.normal_(model[0].weight)
    model(wb.randn(2, 4, 4, 4)).sum().backward()
    assert repr(model[3]) == "Linear(in_features=8, out_features=5, bias=True)"
    assert all(old is new for old, new in zip(before, model.parameters(), strict=True))
    assert model[0].weight.grad.shape == (2, 4, 3, 3) and model[1].num_batches_tracked.item() == 1


def test_a_lazy_layer_takes_its_size_from_a_checkpoint_that_loads():
    layer, state = nn.LazyLinear(2), nn.Linear(3, 2).state_dict()
    with pytest.raises(RuntimeError, match="Unexpected"):
        layer.load_state_dict(state | {"other": 0})
    assert type(layer) is nn.LazyLinear
    layer.load_state_dict(state)
    assert type(layer) is nn.Linear and wb.equal(layer.weight, state["weight"])


def test_parameters_as_one_vector():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(wb.arange(3.0), layer.parameters())
    assert layer.bias.item() == 2
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == [0, 1, 2]


def test_clipping_can_refuse_a_non_finite_norm():
    x = wb.zeros(2)
    x.grad = wb.tensor([1.0, math.inf])
    with pytest.raises(RuntimeError, match="non-finite"):
        nn.utils.clip_grad_norm_(x, 1.0, error_if_nonfinite=True)
    assert x.grad.tolist() == [1, math.inf]


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
def test_class_losses_treat_their_reduction_as_the_other_losses_do(loss):
    scores, target = wb.zeros(3, 2), wb.tensor([0, 1, 0])
    with pytest.warns(UserWarning, match="use reduction='none'"):
        assert loss(scores, target, reduce=False).shape == (3,)
    with pytest.raises(ValueError, match="not a valid value for reduction"):
        loss(scores, target, reduction="average")
