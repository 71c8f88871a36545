import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import nn
from workbench.nn import init


@pytest.fixture(autouse=True)
def seeded():
    wb.manual_seed(0)


@pytest.mark.parametrize(
    ("fill", "variance"),
    [
        (init.xavier_uniform_, 2 / 600),
        (lambda x: init.xavier_normal_(x, gain=3), 18 / 600),
        (init.kaiming_uniform_, 2 / 200),
        (lambda x: init.kaiming_normal_(x, mode="fan_out", nonlinearity="linear"), 1 / 400),
        (lambda x: init.trunc_normal_(x, std=0.02), 0.02**2),
        (lambda x: init.trunc_normal_(x, a=-1, b=1), 0.2911),
    ],
)
def test_variance(fill, variance):
    weight = nn.Parameter(wb.empty(100, 50, 4))
    assert fill(weight) is weight and weight.grad_fn is None
    assert weight.var().item() == pytest.approx(variance, rel=0.04)


def test_a_truncated_normal_far_in_the_tail():
    draws = init.trunc_normal_(wb.empty(5000), a=10, b=12)
    assert draws.min() >= 10 and draws.mean().item() == pytest.approx(10.098, abs=0.01)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (3, 2, 2)])
def test_orthogonal(shape):
    matrix = init.orthogonal_(wb.empty(shape), gain=2).flatten(1)
    gram = matrix @ matrix.T if shape[0] == 3 else matrix.T @ matrix
    assert wb.allclose(gram, 4 * wb.eye(3), atol=1e-5)


def test_identities():
    assert init.eye_(wb.empty(2, 3)).tolist() == [[1, 0, 0], [0, 1, 0]]
    x = wb.randn(1, 4, 5)
    assert wb.equal(F.conv1d(x, init.dirac_(wb.empty(4, 2, 3), groups=2), padding=1, groups=2), x)


def test_sparse():
    assert (init.sparse_(wb.empty(10, 4), 0.25) == 0).sum(0).tolist() == [3] * 4


@pytest.mark.parametrize(
    "fill",
    [
        init.xavier_normal_,
        init.eye_,
        init.dirac_,
        init.orthogonal_,
        lambda x: init.calculate_gain("gelu"),
    ],
)
def test_bad_input(fill):
    with pytest.raises(ValueError):
        fill(wb.empty(3))
