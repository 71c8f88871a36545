"""Special functions against SciPy's, over their whole range."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import workbench as wb

POSITIVE = np.concatenate([np.geomspace(1e-9, 600, 300), np.linspace(0.05, 30, 300)])
REAL = np.concatenate([POSITIVE, -POSITIVE, [0.0]])
OFF_POLES = REAL[abs(REAL - REAL.round()) > 1e-3]
CHANCES = np.concatenate([np.geomspace(1e-300, 0.5, 200), np.linspace(0, 1, 201), [-1, 2]])


def check(ours, expected, rtol=1e-11, atol=1e-300):
    assert_allclose(ours.numpy(), expected, rtol=rtol, atol=atol)


@pytest.mark.parametrize(
    ("name", "reference", "points"),
    [
        ("digamma", special.digamma, np.append(OFF_POLES, [0, -2, 1e300])),
        ("erfinv", special.erfinv, np.concatenate([CHANCES, -CHANCES, [1 - 1e-16]])),
        ("ndtri", special.ndtri, CHANCES),
        ("ndtr", special.ndtr, REAL),
        ("log_ndtr", special.log_ndtr, REAL),
        ("erfcx", special.erfcx, REAL),
        ("i0", special.i0, REAL),
        ("i1e", special.i1e, REAL),
        ("entr", special.entr, REAL),
        ("modified_bessel_k0", special.k0, REAL),
        ("scaled_modified_bessel_k1", special.k1e, REAL),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_relative_accuracy(name, reference, points):
    check(getattr(wb.special, name)(wb.tensor(points)), reference(points))


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_bessel_waves(name):
    ours = getattr(wb.special, f"bessel_{name}")(wb.tensor(REAL))
    check(ours, getattr(special, name)(REAL), atol=2e-11)


@pytest.mark.parametrize("n", [1, 2, 5])
def test_polygamma(n):
    check(wb.polygamma(n, wb.tensor(OFF_POLES)), special.polygamma(n, OFF_POLES), 1e-9, 1e-12)


def test_zeta_needs_no_walk_from_far_left():
    q = wb.tensor([-1e15 - 0.5], dtype=wb.float64)
    check(wb.special.zeta(2, q), [math.pi**2])
    check(wb.special.zeta(2.0, q), [math.pi**2])
    powers = np.linspace(1.01, 80, 50)[:, None]
    check(wb.special.zeta(wb.tensor(powers), wb.tensor(POSITIVE)), special.zeta(powers, POSITIVE))


def test_incomplete_gamma():
    a = np.geomspace(1e-2, 1e9, 40)[:, None]
    x = np.maximum(a + np.linspace(-4, 6, 41) * np.sqrt(a), 0)
    check(wb.igamma(wb.tensor(a), wb.tensor(x)), special.gammainc(a, x), 1e-7)
    check(wb.igammac(wb.tensor(a), wb.tensor(x)), special.gammaincc(a, x), 1e-7)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("chebyshev_polynomial_t", special.eval_chebyt),
        ("chebyshev_polynomial_u", special.eval_chebyu),
        ("hermite_polynomial_h", special.eval_hermite),
        ("hermite_polynomial_he", special.eval_hermitenorm),
        ("laguerre_polynomial_l", special.eval_laguerre),
        ("legendre_polynomial_p", special.eval_legendre),
    ],
)
def test_polynomials(name, reference):
    x, n = np.linspace(-2, 2, 21), np.arange(12)[:, None]
    check(getattr(wb.special, name)(wb.tensor(x), wb.tensor(n)), reference(n, x), atol=1e-10)


def test_a_degree_that_would_take_hours_raises():
    with pytest.raises(RuntimeError, match="outside the allowed range"):
        wb.special.legendre_polynomial_p(wb.ones(2), 10**15)


def test_lgamma_has_derivatives_of_higher_order():
    points = np.array([-2.5, -0.3, 0.01, 1.0, 7.5, 300.0])
    x = wb.tensor(points, requires_grad=True)
    y = x.lgamma()
    for n in range(3):
        (y,) = wb.autograd.grad(y.sum(), x, create_graph=True)
        check(y.detach(), special.polygamma(n, points), 1e-9)


@pytest.mark.parametrize(("name", "slope"), [("i0e", 0), ("i1", 0.5), ("i1e", 0.5), ("sinc", 0)])
def test_slope_at_zero(name, slope):
    x = wb.zeros(1, requires_grad=True)
    getattr(wb.special, name)(x).backward()
    assert x.grad.item() == slope


def test_a_derivative_that_we_lack_raises():
    x = wb.full((2,), 2.0, requires_grad=True)
    with pytest.raises(NotImplementedError, match="derivative of the zeta exponent"):
        wb.special.zeta(x, 1).sum().backward()


def test_logarithms_at_their_edges():
    inf = math.inf
    assert wb.xlogy(wb.tensor([0.0, 1.0]), wb.zeros(2)).tolist() == [0, -inf]
    a = wb.tensor([-inf, inf, 1000.0, -inf])
    assert wb.logaddexp(a, wb.tensor([-inf, inf, 0.0, 3.0])).tolist() == [-inf, inf, 1000, 3]
    assert wb.logit(wb.tensor([0.0, 0.5, 1.0])).tolist() == [-inf, 0, inf]


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: x**0.5, 1),
        (wb.erfinv, math.sqrt(math.pi) / 2 * math.exp(special.erfinv(0.25) ** 2)),
    ],
)
def test_the_result_may_be_overwritten_before_backward(function, slope):
    x = wb.tensor([0.25], requires_grad=True)
    function(x).mul_(2).backward()
    assert x.grad.item() == pytest.approx(2 * slope)
