"""Our own exp, log and their kin, against float64 or long double, over the whole range."""

import math

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import workbench as wb

REFERENCES = {
    "exp": np.exp,
    "expm1": np.expm1,
    "exp2": np.exp2,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "erf": special.erf,
}


def samples(dtype):
    """Random bit patterns reach every exponent; the rest are where the functions bend."""
    rng, facts = np.random.default_rng(0), np.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(100_000 * facts.dtype.itemsize), dtype)
    edges = [0.0, math.inf, math.nan, 1.0, facts.max, facts.tiny, facts.smallest_subnormal]
    edges += [np.log(facts.max), np.log(facts.tiny), np.log(facts.smallest_subnormal)]
    spread = [rng.uniform(-limit, limit, 50_000) for limit in (1, 5, 110, 750)]
    return np.concatenate([patterns, edges, np.negative(edges), *spread], dtype=dtype)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, np.float32) for name in REFERENCES]
    + [
        (name, np.float64) for name in ("exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "erf")
    ],
)
def test_within_a_few_units_in_the_last_place(name, dtype):
    with np.errstate(all="ignore"):
        x = samples(dtype)
        is_wider = dtype is np.float64 and name != "erf"  # SciPy has no long double erf.
        exact = REFERENCES[name](x.astype(np.longdouble if is_wider else np.float64))
        expected = exact.astype(dtype)
        actual = getattr(wb, name)(wb.from_numpy(x)).numpy()
        finite = np.isfinite(expected)
        error = np.abs(actual - exact)[finite] / np.spacing(np.abs(expected[finite]))
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    assert error.max() <= 3
    assert np.array_equal(np.signbit(actual[x == 0]), np.signbit(expected[x == 0]))


@pytest.mark.parametrize(("name", "units"), [("pow", 1), ("fmod", 0)])
def test_functions_of_two_float32_values(name, units):
    rng, special_values = np.random.default_rng(1), [0, 0.5, 1, 2, 3, 2**24, np.inf, np.nan]
    edges = np.meshgrid(*[np.concatenate([special_values, np.negative(special_values)])] * 2)
    x, y = samples(np.float32), rng.permutation(samples(np.float32))
    with np.errstate(all="ignore"):
        x = np.concatenate([edges[0].ravel(), x, x], dtype=np.float32)
        y = np.concatenate([edges[1].ravel(), y, np.rint(y)], dtype=np.float32)
        expected = getattr(np, name)(x.astype(np.float64), y.astype(np.float64)).astype(np.float32)
    actual, finite = getattr(wb, name)(*map(wb.from_numpy, (x, y))).numpy(), np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    np.testing.assert_array_max_ulp(actual[finite], expected[finite], units)
    assert np.array_equal(np.signbit(actual[finite]), np.signbit(expected[finite]))


def test_float64_angles_close_to_a_quarter_turn():
    closest_of_all = wb.tensor(6381956970095103 * 2.0**797, dtype=wb.float64)
    assert closest_of_all.cos().item() == pytest.approx(-4.68716592425462761e-19, 1e-14, 0)
    x = np.arange(1, 20_000) * (math.pi / 2)
    for name in ("sin", "cos"):
        expected = np.array([getattr(math, name)(each) for each in x])
        np.testing.assert_array_max_ulp(getattr(wb, name)(wb.from_numpy(x)).numpy(), expected, 2)


def test_powers_that_float32_can_hold_are_exact():
    twos, tens = wb.arange(-149.0, 128.0), wb.arange(11.0)
    assert twos.exp2().tolist() == (2**twos).tolist() == [2**n for n in twos.tolist()]
    assert (10**tens).tolist() == [10**n for n in tens.tolist()]
    assert wb.equal(twos.exp2().log2(), twos)
    assert wb.equal((10**tens).log10(), tens)
    whole = wb.arange(-255.0, 256.0)
    assert whole.pow(wb.full((511,), 3.0)).tolist() == [n**3 for n in whole.tolist()]


def test_exact_values():
    zero, one = wb.zeros(1), wb.ones(1)
    assert [zero.exp().item(), zero.cos().item(), one.log().item()] == [1, 1, 0]
    assert [(one * 30).tanh().item(), (one * 30).erf().item()] == [1, 1]


@pytest.mark.parametrize(
    ("half", "reference"), [(wb.half, np.float16), (wb.bfloat16, ml_dtypes.bfloat16)]
)
def test_half_conversions_are_exact(half, reference):
    every = np.arange(2**16, dtype=np.uint16).view(reference)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        # Ties, and the floats either side of them, are where rounding can go wrong.
        ties = wide[:-1] / 2 + wide[1:] / 2
        hard = np.concatenate(
            [ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), samples(np.float32)]
        )
        expected = hard.astype(reference).astype(np.float32)
    np.testing.assert_array_equal(wb.from_numpy(every).float().numpy(), wide)
    np.testing.assert_array_equal(wb.from_numpy(hard).to(half).float().numpy(), expected)
