"""Ops whose results are exact, at the ends of each dtype's range."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import workbench as wb


def edges(dtype):
    info = wb.finfo(dtype)
    sizes = [0, info.tiny * info.eps, info.tiny, 1 - info.eps / 2, 1, 1024 - 512 * info.eps, 3]
    sizes += [info.max, math.inf, math.nan]
    return wb.tensor([sign * size for size in sizes for sign in (1.0, -1.0)], dtype=dtype)


@pytest.mark.parametrize("dtype", [wb.float32, wb.float64], ids=str)
def test_frexp_and_ldexp_undo_each_other(dtype):
    x = edges(dtype)
    mantissa, exponent = x.frexp()
    assert_array_equal(mantissa.numpy(), np.frexp(x.numpy())[0])
    # C leaves the exponent of infinity and NaN open, and on Windows NumPy gives -1.
    expected = np.frexp(x.numpy())[1] * np.isfinite(x.numpy())
    assert_array_equal(exponent.numpy(), expected, strict=True)
    assert_array_equal(wb.ldexp(mantissa, exponent).numpy(), x.numpy(), strict=True)


@pytest.mark.parametrize("dtype", [wb.float16, wb.bfloat16, wb.float32], ids=str)
def test_nextafter_steps_in_the_stored_precision(dtype):
    a, b = edges(dtype)[:, None], edges(dtype)
    with np.errstate(all="ignore"):
        expected = np.nextafter(a.numpy(), b.numpy()).astype(float)
    assert_array_equal(a.nextafter(b).tolist(), expected)


def test_special_values():
    x = wb.tensor([math.nan, math.inf, -math.inf, -0.0], dtype=wb.float16)
    assert x.nan_to_num().tolist() == [0, 65504, -65504, 0]
    assert x.nan_to_num(1, 2, 3).tolist() == [1, 2, 3, 0]
    assert x.signbit().tolist() == [False, False, True, True]
    assert x.isposinf().tolist() == [False, True, False, False]
    assert x.fmax(wb.ones_like(x)).tolist() == [1, math.inf, 1, 1]


def test_common_divisors():
    a, b = wb.tensor([0, 12, -12, 7, -(2**63)])[:, None], wb.tensor([0, -1, 18, -35])
    assert_array_equal(wb.gcd(a, b).numpy(), np.gcd(a.numpy(), b.numpy()))
    assert_array_equal(wb.lcm(a[:4], b).numpy(), np.lcm(a[:4].numpy(), b.numpy()))


def test_isclose_without_tolerance_tells_large_integers_apart():
    assert not wb.allclose(wb.tensor([2**40]), wb.tensor([2**40 + 1]), rtol=0, atol=0)


def test_round_to_more_decimals_than_an_integer_holds():
    x = wb.tensor([1.26e-25, 1.26e25], dtype=wb.float64)
    assert x[0].round(decimals=26).item() == pytest.approx(1.3e-25, abs=0)
    assert x[1].round(decimals=-24).item() == pytest.approx(1.3e25)
    assert x.round(decimals=400).isnan().all()
    with pytest.raises(NotImplementedError):
        wb.tensor([15]).round(decimals=-1)
