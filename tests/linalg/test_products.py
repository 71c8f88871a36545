"""Einstein sums, contraction by name, and the other products."""

import numpy as np
import pytest

import workbench as wb
from workbench.autograd import gradcheck


def random(*shape):
    return wb.tensor(np.random.default_rng(shape).normal(size=shape))


def assert_near(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.detach().numpy(), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_random_equations_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcdE", rng.choice([1, 2, 2, 3], 5).tolist(), strict=True))
    terms = ["".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))]
    arrays = []
    for term in terms:
        stretched = {label: 1 if rng.random() < 0.15 else size for label, size in sizes.items()}
        arrays.append(rng.normal(size=[stretched[label] for label in term]))
    equation, labels = ",".join(terms), sorted(set("".join(terms)))
    if seed % 3:
        equation += "->" + "".join(rng.permutation(labels)[: rng.integers(len(labels) + 1)])
    assert_near(wb.einsum(equation, *map(wb.tensor, arrays)), np.einsum(equation, *arrays))


def test_ellipses_sublists_and_empty_sums():
    a, b = random(2, 1, 3, 4), random(5, 4, 2)
    expected = a.numpy() @ b.numpy()
    assert_near(wb.einsum("...ij, ...jk -> ...ik", [a, b]), expected)
    assert_near(wb.einsum(a, [..., 0, 1], b, [..., 1, 2]), expected)
    assert_near(wb.einsum("...ij,...jk->ik", a, b), expected.sum((0, 1)))
    assert_near(wb.einsum("ij,jk", random(2, 0), random(0, 3)), np.zeros((2, 3)))


def test_a_chain_avoids_the_outer_product():
    """From left to right, the first product would have 10**12 elements."""
    long = wb.ones(10**6, dtype=wb.float64)
    assert wb.einsum("i,j,i,j", long, long, long, long).item() == 10**12
    column, row = long.view(-1, 1), long.view(1, -1)
    assert wb.linalg.multi_dot([column, row, long])[0].item() == 10**6


def test_einsum_gradient():
    operands = [random(2, 2, 3).requires_grad_(), random(3, 2).requires_grad_()]
    assert gradcheck(lambda a, b: wb.einsum("iij,jk->ki", a, b), operands)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "1 terms for 2 operands"),
        ("i,jk", "do not match 2 dimensions"),
        ("ij,j1", "not made of letters"),
        ("ij,jk->ii", "more than once"),
        ("ij,jk->z", "appears in no operand"),
        ("ij,ik", "do not broadcast"),
        ("ii,jk", "do not broadcast"),
    ],
)
def test_bad_equations(equation, message):
    with pytest.raises(RuntimeError, match=message):
        wb.einsum(equation, random(2, 3), random(3, 4))


def test_contract_is_the_sum_of_the_product_by_name():
    a = random(2, 3, 4).rename("batch", "query", "feature")
    b = random(4, 5, 2).rename("feature", "key", "batch")
    result = wb.contract(a, b, "feature")
    assert result.names == ("batch", "query", "key")
    assert_near(result, np.einsum("bqf,fkb->bqk", a.numpy(), b.numpy()))
    assert wb.contract(a, b, "feature", "batch").names == ("query", "key")
    assert wb.contract(a.rename(batch=None), b, ["feature"]).shape == (2, 3, 5, 2)
    with pytest.raises(RuntimeError, match="no dimension named 'query'"):
        wb.contract(a, b, "query")
    with pytest.raises(RuntimeError, match=r"'feature' has sizes 4 and 3.*feature=3"):
        wb.contract(a, b[:3], "feature")
    with pytest.raises(TypeError, match="dimension names"):
        wb.contract(a, b, 0)


def test_names_survive():
    a, b = random(2, 3).rename("row", "x"), random(4, 3).rename("other", "x")
    assert wb.einsum("ij,kj->ki", a, b).names == ("other", "row")
    assert wb.tensordot(a, b, (["x"], ["x"])).names == ("row", "other")
    assert wb.inner(a, b).names == wb.cdist(a, b).names == ("row", "other")
    assert wb.kron(a, b).names == (None, "x")
    assert wb.cross(a, a, "x").names == a.names


def test_products_agree_with_numpy():
    a, b, c = random(2, 3), random(4, 3), random(3, 2, 4)
    assert_near(wb.kron(a, c), np.kron(a.numpy(), c.numpy()))
    assert_near(wb.inner(a, b), np.inner(a.numpy(), b.numpy()))
    assert_near(wb.tensordot(a, c, ([0, 1], [1, 0])), np.einsum("ij,jik", a.numpy(), c.numpy()))
    assert_near(wb.linalg.cross(a, b[:1]), np.cross(a.numpy(), b.numpy()[:1]))
    assert wb.vdot(wb.tensor([1j]), wb.tensor([1j])).item() == 1


def test_a_beta_of_zero_ignores_nan():
    nan, a, v = wb.full((), wb.nan, dtype=wb.float64), random(2, 2), random(2)
    assert_near(wb.addmv(nan, a, v, beta=0, alpha=2), 2 * a.numpy() @ v.numpy())
    assert_near(wb.addr(nan, v, v, beta=0), np.outer(v.numpy(), v.numpy()))
    twice = wb.stack([a, a])
    assert_near(wb.addbmm(nan, twice, twice, beta=0), 2 * a.numpy() @ a.numpy())


@pytest.mark.parametrize("mode", ["use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"])
def test_distances_have_a_gradient_where_points_meet(mode):
    points = wb.tensor([[0.0, 0], [3, 4]], dtype=wb.float64, requires_grad=True)
    distances = wb.cdist(points, points, compute_mode=mode)
    assert_near(distances, [[0, 5], [5, 0]])
    distances.sum().backward()
    assert_near(points.grad, [[-1.2, -1.6], [1.2, 1.6]])


def test_manhattan_distances():
    a, b = random(5, 3), random(4, 3)
    assert_near(wb.cdist(a, b, 1), np.abs(a.numpy()[:, None] - b.numpy()).sum(-1))


def test_a_matrix_shared_by_a_batch_rounds_its_gradient_once():
    """The batch elements contribute 257 and -256, and bfloat16 cannot hold the first."""
    shared = wb.ones(1, 1, dtype=wb.bfloat16, requires_grad=True)
    batch = wb.tensor([[[256.0, 1]], [[-256, 0]]], dtype=wb.bfloat16)
    (shared @ batch).sum().backward()
    assert shared.grad.item() == 1
