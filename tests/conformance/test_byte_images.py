"""Resized uint8 images have PyTorch's pixels exactly, so that transforms give the same inputs."""

import numpy as np
import pytest
import torch

import workbench as wb


@pytest.mark.parametrize("size", [(5, 7), (70, 31)])
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_every_pixel_rounds_the_same_way(mode, antialias, size):
    pixels = np.random.default_rng(0).integers(256, size=(1, 3, 48, 64), dtype=np.uint8)
    ours, theirs = (
        each.nn.functional.interpolate(each.tensor(pixels), size, mode=mode, antialias=antialias)
        for each in (wb, torch)
    )
    np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)
