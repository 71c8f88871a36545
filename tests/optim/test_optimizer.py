import copy
import pickle

import pytest

import workbench as wb
from workbench.kernels.cpu import loader
from workbench.optim import SGD, Adam, lr_scheduler


def parameter(values, grad=None, **options):
    param = wb.tensor(values, requires_grad=True, **options)
    param.grad = None if grad is None else wb.tensor(grad, **options)
    return param


def test_sgd_with_momentum():
    x = parameter([1.0, 2.0], [1.0, -2.0])
    optimizer = SGD([x], lr=0.5, momentum=0.5)
    optimizer.step()
    assert x.tolist() == [0.5, 3.0]
    optimizer.step()
    assert x.tolist() == [-0.25, 4.5]


@pytest.mark.parametrize("dtype", [wb.float16, wb.bfloat16, wb.float32])
def test_adam_takes_one_tensor_and_first_moves_by_its_rate(dtype):
    x = parameter([4.0, 4.0], [30.0, -0.001], dtype=dtype)
    Adam(x, lr=1).step()
    assert x.tolist() == pytest.approx([3, 5], abs=1e-4)
    assert x.is_leaf


@pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "LBFGS"]
)
def test_closure_lowers_a_loss(name):
    x = parameter([3.0, -2.0])
    optimizer = getattr(wb.optim, name)([x], lr=100 if name == "Adadelta" else 0.3)

    def closure():
        optimizer.zero_grad()
        loss = (x * x).sum()
        loss.backward()
        return loss

    with wb.no_grad():
        losses = [optimizer.step(closure).item() for _ in range(30)]
    assert losses[0] == 13
    assert min(losses) < 1


def test_strided_parameter_changes_only_its_own_elements():
    memory = wb.zeros(3, 4)
    x = memory[:2, ::2].t().requires_grad_()
    x.grad = wb.tensor([1.0, 2.0]).expand(2, 2)
    SGD([x], lr=1, momentum=0.9).step()
    assert memory.tolist() == [[-1, 0, -1, 0], [-2, 0, -2, 0], [0, 0, 0, 0]]


def test_infinite_parameter_stays_infinite_without_weight_decay():
    x = parameter([-wb.inf], [0.0])
    SGD([x], lr=1).step()
    assert x.item() == -wb.inf


def test_empty_scalar_and_meta_parameters():
    params = [parameter([], []), parameter(1.0, 1.0), parameter([1.0], [1.0], device="meta")]
    optimizer = Adam(params, lr=0.25)
    optimizer.step()
    assert params[1].item() == pytest.approx(0.75)
    assert [optimizer.state[each]["step"].item() for each in params] == [1, 1, 1]


def test_step_invalidates_a_graph_that_saved_the_parameter():
    x = parameter([1.0], [1.0])
    loss = (x * x).sum()
    SGD([x]).step()
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


def test_changing_options_compiles_nothing():
    x = parameter([1.0] * 100_000, [1.0] * 100_000)
    optimizer = Adam([x])
    optimizer.step()
    compiled = len(loader._addresses)
    optimizer.param_groups[0].update(lr=wb.tensor(0.5), weight_decay=1, maximize=True)
    optimizer.param_groups[0].update(betas=(0.5, 0.5))
    optimizer.step()
    assert len(loader._addresses) == compiled


def test_zero_grad():
    x = parameter([1.0], [2.0])
    optimizer, grad = SGD([x]), x.grad
    optimizer.zero_grad(set_to_none=False)
    assert x.grad is grad
    assert grad.item() == 0
    optimizer.zero_grad()
    assert x.grad is None


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: wb.zeros(1), r"exp_avg is float32\[1\].*float32\[2\]"),
        (lambda: wb.zeros(2, dtype=wb.float16), "float16"),
        (lambda: wb.zeros(2, device="meta"), "same device"),
        (lambda: wb.zeros(1).expand(2), "single memory location"),
        (lambda: wb.frombuffer(bytes(8), dtype=wb.float32), "read-only"),
        (lambda: [0.0, 0.0], "list, not a Tensor"),
    ],
)
def test_bad_state_is_refused_before_any_parameter_changes(bad, message):
    good, other = parameter([1.0], [1.0]), parameter([1.0, 1.0], [1.0, 1.0])
    optimizer = Adam([{"params": good}, {"params": other}])
    optimizer.state[other]["exp_avg"] = bad()
    with pytest.raises((RuntimeError, TypeError), match=message):
        optimizer.step()
    assert good.item() == 1
    assert good not in optimizer.state


def test_sparse_gradient_is_refused_before_any_parameter_changes():
    good, other = parameter([1.0], [1.0]), parameter([1.0, 1.0])
    other._grad = wb.ones(2).to_sparse()
    with pytest.raises(RuntimeError, match="sparse"):
        wb.optim.Adam([good, other]).step()
    assert good.item() == 1


def test_gradient_of_a_former_shape_is_refused():
    x = parameter([1.0], [1.0])
    x.data = wb.ones(1000)
    with pytest.raises(RuntimeError, match=r"grad is float32\[1\]"):
        SGD([x]).step()


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda x: SGD([]), ValueError),
        (lambda x: SGD({x}), TypeError),
        (lambda x: SGD([1.0]), TypeError),
        (lambda x: SGD([x * 2]), ValueError),
        (lambda x: SGD([x], lr=-1), ValueError),
        (lambda x: SGD([x], lr=wb.nan), ValueError),
        (lambda x: SGD([x], nesterov=True), ValueError),
        (lambda x: SGD([{"params": x}, {"params": x}]), ValueError),
        (lambda x: SGD([("x", x), wb.ones(1)]), ValueError),
        (lambda x: SGD([x], differentiable=True), NotImplementedError),
        (lambda x: Adam([x], betas=(0.9, 1.0)), ValueError),
        (lambda x: wb.optim.LBFGS([x]).step(), TypeError),
        (lambda x: lr_scheduler.StepLR(x, 1), TypeError),
        (lambda x: lr_scheduler.StepLR(SGD([x]), 1, last_epoch=3), KeyError),
        (lambda x: lr_scheduler.OneCycleLR(SGD([x]), [1, 2], 10), ValueError),
    ],
)
def test_bad_arguments(make, error):
    with pytest.raises(error):
        make(parameter([1.0]))


def test_loaded_state_is_a_copy_in_the_parameter_precision():
    x, y = parameter([1.0], [1.0]), parameter([1.0], [1.0], dtype=wb.float64)
    first, second = Adam([x], lr=0.5), Adam([y])
    first.step()
    second.load_state_dict(first.state_dict())
    second.step()
    assert (first.state[x]["step"].item(), second.state[y]["step"].item()) == (1, 2)
    assert y.item() == pytest.approx(0.5, abs=1e-4)


def test_failed_load_changes_nothing():
    optimizer = SGD([parameter([1.0])], lr=0.5)
    with pytest.raises(ValueError, match=r"\[2\].*\[1\]"):
        optimizer.load_state_dict(SGD([parameter([1.0]), parameter([1.0])]).state_dict())
    assert optimizer.param_groups[0]["lr"] == 0.5


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copy_goes_on_independently(duplicate):
    x = parameter([1.0], [1.0])
    optimizer = SGD([x], lr=1, momentum=1)
    optimizer.step()
    y, twin = duplicate((x, optimizer))
    y.grad = wb.ones(1)
    twin.step()
    assert (x.item(), y.item()) == (0, -2)


def test_hooks_run_once_around_a_subclass_step():
    calls = []

    class Logged(SGD):
        def step(self):
            calls.append("step")
            super().step()

    optimizer = Logged([parameter([1.0], [1.0])])
    optimizer.register_step_pre_hook(lambda *_: calls.append("before"))
    with optimizer.register_step_post_hook(lambda *_: calls.append("after")):
        optimizer.step()
    optimizer.step()
    assert calls == ["before", "step", "after", "before", "step"]


def test_scheduler_warns_when_it_steps_first():
    scheduler = lr_scheduler.ExponentialLR(SGD([parameter([1.0])], lr=1), 0.5)
    with pytest.warns(UserWarning, match="before `optimizer.step"):
        scheduler.step()
    assert scheduler.get_last_lr() == [0.5]


@pytest.mark.filterwarnings("error")
def test_sequence_can_hand_over_to_a_chain():
    optimizer = SGD([parameter([1.0])], lr=1)
    chain = lr_scheduler.ChainedScheduler(
        [lr_scheduler.ExponentialLR(optimizer, 0.5), lr_scheduler.ConstantLR(optimizer, 0.25, 2)]
    )
    warm_up = lr_scheduler.LinearLR(optimizer, 0.5, total_iters=2)
    scheduler, rates = lr_scheduler.SequentialLR(optimizer, [warm_up, chain], [2]), []
    for _ in range(5):
        rates += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    assert rates == [0.5, 0.75, 0.25, 0.125, 0.25]
