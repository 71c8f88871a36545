"""Our own exp, log and their kin, against float64 or long double, over the whole range."""

import math

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import workbench as wb

REFERENCES = {
    "exp": np.exp,
    "log": np.log,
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
    + [(name, np.float64) for name in ("exp", "log", "log1p", "tanh")],
)
def test_within_a_few_units_in_the_last_place(name, dtype):
    with np.errstate(all="ignore"):
        x = samples(dtype)
        exact = REFERENCES[name](x.astype(np.float64 if dtype is np.float32 else np.longdouble))
        expected = exact.astype(dtype)
        actual = getattr(wb, name)(wb.from_numpy(x)).numpy()
        finite = np.isfinite(expected)
        error = np.abs(actual - exact)[finite] / np.spacing(np.abs(expected[finite]))
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    assert error.max() <= 3
    assert np.array_equal(np.signbit(actual[x == 0]), np.signbit(expected[x == 0]))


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
