"""Ops over all pairs, or all indices, agree with the versions that lay every one of them out."""

import math
import tracemalloc

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench.autograd import gradcheck, gradgradcheck
from workbench.kernels.cpu.host_memory import release_spare_blocks
from workbench.testing import assert_close


def random(*shape):
    generator = wb.Generator().manual_seed(math.prod(shape))
    return wb.randn(shape, dtype=wb.float64, generator=generator).requires_grad_()


def assert_same_function(ours, plain, *inputs):
    found, expected = ours(*inputs), plain(*inputs)
    assert_close(found, expected)
    grad = random(*found.shape)
    assert_close(wb.autograd.grad(found, inputs, grad), wb.autograd.grad(expected, inputs, grad))


def plain_cdist(a, b, p):
    return (a.unsqueeze(-2) - b.unsqueeze(-3)).norm(p, -1)


@pytest.mark.parametrize("p", [1, 2, 3, math.inf])
def test_cdist(p):
    inputs = random(2, 1, 30, 5), random(3, 4, 5)
    assert_same_function(lambda a, b: wb.cdist(a, b, p), lambda a, b: plain_cdist(a, b, p), *inputs)


@pytest.mark.parametrize("count", [2, 5, 300])
def test_pdist_in_one_block_and_in_several(count):
    rows, columns = wb.triu_indices(count, count, 1)
    assert_same_function(F.pdist, lambda x: (x[rows] - x[columns]).norm(dim=1), random(count, 3))


INDICES, OFFSETS = wb.tensor([1, 0, 3, 3, 2, 2, 1]), wb.tensor([0, 3, 3, 6])
LABELS = wb.tensor([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, -1], [0, 1, 2, 3]])


def bag(mode, weight, factors=None):
    options = {"include_last_offset": True, "padding_idx": 0, "per_sample_weights": factors}
    return F.embedding_bag(INDICES, weight, OFFSETS, mode=mode, **options)


@pytest.mark.parametrize(
    ("mode", "combine"), [("sum", wb.sum), ("mean", wb.mean), ("max", wb.amax)]
)
def test_bags_leave_out_padding_and_what_follows_the_last_offset(mode, combine):
    def plain(weight):
        return wb.stack([combine(weight[[1, 3]], 0), weight[0] * 0, combine(weight[[3, 2, 2]], 0)])

    assert_same_function(lambda weight: bag(mode, weight), plain, random(4, 3))
    weight = random(4, 3).detach().index_fill(0, wb.tensor([0]), math.nan)
    assert bag(mode, weight).isfinite().all()


def test_multilabel_margin_loss():
    def plain(scores):
        losses = []
        for row, labels in zip(scores, LABELS.tolist(), strict=True):
            listed = labels[: [*labels, -1].index(-1)]
            others = [each for each in range(4) if each not in listed]
            losses.append((1 - row[listed][:, None] + row[others]).relu().sum() / 4)
        return wb.stack(losses)

    def ours(scores):
        return F.multilabel_margin_loss(scores, LABELS, reduction="none")

    assert_same_function(ours, plain, random(4, 4))
    with pytest.raises(RuntimeError, match="out of bounds"):
        F.multilabel_margin_loss(random(4, 4), LABELS + 1)


def test_cross_entropy_lets_its_input_be_overwritten():
    def ours(x):
        scores = x.clone()
        loss = F.cross_entropy(scores, LABELS[:, 0], ignore_index=-1)
        scores.zero_()
        return loss

    def plain(x):
        return -x.log_softmax(1)[[0, 2, 3], [3, 1, 0]].mean()

    assert_same_function(ours, plain, random(4, 4))


@pytest.mark.parametrize("stride", [1, 2])
def test_many_overlapping_windows(stride):
    def plain(x):
        count = (x.shape[-1] - 3) // stride + 1
        parts = [x[..., i::stride, j::stride] for i in range(3) for j in range(3)]
        return sum(part[..., :count, :count] for part in parts) / 9

    assert_same_function(lambda x: F.avg_pool2d(x, 3, stride), plain, random(2, 3, 30, 30))


FUNCTIONS = {
    "cdist": lambda x: wb.cdist(x, x[:3].sin(), 3),
    "cdist by product": lambda x: wb.cdist(x, x.sin(), compute_mode="use_mm_for_euclid_dist"),
    "pdist": F.pdist,
    "weighted bags": lambda x: bag("sum", x, x.flatten()[:7]),
    "mean of bags": lambda x: bag("mean", x * x),
    "maximum of bags": lambda x: bag("max", x * x),
    "multilabel": lambda x: F.multilabel_margin_loss(x * x, LABELS),
    "median": lambda x: (x * x).median(1).values,
    "masks": lambda x: x.t().masked_scatter(LABELS > 0, (x * x).t()[LABELS >= 0]),
    "cross_entropy": lambda x: F.cross_entropy(x, LABELS[:, 0], wb.arange(1, 5).double(), None, -1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_transforms(name):
    function, x, batch = FUNCTIONS[name], random(4, 4), random(3, 4, 4)
    assert gradcheck(function, x) and gradgradcheck(function, x)
    assert_close(wb.func.jacfwd(function)(x), wb.func.jacrev(function)(x))
    assert_close(wb.vmap(function)(batch), wb.stack([function(each) for each in batch]))
    compiled = wb.compile(function)
    for each in batch:
        assert_same_function(compiled, function, each.detach().requires_grad_())


WIDE_LABELS = wb.arange(300).expand(300, 300)
LARGE = {
    "cdist": lambda x: wb.cdist(x, x, 1),
    "pdist": F.pdist,
    "embedding_bag": lambda x: F.embedding_bag(WIDE_LABELS, x),
    "multilabel_margin_loss": lambda x: F.multilabel_margin_loss(x, WIDE_LABELS),
}


@pytest.mark.parametrize("name", LARGE)
def test_memory_does_not_grow_with_the_cube(name):
    x = random(300, 300)
    LARGE[name](x).sum().backward()  # Compiling takes memory too.
    release_spare_blocks()
    tracemalloc.start()
    try:
        LARGE[name](x).sum().backward()
        assert tracemalloc.get_traced_memory()[1] < 16 * x.nbytes
    finally:
        tracemalloc.stop()


def test_the_gradient_of_a_gain_over_many_rows():
    def plain(x, gain):
        return (x - x.mean(1, True)) / x.std(1, False, True) * gain.expand(x.shape) + 1

    def ours(x, gain):
        return F.layer_norm(x, gain.shape, gain, wb.ones_like(gain), eps=0)

    assert_same_function(ours, plain, random(2048, 512), random(512))
