"""Attention in tiles agrees with PyTorch, at lengths that leave ragged tiles."""

import numpy as np
import pytest
import torch

import workbench as wb
from workbench.nn.functional import attention

# Query heads, key heads, queries, keys, and options.
CASES = {
    "short": (2, 2, 5, 7, {}),
    "one key": (2, 2, 3, 1, {}),
    "causal": (2, 2, 500, 500, {"is_causal": True}),
    "causal, more keys": (1, 1, 100, 900, {"is_causal": True}),
    "causal, more queries": (1, 1, 600, 390, {"is_causal": True}),
    "long": (1, 1, 97, 1200, {"scale": 1.5}),
    "grouped": (6, 2, 100, 400, {"enable_gqa": True}),
    "one head of keys": (3, 1, 10, 20, {}),
    "decoding": (6, 2, 1, 800, {"enable_gqa": True, "attn_mask": (2, 1, 1, 800)}),
    "decoding, ungrouped": (2, 2, 1, 800, {}),
    "bool mask": (2, 2, 100, 800, {"attn_mask": (100, 800)}),
    "float mask": (2, 2, 100, 800, {"attn_mask": [2, 2, 100, 800]}),
    "dropout": (2, 2, 100, 400, {"dropout_p": 0.3, "is_causal": True}),
}


def attend(library, case, dtype, order=1):
    heads, key_heads, queries, keys, options = CASES[case]
    random, options = np.random.default_rng(0), dict(options)

    def normal(*shape):
        return library.tensor(random.standard_normal(shape)).to(getattr(library, dtype))

    shapes = [(queries, heads, 24), (keys, key_heads, 24), (keys, key_heads, 20)]
    leaves = [normal(2, *shape).requires_grad_() for shape in shapes]
    if shape := options.get("attn_mask"):
        mask = normal(*shape)
        mask[..., 3:4, :] = mask[..., 4:5, 300:] = -np.inf  # A blind query, and a blind tile.
        options["attn_mask"] = mask if isinstance(shape, list) else mask > 0
    library.manual_seed(0)
    inputs = [leaf.transpose(1, 2) for leaf in leaves]
    out = library.nn.functional.scaled_dot_product_attention(*inputs, **options)
    grads = library.autograd.grad(out, leaves, normal(*out.shape), create_graph=order > 1)
    if order > 1:
        grads = library.autograd.grad(sum(grad.square().sum() for grad in grads), leaves)
    return [each.detach().double().numpy() for each in (out, *grads)]


def check(case, dtype, tolerance, order=1):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        expected = attend(torch, case, dtype, order)
    for ours, theirs in zip(attend(wb, case, dtype, order), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * max(np.abs(theirs).max(), 1))


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(case):
    check(case, "float32", 1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("bfloat16", 1e-2)])
def test_other_dtypes(dtype, tolerance):
    check("grouped", dtype, tolerance)


@pytest.mark.parametrize("case", ["grouped", "dropout"])
def test_second_derivatives(case):
    check(case, "float32", 1e-5, order=2)


def test_dropout_in_blocks_draws_what_it_would_at_once(monkeypatch):
    monkeypatch.setattr(attention, "_MOST_DRAWS", 1000)
    check("dropout", "float32", 1e-5)
