import copy
import pickle
import warnings

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import nn
from workbench.debug import BroadcastWarning, StaleOptimizerWarning

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def net(width=2):
    return nn.Sequential(nn.Linear(2, width), nn.Linear(width, 2))


def sgd(model):
    return wb.optim.SGD(model.parameters(), lr=0.01)


def train(model, optimizer, forget=None, steps=3):
    for _ in range(steps):
        (forget or optimizer.zero_grad)()
        model(wb.ones(1, 2)).sum().backward()
        optimizer.step()


@pytest.mark.parametrize("is_kept", [False, True], ids=["old model gone", "old model kept"])
@pytest.mark.parametrize("rebuild", [lambda _: net(), lambda _: net(3), copy.deepcopy])
@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("zeroes", ["optimizer", "model"])
def test_a_rebuilt_model_warns_once_at_the_step(is_kept, rebuild, steps_before, zeroes):
    models = [net()]
    optimizer = sgd(models[0])
    train(models[0], optimizer, steps=steps_before)
    models[is_kept:] = [rebuild(models[0])]
    with pytest.warns(StaleOptimizerWarning, match="4 of its 4 parameters") as seen:
        train(models[-1], optimizer, models[-1].zero_grad if zeroes == "model" else None)
    assert [each.filename for each in seen] == [__file__]
    train(models[-1], sgd(models[-1]))


def test_a_replaced_layer_warns_and_the_warning_can_be_silenced():
    model = net()
    optimizer = sgd(model)
    model[1] = nn.Linear(2, 5)
    with pytest.warns(StaleOptimizerWarning, match="2 of its 4"):
        train(model, optimizer)
    model[1] = nn.Linear(2, 5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StaleOptimizerWarning)
        train(model, optimizer)


def test_a_gan_warns_only_once_its_generator_is_rebuilt():
    generator = net()
    of_generator = sgd(generator)
    critic = net()
    of_critic = sgd(critic)
    for _ in range(2):
        of_generator.zero_grad()
        train(lambda x: critic(generator(x).detach()), of_critic)
        of_generator.step()
        train(lambda x: critic(generator(x)), of_generator)
    rebuilt = net()
    with pytest.warns(StaleOptimizerWarning):
        train(lambda x: critic(rebuilt(x)), of_generator)


def test_frozen_unused_and_unoptimized_layers_are_no_alarm():
    model, unused = net(), net()
    model[0].requires_grad_(False)
    optimizer = wb.optim.SGD([*model.parameters(), *unused.parameters()], lr=0.01)
    judge = net()
    train(lambda x: judge(model(x.requires_grad_())), optimizer)
    model.requires_grad_(False)
    train(lambda x: judge(model(x)), sgd(model))
    assert model[0].weight.grad is None


def test_accumulation_and_several_optimizers_are_no_alarm():
    first = net()
    optimizers = [sgd(first)]
    second, by_hand = net(), net()
    optimizers.append(sgd(second))
    for turn in [first, first], [second], [first, second, by_hand]:
        for model in turn:
            model(wb.ones(1, 2)).sum().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert by_hand[0].weight.grad is not None


def test_gradients_assigned_from_a_copy_are_no_alarm():
    model = net()
    optimizer = sgd(model)
    train(model, optimizer)
    for _ in range(3):
        twin = copy.deepcopy(model)
        twin(wb.ones(1, 2)).sum().backward()
        for own, other in zip(model.parameters(), twin.parameters(), strict=True):
            own.grad = other.grad
        optimizer.step()
    train(*pickle.loads(pickle.dumps((model, optimizer))))


def column_and_row():
    return wb.rand(3, 1, requires_grad=True) * 1, wb.rand(3)


@pytest.mark.parametrize(
    "loss",
    [
        F.mse_loss,
        F.l1_loss,
        F.smooth_l1_loss,
        F.huber_loss,
        F.poisson_nll_loss,
        F.hinge_embedding_loss,
        F.multilabel_soft_margin_loss,
        nn.MSELoss(),
        nn.KLDivLoss(reduction="batchmean"),
        lambda p, y: F.gaussian_nll_loss(p, y, 1.0),
        lambda p, y: ((p - y) ** 2).mean(),
        lambda p, y: (0.5 * (y - p).square()).sum() / 3 + p.sum(),
        lambda p, y: (p - y).pow(2).mean().sqrt(),
        lambda p, y: (p - y).abs().mean(),
        lambda p, y: ((p.squeeze() - y[:, None]) ** 2).mean(),
    ],
)
def test_a_column_against_a_row_warns_once(loss):
    with pytest.warns(BroadcastWarning, match=r"squeeze\(-1\) on the float32\[3, 1\]") as seen:
        loss(*column_and_row()).backward()
    assert [each.filename for each in seen] == [__file__]


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, y: ((p.squeeze(1) - y) ** 2).mean(),
        lambda p, y: ((p - y[:2]) ** 2).mean(),
        lambda p, y: (-((p - y) ** 2)).exp().mean(),
        lambda p, y: ((p - y) ** 2).min(1).values.mean(),
        lambda p, y: ((p - p.squeeze(1)) ** 2).mean(),
        lambda p, y: (p.squeeze(1)[:, None] - y).abs().mean(),
        lambda p, y: (y[:, None] - p.squeeze(1)).abs().mean(),
        lambda p, y: F.mse_loss(p[:1, 0], y[:1]) + ((p[:1] - y[:1]) ** 2).mean(),
    ],
)
def test_honest_tables_of_pairs_are_no_alarm(loss):
    value = loss(*column_and_row())
    value.backward()
    assert value.isfinite()


def overwritten(loss):
    with pytest.raises(RuntimeError, match="modified by an inplace operation") as raised:
        loss.sum().backward()
    return str(raised.value)


def test_the_in_place_error_names_the_first_write_after_the_save():
    y = wb.ones(2, requires_grad=True).exp()
    y[0] = 0
    assert overwritten(y).endswith(": y[0] = 0")
    x = wb.ones(2)
    y = wb.ones(2, requires_grad=True) * x
    x += 1
    x.mul_(2)
    assert overwritten(y).endswith(": x += 1")
    y = (wb.ones(2, requires_grad=True) * 2).relu_()
    y.detach().zero_()
    assert overwritten(y).endswith(": y.detach().zero_()")


def test_the_in_place_error_knows_layers_and_optimizers():
    model = nn.Sequential(nn.Sigmoid(), nn.ReLU(inplace=True))
    assert "in a ReLU layer" in overwritten(model(wb.ones(2, requires_grad=True)))
    model = net()
    optimizer, loss = sgd(model), model(wb.ones(1, 2))
    train(model, optimizer, steps=1)
    assert "optimizer.step()\n  An optimizer's step" in overwritten(loss)


def test_a_power_whose_base_needs_no_gradient_is_no_squared_error():
    exponent = wb.zeros(3, requires_grad=True)
    wb.pow(wb.full((3,), 2.0), exponent).mean().backward()
    wb.testing.assert_close(exponent.grad, wb.full((3,), 2.0).log() / 3)
