"""The kernel for batches of small matrices agrees with LAPACK, failures included."""

import math

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import workbench as wb
from workbench import linalg


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("batch", [(), (3,), (2, 9)], ids=str)
@pytest.mark.parametrize("size", [1, 2, 5, 16, 17, 32, 33])
def test_results_on_both_sides_of_each_limit(batch, size):
    a, b = random(*batch, size, size), random(*batch, size, 3)
    positive = a @ a.mT + np.eye(size)
    A, B, P = wb.tensor(a.mT).mT, wb.tensor(b), wb.tensor(positive)
    pairs = [
        (linalg.solve(A, B), np.linalg.solve(a, b)),
        (linalg.inv(A), np.linalg.inv(a)),
        (linalg.det(A), np.linalg.det(a)),
        *zip(linalg.slogdet(A), np.linalg.slogdet(a), strict=True),
        (linalg.cholesky(P.tril()), np.linalg.cholesky(positive)),
        (linalg.cholesky(P.triu(), upper=True), np.linalg.cholesky(positive).mT),
        (linalg.solve_triangular(P, B, upper=True), np.linalg.solve(np.triu(positive), b)),
        (linalg.lu_solve(*linalg.lu_factor(A), B), np.linalg.solve(a, b)),
    ]
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("shape", [(4, 4), (6, 3), (3, 6), (1, 5), (5, 1)], ids=str)
def test_pivots_and_statuses_are_lapacks(shape):
    a = random(11, *shape)
    a[2, :, 0], a[5, :, min(shape) - 1], a[10] = 0, 0, 0
    found = linalg.lu_factor_ex(wb.tensor(a))
    for matrix, packed, pivots, info in zip(a, *found, strict=True):
        expected = scipy.linalg.lapack.dgetrf(matrix)
        assert_allclose(packed, expected[0], atol=1e-12)
        assert_array_equal(pivots, expected[1] + 1)
        assert info == expected[2]


def test_batches_broadcast_and_a_failure_stays_with_its_matrix():
    a, b = random(5, 1, 3, 3), random(4, 3, 2)
    a[3] = np.arange(1, 10).reshape(3, 3)
    x, info = linalg.solve_ex(wb.tensor(a), wb.tensor(b))
    assert info.tolist() == [[0], [0], [0], [3], [0]] and x[3].isnan().all()
    assert_allclose(x[[0, 1, 2, 4]], np.linalg.solve(a[[0, 1, 2, 4]], b))
    with pytest.raises(linalg.LinAlgError, match=r"batch element \[3, 0\].*element 3"):
        linalg.inv(wb.tensor(a))


def test_cholesky_reports_the_first_minor_that_is_not_positive():
    diagonals = wb.tensor([[1, 1, 1], [1, -1, -1], [1, 1, 0], [math.nan, 1, 1]], dtype=wb.float64)
    factor, info = linalg.cholesky_ex(diagonals.diag_embed())
    assert info.tolist() == [0, 2, 3, 1] and factor[:3].isfinite().all()


def test_a_determinant_may_leave_the_range_on_its_way():
    diagonals = [[1e200, 1e200, 1e-200, -1e-200], [1e-300, 1e-300, 1e300, 1e300], [1e300] * 4]
    a = wb.tensor([*diagonals, [1e300, 1e300, 0, 1]], dtype=wb.float64).diag_embed()
    assert_allclose(a.det(), [-1, 1, math.inf, 0])
    sign, logarithm = a.slogdet()
    assert sign.tolist() == [-1, 1, 1, 0]
    assert_allclose(logarithm, [0, 0, 1200 * math.log(10), -math.inf], atol=1e-12)


def test_a_subnormal_pivot():
    a = wb.tensor([[4e-310, 1], [2e-310, 1]], dtype=wb.float64)
    assert_allclose(linalg.lu_factor(a).LU, [[4e-310, 1], [0.5, 0.5]])
