"""Contractions reach cuBLAS with the right transposes, leading dimensions and batch strides."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import workbench as wb
import workbench.nn.functional as F
from workbench.kernels.cuda import products
from workbench.kernels.geometry import Axis, Contraction
from workbench.kernels.prepare import prepare_contraction
from workbench.spec import dtypes

pytestmark = pytest.mark.usefixtures("any_cuda")


def whole_numbers(*shape):
    """Small enough for every dtype to multiply and add exactly."""
    return np.random.default_rng(len(shape)).integers(-3, 4, shape)


def on_gpu(array, type=wb.float32):
    return wb.from_numpy(array.astype(type.numpy)).cuda()


@pytest.mark.parametrize("type", dtypes.ALL[4:], ids=lambda type: type.name)
def test_each_dtype_with_a_bias(type):
    a, b, bias = whole_numbers(3, 5), whole_numbers(5, 4), whole_numbers(4)
    if type.is_complex:
        a, b, bias = a + 1j * a[::-1], b - 2j, bias * 1j
    result = wb.addmm(on_gpu(bias, type), on_gpu(a, type), on_gpu(b, type))
    assert result.dtype is type
    assert result.tolist() == (a @ b + bias).tolist()


# Ways to take a batch of two matrices out of an array of shape [2, 12, 12].
VIEWS = {
    "rows": lambda x, m, n: x[:, :m, :n],
    "columns": lambda x, m, n: x.swapaxes(1, 2)[:, :m, :n],
    "gaps": lambda x, m, n: x[:, : 2 * m : 2, : 2 * n : 2],
    "shared": lambda x, m, n: x[0, 1 : m + 1, :n],
    "shared gaps": lambda x, m, n: x[1, :m, : 2 * n : 2],
}


@pytest.mark.parametrize("depth", [1, 5])
def test_every_pair_of_layouts(depth):
    values = whole_numbers(2, 12, 12)
    x = on_gpu(values)
    for left, right in itertools.product(VIEWS.values(), repeat=2):
        expected = left(values, 3, depth) @ right(values, depth, 4)
        assert (left(x, 3, depth) @ right(x, depth, 4)).tolist() == expected.tolist()


def test_repeated_rows():
    row, b = whole_numbers(1, 5), whole_numbers(5, 4)
    assert (on_gpu(row).expand(3, 5) @ on_gpu(b)).tolist() == (row @ b).tolist() * 3


@pytest.mark.parametrize("out_order", [(0, 1, 2), (0, 2, 1), (1, 0, 2)])
def test_overlapping_and_backward_axes(out_order):
    """A convolution: out[n, o, x] = bias[o] + sum(a[n, c, x + k] * b[o, c, 2 - k])."""
    a, b, bias = whole_numbers(2, 3, 7), whole_numbers(4, 3, 3), whole_numbers(4)
    out = wb.full([(2, 4, 5)[dim] for dim in out_order], np.nan, device="cuda").permute(out_order)
    n, o, x = out.stride()
    work = Contraction(
        wb.float32,
        batch=(),
        rows=(Axis(2, (21, 0, 0, n)), Axis(5, (1, 0, 0, x))),
        columns=(Axis(4, (0, 9, 1, o)),),
        depth=(Axis(3, (7, 3, 0, 0)), Axis(3, (1, -1, 0, 0))),
        has_bias=True,
    )
    operands = on_gpu(a), on_gpu(b)[:, :, 2], on_gpu(bias), out
    prepare_contraction(out.device, work).run(*(each.data_ptr() for each in operands))
    windows = np.lib.stride_tricks.sliding_window_view(a, 3, axis=2)
    expected = np.einsum("ncxk,ock->nox", windows, b[:, :, ::-1]) + bias[:, None]
    assert_array_equal(out.cpu().numpy(), expected)


def test_halves_are_summed_in_float32():
    ones = wb.ones(2, 300, dtype=wb.bfloat16, device="cuda")
    assert_allclose((ones @ ones.T).tolist(), 300)


@pytest.mark.parametrize("with_bias", [False, True])
def test_slices_of_a_half_sum_are_rounded_once(monkeypatch, with_bias):
    """In bfloat16, 256 + 1 is 256."""
    monkeypatch.setattr(products, "_LARGEST_COPY", 4)
    a, b = np.ones((12, 2, 2)), np.ones((12, 3))
    a[0] = 256
    a, b = on_gpu(a, wb.bfloat16)[:, :, 0].T, on_gpu(b, wb.bfloat16)
    bias = on_gpu(np.full(3, 3), wb.bfloat16) if with_bias else None
    assert F.linear(a, b.T, bias).tolist() == [[270 if with_bias else 268] * 3] * 2
