"""Layers lay out their results as PyTorch does, since a following `view` depends on it."""

import pytest
import torch

import workbench as wb

EXPRESSIONS = [
    "F.conv2d(ones(5, 5, 3).permute(2, 0, 1)[None], ones(4, 3, 3, 3))",
    "F.conv2d(ones(2, 5, 5, 3).transpose(1, 3), ones(4, 3, 3, 3))",
    "F.conv2d(ones(2, 5, 5, 3).permute(0, 3, 1, 2), ones(4, 3, 3, 3), padding=1)",
    "F.batch_norm(ones(2, 6, 3).transpose(1, 2), None, None, training=True)",
    "F.batch_norm(ones(2, 4, 4, 3).permute(0, 3, 1, 2), ones(3), ones(3))",
    "F.layer_norm(ones(2, 6, 3).transpose(0, 1), (3,))",
    "F.rms_norm(ones(2, 6, 3).transpose(0, 1), (3,))",
    "F.scaled_dot_product_attention(*ones(3, 2, 5, 2, 8).transpose(2, 3))",
    "ones(3, 4).t() * 2 + ones(3)",
    "ones(2, 3, 4).permute(2, 0, 1)[:, :, ::2].clone()",
    "ones(3, 4).t().softmax(0)",
]


GRADIENTS = [
    "F.avg_pool2d(x, 3, 1, 1)",
    "F.conv2d(x, ones(2, 3, 3, 3), padding=1).permute(0, 2, 3, 1).contiguous()",
]


@pytest.mark.parametrize("expression", GRADIENTS)
def test_the_gradient_of_a_contiguous_input_is_contiguous(expression):
    x = wb.ones(2, 3, 4, 4, requires_grad=True)
    y = eval(expression, {"ones": wb.ones, "F": wb.nn.functional, "x": x})
    assert wb.autograd.grad(y.square().sum(), x)[0].is_contiguous()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_strides(expression):
    ours, theirs = (
        eval(expression, {"ones": each.ones, "F": each.nn.functional}) for each in (wb, torch)
    )
    assert ours.stride() == theirs.stride()
