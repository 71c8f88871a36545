"""Formulas that call a loop, and users' own, on CUDA."""

import pytest

import workbench as wb
from workbench.testing import assert_close


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: x.polygamma(2), id="polygamma"),
        pytest.param(lambda x: x.i0(), id="i0"),
        pytest.param(lambda x: wb.igamma(x.abs(), x * x), id="igamma"),
        pytest.param(lambda x: wb.special.modified_bessel_k0(x), id="k0"),
        pytest.param(lambda x: wb.special.legendre_polynomial_p(x, 4), id="legendre"),
        pytest.param(lambda x: x.long().gcd(x.long() + 6), id="gcd"),
        pytest.param(wb.pointwise(lambda x: wb.where(x > 0, x.digamma(), x * x)), id="own"),
    ],
)
def test_same_as_on_the_cpu(any_cuda, function):
    x = wb.tensor([-2.5, 0.25, 3.0, 30.0])
    assert_close(function(x.cuda()).cpu(), function(x), equal_nan=True)
