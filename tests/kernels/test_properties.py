"""Seeded property tests: whatever the shapes and strides, kernels agree with NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import workbench as wb
import workbench.nn.functional as F
from support.layouts import random_shape, scrambled

SIZES = [40, 3000, 300_000]


def cases(count):
    return [np.random.default_rng(seed) for seed in range(count)]


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("size", SIZES)
def test_pointwise_with_broadcasting(size):
    for rng in cases(40):
        shape = random_shape(rng, size)
        other = tuple(1 if rng.random() < 0.3 else n for n in shape[rng.integers(0, 2) :])
        a, b = scrambled(rng, shape), scrambled(rng, other)
        expected = a.numpy() * b.numpy()
        np.testing.assert_array_equal((a * b).numpy(), expected, strict=True)
        np.testing.assert_array_equal(a.clone().mul_(b).numpy(), expected)
        np.testing.assert_array_equal(wb.mul(a, b, out=wb.empty(0)).numpy(), expected)


@pytest.mark.parametrize("size", SIZES)
def test_reductions_over_any_dimensions(size):
    for rng in cases(25):
        x = scrambled(rng, random_shape(rng, size))
        dims = tuple(dim for dim in range(x.ndim) if rng.random() < 0.5) or None
        keep = bool(rng.integers(2))
        expected = x.numpy().sum(dims, np.float64, keepdims=keep)
        np.testing.assert_allclose(x.sum(dims, keep).numpy(), expected, 1e-6, 1e-6)


@pytest.mark.parametrize("shape", [(1 << 20,), (600_011,), (1031, 701)])
def test_reductions_of_one_long_row(shape):
    x = wb.randn(shape) + 100
    x = x[:, 1:] if x.ndim == 2 else x
    x[(-1,) * x.ndim] = 200
    values = x.numpy().astype(np.float64)
    assert x.sum().item() == pytest.approx(values.sum(), rel=1e-7)
    assert x.std().item() == pytest.approx(values.std(ddof=1), rel=1e-6)
    assert (x.argmax().item(), x.argmin().item()) == (values.argmax(), values.argmin())
    assert ((x > 150).any().item(), (x > 100).sum().item()) == (True, (values > 100).sum())


@pytest.mark.parametrize("size", SIZES)
def test_ops_along_one_dimension(size):
    for rng in cases(12):
        x = scrambled(rng, (*random_shape(rng, size // 5, 2), 5)).movedim(-1, 0)
        dim, values = int(rng.integers(x.ndim)), x.numpy()
        if not x.numel():
            continue
        np.testing.assert_allclose(
            x.softmax(dim).numpy(), special.softmax(values.astype(float), dim), 1e-5
        )
        np.testing.assert_array_equal(x.argmax(dim).numpy(), values.argmax(dim))
        np.testing.assert_allclose(
            x.cumsum(dim).numpy(), values.cumsum(dim, np.float64), 1e-6, 1e-6
        )
        np.testing.assert_array_equal(x.argsort(dim).numpy(), values.argsort(dim, kind="stable"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int8, np.complex64])
def test_matmul(dtype):
    for rng in cases(60 if dtype is np.float32 else 6):
        rows, depth, columns = (int(np.exp(rng.uniform(0, 6.8))) for _ in range(3))
        batches = [((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,))]
        left, right = batches[rng.integers(4) if rows * depth * columns < 1e6 else 0]
        a, b = (
            scrambled(rng, (*left, rows, depth), dtype),
            scrambled(rng, (*right, depth, columns), dtype),
        )
        tolerance = 1e-4 * depth if dtype in (np.float32, np.complex64) else 1e-9
        np.testing.assert_allclose((a @ b).numpy(), a.numpy() @ b.numpy(), 0, tolerance)


def test_empty_products_are_zero():
    assert (wb.ones(3, 0) @ wb.ones(0, 2)).tolist() == [[0, 0]] * 3
    assert F.linear(wb.ones(2, 0), wb.ones(2, 0), wb.tensor([1.0, 2.0])).tolist() == [[1, 2]] * 2


def reference_convolution(x, w, stride, padding, dilation, groups):
    padded = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in padding)])
    reach = [gap * (size - 1) + 1 for gap, size in zip(dilation, w.shape[2:], strict=True)]
    windows = sliding_window_view(padded, reach, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    pairs = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", a, b) for a, b in pairs], 1)


def test_convolution_and_its_adjoints():
    for rng in cases(40):
        groups, inputs, outputs, batch = (int(n) for n in rng.integers(1, [4, 20, 40, 5]))
        kernel, stride, dilation = (tuple(rng.integers(1, 4, 2).tolist()) for _ in range(3))
        settings = stride, tuple(rng.integers(0, 4, 2).tolist()), dilation, groups
        x = scrambled(rng, (batch, groups * inputs, *rng.integers(7, 20, 2).tolist()), np.float64)
        w = scrambled(rng, (groups * outputs, inputs, *kernel), np.float64)
        expected = reference_convolution(x.numpy(), w.numpy(), *settings)
        y = F.conv2d(x.requires_grad_(), w.requires_grad_(), None, *settings)
        np.testing.assert_allclose(y.detach().numpy(), expected, 1e-9, 1e-9)

        # The op is linear in each operand, so <y(direction), g> must be <direction, gradient>.
        g = scrambled(rng, y.shape, np.float64)
        x_grad, w_grad = wb.autograd.grad(y, [x, w], g)
        dx, dw = wb.randn(x.shape, dtype=wb.float64), wb.randn(w.shape, dtype=wb.float64)
        for moved, change in [((dx, w), dx * x_grad), ((x, dw), dw * w_grad)]:
            along = (F.conv2d(*moved, None, *settings) * g).sum().item()
            assert change.sum().item() == pytest.approx(along, rel=1e-9, abs=1e-7)


@pytest.mark.usefixtures("both_paths")
def test_indexing_gets_and_sets():
    for rng in cases(30):
        x = scrambled(rng, tuple(rng.integers(1, 30, 3).tolist())).clone()
        values = x.numpy().copy()
        rows, columns = (
            rng.integers(-x.shape[0], x.shape[0], (4, 1)),
            rng.integers(0, x.shape[2], 3),
        )
        mask = rng.random(x.shape[:2]) < 0.5
        for subscript in [
            (rows, slice(None), columns),
            (..., columns),
            mask,
            (None, rows),
            (mask, slice(1, None)),
        ]:
            np.testing.assert_array_equal(x[subscript].numpy(), values[subscript], strict=True)
            values[subscript] = values[subscript] * 2
            x[subscript] = x[subscript] * 2
            np.testing.assert_array_equal(x.numpy(), values)


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.int64])
def test_integers_wrap_and_divide_as_python_does(dtype):
    limits = np.iinfo(dtype)
    values = np.array(
        [limits.min, limits.max, 1, 7, limits.max // 3, -1 if limits.min else 2], dtype
    )
    a, b = values[:, None], values[None, 1:]
    x, y = wb.from_numpy(a), wb.from_numpy(b)
    with np.errstate(all="ignore"):
        for actual, expected in [(x + y, a + b), (x * y, a * b), (x // y, a // b), (x % y, a % b)]:
            np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", [wb.float16, wb.bfloat16, wb.float32, wb.int16, wb.complex64])
def test_the_two_paths_give_the_same_bits(dtype):
    def compute(x):
        return [
            x * x + 3,
            x / 7,
            (x - 1).to(wb.float64 if not x.is_complex() else dtype),
            x == x[0],
        ]

    x = (wb.randn(2000, dtype=wb.complex64 if dtype.is_complex else None) * 50).to(dtype)
    for tiny, compiled in zip(compute(x[:100]), compute(x), strict=True):
        assert tiny.tobytes() == compiled[:100].tobytes()


@pytest.mark.parametrize("shape", [(200_003, 3), (30_011, 20), (101, 2100), (700, 250, 4)])
def test_reductions_down_long_columns(shape):
    x = wb.randn(shape) + 10
    values, dims = x.numpy().astype(np.float64), tuple(range(len(shape) - 1))
    np.testing.assert_allclose(x.sum(dims).numpy(), values.sum(dims), 1e-6)
    np.testing.assert_allclose(x.var(0).numpy(), values.var(0, ddof=1), 1e-5)
    np.testing.assert_array_equal(x.argmax(0).numpy(), values.argmax(0))


@pytest.mark.parametrize("length", [1, 7, 40, 41, 3000])
def test_sorts_are_stable_for_any_keys(length):
    rng, limits = np.random.default_rng(length), np.iinfo(np.int64)
    for values in [
        rng.integers(limits.min, limits.max, (3, length), endpoint=True),
        rng.choice([limits.min, -1, 0, 256, limits.max], (3, length)),
        rng.choice([-np.inf, -2.5, -0.0, 0.0, 1e-40, np.nan], (3, length)).astype(np.float32),
        np.full((3, length), 7),
    ]:
        order = wb.from_numpy(values).argsort().numpy()
        np.testing.assert_array_equal(order, values.argsort(kind="stable"))


@pytest.mark.parametrize("largest", [False, True])
def test_topk_is_the_start_of_a_sort(largest):
    rng, limits = np.random.default_rng(0), np.iinfo(np.int64)
    for choices in ([limits.min, 0, limits.max], [np.nan, -np.inf, 1.5, 2.5]):
        x = wb.from_numpy(rng.choice(choices, (1000, 9)))
        for dim in (0, 1):
            expected = x.argsort(dim, largest).narrow(dim, 0, 7)
            assert wb.equal(x.topk(7, dim, largest).indices, expected)


@pytest.mark.parametrize("shape", [(300_007, 1), (20_011, 16), (9, 61, 67, 8)])
def test_elementwise_results_of_few_long_rows(shape):
    x = wb.randn(shape)
    values = x.numpy().astype(np.float64)
    dims = tuple(range(len(shape) - 1))
    expected = (values - values.mean(dims)) / np.sqrt(values.var(dims) + 1e-5)
    actual = F.batch_norm(x.movedim(-1, 1), None, None, training=True).movedim(1, -1)
    np.testing.assert_allclose(actual.numpy(), expected, 1e-5, 1e-5)
    np.testing.assert_allclose(x.softmax(0).numpy(), special.softmax(values, 0), 1e-5)
