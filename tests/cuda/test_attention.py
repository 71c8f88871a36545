"""Attention in blocks of queries, and on tensor cores, against the CPU's."""

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench.nn.functional import attention


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(attention, "_MOST_SCORES", 1)
    monkeypatch.setattr(attention, "_FEWEST_QUERIES", 2)


def outcome(device, type, mask_shape, function=F.scaled_dot_product_attention, **options):
    wb.manual_seed(0)
    shapes = [(2, 5, 3), (1, 4, 3), (1, 4, 2), *[mask_shape] * (mask_shape is not None)]
    given = [wb.randn(shape).to(device, type).requires_grad_() for shape in shapes]
    result = function(*given, **options)
    result.backward(wb.linspace(-1, 1, 20).view(2, 5, 2).to(result))
    return [x.cpu() for x in (result, *(each.grad for each in given))]


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("mask_shape", [None, (), (4,), (5, 1), (2, 5, 4)])
def test_blocks(cuda, mask_shape, is_causal):
    found, expected = (
        outcome(x, wb.float32, mask_shape, is_causal=is_causal) for x in ("cuda", "cpu")
    )
    wb.testing.assert_close(found, expected)


@pytest.mark.parametrize(("type", "tolerance"), [(wb.float16, 3e-3), (wb.bfloat16, 3e-2)], ids=str)
def test_half_types_eager_and_compiled(cuda_or_driver, type, tolerance):
    expected, compiled = outcome("cpu", type, None), wb.compile(F.scaled_dot_product_attention)
    for function in (F.scaled_dot_product_attention, compiled, compiled):
        found = outcome("cuda", type, None, function)
        wb.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


def test_scores_may_exceed_the_half_type(cuda):
    x = wb.tensor([[300.0, 0], [0, 300], [300, 1]], dtype=wb.float16)
    assert (
        F.scaled_dot_product_attention(*[x.cuda()] * 3).tolist()
        == F.scaled_dot_product_attention(x, x, x).tolist()
    )


def test_the_backward_pass_drops_the_same_weights(cuda):
    x, value = wb.randn(5, 3, device="cuda"), wb.eye(5, device="cuda").requires_grad_()
    weights = F.scaled_dot_product_attention(x, x, value, dropout_p=0.5)
    weights.backward(value.detach())
    wb.testing.assert_close(value.grad, weights.T)
