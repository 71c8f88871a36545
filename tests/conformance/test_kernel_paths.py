"""Layers on inputs large enough for the kernels that small samples never reach."""

import numpy as np
import pytest
import torch

import workbench as wb

IMAGE_OPS = [
    "F.max_pool2d(x, 2)",
    "F.max_pool2d(x, 3, 2, 1, ceil_mode=True)",
    "F.avg_pool2d(x, 2)",
    "F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)",
    "F.interpolate(x, scale_factor=2)",
    "F.interpolate(x, (9, 30), mode='bilinear')",
    "F.conv2d(x, w, w[:, 0, 0, 0], padding=1, groups=12)",
    "F.conv2d(x, w, stride=2, groups=12)",
    "F.conv2d(x[:, :1], w, w[:, 0, 1, 1], padding=1).contiguous()",
    "F.batch_norm(x, None, None, w[:, 0, 0, 0], w[:, 0, 1, 1], True)",
]


@pytest.mark.parametrize("layout", ["contiguous_format", "channels_last"])
@pytest.mark.parametrize("statement", IMAGE_OPS)
def test_values_gradients_and_layout(statement, layout):
    def results(library):
        rng = np.random.default_rng(0)

        def normal(shape):
            return library.from_numpy(rng.standard_normal(tuple(shape), np.float32))

        x = normal((5, 12, 19, 21)).contiguous(memory_format=getattr(library, layout))
        leaves = {"x": x.requires_grad_(), "w": normal((12, 1, 3, 3)).requires_grad_()}
        y = eval(statement, {"F": library.nn.functional, **leaves})
        y.backward(normal(y.shape))
        gradients = [leaf.grad.numpy() for leaf in leaves.values() if leaf.grad is not None]
        return y.stride(), [y.detach().numpy(), *gradients]

    (strides, actual), (expected_strides, expected) = results(wb), results(torch)
    assert strides == expected_strides
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 2e-4)
