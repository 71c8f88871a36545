"""`assert_close` and `make_tensor`."""

import math

import numpy as np
import pytest

import workbench as wb
from workbench.testing import assert_close, make_tensor

ONES = wb.ones(2, 2)


@pytest.mark.parametrize(
    ("actual", "expected", "options"),
    [
        (ONES + 1e-6, ONES, {}),
        (ONES + 0.1, ONES, {"rtol": 0, "atol": 0.2}),
        (ONES.double(), ONES, {"check_dtype": False}),
        (ONES.rename("a", "b"), ONES, {}),
        (ONES.to_sparse(), ONES, {"check_layout": False}),
        ({"a": [1, None, True]}, {"a": (1.0, None, True)}, {}),
        (np.ones(2), np.ones(2), {}),
        (math.nan, math.nan, {"equal_nan": True}),
    ],
)
def test_close(actual, expected, options):
    assert assert_close(actual, expected, **options) is None


@pytest.mark.parametrize(
    ("actual", "expected", "options", "message"),
    [
        (wb.tensor([1.0, 2.5]), wb.tensor([1.0, 2.0]), {}, r"difference: 0.5 at index \(1,\)"),
        (wb.tensor([2**60]), wb.tensor([2**60 + 1]), {}, "absolute difference: 1 "),
        (ONES.double() + 1e-6, ONES.double(), {}, "4 / 4"),
        (math.nan, math.nan, {}, "not close"),
        (ONES[0], ONES, {}, "'shape'"),
        (ONES.double(), ONES, {}, "'dtype'"),
        (ONES.T, ONES, {"check_stride": True}, "stride"),
        (ONES.rename("a", "b"), ONES.rename("b", "a"), {}, "'names'"),
        ({"a": [1, 2]}, {"a": [1, 3]}, {}, r"item \['a'\]\[1\]"),
        ({"a": 1}, {"b": 1}, {}, "keys"),
        ([1], [1, 2], {}, "length"),
        (1, 2, {"msg": lambda text: text.upper()}, "NOT EQUAL"),
    ],
)
def test_not_close(actual, expected, options, message):
    with pytest.raises(AssertionError, match=message):
        assert_close(actual, expected, **options)


def test_misuse():
    with pytest.raises(TypeError, match="Tensor with a float"):
        assert_close(ONES, 1.0)
    with pytest.raises(ValueError, match="Both"):
        assert_close(ONES, ONES, rtol=0.1)
    with pytest.raises(ValueError, match="no uint8 value"):
        make_tensor(2, dtype=wb.uint8, device="cpu", low=-5, high=-1)


@pytest.mark.parametrize(
    ("dtype", "options", "values"),
    [
        (wb.bool, {}, {False, True}),
        (wb.uint8, {}, set(range(10))),
        (wb.int64, {"low": -1, "high": 3, "exclude_zero": True}, {-1, 1, 2}),
    ],
)
def test_make_tensor_of_integers(dtype, options, values):
    wb.manual_seed(0)
    assert set(make_tensor(500, dtype=dtype, device="cpu", **options).tolist()) == values


def test_make_tensor_of_floats():
    wb.manual_seed(0)
    options = {"low": 2, "noncontiguous": True, "requires_grad": True}
    x = make_tensor((20, 30), dtype=wb.complex64, device="cpu", **options)
    assert (x.shape, x.is_contiguous(), x.is_leaf, x.requires_grad) == ((20, 30), False, True, True)
    parts = x.detach().numpy().copy().view(np.float32)
    assert 2 <= parts.min() < 2.1 and 8.9 < parts.max() < 9
