"""Optimizers and schedulers follow PyTorch's trajectories, and their state moves both ways."""

import copy
import pickle

import numpy as np
import pytest
import torch

import workbench as wb
from support.checkpoints import loaded, saved

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FIRST_ORDER = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"betas": (0.3, 0.6), "amsgrad": True, "weight_decay": 0.2, "eps": 0.01}),
    ("Adam", {"maximize": True, "weight_decay": 0.2, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("Adamax", {"weight_decay": 0.1, "maximize": True}),
    ("NAdam", {"weight_decay": 0.1, "maximize": True}),
    ("RAdam", {"betas": (0.8, 0.9), "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
    ("Adadelta", {"rho": 0.8, "weight_decay": 0.1, "maximize": True}),
    ("Rprop", {"etas": (0.3, 1.5), "step_sizes": (0.01, 0.2), "maximize": True}),
    ("ASGD", {"lambd": 0.1, "t0": 3, "weight_decay": 0.1, "maximize": True}),
]


def draw(rng, dtype):
    values = rng.standard_normal((2, 3, 5))
    return (values[0] + 1j * values[1] if "complex" in dtype else values[0]).astype(dtype)


def build(library, name, options, dtype):
    rng = np.random.default_rng(0)
    params = [library.tensor(draw(rng, dtype), requires_grad=True) for _ in range(3)]
    groups = [{"params": params[:2]}, {"params": params[2:], "lr": 0.02}]
    return params, getattr(library.optim, name)(groups, lr=0.1, **options)


def advance(library, params, optimizer, steps, dtype):
    for step in steps:
        rng = np.random.default_rng(step)
        optimizer.zero_grad()
        # The first parameter has a gradient only now and then, so step counts differ in a group.
        for param in params[0 if step % 3 == 2 else 1 :]:
            param.grad = library.tensor(draw(rng, dtype))
        optimizer.step()


def convert(value, library):
    if isinstance(value, torch.Tensor | wb.Tensor):
        return library.tensor(value.detach().numpy())
    if isinstance(value, dict):
        return {key: convert(each, library) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(convert(each, library) for each in value)
    return value


def assert_same(ours, theirs, tolerance=1e-5):
    torch.testing.assert_close(convert(ours, torch), theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize(("name", "options"), FIRST_ORDER)
def test_trajectory_and_state(name, options, dtype):
    results = []
    for library in (wb, torch):
        params, optimizer = build(library, name, options, dtype)
        advance(library, params, optimizer, range(1, 13), dtype)
        results.append((params, optimizer.state_dict()))
    (params, state), (expected, expected_state) = results
    tolerance = 1e-12 if dtype == "float64" else 1e-5
    assert_same([params, state["state"]], [expected, expected_state["state"]], tolerance)
    assert state["param_groups"] == expected_state["param_groups"]


@pytest.mark.parametrize(("first", "second"), [(wb, torch), (torch, wb)], ids=["out", "in"])
@pytest.mark.parametrize(("name", "options"), FIRST_ORDER)
def test_training_goes_on_in_the_other_library(name, options, first, second):
    params, optimizer = build(first, name, options, "float32")
    advance(first, params, optimizer, range(1, 5), "float32")
    moved, successor = build(second, name, {}, "float32")
    for param, trained in zip(moved, params, strict=True):
        param.detach().copy_(convert(trained, second))
    successor.load_state_dict(convert(optimizer.state_dict(), second))
    advance(first, params, optimizer, range(5, 9), "float32")
    advance(second, moved, successor, range(5, 9), "float32")
    assert_same(moved, convert(params, torch))


@pytest.mark.parametrize(
    ("name", "options", "shapes"),
    [
        ("Adafactor", {}, [(4,), (3, 5), (2, 3, 4)]),
        ("Adafactor", {"weight_decay": 0.1, "d": 1.2, "maximize": True}, [(), (3, 5)]),
        ("Muon", {}, [(3, 5), (6, 2)]),
        ("Muon", {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}, [(3, 5), (6, 2)]),
    ],
)
def test_optimizers_of_matrices(name, options, shapes):
    results = []
    for library in (wb, torch):
        library.manual_seed(0)
        params = [library.randn(shape, requires_grad=True) for shape in shapes]
        optimizer = getattr(library.optim, name)(params, lr=0.1, **options)
        for _ in range(5):
            for param in params:
                param.grad = library.randn_like(param)
            optimizer.step()
        results.append((params, optimizer.state_dict()))
    (params, state), (expected, expected_state) = results
    # Muon's step is worked out in bfloat16.
    assert_same(params, expected, 2e-2 if name == "Muon" else 1e-5)
    assert_same(state["state"], expected_state["state"])
    assert state["param_groups"] == expected_state["param_groups"]


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "LBFGS"])
def test_repr(name):
    ours, theirs = (getattr(each.optim, name)([("w", each.ones(2))]) for each in (wb, torch))
    assert repr(ours) == repr(theirs)


def rosenbrock(library, start, options, steps, state=None):
    x, y = (library.tensor([at], dtype=library.float64, requires_grad=True) for at in start)
    optimizer, losses = library.optim.LBFGS([x, y], **options), []
    if state is not None:
        optimizer.load_state_dict(convert(state, library))

    def closure():
        optimizer.zero_grad()
        loss = ((1 - x) * (1 - x) + 100 * (y - x * x) * (y - x * x)).sum()
        loss.backward()
        losses.append(loss.item())
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return losses, (x.item(), y.item()), optimizer.state_dict()


@pytest.mark.parametrize("start", [(-1.2, 1.0), (3.0, -4.0), (0.0, 0.0), (1.0, 1.0)])
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 4},
        {"lr": 0.5, "max_iter": 5, "history_size": 2, "max_eval": 3},
        {"line_search_fn": "strong_wolfe"},
        {"line_search_fn": "strong_wolfe", "lr": 0.001, "max_iter": 4, "max_eval": 9},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 4, "max_eval": 12},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 1},
    ],
)
def test_lbfgs_evaluates_the_same_points(start, options):
    ours, theirs = (rosenbrock(library, start, options, 3) for library in (wb, torch))
    assert ours[0] == pytest.approx(theirs[0], rel=1e-5, abs=1e-9)
    assert ours[1] == pytest.approx(theirs[1], rel=1e-5)


@pytest.mark.parametrize(("first", "second"), [(wb, torch), (torch, wb)], ids=["out", "in"])
def test_lbfgs_goes_on_in_the_other_library(first, second):
    options = {"line_search_fn": "strong_wolfe", "max_iter": 4}
    _, halfway, state = rosenbrock(first, (-1.2, 1.0), options, 2)
    resumed = rosenbrock(second, halfway, {}, 2, state)[1]
    assert resumed == pytest.approx(rosenbrock(first, (-1.2, 1.0), options, 4)[1])


SIMPLE = [
    ("StepLR", {"step_size": 3, "gamma": 0.5}),
    ("MultiStepLR", {"milestones": [9, 0, 3, 3], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.9}),
    ("ConstantLR", {"total_iters": 6}),
    ("LinearLR", {"total_iters": 8}),
    ("LinearLR", {"start_factor": 1.0, "end_factor": 0.0, "total_iters": 12}),
    ("PolynomialLR", {"total_iters": 9, "power": 2.0}),
    ("LambdaLR", {"lr_lambda": [lambda epoch: 1 / (1 + epoch), lambda epoch: epoch]}),
    ("MultiplicativeLR", {"lr_lambda": lambda epoch: 0.9}),
    ("CosineAnnealingLR", {"T_max": 7, "eta_min": 0.001}),
    ("CosineAnnealingWarmRestarts", {"T_0": 4}),
    ("CosineAnnealingWarmRestarts", {"T_0": 2, "T_mult": 3, "eta_min": 0.001}),
    ("CyclicLR", {"base_lr": 0.01, "max_lr": [0.1, 0.2], "step_size_up": 3}),
    (
        "CyclicLR",
        {"base_lr": 0, "max_lr": 1, "step_size_up": 2, "step_size_down": 5, "mode": "triangular2"},
    ),
    ("CyclicLR", {"base_lr": 0, "max_lr": 1, "step_size_up": 3, "mode": "exp_range", "gamma": 0.9}),
    ("CyclicLR", {"base_lr": 0, "max_lr": 1, "step_size_up": 3, "scale_fn": lambda n: 1 / n}),
    ("OneCycleLR", {"max_lr": [0.1, 0.3], "total_steps": 24}),
    ("OneCycleLR", {"max_lr": 1, "epochs": 5, "steps_per_epoch": 5, "three_phase": True}),
    (
        "OneCycleLR",
        {"max_lr": 1, "total_steps": 30, "anneal_strategy": "linear", "cycle_momentum": False},
    ),
]


def simple(name, options):
    return lambda module, optimizer, **more: getattr(module, name)(optimizer, **options, **more)


def warm_up_then(name, options):
    def make(module, optimizer):
        parts = [
            module.LinearLR(optimizer, 0.1, total_iters=3),
            simple(name, options)(module, optimizer),
        ]
        return module.SequentialLR(optimizer, parts, [3])

    return make


def chained(module, optimizer):
    parts = [module.ConstantLR(optimizer), module.StepLR(optimizer, 2, 0.7)]
    return module.ChainedScheduler([*parts, module.CosineAnnealingLR(optimizer, 9)])


SCHEDULES = [pytest.param(simple(*each), id=each[0]) for each in SIMPLE]
COMBINED = [pytest.param(warm_up_then(*each), id=f"then{each[0]}") for each in SIMPLE]


def two_groups(library, name="SGD"):
    groups = [{"params": [library.ones(1)]}, {"params": [library.ones(1)], "lr": 0.5}]
    return getattr(library.optim, name)(groups, lr=0.1)


def follow(scheduler, arguments):
    seen = []
    for each in arguments:
        for group in scheduler.optimizer.param_groups:
            seen += [group["lr"], group.get("momentum", 0), *group.get("betas", ())]
        seen += scheduler.get_last_lr()
        scheduler.step(*each)
    return seen


def assert_schedules_agree(story):
    ours, theirs = (story(library, library.optim.lr_scheduler) for library in (wb, torch))
    assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-14)


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
@pytest.mark.parametrize("make", [*SCHEDULES, *COMBINED, chained])
def test_schedule(make, optimizer):
    assert_schedules_agree(
        lambda library, module: follow(make(module, two_groups(library, optimizer)), [()] * 24)
    )


@pytest.mark.parametrize("make", SCHEDULES)
def test_schedule_with_given_epochs(make):
    epochs = [(3,), (), (11,), (0,), (6,), (), (), (2.5,), (1,)]
    assert_schedules_agree(
        lambda library, module: follow(make(module, two_groups(library)), epochs)
    )


@pytest.mark.parametrize("make", SCHEDULES)
def test_schedule_resumed_with_last_epoch(make):
    def story(library, module):
        optimizer = two_groups(library)
        follow(make(module, optimizer), [()] * 5)
        return follow(make(module, optimizer, last_epoch=5), [()] * 10)

    assert_schedules_agree(story)


@pytest.mark.parametrize(("first", "second"), [(wb, torch), (torch, wb)], ids=["out", "in"])
@pytest.mark.parametrize("make", [*SCHEDULES, COMBINED[9], chained])
def test_schedule_goes_on_in_the_other_library(make, first, second):
    old, new = (make(each.optim.lr_scheduler, two_groups(each)) for each in (first, second))
    follow(old, [()] * 5)
    new.optimizer.load_state_dict(old.optimizer.state_dict())
    new.load_state_dict(copy.deepcopy(old.state_dict()))
    assert follow(new, [()] * 12) == pytest.approx(follow(old, [()] * 12))


@pytest.mark.parametrize(("first", "second"), [(wb, torch), (torch, wb)], ids=["out", "in"])
@pytest.mark.parametrize("name", ["CyclicLR", "OneCycleLR"])
def test_a_checkpoint_carries_a_cycle_to_the_other_library(name, first, second):
    settings = [each for kind, each in SIMPLE if kind == name and "scale_fn" not in each]
    # The new scheduler starts with other settings, so all must come from the file.
    for options, others in zip(settings, settings[1:] + settings[:1], strict=True):
        old = simple(name, options)(first.optim.lr_scheduler, two_groups(first))
        new = simple(name, others)(second.optim.lr_scheduler, two_groups(second))
        follow(old, [()] * 5)
        states = loaded(saved([old.optimizer.state_dict(), old.state_dict()], first), second)
        new.optimizer.load_state_dict(states[0])
        new.load_state_dict(states[1])
        whole = loaded(saved(old, first), second, weights_only=False)
        back = loaded(saved(whole, second), first, weights_only=False)
        assert type(whole) is type(new)
        assert (
            loaded(saved(whole.state_dict(), second), first, weights_only=True)["last_epoch"] == 5
        )
        expected = pytest.approx(follow(old, [()] * 12))
        assert [follow(each, [()] * 12) for each in (new, whole, back)] == [expected] * 3


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
def test_plateau(mode, threshold_mode):
    metrics = np.random.default_rng(0).standard_normal((60, 1)).cumsum(0).tolist()
    options = {"patience": 2, "cooldown": 1, "factor": 0.5, "threshold": 0.3, "min_lr": [0.01, 0]}

    def story(library, module):
        optimizer = two_groups(library)
        scheduler = module.ReduceLROnPlateau(
            optimizer, mode, threshold_mode=threshold_mode, **options
        )
        return follow(scheduler, metrics)

    assert_schedules_agree(story)


def test_state_dict_hooks():
    def run(t):
        log, optimizer = [], t.optim.SGD([t.ones(2, requires_grad=True)], lr=0.5)
        optimizer.register_state_dict_pre_hook(lambda own: log.append(own is optimizer))
        first = optimizer.register_state_dict_pre_hook(lambda _: log.append("first"), prepend=True)
        optimizer.register_state_dict_post_hook(lambda _, state: state | {"epoch": 3})
        optimizer.register_state_dict_post_hook(lambda _, state: log.append(sorted(state)), True)
        optimizer.register_load_state_dict_pre_hook(lambda _, state: log.append(state.pop("epoch")))
        optimizer.register_load_state_dict_pre_hook(
            lambda _, state: state | {"param_groups": [state["param_groups"][0] | {"lr": 2.0}]}
        )
        optimizer.register_load_state_dict_post_hook(lambda o: log.append(o.param_groups[0]["lr"]))
        optimizer.load_state_dict(state := optimizer.state_dict())
        first.remove()
        twin = pickle.loads(pickle.dumps(optimizer))
        return log, sorted(state), sorted(optimizer.state_dict()), sorted(twin.state_dict())

    assert run(wb) == run(torch)
