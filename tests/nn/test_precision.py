"""Half types and extreme values give what float64 gives, wherever the result itself fits."""

import copy

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import nn

COUNT = 3000
FIRST = wb.zeros(1, COUNT, dtype=wb.int64)
SIGNS = wb.tensor([1, -1])


def wave(*shape, scale=1.0, offset=0.0):
    return (wb.arange(wb.Size(shape).numel()).double().sin() * scale + offset).view(shape)


def results(function, operands):
    leaves = [each.clone().requires_grad_() for each in operands]
    result = function(*leaves)
    seed = wave(*result.shape, scale=0.25, offset=1).bfloat16().to(result.dtype)
    return result, *wb.autograd.grad(result, leaves, seed)


def check(function, operands, dtype, tolerance):
    operands = [each.to(dtype) for each in operands]
    exact = results(function, [each.double() for each in operands])
    for actual, expected in zip(results(function, operands), exact, strict=True):
        assert actual.dtype is dtype
        smallest = wb.finfo(dtype).tiny * wb.finfo(dtype).eps
        margin = tolerance * expected.abs().max().item() + 2 * smallest
        wb.testing.assert_close(actual.double(), expected, rtol=0, atol=margin)


ONE, PIXEL, LONG = wb.ones(2, 1), wb.ones(1, 1, 1, 1), wb.ones(1, 1, COUNT)
# Each adds many values into one place, forwards or backwards.
SUMS = {
    "embedding": (lambda w: F.embedding(FIRST, w), ONE),
    "embedding_bag sum": (lambda w: F.embedding_bag(FIRST, w, mode="sum"), ONE),
    "embedding_bag mean": (lambda w: F.embedding_bag(FIRST, w), ONE * 100),
    "replicate": (lambda x: F.pad(x, (60, 0, 60, 0), "replicate"), PIXEL),
    "nearest": (lambda x: F.interpolate(x, (2, COUNT)), PIXEL),
    "bilinear": (lambda x: F.interpolate(x, (2, COUNT), mode="bilinear"), PIXEL),
    "area": (lambda x: F.interpolate(x, (2, COUNT), mode="area"), PIXEL),
    "grid_sample": (lambda x: F.grid_sample(x, x.new_zeros(1, 1, COUNT, 2)), PIXEL),
    "avg_pool": (lambda x: F.avg_pool1d(x, 1001, 1, 500, count_include_pad=False), LONG * 100),
    "max_pool": (lambda x: F.max_pool1d(x, 1000, 1), LONG.index_fill(2, wb.tensor([999]), 2)),
    "adaptive_max_pool": (lambda x: F.adaptive_max_pool2d(x, (2, COUNT)), PIXEL),
    "unfold": (lambda x: F.unfold(x, (1, 600)), wb.ones(1, 1, 1, 1200)),
    "fold": (lambda x: F.fold(x, (1, 1199), (1, 600)), wb.ones(1, 600, 600)),
    "conv": (F.conv1d, LONG, wb.ones(1, 1, 600), wb.ones(1)),
    "conv_transpose": (F.conv_transpose1d, LONG, wb.ones(1, 1, 600), wb.ones(1)),
    "prelu": (F.prelu, -LONG, wb.ones(1)),
    "layer_norm": (
        lambda x, w, b: F.layer_norm(x, 3, w, b),
        wave(3).expand(COUNT, 3),
        wb.ones(3),
        wb.ones(3),
    ),
}
# In float16, a step on the way overflows or underflows.
STEPS = {
    "by frequency": (lambda w: F.embedding(FIRST.repeat(25, 1), w, scale_grad_by_freq=True), ONE),
    "max_norm": (lambda w: F.embedding(FIRST[:, :1], w * 1, max_norm=1), wb.full((1, 4), 6e4)),
    "normalize": (F.normalize, wave(2, 9, scale=6e4)),
    "normalize zeros": (
        lambda x: F.normalize(x * wb.zeros(2, 2).to(x), eps=1e-9).detach() + x,
        wave(2, 2),
    ),
    "cosine_similarity": (F.cosine_similarity, wave(2, 9, scale=6e4), wave(2, 9, offset=1)),
    "cosine_embedding_loss": (
        lambda x, y: F.cosine_embedding_loss(x, y, SIGNS),
        wave(2, 9, scale=30),
        wave(2, 9, offset=30),
    ),
    "label smoothing": (
        lambda x: F.cross_entropy(x, FIRST[0, :1], label_smoothing=0.1),
        wave(1, 20_000),
    ),
    "batchmean": (lambda x: F.kl_div(x, wb.ones_like(x), reduction="batchmean"), LONG[0].T * -50),
    "weighted mse": (
        lambda x: F.mse_loss(x, x.new_zeros(x.shape), weight=wb.ones_like(x)),
        LONG * 30,
    ),
    "named mse": (lambda x: F.mse_loss(x, x.new_zeros(4).rename("a")), wb.tensor([300.0, 0, 0, 0])),
    "gaussian_nll_loss": (lambda x, var: F.gaussian_nll_loss(x, x * 0, var), ONE * 300, ONE * 100),
    "poisson_nll_loss": (lambda x: F.poisson_nll_loss(x, wb.full_like(x, 2e4), full=True), ONE * 9),
    "multi_margin_loss": (lambda x: F.multi_margin_loss(x, FIRST[0, :1], 2), wave(1, 9, scale=300)),
    "lp_pool": (lambda x: F.lp_pool1d(x, 2, 2), wave(1, 1, 4, scale=1000)),
    "local_response_norm": (lambda x: F.local_response_norm(x, 2), wave(1, 3, 2, scale=1000)),
}


@pytest.mark.parametrize("dtype", [wb.bfloat16, wb.float16], ids=str)
@pytest.mark.parametrize("name", SUMS)
def test_half_sums_do_not_stall(name, dtype):
    function, *operands = SUMS[name]
    check(function, operands, dtype, 2 * wb.finfo(dtype).eps)


@pytest.mark.parametrize("name", STEPS)
def test_float16_is_left_for_steps_that_it_cannot_hold(name):
    function, *operands = STEPS[name]
    check(function, operands, wb.float16, 4e-3)


NORMS = {
    "layer_norm": lambda x, eps: F.layer_norm(x, (4, 5), eps=eps),
    "batch_norm": lambda x, eps: F.batch_norm(x, None, None, training=True, eps=eps or 1e-300),
    "group_norm": lambda x, eps: F.group_norm(x, 2, eps=eps),
    "instance_norm": lambda x, eps: F.instance_norm(x, eps=eps),
    "rms_norm": lambda x, eps: F.rms_norm(x, 5, eps=eps),
    "normalize": lambda x, eps: F.normalize(x, eps=eps),
    "cosine_similarity": lambda x, eps: F.cosine_similarity(x, x.flip(0), eps=eps),
}


@pytest.mark.parametrize(("scale", "eps"), [(3e38, 1e-5), (1e20, 1e-5), (1e-25, 1e-5), (1e-25, 0)])
@pytest.mark.parametrize("name", NORMS)
def test_norms_at_the_ends_of_the_range(name, scale, eps):
    if (name, scale, eps) != ("cosine_similarity", 1e-25, 1e-5):  # Its result would not fit.
        check(lambda x: NORMS[name](x, eps), [wave(2, 4, 5, scale=scale)], wb.float32, 1e-4)


def test_powers_at_the_ends_of_the_range():
    for scale in 1e25, 1e-25:
        check(lambda x: F.lp_pool1d(x, 2, 2), [wave(1, 1, 4, scale=scale)], wb.float32, 1e-5)
    check(lambda x: F.local_response_norm(x, 2), [wave(1, 3, 2, scale=1e20)], wb.float32, 1e-4)
    x, y = wave(2, 9, scale=1e25), wave(2, 9, offset=1)
    check(lambda x, y: F.cosine_embedding_loss(x, y, SIGNS), [x, y], wb.float32, 1e-5)


@pytest.mark.parametrize("value", [1234567.0, 1e20, 3e38])
def test_a_constant_row_normalises_to_zero(value):
    assert not F.layer_norm(wb.full((777,), value), 777).any()


@pytest.mark.parametrize("dtype", [wb.float16, wb.bfloat16])
@pytest.mark.parametrize("kind", [nn.BatchNorm1d, nn.InstanceNorm1d])
def test_running_statistics_are_rounded_once(kind, dtype):
    x = wave(2, 8, 5, scale=500, offset=100).to(dtype)  # Its variance is too large for float16.
    half, exact = (kind(8, track_running_stats=True, dtype=each) for each in (dtype, wb.float64))
    half(x), exact(x.double())
    assert half.running_mean.equal(exact.running_mean.to(dtype))
    assert half.running_var.equal(exact.running_var.to(dtype))


def test_a_float32_norm_tracks_half_inputs_exactly():
    norm, x = nn.BatchNorm1d(1, momentum=None), wb.tensor([[-300.0], [300]]).half()
    assert (norm(x).dtype, norm.running_var.item()) == (wb.float16, 180_000)
    assert norm.eval()(x).flatten().tolist() == pytest.approx([-(0.5**0.5), 0.5**0.5], abs=1e-3)


def test_batch_norm_of_a_constant_channel_in_evaluation():
    zero, x = wb.zeros(1).half(), wb.tensor([[0], [2.0**-10]]).half()
    assert F.batch_norm(x, zero, zero, eps=2.0**-40).tolist() == [[0], [1024]]


def test_group_norm_of_one_value_raises():
    with pytest.raises(ValueError, match="more than 1 value"):
        nn.GroupNorm(2, 2)(wb.ones(1, 2))


def test_a_recurrent_layer_sums_its_steps_in_float32():
    wb.manual_seed(0)
    half = nn.LSTM(1, 2).bfloat16()
    exact = copy.deepcopy(half).double()
    for layer, x in (half, wb.ones(800, 1).bfloat16()), (exact, wb.ones(800, 1).double()):
        output, state = layer(x)
        assert output.dtype is state[0].dtype is x.dtype
        output.sum().backward()
    wb.testing.assert_close(
        half.weight_hh_l0.grad.double(), exact.weight_hh_l0.grad, rtol=0.01, atol=0
    )


def test_attention_scores_may_exceed_float16():
    layer, x = nn.MultiheadAttention(2, 1).half(), wave(3, 2, scale=2000).half()
    assert layer(x, x, x)[1].sum(-1).tolist() == [1, 1, 1]


def test_clipping_gradients_whose_norm_exceeds_float16():
    x = wb.zeros(100).half().requires_grad_()
    x.grad = wb.full_like(x, 3e4)
    nn.utils.clip_grad_norm_(x, 0.001)
    assert x.grad.tolist() == pytest.approx([1e-4] * 100, rel=1e-3)


@pytest.mark.parametrize(("dtype", "size"), [(wb.float16, 1e-4), (wb.bfloat16, 1)], ids=str)
@pytest.mark.parametrize("name", ["Adam", "Adagrad", "RMSprop"])
def test_optimizer_state_neither_stalls_nor_vanishes(name, dtype, size):
    last_moves = []
    for each in dtype, wb.float64:
        x = wb.zeros(1, dtype=each, requires_grad=True)
        x.grad = wb.full_like(x, size)
        optimizer = getattr(wb.optim, name)([x], lr=0.1)
        for step in range(1000):
            x.detach().zero_()
            optimizer.step()
            if step == 998:
                optimizer.load_state_dict(optimizer.state_dict())
        last_moves.append(x.item())
    assert last_moves[0] == pytest.approx(last_moves[1], rel=0.01)


def test_a_divergence_is_infinite_only_if_an_outcome_is_impossible():
    D = wb.distributions
    even, coin = D.Categorical(wb.ones(2)), D.Bernoulli(0.5)
    nearly_sure = D.kl_divergence(even, D.Categorical(logits=wb.tensor([0.0, -200])))
    assert nearly_sure.item() == pytest.approx(99.30685)
    assert D.kl_divergence(coin, D.Bernoulli(logits=20.0)).item() == pytest.approx(9.306853)
    assert D.kl_divergence(coin, D.Bernoulli(1.0)).item() == wb.inf


@pytest.mark.parametrize("name", ["layer_norm", "batch_norm", "rms_norm"])
def test_compiled_norms_of_large_values(name):
    check(wb.compile(lambda x: NORMS[name](x, 1e-5)), [wave(2, 4, 5, scale=1e20)], wb.float32, 1e-4)
