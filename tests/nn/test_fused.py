"""What the fused attention and recurrent kernels must keep of the ops that they stand in for."""

import tracemalloc

import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import nn
from workbench.kernels.cpu.host_memory import release_spare_blocks
from workbench.nn.functional import attention


def attend(x):
    return F.scaled_dot_product_attention(x, x, x, is_causal=True)


def by_definition(x):
    future = wb.ones(x.shape[-2], x.shape[-2], dtype=wb.bool).triu(1)
    return (x @ x.mT / x.shape[-1] ** 0.5).masked_fill(future, -wb.inf).softmax(-1) @ x


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_attention_never_holds_all_its_scores(dropout, monkeypatch):
    monkeypatch.setattr(attention, "_MOST_DRAWS", 1 << 17)
    x = wb.randn(1, 2000, 16, requires_grad=True)

    def both_ways():
        F.scaled_dot_product_attention(x, x, x, dropout_p=dropout).sum().backward()

    both_ways()
    release_spare_blocks()
    tracemalloc.start()
    both_ways()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000**2  # Not even a byte for each.


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: wb.vmap(f)(x),
        lambda f, x: wb.func.jvp(f, (x,), (x.cos(),))[1],
        lambda f, x: wb.func.jacrev(f)(x),
        lambda f, x: wb.func.hessian(lambda x: f(x).square().sum())(x),
    ],
    ids=["vmap", "jvp", "jacrev", "hessian"],
)
def test_attention_under_a_transform(transform):
    x = wb.randn(2, 5, 3)
    wb.testing.assert_close(transform(attend, x), transform(by_definition, x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("make", [lambda: attend, lambda: nn.LSTM(8, 8)], ids=["attention", "LSTM"])
def test_the_result_may_be_overwritten_and_does_not_depend_on_threads(make, request):
    before, layer = wb.get_num_threads(), make()
    request.addfinalizer(lambda: wb.set_num_threads(before))
    x = wb.randn(5, 130, 8, requires_grad=True)

    def gradient(x):
        out = layer(x)
        out = out[0] if isinstance(out, tuple) else out
        out += 1
        return wb.autograd.grad(out.square().sum(), x)[0]

    found = []
    for threads in (1, 3):
        wb.set_num_threads(threads)
        found.append(gradient(x))
    assert wb.equal(*found)
    compiled = wb.compile(gradient)
    for _ in range(2):
        wb.testing.assert_close(compiled(x), found[0], atol=1e-4, rtol=1e-4)
    assert compiled.explain().skips_python


def test_a_mask_on_another_device_is_refused():
    x = wb.randn(1, 3, 4)
    with pytest.raises(RuntimeError, match="device"):
        F.scaled_dot_product_attention(x, x, x, wb.zeros(3, 3, device="meta"))


def test_a_bool_mask_may_be_refilled_before_the_backward_pass():
    x, mask = wb.randn(2, 5, 3, requires_grad=True), wb.ones(5, 5, dtype=wb.bool).tril()
    out = F.scaled_dot_product_attention(x, x, x, mask.expand(2, 5, 5))
    mask.fill_(True)
    found, expected = (wb.autograd.grad(y.sum(), x)[0] for y in (out, by_definition(x)))
    wb.testing.assert_close(found, expected)


def test_weights_add_up_to_one_for_huge_logits_of_grouped_heads():
    query, key = 1e4 * wb.randn(1, 4, 1, 64), 1e4 * wb.randn(1, 1, 200, 64)
    value = wb.randn(1, 1, 200, 64, requires_grad=True)
    F.scaled_dot_product_attention(query, key, value, enable_gqa=True).sum().backward()
    assert value.grad.sum().item() == pytest.approx(4 * 64)
