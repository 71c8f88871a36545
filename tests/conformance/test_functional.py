"""`nn.functional` against PyTorch, in the corners that its OpInfo samples leave out."""

import itertools
import math
import os
import random

import pytest
import torch

import workbench.nn.functional as F
from support.layers import assert_same_function, translated

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def sample(cases, count):
    cases = list(cases)
    return (
        cases if os.environ.get("WORKBENCH_FULL") == "1" else random.Random(0).sample(cases, count)
    )


def normal(*shape):
    return torch.randn(shape, requires_grad=True)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


ACTIVATIONS = [
    "celu",
    "elu",
    "gelu",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "logsigmoid",
    "mish",
    "relu",
    "relu6",
    "selu",
    "silu",
    "softplus",
    "softshrink",
]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_at_their_kinks_and_far_out(name):
    points = [0.0, 0.5, 1.0, 3.0, 6.0, 20.0, 21.0, 100.0, 1e4, 1e-30]
    assert_same_function(name, torch.tensor(points + [-x for x in points], requires_grad=True))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_pass_nan_on(name):
    assert getattr(F, name)(translated(torch.full((20,), math.nan), {})).isnan().all()


@pytest.mark.parametrize("name", ["elu", "hardswish", "leaky_relu", "relu6", "silu"])
def test_in_place_activations(name):
    source = normal(20)
    ours = translated(source, {})
    for functions, x in (F, ours), (torch.nn.functional, source):
        copy = x * 3
        result = getattr(functions, name)(copy, inplace=True)
        assert result is copy
        result.sum().backward()
    assert ours.grad.tolist() == pytest.approx(source.grad.tolist(), abs=1e-5)


@pytest.mark.parametrize(
    "name",
    ["elu", "gelu", "hardtanh", "leaky_relu", "logsigmoid", "mish", "selu", "silu", "softplus"],
)
def test_node_names(name):
    source = normal(20)
    ours, theirs = (
        getattr(F, name)(translated(source, {})),
        getattr(torch.nn.functional, name)(source),
    )
    assert ours.grad_fn.name() == theirs.grad_fn.name()


def test_binary_losses_when_very_sure():
    target = torch.tensor([0.0, 1.0, 0.0, 1.0, 1.0])
    sure = torch.tensor([0.0, 0.0, 1.0, 1.0, 0.5], requires_grad=True)
    assert_same_function("binary_cross_entropy", sure, target, reduction="none")
    scores = torch.tensor([-200.0, -200.0, 200.0, 200.0, 0.0], requires_grad=True)
    assert_same_function("binary_cross_entropy_with_logits", scores, target, reduction="none")


@pytest.mark.parametrize("name", ["mse_loss", "l1_loss", "huber_loss"])
def test_weighted_regression_losses(name):
    assert_same_function(name, normal(3, 4), normal(3, 4), weight=torch.rand(3, 4))


RESIZES = [{"size": size} for size in [(3, 4), (14, 9), (7, 1), (1, 22), (7, 11)]]
RESIZES += [{"scale_factor": scale} for scale in [0.3, 0.5, 1.05, 1.7, 2, 2.05, (3, 0.6)]]
RESIZES += [{"scale_factor": 1.7, "recompute_scale_factor": True}]
MODES = [{"mode": mode} for mode in ("nearest", "nearest-exact", "area")]
MODES += [{"mode": "lanczos", "antialias": True}]
MODES += [
    {"mode": mode, "align_corners": align, "antialias": antialias}
    for mode, align, antialias in itertools.product(("bilinear", "bicubic"), *[(False, True)] * 2)
]


@pytest.mark.parametrize(("resize", "mode"), sample(itertools.product(RESIZES, MODES), 16), ids=str)
def test_interpolate(resize, mode):
    # Where a scale leaves the size as it is, PyTorch's gradient is not that of its own result.
    image = normal(2, 3, 7, 11).requires_grad_(resize.get("scale_factor") != 1.05)
    assert_same_function("interpolate", image, **resize, **mode)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_the_same_pixels(mode):
    for old, new in sample(itertools.product(range(2, 50), repeat=2), 200):
        row = torch.arange(old * 1.0).view(1, 1, 1, -1)
        assert_same_function("interpolate", row, (1, new), mode=mode)


@pytest.mark.parametrize("name", ["adaptive_avg_pool1d", "adaptive_max_pool1d"])
def test_adaptive_windows(name):
    for old, new in sample(itertools.product(range(1, 14), repeat=2), 12):
        assert_same_function(name, normal(2, 3, old), new)


@pytest.mark.parametrize("window", [(2, 1, 0, 1), ((3, 2), (1, 2), (2, 1), (2, 1))])
def test_fold(window):
    columns = torch.nn.functional.unfold(torch.zeros(2, 3, 5, 6), *window)
    assert_same_function("fold", normal(*columns.shape), (5, 6), *window)
    assert_same_function("fold", normal(*columns.shape[1:]), (5, 6), *window)


@pytest.mark.parametrize("align_corners", [False, True])
def test_affine_grid(align_corners):
    assert_same_function("affine_grid", normal(2, 2, 3), [2, 1, 4, 5], align_corners)
    assert_same_function("affine_grid", normal(2, 3, 4), [2, 1, 1, 4, 5], align_corners)


def test_ctc_loss_with_repeats_an_empty_target_and_an_impossible_one():
    log_probs = torch.randn(6, 4, 5).log_softmax(2).requires_grad_()
    targets = torch.tensor([[1, 1, 2], [3, 4, 0], [2, 2, 2], [0, 0, 0]])
    lengths = [6, 4, 4, 3], [3, 2, 3, 0]
    assert_same_function("ctc_loss", log_probs, targets, *lengths, zero_infinity=True)
    assert_same_function("ctc_loss", log_probs.detach(), targets, *lengths, reduction="none")


def test_one_hot_and_shuffles():
    assert_same_function("one_hot", torch.tensor([[2, 0], [1, 4]]))
    assert_same_function("channel_shuffle", normal(2, 6, 3), 2)


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        ("pad", [normal(1, 1, 3), (3, 0), "reflect"], {}),
        ("pad", [normal(3), (1, 1), "reflect"], {}),
        ("pad", [normal(3), (-2, -2)], {}),
        ("one_hot", [torch.tensor([3]), 3], {}),
        ("one_hot", [torch.tensor([-1])], {}),
        ("dropout", [normal(3), 1.5], {}),
        ("binary_cross_entropy", [torch.tensor([1.5]), torch.ones(1)], {}),
        ("binary_cross_entropy_with_logits", [normal(3, 1), torch.ones(3)], {}),
        ("mse_loss", [normal(3), normal(3)], {"reduction": "average"}),
        ("interpolate", [normal(1, 1, 3), 4], {"mode": "bilinear"}),
        ("interpolate", [normal(1, 1, 3, 3)], {"scale_factor": 0.1}),
        ("fold", [normal(1, 4, 5), (3, 3), 2], {}),
        ("unfold", [normal(1, 1, 2, 2), 3], {}),
        ("max_unpool1d", [normal(1, 1, 1), torch.tensor([[[2]]]), 2], {}),
        ("embedding_bag", [torch.tensor([0, 1]), normal(2, 2), torch.tensor([1])], {}),
    ],
)
def test_bad_input_raises_the_same_class(name, args, kwargs):
    with pytest.raises((RuntimeError, ValueError)) as expected:
        getattr(torch.nn.functional, name)(*args, **kwargs)
    with pytest.raises(expected.type):
        getattr(F, name)(*translated(args, {}), **kwargs)
