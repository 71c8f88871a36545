"""Reductions and norms are right wherever their result fits the dtype."""

import math
import os

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F

VALUES = [[1, 2, 1.5, 1.75], [-1, 0.5, 2, 1.25], [1.5, 1, -0.5, 2]]
# Each op, and the power of its input's scale by which its result grows.
OPS = {
    "mean": (lambda x: x.mean(), 1),
    "mean of columns": (lambda x: x.mean(0), 1),
    "nanmean": (lambda x: x.nanmean(1), 1),
    "std": (lambda x: x.std(1), 1),
    "std of columns": (lambda x: x.std(0), 1),
    "var": (lambda x: x.var(), 2),
    "norm": (lambda x: x.norm(dim=1), 1),
    "norm of columns": (lambda x: x.norm(dim=0), 1),
    "3-norm": (lambda x: x.norm(3, 1), 1),
    "-2-norm": (lambda x: wb.linalg.vector_norm(x, -2, 1), 1),
    "matrix_norm": (lambda x: wb.linalg.matrix_norm(x[:2, :2]), 1),
    "dist": (lambda x: x[0].dist(x[1]), 1),
    "cdist": (lambda x: wb.cdist(x[:1], x[1:]), 1),
    "cdist by product": (lambda x: wb.cdist(x, x[1:], compute_mode="use_mm_for_euclid_dist"), 1),
    "hypot": (lambda x: x[0].hypot(x[1]), 1),
    "atan2": (lambda x: x[0].atan2(x[1]), 0),
    "cov": (wb.cov, 2),
    "corrcoef": (wb.corrcoef, 0),
    "trapezoid": (lambda x: wb.trapezoid(x, dx=0.25), 1),
    "quantile": (lambda x: x.to(wb.promote_types(x.dtype, wb.float32)).quantile(0.5, 1), 1),
    "renorm": (lambda x: x.renorm(2, 0, x[0, 0].item()), 1),
}
FULL = os.environ.get("WORKBENCH_FULL") == "1"
DTYPES = [wb.float32, wb.float64, wb.float16, wb.bfloat16] if FULL else [wb.float32]


def exponents(dtype, degree):
    """Scales that take a result close to the largest and the smallest normal number."""
    info = wb.finfo(dtype)
    ends = math.frexp(info.max)[1] - 2, math.frexp(info.tiny)[1] + 3
    return [int(share * end / max(degree, 1)) for end in ends for share in (1, 0.6)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OPS)
def test_results_and_gradients_scale_with_the_input(name, dtype):
    op, degree = OPS[name]
    tolerance = wb.finfo(dtype).eps * (32 if dtype.itemsize > 2 else 4)
    tolerance += 2e-6 * (name == "renorm")  # It stays a margin below its limit.

    def unscaled(scale):
        x = (wb.tensor(VALUES, dtype=wb.float64) * scale).to(dtype).requires_grad_()
        result = op(x)
        (grad,) = wb.autograd.grad(result, x, wb.ones_like(result))
        return result.double() / scale**degree, grad.double() / scale ** (degree - 1)

    expected = unscaled(1.0)
    for exponent in exponents(dtype, degree):
        for actual, wanted in zip(unscaled(2.0**exponent), expected, strict=True):
            np.testing.assert_allclose(actual.tolist(), wanted.tolist(), tolerance, tolerance)


@pytest.mark.parametrize("scale", [1e20, 1e-23])
def test_only_the_extreme_rows_are_rescaled(scale):
    scales = wb.tensor([1, scale, 1])
    x = wb.tensor([1.0, 2, 1, 2]).repeat(10)[:, None] * scales
    for deviations in (x.std(0, False), x.T.contiguous().std(1, False)):
        assert (deviations / scales).tolist() == pytest.approx([0.5] * 3)


def test_a_row_that_threads_share():
    x = wb.tensor([1e38, 3e38]).repeat(150_001)
    assert [x.mean().item(), x.std().item()] == pytest.approx([2e38, 1e38], rel=1e-5)


def test_compiled():
    norms = wb.compile(lambda x: (x * 2).norm(dim=1) + x.std(1, False))
    for scale in (1, 1e20, 1e-23):
        assert norms(wb.tensor([[3.0, 4]]) * scale).item() / scale == pytest.approx(10.5)


def test_complex():
    z = wb.tensor([3e20, 4e20j])
    assert [z.norm().item(), z.std(None, False).item()] == pytest.approx([5e20, 2.5e20])
    assert wb.full((4,), 3e38j).mean().item() == pytest.approx(3e38j)


def test_infinities_and_nan_still_show():
    x = wb.tensor([[1, math.inf], [1, math.nan], [0, 0], [math.inf, -math.inf]])
    np.testing.assert_equal(x.mean(1).tolist(), [math.inf, math.nan, 0, math.nan])
    np.testing.assert_equal(x.std(1).tolist(), [math.nan, math.nan, 0, math.nan])
    for p in (2, 3):
        np.testing.assert_equal(x.norm(p, 1).tolist(), [math.inf, math.nan, 0, math.inf])


def test_a_large_constant_has_no_spread():
    assert wb.full((7,), 1.1e38).std().item() == 0


def test_the_shares_of_large_logits_add_up_to_one():
    x = wb.full((2,), 1e8, requires_grad=True)
    assert wb.autograd.grad(x.logsumexp(0), x)[0].tolist() == [0.5, 0.5]
    assert wb.autograd.grad(x.logcumsumexp(0).sum(), x)[0].tolist() == [1.5, 0.5]


def test_the_slope_of_asinh_far_out():
    x = wb.tensor(1e30, requires_grad=True)
    assert wb.autograd.grad(x.asinh(), x)[0].item() * 1e30 == pytest.approx(1)


def test_a_quantile_between_the_two_ends():
    assert wb.tensor([-3e38, 3e38]).quantile(0.25).item() == pytest.approx(-1.5e38)


@pytest.mark.parametrize("dtype", [wb.float32, wb.float64, wb.complex64])
def test_lerp_between_the_two_ends(dtype):
    top = wb.finfo(dtype).max
    start = wb.tensor([-top] * 4 + [top], dtype=dtype, requires_grad=True)
    end = wb.tensor([top] * 4 + [top / 2], dtype=dtype)
    weight = wb.tensor([0, 0.25, 0.75, 1, 3.5], dtype=dtype)
    result = start.lerp(end, weight)
    assert [each / top for each in result.tolist()] == pytest.approx([-1, -0.5, 0.5, 1, -0.75])
    assert wb.autograd.grad(result, start, wb.ones_like(result))[0].equal(1 - weight)


@pytest.mark.parametrize("dtype", [wb.float32, wb.float64])
def test_histograms_of_the_whole_range(dtype):
    x = wb.tensor([-1, -0.6, -0.1, 0.1, 0.2, 0.3, 1], dtype=dtype) * wb.finfo(dtype).max
    assert x.histc(4).tolist() == x.histogram(4).hist.tolist() == [2, 1, 3, 1]
    assert x[3:].histc(100, 0, x[-1].item() * 0.7).nonzero().flatten().tolist() == [14, 28, 42]
    assert wb.linspace(x[0], x[-1], 2, dtype=dtype).equal(x[[0, -1]])
    assert x[-1:].histc(3).tolist() == [0, 1, 0]


@pytest.mark.parametrize("dtype", [wb.complex64, wb.complex128])
@pytest.mark.parametrize("end", ["largest", "subnormal"])
def test_complex_numbers_at_the_ends(dtype, end):
    info = wb.finfo(dtype)
    unit = info.max / 4.1 if end == "largest" else info.tiny * info.eps
    top, bottom = (wb.tensor([z * unit], dtype=dtype) for z in (4 + 4j, 3 + 4j))
    assert (top / bottom).item() == pytest.approx((4 + 4j) / (3 + 4j))
    assert bottom.sgn().item() == pytest.approx(0.6 + 0.8j)
    assert bottom.log().real.item() == pytest.approx(math.log(5) + math.log(unit))
    if end == "largest":
        assert (top / (2 + 2j)).item() / unit == pytest.approx(2)
        assert bottom.reciprocal().item() * unit == pytest.approx(1 / (3 + 4j), rel=1e-5)


@pytest.mark.parametrize("dtype", [wb.float32, wb.bfloat16, wb.complex64])
def test_a_scattered_mean_of_the_largest_values(dtype):
    x, index = wb.full((3,), wb.finfo(dtype).max, dtype=dtype), wb.tensor([0, 0, 1])
    assert x.scatter_reduce(0, index, x, "mean").equal(x)
    assert x.index_reduce(0, index, x, "mean", include_self=False).equal(x)


FIRST = wb.zeros(16, dtype=wb.int64)
MEANS = {
    "avg_pool": lambda x: F.avg_pool2d(x.view(1, 4, 4), 2),
    "adaptive_avg_pool": lambda x: F.adaptive_avg_pool2d(x.view(1, 4, 4), 3),
    "smooth_l1_loss": lambda x: F.smooth_l1_loss(x, 0 * x),
    "nll_loss": lambda x: F.nll_loss(-x[:, None], FIRST),
    "kl_div": lambda x: F.kl_div(-x[:, None], 1 + 0 * x[:, None], reduction="batchmean"),
    "scatter_reduce": lambda x: x[:1].scatter_reduce(0, FIRST, x, "mean"),
    "embedding_bag": lambda x: F.embedding_bag(FIRST[None], x[:, None]),
    "trapezoid": lambda x: wb.trapezoid(x[:2]),
}


@pytest.mark.parametrize("dtype", [wb.float32, wb.float64])
@pytest.mark.parametrize("name", MEANS)
def test_a_mean_of_nearly_the_largest_float_is_that_float(name, dtype):
    large = 0.9 * wb.finfo(dtype).max
    result = MEANS[name](wb.full((16,), large, dtype=dtype))
    assert (result / large).flatten().tolist() == pytest.approx([1] * result.numel())
