"""Each factorization rebuilds its matrix, has the right derivatives, and refuses bad input."""

import math
import os

import numpy as np
import pytest

import workbench as wb
from workbench import linalg
from workbench.autograd import gradcheck, gradgradcheck

FULL = os.environ.get("WORKBENCH_FULL") == "1"


def random(*shape, dtype=wb.float64, seed=0):
    real, imag = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return wb.tensor(real + 1j * imag if dtype.is_complex else real, dtype=dtype)


def assert_near(actual, expected, tolerance=1e-9):
    actual, expected = (x.detach().numpy() if wb.is_tensor(x) else x for x in (actual, expected))
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def positive(a):
    return a @ a.mH + wb.eye(a.shape[-1], dtype=a.dtype, device=a.device)


def rebuilt_from_svd(a):
    U, S, Vh = linalg.svd(a, full_matrices=False)
    return U @ Vh, S, U.abs()


def eigen_magnitudes(result):
    return result.eigenvalues, result.eigenvectors.abs()


# Functions of one matrix whose results do not depend on the sign or phase of any vector.
OF_SQUARE = {
    "inv": linalg.inv,
    "det": linalg.det,
    "slogdet": linalg.slogdet,
    "solve": lambda a: linalg.solve(a, a.mT[..., :2]),
    "solve_right": lambda a: linalg.solve(a, a.mT[..., :2, :], left=False),
    "triangular": lambda a: linalg.solve_triangular(a, a.mT, upper=False),
    "unit_triangular": lambda a: linalg.solve_triangular(
        a, a.mT, upper=True, left=False, unitriangular=True
    ),
    "lu_solve": lambda a: linalg.lu_solve(*linalg.lu_factor(a), a.mT, adjoint=True),
    "cholesky": lambda a: linalg.cholesky(positive(a)),
    "cholesky_upper": lambda a: linalg.cholesky(positive(a), upper=True),
    "cholesky_solve": lambda a: a.cholesky_solve(linalg.cholesky(positive(a))),
    "eigh": lambda a: eigen_magnitudes(linalg.eigh(a + a.mH)),
    "eigvalsh": lambda a: linalg.eigvalsh(a + a.mH),
    "eig": lambda a: eigen_magnitudes(linalg.eig(a)),
    "eigvals": linalg.eigvals,
    "matrix_exp": linalg.matrix_exp,
    "matrix_power": lambda a: linalg.matrix_power(a, -3),
}
OF_ANY_SHAPE = {
    "qr": linalg.qr,
    "lu": lambda a: linalg.lu(a)[1:],
    "svd": rebuilt_from_svd,
    "svdvals": linalg.svdvals,
    "pinv": linalg.pinv,
    "lstsq": lambda a: linalg.lstsq(a, a[..., :1] * a[..., 1:2]).solution,
}
FUNCTIONS = OF_SQUARE | OF_ANY_SHAPE
CASES = [(name, (3, 3)) for name in OF_SQUARE]
CASES += [(name, shape) for name in OF_ANY_SHAPE for shape in [(3, 2), (2, 3)]]
each_case = pytest.mark.parametrize(("name", "shape"), CASES, ids=str)


def results_of(name, a):
    result = FUNCTIONS[name](a)
    return result if isinstance(result, tuple) else (result,)


@each_case
@pytest.mark.parametrize("dtype", [wb.complex128, wb.float64] if FULL else [wb.complex128], ids=str)
def test_gradients(name, shape, dtype):
    """Complex matrices are the harder case: a missing conjugate shows."""
    a = random(*[2] * FULL, *shape, dtype=dtype).requires_grad_()
    assert gradcheck(FUNCTIONS[name], a)


@each_case
def test_second_derivatives(name, shape):
    assert gradgradcheck(FUNCTIONS[name], random(*shape).requires_grad_())


@each_case
def test_a_batch_is_its_matrices_one_by_one_and_keeps_its_name(name, shape):
    a = random(2, *shape)
    together = results_of(name, a.rename("batch", None, None))
    for whole, single in zip(together, results_of(name, a[1]), strict=True):
        assert whole.names[0] == "batch"
        assert_near(whole[1], single)


@each_case
def test_meta_and_empty_batches_have_the_shapes(name, shape):
    real = results_of(name, random(2, *shape))
    meta = results_of(name, wb.empty(2, *shape, dtype=wb.float64, device="meta"))
    empty = results_of(name, random(0, *shape))
    for expected, shaped, nothing in zip(real, meta, empty, strict=True):
        assert (shaped.shape, shaped.dtype, shaped.is_meta) == (
            expected.shape,
            expected.dtype,
            True,
        )
        assert nothing.shape == (0, *expected.shape[1:])


@pytest.mark.parametrize("shape", [(4, 4), (5, 3), (3, 5), (0, 3), (3, 0)], ids=str)
@pytest.mark.parametrize("dtype", [wb.float32, wb.complex128], ids=str)
def test_factors_rebuild_the_matrix(shape, dtype):
    a = random(*shape, dtype=dtype)
    U, S, Vh = (x.numpy() for x in linalg.svd(a, full_matrices=False))
    assert_near(U * S @ Vh, a, 1e-5)
    for factors in (linalg.qr(a), linalg.qr(a, "complete"), linalg.lu(a)):
        assert all(factor.dtype is dtype for factor in factors)
        assert_near(np.linalg.multi_dot([factor.numpy() for factor in factors]), a, 1e-5)


def test_reflectors_give_the_same_q():
    a, other = random(4, 3, dtype=wb.complex128), random(4, 2, dtype=wb.complex128)
    Q = linalg.qr(a, "complete").Q
    assert_near(wb.orgqr(*a.geqrf()), Q[:, :3])
    assert_near(wb.ormqr(*a.geqrf(), other, transpose=True), Q.mH @ other)
    assert_near(wb.ormqr(*a.geqrf(), other.mT, left=False), other.mT @ Q)


def test_every_solver_solves():
    a, b = random(3, 3, dtype=wb.complex128), random(3, 2, dtype=wb.complex128)
    assert_near(a @ linalg.solve(a, b), b)
    assert_near(a @ linalg.solve(a, b[:, 0]), b[:, 0])
    assert_near(a @ linalg.lu_solve(*linalg.lu_factor(a), b), b)
    assert_near(linalg.lu_solve(*linalg.lu_factor(a), b.mT, left=False) @ a, b.mT)
    assert_near(a.triu() @ linalg.solve_triangular(a, b, upper=True), b)
    assert_near(positive(a) @ b.cholesky_solve(positive(a).cholesky()), b)
    for matrix, hermitian in [(a + a.mH, True), (a + a.mT, False)]:
        factors = linalg.ldl_factor(matrix, hermitian=hermitian)
        assert_near(matrix @ linalg.ldl_solve(*factors, b, hermitian=hermitian), b)


def test_least_squares_with_a_high_cutoff_keeps_the_strongest_column():
    # The weak column comes first, so a driver that did not pivot would keep that one.
    a = wb.tensor([[1.0, 0], [0, 4], [0, 0]], dtype=wb.float64)
    result = linalg.lstsq(a, wb.ones(3, dtype=wb.float64), rcond=0.7)
    assert_near(result.solution, [0, 0.25])
    assert result.rank.item() == 1


def test_least_squares_of_dependent_columns_is_the_shortest_solution():
    a = wb.tensor([[1.0, 1], [2, 2], [3, 3]], dtype=wb.float64)
    result = linalg.lstsq(a, a[:, 0], driver="gelsd")
    assert_near(result.solution, [0.5, 0.5])
    assert (result.rank.item(), result.residuals.numel()) == (1, 0)
    assert linalg.matrix_rank(a).item() == 1


def test_names_follow_rows_and_columns():
    a = random(3, 3).rename("equation", "unknown")
    assert linalg.inv(a).names == ("unknown", "equation")
    assert linalg.solve(a, random(3).rename("equation")).names == ("unknown",)
    assert [x.names for x in linalg.svd(a)] == [("equation", None), (None,), (None, "unknown")]
    assert linalg.matrix_norm(a, "nuc", ("unknown", "equation"), keepdim=True).names == a.names


@pytest.mark.parametrize("order", ["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf])
def test_norms_and_condition_numbers(order):
    a = random(3, 3)
    assert_near(linalg.norm(a, order), np.linalg.norm(a.numpy(), order))
    assert_near(linalg.cond(a, order), np.linalg.cond(a.numpy(), order))


def test_the_determinant_of_a_singular_matrix_has_its_cofactors_as_gradient():
    a = wb.tensor([[1.0, 2], [2, 4]], dtype=wb.float64, requires_grad=True)
    a.det().backward()
    assert_near(a.grad, [[4, -2], [-2, 1]])


def test_repeated_eigenvalues_and_singular_values_have_finite_gradients():
    for function in (linalg.eigvalsh, linalg.svdvals):
        a = wb.eye(3, dtype=wb.float64, requires_grad=True)
        function(a).sum().backward()
        assert_near(a.grad, np.eye(3))


def test_a_loss_that_depends_on_a_phase_has_no_gradient():
    a = random(3, 3, dtype=wb.complex128).requires_grad_()
    for vectors in (linalg.eigh(a)[1], linalg.eig(a)[1], linalg.svd(a).U):
        with pytest.raises(RuntimeError, match="depends on that factor"):
            vectors.imag.sum().backward()


def test_a_singular_matrix_is_named_and_spares_the_others():
    a = wb.tensor([[[2.0, 0], [0, 4]], [[1, 2], [2, 4]]])
    for function in (linalg.inv, linalg.lu_factor, lambda a: linalg.solve(a, a)):
        with pytest.raises(linalg.LinAlgError, match=r"batch element \[1\] .* is singular"):
            function(a)
    inverse, info = linalg.inv_ex(a)
    assert info.tolist() == [0, 2]
    assert_near(inverse, [[[0.5, 0], [0, 0.25]], [[math.nan] * 2] * 2])
    assert linalg.cond(a, 1).tolist() == [2, math.inf]
    with pytest.raises(linalg.LinAlgError, match="is singular"):
        linalg.inv(a[1])
    with pytest.raises(linalg.LinAlgError, match="order 2 is not positive"):
        linalg.cholesky(a[1])
    with pytest.raises(linalg.LinAlgError, match="full rank"):
        linalg.lstsq(wb.zeros(2, 2), a[0], driver="gels")


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_non_finite_matrices(value):
    a = wb.tensor([[1.0, 0], [value, 1]])
    refusing = [linalg.svd, linalg.svdvals, linalg.eig, linalg.eigh, linalg.pinv, linalg.cholesky]
    for function in [*refusing, linalg.matrix_rank, lambda a: linalg.lstsq(a, a)]:
        with pytest.raises(linalg.LinAlgError):
            function(a)
    assert np.isnan(a.matrix_exp().numpy()).all()
    assert linalg.eigvalsh(a, "U").tolist() == [1, 1]  # The lower triangle is not read.


@pytest.mark.parametrize("pivots", [[0, 1], [1, 3], [-1, 2], [2, -2], [2**30, 1]], ids=str)
def test_invalid_pivots_never_reach_lapack(pivots):
    a, pivots = wb.eye(2), wb.tensor(pivots, dtype=wb.int32)
    for solver in (linalg.lu_solve, linalg.ldl_solve):
        with pytest.raises(RuntimeError, match="pivots"):
            solver(a, pivots, a)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.inv(wb.ones(3)), "at least 2 dimensions"),
        (lambda: linalg.det(wb.ones(2, 3)), r"square matrices, got float32\[2, 3\]"),
        (lambda: linalg.qr(wb.ones(2, 2, dtype=wb.int64)), "got int64"),
        (lambda: linalg.svd(wb.ones(2, 2, dtype=wb.half)), "got float16"),
        (lambda: linalg.solve(wb.eye(2), wb.ones(3, 1)), "Incompatible shapes"),
        (lambda: linalg.solve(wb.eye(2), wb.ones(2, dtype=wb.float64)), "one dtype"),
        (lambda: linalg.solve(wb.eye(2), wb.ones(2, device="meta")), "same device"),
        (lambda: linalg.solve(wb.ones(2, 1, 1), wb.ones(3, 1, 1)), "must match"),
        (lambda: linalg.qr(wb.eye(2), "economic"), "mode must be"),
        (lambda: linalg.lu(wb.eye(2), pivot=False), "without pivoting"),
        (lambda: linalg.matrix_norm(wb.eye(2), 3), "ord must be"),
        (lambda: linalg.norm(wb.ones(2, 2, 2), 2), "one or two dimensions"),
        (lambda: wb.eye(2, requires_grad=True).geqrf().tau.sum().backward(), "not implemented"),
        (lambda: linalg.qr(wb.eye(2, requires_grad=True), "r").R.sum().backward(), "'reduced'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_input_is_left_alone(name):
    a = random(3, 3).mT  # The layout that LAPACK could work on in place.
    before = a.numpy().copy()
    for result in results_of(name, a):
        assert not np.shares_memory(result.numpy(), a.numpy())
    assert_near(a, before, 0)


def test_out_receives_every_result():
    a, out = random(3, 2), (wb.empty(0, dtype=wb.float64), wb.empty(0, dtype=wb.float64))
    assert linalg.qr(a, out=out).R is out[1]
    assert_near(out[0] @ out[1], a)


def test_low_rank_finds_a_matrix_of_low_rank():
    a = random(8, 2) @ random(2, 12)
    U, S, V = wb.svd_lowrank(a, q=2)
    assert_near(U * S @ V.mT, a)
    assert_near(wb.pca_lowrank(a, q=2)[1], linalg.svdvals(a - a.mean(0))[:2])
